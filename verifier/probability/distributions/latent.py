"""Maps standard normal ("latent") vectors z to weighted pairs of nearby inputs, for importance sampling."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from domains.interval import Interval
from domains.norms import Norm
from domains.rounding import Array
from verifier.probability.distributions import bell
from verifier.probability.distributions.ball import cost, log_volume
from verifier.probability.distributions.boxed import BoxedLaw
from verifier.probability.distributions.cut_ball import tilted_quantiles, tilts_for
from verifier.probability.distributions.gaussian_steps import diagonal, factor_of, lightest_envelope, times

_MOST_TRIES = 16


class Image(NamedTuple):
    x: Array
    x_prime: Array
    log_weight: Array
    pull: Callable[[Array, Array], Array]
    """The approximate vector-Jacobian product: it maps gradients with respect to x and x' to one with respect to z."""
    accepted: Array | bool = True


class Latent(ABC):
    """Maps standard normal ("latent") numbers z to weighted pairs, for importance sampling of a pair distribution P.

    For a uniformly drawn `part` (a data row, or else 0) and any set A of pairs,

        E[exp(log_weight) * recount(part) * 1(the pair is accepted and in A)] <= P(A).

    The two are equal if P's normalising constant is known. Otherwise the weight is divided by an upper bound on that
    constant, so a lower bound on P(A) stays valid. z has entries for the midpoint, for x' - x, and one for its length.
    """

    def __init__(self, midpoints: int, moving: int) -> None:
        self.size = midpoints + moving + 1
        self.middle, self.step = slice(0, midpoints), slice(midpoints, self.size - 1)

    @abstractmethod
    def __call__(self, z: Array, part: Array) -> Image:
        """Returns the pair, with its weight, for each row of z."""

    def locate(self, midpoint: Array) -> Array:
        """Returns approximately the standard normal numbers z that map to a pair with this midpoint."""
        return np.zeros(0)

    def recount(self, part: Array, rng: np.random.Generator) -> Array:
        """Returns a random factor for each importance weight, independent of z, to make up for rejected pairs."""
        return np.ones(len(part))


class PointLatent(Latent):
    """Maps standard normal numbers to single inputs, as pairs (x, x). Only the `varying` entries are random."""

    def __init__(self, varying: Array) -> None:
        super().__init__(int(varying.sum()), 0)
        self._varying = varying

    def _image(self, x: Array, log_weight: Array, pull: Callable[[Array], Array]) -> Image:
        return Image(x, x, log_weight, lambda a, b: np.pad(pull((a + b)[:, self._varying]), ((0, 0), (0, 1))))


class BoxPointLatent(PointLatent):
    def __init__(self, boxes: Interval, shares: Array, varying: Array) -> None:
        """The input is uniform on one of the disjoint `boxes`, which have the probabilities `shares`."""
        super().__init__(varying)
        self._boxes, self._log_weights = boxes, np.log(shares * len(shares))

    def __call__(self, z: Array, part: Array) -> Image:
        box, (shares, rate) = self._boxes[part], _evenly(z[:, self.middle])
        x, half = box.lower / 2 + box.upper / 2, (box.upper / 2 - box.lower / 2)[:, self._varying]
        x[:, self._varying] += half * shares
        return self._image(x.clip(box.lower, box.upper), self._log_weights[part], lambda g: g * half * rate)


class NormalPointLatent(PointLatent):
    def __init__(self, mean: Array, cov: Array, varying: Array) -> None:
        """`cov` is the covariance of the inputs that vary."""
        super().__init__(varying)
        self._mean, self._factor = mean, factor_of(cov)

    def __call__(self, z: Array, part: Array) -> Image:
        x = np.tile(self._mean, (len(z), 1))
        x[:, self._varying] += times(self._factor, z[:, self.middle])
        return self._image(x, np.zeros(len(z)), lambda g: times(self._factor.T, g))


class PairLatent(Latent):
    """Maps standard normal numbers to pairs whose difference lies in a ball."""

    def __init__(self, law: BoxedLaw, midpoints: int) -> None:
        self._law, self._moving = law, int(law.moving.sum())
        super().__init__(midpoints, self._moving)

    def _in_ball(self, z: Array) -> tuple[Array, Array]:
        """Maps standard normal z to points t uniform in the unit ball. Also returns estimates of dt_i / dz_i."""
        norm, own = self._law.norm, z[:, self.step]
        if norm == "inf":
            return _evenly(own)
        if norm == "2":
            free, slope = own / math.sqrt(2), np.full(own.shape, 1 / math.sqrt(2))
        else:
            tail = special.log_ndtr(-np.abs(own))
            free, slope = -np.sign(own) * (tail + math.log(2)), np.exp(bell.LOG_PEAK - own * own / 2 - tail)
        radius = ((cost(free, norm) + _exponential(z)) ** (1 / int(norm)))[:, None]
        return free / radius, slope / radius

    def _pulled(self, of_middle: Array, of_step: Array, slope: Array) -> Array:
        law = self._law
        return np.hstack(
            [of_middle, (of_step * law.reach)[:, law.moving] * slope, np.zeros((len(of_step), 1))]
        )


class NormalLatent(PairLatent):
    def __init__(self, law: BoxedLaw, mean: Array, cov: Array, step_cov: Array) -> None:
        """`cov` is the covariance of the non-constant inputs, and `step_cov` of x' - x scaled to the unit ball."""
        super().__init__(law, len(cov))
        self._mean, self._factor, self._step_factor = mean, factor_of(cov / 2), factor_of(step_cov)
        # An envelope's mass is at least the ball's.
        self._log_peak = (
            log_volume(self._moving, law.norm)
            + self._moving * bell.LOG_PEAK
            - np.log(diagonal(self._step_factor)).sum()
            - lightest_envelope(np.zeros(self._moving), step_cov, law.norm).log_mass
        )

    def __call__(self, z: Array, part: Array) -> Image:
        law, (steps, slope) = self._law, self._in_ball(z)
        middle = np.tile(self._mean, (len(z), 1))
        middle[:, law.divisible] += times(self._factor, z[:, self.middle])
        pairs = law.pairs_about(middle, law.scaled(steps))

        def pull(first: Array, second: Array) -> Array:
            of_middle = times(self._factor.T, (first + second)[:, law.divisible])
            return self._pulled(of_middle, (second - first) / 2, slope)

        log_weight = self._log_peak - cost(_solved(self._step_factor, steps), "2") / 2
        return Image(pairs.x, pairs.x_prime, log_weight, pull)

    def locate(self, midpoint: Array) -> Array:
        return _solved(self._factor, (midpoint - self._mean)[None, self._law.divisible]).ravel()


class UniformLatent(PairLatent):
    """Maps standard normal numbers to weighted close pairs of uniform inputs.

    A step t, uniform in the unit ball, has weight prod(1 - fill_i |t_i|) / Z. Here fill_i is input i's largest step
    over its range, and Z is the product's mean. The |t_i|^p are independent or Dirichlet, so negatively associated, and
    each factor falls as its |t_i| grows. So Z is at most the product of the factors' means, which is used in its place.
    """

    def __init__(self, law: BoxedLaw) -> None:
        super().__init__(law, int(law.divisible.sum()))
        self._half = (law.support.upper - law.support.lower) / 2
        self._centre = law.support.lower + self._half
        fill = law.reach[law.moving] / (2 * self._half[law.moving])
        self._shrink = 1 / np.maximum(fill, 1) if law.norm == "inf" else 1.0  # no step is longer than the box
        self._fill = fill * self._shrink
        self._log_normaliser = np.log1p(-np.minimum(self._fill, 1) * _mean_size(self._moving, law.norm)).sum()

    def __call__(self, z: Array, part: Array) -> Image:
        law, (unit_steps, slope), (shares, rate) = self._law, self._in_ball(z), _evenly(z[:, self.middle])
        steps = law.scaled(unit_steps * self._shrink)
        room = (self._half - np.abs(steps) / 2)[:, law.divisible]
        middle = np.tile(self._centre, (len(z), 1))
        middle[:, law.divisible] += room * shares
        pairs = law.pairs_about(middle, steps)
        with np.errstate(divide="ignore"):
            log_weight = np.log1p(-np.minimum(self._fill * np.abs(unit_steps), 1)).sum(axis=1)

        def pull(first: Array, second: Array) -> Array:
            of_middle = (first + second)[:, law.divisible] * room * rate
            return self._pulled(of_middle, (second - first) / 2, slope * self._shrink)

        return Image(pairs.x, pairs.x_prime, log_weight - self._log_normaliser, pull)

    def locate(self, midpoint: Array) -> Array:
        axes = self._law.divisible
        shares = (midpoint - self._centre)[axes] / self._half[axes]
        z: Array = math.sqrt(2) * special.erfinv(shares.clip(-0.999, 0.999))
        return z


class DataLatent(PairLatent):
    """Maps standard normal numbers to pairs (data row, nearby point). Some are rejected near the input bounds."""

    def __init__(self, law: BoxedLaw, bounds: Interval, *, cut: bool) -> None:
        super().__init__(law, 0)
        self._bounds, self._cut = bounds, cut
        self._tilt = cache(lambda row: tilts_for(*self._room(np.array([row]))[1:], law.norm)[0])

    def __call__(self, z: Array, part: Array) -> Image:
        x, below, above = self._room(part)
        accepted = np.ones(len(z), dtype=bool)
        if self._cut:
            tilts = np.array([self._tilt(row) for row in part.tolist()])
            steps, slope, accepted = self._in_cut_ball(z, below, above, tilts)
        else:
            steps, slope = self._in_ball(z)
            if self._law.norm == "inf":
                steps, slope = (above - below + (above + below) * steps) / 2, (above + below) * slope / 2
        x_prime = (x + self._law.scaled(steps)).clip(self._bounds.lower, self._bounds.upper)

        def pull(_: Array, second: Array) -> Array:
            return self._pulled(second[:, :0], second, slope)

        return Image(x, x_prime, np.zeros(len(z)), pull, accepted)

    def recount(self, part: Array, rng: np.random.Generator) -> Array:
        """Counts fresh proposals until one is accepted, for each data row. The mean is at most 1 / acceptance rate."""
        tries, waiting = np.ones(len(part)), np.arange(len(part) if self._cut else 0)
        for _ in range(_MOST_TRIES):
            if len(waiting):
                image = self(rng.standard_normal((len(waiting), self.size)), part[waiting])
                waiting = waiting[np.logical_not(image.accepted)]
                tries[waiting] += 1
        return tries

    def _room(self, part: Array) -> tuple[Array, Array, Array]:
        """Returns the data rows, and how far x' can lie below and above each, as a fraction of the longest step."""
        law, x = self._law, self._law.pinned(part)
        assert x is not None
        with np.errstate(over="ignore"):
            below, above = (
                (gap[:, law.moving] / law.reach[law.moving]).clip(0, 1)
                for gap in (x - self._bounds.lower, self._bounds.upper - x)
            )
        return x, below, above

    def _in_cut_ball(self, z: Array, below: Array, above: Array, tilts: Array) -> tuple[Array, Array, Array]:
        norm, own = self._law.norm, z[:, self.step]
        quantile = tilted_quantiles(below, above, tilts, norm)
        with np.errstate(invalid="ignore"):
            free = quantile(slice(None), special.ndtr(own))
            slope = 16 * (quantile(slice(None), special.ndtr(own + 1 / 16)) - free)
            used = cost(free, norm)
            steps = free / (np.minimum(used + _exponential(z) / tilts, 1) ** (1 / int(norm)))[:, None]
        accepted = ((-below <= steps) & (steps <= above)).all(axis=1) & (used <= 1)
        return np.nan_to_num(steps, posinf=0, neginf=0), np.nan_to_num(slope, posinf=0, neginf=0), accepted


class NoiseLatent(PairLatent):
    """Maps standard normal numbers to pairs (data row, row with normal noise)."""

    def __init__(self, law: BoxedLaw) -> None:
        super().__init__(law, 0)

    def __call__(self, z: Array, part: Array) -> Image:
        law, x = self._law, self._law.pinned(part)
        assert x is not None
        x_prime = (x + law.scaled(z[:, self.step])).clip(law.support.lower, law.support.upper)

        def pull(_: Array, second: Array) -> Array:
            return self._pulled(second[:, :0], second, np.ones(1))

        return Image(x, x_prime, np.zeros(len(z)), pull)


def _evenly(z: Array) -> tuple[Array, Array]:
    """Maps standard normal numbers to uniform ones on [-1, 1], and returns the derivatives too."""
    return special.erf(z / math.sqrt(2)), 2 * np.exp(bell.LOG_PEAK - z * z / 2)


def _exponential(z: Array) -> Array:
    draws: Array = -special.log_ndtr(z[:, -1])
    return draws


def _mean_size(size: int, norm: Norm) -> float:
    """Returns E|t_i| for t uniform in the unit ball, from the beta distribution of |t_i|^p."""
    if norm == "inf":
        return 0.5
    share = 1 / int(norm)
    rest = 1 + (size - 1) * share
    return math.exp(special.betaln(2 * share, rest) - special.betaln(share, rest))


def _solved(factor: Array, rows: Array) -> Array:
    return rows / factor if factor.ndim == 1 else np.linalg.solve(factor, rows.T).T
