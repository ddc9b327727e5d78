"""Draws two close values (a, b) of one input with density f, with joint density proportional to f(a) f(b) k(b - a).

The kernel k is 0 past `reach`, the largest |b - a| allowed. Within it, k is 1 in the max norm, and otherwise the
exponential tilt of `ball.py`. The value a is drawn first, from f times a weight that is constant on each bin of f and
bounds the integral over b. Each bin then draws b by whichever of two rejection samplers accepts more often:

- b - a is proposed from k, and accepted in proportion to f(b), which suits a short reach;
- b is proposed from f near the bin, and accepted in proportion to k, for poles, discrete values and a long reach.
"""

import numpy as np

from domains.interval import Interval
from domains.norms import Norm
from domains.rounding import Array
from frontends.errors import InputError
from frontends.stopping import checkpoint
from verifier.probability.distributions.ball import FLAT, kernel, signed
from verifier.probability.distributions.marginals import Density, Marginal
from verifier.probability.distributions.rejection import coin

_RINGS = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4.5, 7, 11, 18])


class AxisPairs:
    def __init__(self, marginal: Marginal, reach: float, norm: Norm, tilt: float) -> None:
        checkpoint()
        self._marginal, self._reach, self._bins = marginal, reach, marginal.bins
        self._kernel, self._scale = kernel(norm, tilt)
        self._spans = marginal.spans(self._bins.lower, self._bins.upper)
        # A staircase above the kernel is a sum of indicator functions, each of a window whose mass is known.
        inner = _RINGS[_RINGS * self._scale < 1] if norm != "inf" and reach else np.empty(0)
        self._radii = reach * np.append(inner * self._scale, 1.0)
        self._log_stairs = self._kernel.log_height(np.append(0.0, inner))
        self._windows = marginal.spans(
            self._bins.lower[:, None] - self._radii, self._bins.upper[:, None] + self._radii
        )
        self._rings = (self._windows.mass * -np.diff(np.exp(self._log_stairs), append=0.0)).cumsum(axis=1)
        weights, self._stepping = self._rings[:, -1], np.zeros(len(self._bins), bool)
        if isinstance(marginal, Density):
            self._ceilings = self._ceilings_within_reach(marginal)
            if not reach and np.isinf(self._ceilings).any():
                raise InputError(
                    f"an input with the law {marginal.law} cannot be fixed, as its density has a pole; "
                    "bound it away from the pole, or give it a small unit instead"
                )
            kernel_mass = 2 * reach * min(self._kernel.area * self._scale, 1.0) if reach else 1.0
            by_steps = self._ceilings * kernel_mass
            self._stepping = (by_steps < weights) | (not reach)
            weights = np.where(self._stepping, by_steps, weights)
        self._weights = weights / (weights @ self._spans.mass)
        masses = self._weights * self._spans.mass
        # The envelope's levels at the bins' edges, counted from below and from above.
        from_below, from_above = masses.cumsum(), masses[::-1].cumsum()[::-1]
        self._levels = np.array([np.append(0.0, from_below), -np.append(from_above, 0.0)])

    def mass(self, sides: Interval) -> Interval:
        """Bounds Pr(a is in each interval) for a proposed pair of values (a, b). SciPy's error is only estimated."""
        start, end, size, _ = self._stretch(sides)
        return Interval((end - start - 1e-13 * size).clip(min=0), end - start + 1e-13 * size)

    def draw(self, sides: Interval, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Proposes, for each interval, a pair (a, b) with a in that interval. Returns a, b and which are accepted."""
        start, end, _, from_above = self._stretch(sides)
        first = self._first(start + (end - start) * rng.random(len(start)), from_above)
        return self._completed(first[0].clip(sides.lower, sides.upper), first[1], rng)

    def draw_anywhere(self, count: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        level = rng.uniform(-0.5, 0.5, count)
        return self._completed(*self._first(level, (level < 0).astype(np.intp)), rng)

    def _ceilings_within_reach(self, marginal: Density) -> Array:
        first = np.searchsorted(self._bins.upper, self._bins.lower - self._reach, "left")
        past = np.searchsorted(self._bins.lower, self._bins.upper + self._reach, "right")
        return np.maximum.reduceat(np.append(marginal.ceilings, 0.0), np.stack([first, past], 1).ravel())[::2]

    def _stretch(self, sides: Interval) -> tuple[Array, Array, Array, Array]:
        """For proposed pairs of values (a, b), returns the cdf of a at the lower and the upper end of each interval.

        Also returns the scale of the rounding error, and a flag that is set where cdf - 1 is given, for accuracy.
        """
        ends = np.array([sides.lower, sides.upper])
        bins = np.searchsorted(self._bins.lower[1:], ends, "right")
        from_above = (self._levels[0, bins[0]] > 0.5).astype(np.intp)
        part = self._marginal.spans(self._bins.lower[bins], ends)
        base, weights = self._levels[from_above, bins], self._weights[bins]
        start, end = base + weights * part.mass
        size = (np.abs(base) + weights * (np.abs(part.start) + part.mass)).sum(axis=0)
        return start, np.maximum(start, end), size, from_above

    def _first(self, level: Array, from_above: Array) -> tuple[Array, Array]:
        """Returns the `level` quantile of a pair's first value, and its bin. Where `from_above`, `level` is cdf - 1."""
        bins = np.empty(len(level), np.intp)
        for side, levels in enumerate(self._levels):
            bins[from_above == side] = np.searchsorted(levels[1:-1], level[from_above == side], "right")
        spans, into = self._spans[bins], level - self._levels[from_above, bins]
        mass = self._weights[bins] * spans.mass
        share = np.divide(into, mass, out=np.zeros_like(into), where=mass > 0).clip(0, 1)
        return self._marginal.point(spans, share).clip(self._bins.lower[bins], self._bins.upper[bins]), bins

    def _completed(self, first: Array, bins: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        usable = np.isfinite(first)
        first = np.where(usable, first, 0.0)
        second, log_chance = first.copy(), np.full(len(first), -np.inf)
        stepping, looking = usable & self._stepping[bins], usable & ~self._stepping[bins]
        if isinstance(self._marginal, Density) and stepping.any():
            second[stepping], log_chance[stepping] = self._step(
                self._marginal, first[stepping], bins[stepping], rng
            )
        if looking.any():
            second[looking], log_chance[looking] = self._look(first[looking], bins[looking], rng)
        accepted = coin(log_chance, rng)
        return first, np.where(accepted, second, first), accepted

    def _log_kernel(self, distance: Array) -> Array:
        """Returns the log weight of two values that are `distance` apart, where 1 is the largest distance allowed."""
        within_reach = self._kernel.log_height(np.minimum(distance, 1) / self._scale)
        return np.where(distance <= 1, within_reach, -np.inf)

    def _step(
        self, marginal: Density, first: Array, bins: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        if not self._reach:
            distance = log_chance = np.zeros(len(first))
        elif self._kernel.area * self._scale < 1:
            distance = self._scale * self._kernel.draw(rng, len(first))
            log_chance = FLAT.log_height(distance)
        else:
            distance = rng.random(len(first))
            log_chance = self._log_kernel(distance)
        second = first + self._reach * signed(np.minimum(distance, 1), rng)
        density, ceilings = marginal.density(second), self._ceilings[bins]
        if not (density <= ceilings).all():
            raise InputError(
                f"the density of {marginal.law} has a narrow peak near {second[~(density <= ceilings)][0]:g} "
                "that no bound was found for; wrap the law in a Sampler"
            )
        with np.errstate(divide="ignore", invalid="ignore"):
            return second, log_chance + np.log(density / ceilings)

    def _look(self, first: Array, bins: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        rings = self._rings[bins]
        ring = (rings[:, :-1] < rings[:, -1:] * rng.random((len(bins), 1))).sum(axis=1)
        second = self._marginal.point(self._windows[bins, ring], rng.random(len(bins)))
        if not self._reach:
            return first, np.zeros(len(first))
        with np.errstate(invalid="ignore"):
            outside = np.maximum(self._bins.lower[bins] - second, second - self._bins.upper[bins])
        stair = self._log_stairs[np.searchsorted(self._radii[:-1], outside, "left")]
        return second, self._log_kernel(np.abs(second - first) / self._reach) - stair


def distance_profile(marginal: Marginal, reach: float, distances: Array) -> Array:
    """Estimates a histogram of |b - a| / reach, for independent draws a and b. Its bins end at `distances`."""
    checkpoint()
    points, weights = marginal.sketch()
    windows = marginal.spans(points[:, None] - reach * distances, points[:, None] + reach * distances)
    return np.diff(weights @ windows.mass, prepend=0.0).clip(min=1e-300)
