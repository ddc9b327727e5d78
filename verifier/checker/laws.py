"""The checker's own input distributions ("laws"): their supports, probabilities of boxes, and fresh samples.

A pair is two independent inputs, conditioned on being close. A distribution of single inputs gives pairs (x, x).
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gmpy2 import mpq
from numpy.random import Generator

from frontends.ir import Array
from frontends.stopping import checkpoint
from verifier.checker import norms
from verifier.checker.outcomes import Poll, StoppedError, UndecidedError
from verifier.checker.rounding import TINY, above, gamma, length, rational, sum_above

_PLAIN_TRIES, _NEAREST_ROWS = 8, 64
_PILOT, _PILOT_NUMBERS = 4096, 1 << 22


@dataclass(frozen=True)
class Closeness:
    """x and x' are close if equal on the `fixed` inputs and |(x' - x) / units| <= delta. Single inputs use delta 0."""

    delta: float
    norm: str
    units: Array
    fixed: Array


class Law:
    """A distribution of input pairs, supported on the boxes from `lower` to `upper`. This base class cannot sample."""

    has_cells = False
    """Whether `masses` and `draw_in` are implemented. They work on *cells*: the pairs whose midpoint is in a box."""
    rows: Array | None = None
    """The data rows, if each pair is a row and a point near it. None for other distributions."""
    stretch = 1.0
    """Two inputs count as close if they are at most this factor times delta apart."""

    def __init__(self, lower: Array, upper: Array, closeness: Closeness, words: str) -> None:
        self.lower, self.upper = np.atleast_2d(lower, upper)
        self.closeness, self.words = closeness, words
        self.continuous = np.asarray((self.lower < self.upper).any(axis=0))
        self.moving = ~closeness.fixed & self.continuous
        self.scales = np.where(self.moving, closeness.units, 0.0)
        reach = closeness.delta * self.scales
        self.reach = np.where(self.moving & (closeness.units != 1), np.nextafter(reach, np.inf), reach)
        """For each input, an upper bound on how far it can differ within a close pair."""
        self.even: Array = np.zeros(len(self.moving), bool)
        """The inputs that are known to be uniform within any box, whatever the others are."""

    @property
    def is_finite(self) -> bool:
        """Whether the input is always one of the `rows`."""
        return self.rows is not None and not self.moving.any()

    @property
    def has_shares(self) -> bool:
        """Whether single inputs are drawn, and `least_masses` is implemented."""
        return self.has_cells and not self.closeness.delta

    @cached_property
    def pilot(self) -> Array:
        """Some typical inputs, which are the same on every check. Around data they are rows."""
        count, rng = min(_PILOT, 16 + _PILOT_NUMBERS // len(self.moving)), np.random.default_rng(0)
        if self.rows is not None:
            return self.rows[rng.integers(len(self.rows), size=count)]
        try:
            return self.draw(np.arange(len(self.lower)), count, rng, checkpoint)[0]
        except StoppedError:
            raise
        except UndecidedError:
            low, high = self.lower[0], self.upper[0]
            start = np.where(np.isfinite(low), low, np.minimum(high, 2) - 4)
            return np.asarray(
                start + np.where(np.isfinite(high), high - start, 4) * rng.random((count, len(low)))
            )

    @cached_property
    def extent(self) -> tuple[Array, Array]:
        """The smallest box around the support, with each infinite end moved to a little beyond the `pilot`."""
        low, high = self.lower.min(axis=0), self.upper.max(axis=0)
        if np.isfinite([low, high]).all():
            return low, high
        least, most = self.pilot.min(axis=0), self.pilot.max(axis=0)
        beyond = (most - least) / 4
        return np.where(np.isfinite(low), low, least - beyond), np.where(
            np.isfinite(high), high, most + beyond
        )

    def values(self, axis: int) -> Array | None:
        """Lists all the values that an input takes, or that the data rows have for it. None if that is not possible."""
        return None if self.rows is None else np.unique(self.rows[:, axis])

    def likely_values(self, axis: int) -> Array | None:
        """Lists the values of an input whose values are 1 apart, but for negligible tails. None for any other."""
        return None

    def either_side(self, axis: int, levels: Array) -> tuple[Array, Array]:
        """Returns where the lower part of a box that is cut at each level may end, and where the upper may start.

        No input lies between those, and no pair has an end on each side. They differ only on a discrete input.
        """
        return levels, levels

    def snapped(self, points: Array) -> Array:
        """Moves each discrete input, which must be within its range, down to one of its values."""
        return points

    def misses(self, lower: Array, upper: Array, roots: Array) -> Array:
        """Marks the boxes that lie in a corner of their root, where no input is drawn."""
        return np.zeros(len(lower), bool)

    def mass_of_roots(self, roots: Array) -> float:
        """The support is a list of boxes. Returns the total probability of those with the indices `roots`."""
        return float(len(roots) > 0)

    def draw(self, roots: Array, count: int, rng: Generator, poll: Poll) -> tuple[Array, Array]:
        raise UndecidedError(f"The checker has no fresh samples of inputs that are {self.words}.")

    def masses(self, lower: Array, upper: Array) -> Array:
        """Returns, for each box, an upper bound on the probability that a pair's midpoint lies in it."""
        raise NotImplementedError

    def least_masses(self, lower: Array, upper: Array) -> Array:
        """Returns, for each box, a lower bound on the probability that a single input lies in it."""
        raise NotImplementedError

    def draw_in(self, lower: Array, upper: Array, rng: Generator, poll: Poll) -> tuple[Array, Array, Array]:
        """Draws a pair with its midpoint in each box. Returns x, x' and a weight, at most the box's bound in `masses`.

        For any set A of pairs, E[weight if the pair is in A, else 0] = P(the pair is in A and its midpoint in the box).
        """
        raise NotImplementedError

    def admits(self, x: Array, x_prime: Array) -> bool:
        """Whether a close, rational pair is in the support, so that the pairs around it have positive probability."""
        raise UndecidedError(f"The checker cannot tell which inputs are {self.words}.")

    def gives(self, point: Array) -> bool:
        """Whether a rational input is the second of some pair in the support."""
        return self.admits(point, point)

    def is_blurred(self, x: Array, x_prime: Array) -> Array:
        """Returns which sampled pairs have inputs so near each other that float64 rounding distorts them.

        That is, a continuous input is only a few floats apart in x and x' or, if it is fixed, in two successive draws.
        """
        others = np.where(self.moving, x_prime, np.roll(x, 1, axis=0))
        blurred: Array = ((np.abs(others - x) <= 2.0**-46 * np.abs(x)) & self.continuous).any(axis=1)
        return blurred

    def is_close(self, x: Array, x_prime: Array) -> bool:
        """Decides exactly whether two rational inputs are close."""
        step, norm = (x_prime - x) / rational(self.closeness.units), self.closeness.norm
        longest = np.array([mpq(self.closeness.delta) * mpq(self.stretch)])
        return not any(step[~self.moving]) and bool(norms.size(step, norm) <= norms.size(longest, norm))

    def _holds(self, point: Array, root: int = 0) -> bool:
        ends = zip(self.lower[root].tolist(), point, self.upper[root].tolist(), strict=True)
        return all(low <= value <= high for low, value, high in ends)

    def _in_ball(self, count: int, rng: Generator) -> Array:
        """Draws steps x' - x uniformly from the ball of radius delta."""
        shape, norm = (count, int(self.moving.sum())), self.closeness.norm
        if norm == "inf":
            inside = rng.uniform(-1, 1, shape)
        else:
            directions = rng.standard_normal(shape) if norm == "2" else rng.laplace(size=shape)
            inside = directions * (rng.random(count) ** (1 / shape[1]) / length(directions, norm))[:, None]
        steps = np.zeros((count, len(self.moving)))
        steps[:, self.moving] = inside
        return steps * self.reach

    def _fits_ball(self, steps: Array) -> Array:
        closeness = self.closeness
        return length(steps / closeness.units, closeness.norm) <= closeness.delta * self.stretch


def _in_cut_ball(low: Array, high: Array, *, power: int, rng: Generator, poll: Poll) -> Array:
    """Draws a uniform point from the part of the unit 1-norm or 2-norm ball in each box. The boxes must contain 0.

    A proposal s has a density proportional to exp(-rate * sum of |s|^power) on the box, and is accepted in inverse
    proportion to that. So any rate is right, and it may follow the earlier proposals, to bring s near the sphere.
    """
    from scipy.special import erf, erfinv  # slow to import

    mass, inverse = (erf, erfinv) if power == 2 else (lambda t: -np.expm1(-t), lambda m: -np.log1p(-m))
    points, left = np.empty(low.shape), np.arange(len(low))
    rates = np.full(len(low), low.shape[1] / power)
    while len(left):
        poll()
        scale = rates[:, None] ** (1 / power)
        masses = rng.uniform(-mass(-low[left] * scale), mass(high[left] * scale))
        points[left] = tried = np.sign(masses) * inverse(np.abs(masses)) / scale
        sizes = (np.abs(tried) ** power).sum(axis=1)
        is_kept = (sizes <= 1) & (rng.exponential(size=len(left)) >= rates * (1 - sizes))
        left, rates = left[~is_kept], (rates * np.sqrt(sizes.clip(1 / 4, 4)))[~is_kept]
    return points


def collected(count: int, poll: Poll, *sources: Callable[[], Array]) -> Array:
    """Calls the `sources` in turn until there are `count` samples. All must sample the same distribution, i.i.d."""
    found: list[Array] = []
    while sum(map(len, found)) < count:
        poll()
        found += [source() for source in sources]
    return np.concatenate(found)[:count]


class Around(Law):
    """Pairs around data: x is a random row, and x' is uniform on the points within delta of x and within the bounds."""

    rows: Array

    def __init__(self, rows: Array, low: Array, high: Array, closeness: Closeness, words: str) -> None:
        super().__init__(low, high, closeness, words)
        self.rows, self.bounds, self.continuous = rows, (low, high), self.moving
        self.lower = np.maximum(-sum_above(-rows, self.reach), low)
        self.upper = np.minimum(sum_above(rows, self.reach), high)

    def mass_of_roots(self, roots: Array) -> float:
        """Returns the probability of the data rows with the indices `roots`."""
        # This is rounded to nearest, as the user's eps was, so that 3 rows of 10 do not exceed an eps of 0.3.
        return len(roots) / len(self.rows)

    def draw(self, roots: Array, count: int, rng: Generator, poll: Poll) -> tuple[Array, Array]:
        picked = rng.choice(roots, count)
        x, lower, upper = self.rows[picked], self.lower[picked], self.upper[picked]
        x_prime = (lower + (upper - lower) * rng.random(x.shape)).clip(lower, upper)
        again = np.flatnonzero(~self._fits_ball(x_prime - x) & (self.closeness.norm != "inf"))
        for _ in range(_PLAIN_TRIES):
            if not len(again):
                break
            poll()
            steps, at, low, high = self._in_ball(len(again), rng), x[again], lower[again], upper[again]
            # The ball is symmetric, so where a row lies on a bound, the half beyond it can be folded back.
            tried = at + np.where(at == low, np.abs(steps), np.where(at == high, -np.abs(steps), steps))
            inside = ((tried >= low) & (tried <= high)).all(axis=1)
            x_prime[again[inside]], again = tried[inside], again[~inside]
        if len(again):
            at, reach = np.ix_(again, self.moving), self.reach[self.moving]
            room = ((end[at] - x[at]) / reach for end in (lower, upper))
            x_prime[at] = x[at] + reach * _in_cut_ball(
                *room, power=int(self.closeness.norm), rng=rng, poll=poll
            )
        return x, x_prime.clip(lower, upper)

    def misses(self, lower: Array, upper: Array, roots: Array) -> Array:
        rows, closeness = self.rows[roots], self.closeness
        gaps = length((rows.clip(lower, upper) - rows) / closeness.units, closeness.norm)
        return gaps > above(np.array(closeness.delta * self.stretch), lower.shape[1])

    def gives(self, point: Array) -> bool:
        near = point.astype(float)
        rows = np.unique(self.rows[((self.lower <= near) & (near <= self.upper)).all(axis=1)], axis=0)
        order = np.argsort(length((rows - near) / self.closeness.units, self.closeness.norm))
        for row in map(rational, rows[order[:_NEAREST_ROWS]]):
            checkpoint()
            with suppress(UndecidedError):
                if self.is_close(row, point) and self.admits(row, point):
                    return True
        if len(rows) and self.stretch > 1:
            raise UndecidedError("The checker finds no row whose noise gives the counterexample.")
        return False

    def admits(self, x: Array, x_prime: Array) -> bool:
        same = np.flatnonzero((self.rows == x.astype(float)).all(axis=1))
        return bool(len(same) and all(rational(self.rows[same[0]]) == x)) and self._holds(x_prime, same[0])


class Separable(Law):
    """Pairs on a box where the densities of x' - x, and of the midpoint given x' - x, factorise over the inputs."""

    has_cells = True

    def draw(self, roots: Array, count: int, rng: Generator, poll: Poll) -> tuple[Array, Array]:
        x, x_prime, _ = self.draw_in(self.lower.repeat(count, 0), self.upper.repeat(count, 0), rng, poll)
        return x, x_prime

    def draw_in(self, lower: Array, upper: Array, rng: Generator, poll: Poll) -> tuple[Array, Array, Array]:
        count = len(lower)

        def from_cube() -> Array:
            steps = self._in_cube(count, rng)
            return steps[self._fits_ball(steps)]

        def from_ball() -> Array:
            steps = self._in_ball(count, rng)
            return steps[rng.random(count) < self._step_density(steps)]

        if self.closeness.norm == "inf" or not self.moving.any():
            steps = self._in_cube(count, rng)
        else:
            steps = collected(count, poll, from_ball, from_cube)
        middle, weight = self._midpoints(lower, upper, steps, rng)
        x, x_prime = ((middle + side * steps).clip(self.lower, self.upper) for side in (-0.5, 0.5))
        return x, x_prime, weight

    def admits(self, x: Array, x_prime: Array) -> bool:
        return self._holds(x) and self._holds(x_prime)

    def _in_cube(self, count: int, rng: Generator) -> Array:
        """Draws steps x' - x from the distribution that they would have if closeness were measured in the max norm."""
        raise NotImplementedError

    def _step_density(self, steps: Array) -> Array:
        """Returns the density of each difference x' - x in `steps`, divided by the density at 0."""
        raise NotImplementedError

    def _midpoints(self, lower: Array, upper: Array, steps: Array, rng: Generator) -> tuple[Array, Array]:
        """Draws a midpoint in each box, given x' - x = `steps`. Also returns each box's conditional probability."""
        raise NotImplementedError


class Uniform(Separable):
    """The distribution of two nearby inputs x and x', drawn uniformly from a box.

    On an axis of width w, given d = x' - x, the pair's midpoint is uniform on the central interval of length w - |d|.
    """

    def __init__(self, lower: Array, upper: Array, closeness: Closeness, words: str) -> None:
        super().__init__(lower, upper, closeness, words)
        self.even = self.continuous

    def least_masses(self, lower: Array, upper: Array) -> Array:
        shares = ((upper - lower) / (self.upper - self.lower))[:, self.continuous]
        return np.asarray(np.fmax(shares.prod(axis=1) * (1 - gamma(4 * lower.shape[1])) - TINY, 0.0))

    def masses(self, lower: Array, upper: Array) -> Array:
        width = self.upper - self.lower
        least = (width * (1 - 2.0**-50) - self.reach).clip(min=0)
        return above(np.fmin((upper - lower) / least, 1).prod(axis=1), 4 * lower.shape[1])

    def _in_cube(self, count: int, rng: Generator) -> Array:
        """Draws the differences d = x' - x of pairs that are close in the max norm, by inverting their cdf."""
        width = (self.upper - self.lower)[0]
        most = np.where(self.moving, np.minimum(self.reach / width, 1), 0)
        share = rng.uniform(-1, 1, (count, len(width))) * most * (2 - most)
        # The cdf of t = |d| / width is proportional to t (2 - t).
        steps: Array = width * share / (1 + np.sqrt(1 - np.abs(share)))
        return steps

    def _step_density(self, steps: Array) -> Array:
        factors = (1 - np.abs(steps) / (self.upper - self.lower))[:, self.moving]
        density: Array = factors.clip(min=0).prod(axis=1)
        return density

    def _midpoints(self, lower: Array, upper: Array, steps: Array, rng: Generator) -> tuple[Array, Array]:
        half = np.abs(steps) / 2
        skipped = (half - (lower - self.lower)).clip(min=0)
        room = (upper - lower - skipped - (half - (self.upper - upper)).clip(min=0)).clip(min=0)
        shares = np.fmin(room / (self.upper - self.lower - 2 * half), 1)  # a constant has 0 / 0
        return lower + skipped + room * rng.random(room.shape), shares.prod(axis=1)
