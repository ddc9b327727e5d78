"""Draws exactly from a density g truncated to the unit ball, in any dimension, by exponential tilting and rejection.

With p the norm's power, call S(y) = sum |y_i|^p the cost, so that the ball is S <= 1. Propose y from
g(y) exp(-tilt S(y)), with the tilt that makes the mean cost 1, and let R^p = S(y) + Exp(1) / tilt.

- Where S(y) <= 1 < R, which has chance exp(tilt (S(y) - 1)), y has density g on the ball.
- Where R <= 1, the pair (t = y / R, R) has density g(t R) h(R) on the ball, for some h. If g never grows
  along a ray, thinning by g(t) / g(y) leaves t with density g.

The first case alone accepts about one proposal in sqrt(2 pi n). The second lifts that to a constant wherever
the ball, rather than g, is what confines the step.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from domains.norms import Norm
from domains.rounding import Array
from verifier.probability.distributions.rejection import Rejection, coin, retry

LEAST_TILT = 1e-6

TOO_RARE = "close pairs are too rare to draw from this distribution ({found}); try another delta or norm"


@dataclass(frozen=True)
class Shape:
    """A decreasing function on v >= 0, proportional to a density. It is 1 at v = 0, and negligible past `extent`."""

    area: float
    extent: float
    log_height: Callable[[Array], Array]
    draw: Callable[[np.random.Generator, int], Array]


def _log_ramp(v: Array) -> Array:
    with np.errstate(divide="ignore"):
        result: Array = np.log1p(-np.minimum(v, 1.0))
    return result


FLAT = Shape(1.0, 1.0, lambda v: np.where(v <= 1, 0.0, -np.inf), lambda rng, n: rng.random(n))
RAMP = Shape(0.5, 1.0, _log_ramp, lambda rng, n: 1 - np.sqrt(1 - rng.random(n)))
BELL = Shape(math.sqrt(math.pi / 2), 7.0, lambda v: v * v / -2, lambda rng, n: np.abs(rng.standard_normal(n)))
DECAY = Shape(1.0, 20.0, np.negative, lambda rng, n: rng.standard_exponential(n))


def kernel(norm: Norm, tilt: float) -> tuple[Shape, float]:
    """Returns the function exp(-tilt |y|^p) of one coordinate y, for the p-norm, as a `Shape` and its scale."""
    if norm == "inf":
        return FLAT, 1.0
    return (DECAY, 1 / tilt) if norm == "1" else (BELL, math.sqrt(0.5 / tilt))


def cost(steps: Array, norm: Norm) -> Array:
    """Returns the sum of |y_i|^p over each row y, for p = 1 or 2. The unit ball is where that is at most 1."""
    total: Array = np.abs(steps).sum(axis=-1) if norm == "1" else np.einsum("...i,...i", steps, steps)
    return total


def signed(magnitudes: Array, rng: np.random.Generator) -> Array:
    return np.copysign(magnitudes, rng.integers(-1, 1, magnitudes.shape, dtype=np.int8))


def stretched(steps: Array, tilt: Array | float, norm: Norm, rng: np.random.Generator) -> Array:
    """Randomly lengthens each row y of `steps`: returns y / min(R, 1), where R^p = |y|_p^p + Exponential(1) / tilt."""
    radius = np.minimum(cost(steps, norm) + rng.standard_exponential(len(steps)) / tilt, 1.0)
    return steps / (radius ** (1 / int(norm)))[:, None]


def balanced_tilts(mean_cost: Callable[[Array, Array], Array], count: int, most: float) -> Array:
    """For each of `count` samplers, finds an exponential tilt <= `most` at which proposals y have E|y|_p^p near 1.

    `mean_cost(indices, tilts)` gives that mean. Every tilt gives exact draws, so this only tunes the acceptance rate.
    """
    laws = np.arange(count)
    low, high = np.full(count, LEAST_TILT), np.full(count, most)
    tilts, at_low, at_high = low.copy(), 1 / np.maximum(mean_cost(laws, low), 0.5) - 1, np.ones(count)
    laws = laws[at_low < 0]
    tilts[laws] = most
    for turn in range(60):
        if not laws.size:
            break
        mean = mean_cost(laws, tilts[laws]).clip(min=1e-12)
        over, under = laws[mean <= 1], laws[mean > 1]
        high[over], at_high[over] = tilts[over], 1 / mean[mean <= 1] - 1
        low[under], at_low[under] = tilts[under], 1 / mean[mean > 1] - 1
        # The log of the envelope's mass is convex in the tilt, with slope 1 - mean.
        laws = laws[np.abs(1 - mean) * (high - low)[laws] > 0.5]
        # 1 / mean is usually nearly linear in the tilt, which suits false position. Bisection finishes the other cases.
        secant = low + (high - low) * at_low / (at_low - at_high)
        tilts[laws] = (secant if turn < 6 else np.sqrt(low * high))[laws]
    return tilts


def uniform_in_ball(count: int, size: int, norm: Norm, rng: np.random.Generator) -> Array:
    if norm == "inf":
        return rng.uniform(-1, 1, (count, size))
    shape, scale = kernel(norm, 1.0)
    steps = signed(scale * shape.draw(rng, count * size).reshape(count, size), rng)
    radius = (cost(steps, norm) + rng.standard_exponential(count)) ** (1 / int(norm))
    return steps / radius[:, None]


def log_volume(size: int, norm: Norm) -> float:
    """Returns the log of the volume of the unit ball in `size` dimensions."""
    exponent = 0.0 if norm == "inf" else 1 / int(norm)
    return size * (math.log(2) + math.lgamma(1 + exponent)) - math.lgamma(1 + size * exponent)


class ShapedSteps:
    """Draws steps t in the unit ball, with density proportional to the product of shape(|t_i| / scales[i])."""

    def __init__(self, shape: Shape, scales: Array, norm: Norm) -> None:
        self._shape, self._scales, self._norm = shape, scales, norm
        self._tilt = 0.0 if norm == "inf" else balanced_tilts(self._mean_cost, 1, len(scales) / int(norm))[0]
        self._rejection = Rejection(self._attempt, len(scales), TOO_RARE)
        self.rate, self.draw = self._rejection.rate, self._rejection.draw

    def _mean_cost(self, _: Array, tilts: Array) -> Array:
        other, scale = kernel(self._norm, tilts[0])
        nodes, weights = np.polynomial.legendre.leggauss(32)
        extents = np.minimum(self._shape.extent * self._scales, other.extent * scale)
        places = extents * (nodes[:, None] + 1) / 2
        heights = np.exp(self._shape.log_height(places / self._scales) + other.log_height(places / scale))
        return np.array([(weights @ (heights * places ** int(self._norm)) / (weights @ heights)).sum()])

    def _attempt(self, count: int, rng: np.random.Generator) -> Array:
        other, scale = kernel(self._norm, self._tilt)
        scales = np.full(len(self._scales), scale)
        narrower = self._shape.area * self._scales < other.area * scale
        steps = np.empty((count, len(scales)))
        steps[:, narrower] = _overlap(
            self._shape, self._scales[narrower], other, scales[narrower], count, rng
        )
        wider = ~narrower
        steps[:, wider] = _overlap(other, scales[wider], self._shape, self._scales[wider], count, rng)
        if self._norm == "inf":
            return signed(steps, rng)
        steps = steps[cost(steps, self._norm) <= 1]
        longer = stretched(steps, self._tilt, self._norm, rng)
        after, before = (self._shape.log_height(t / self._scales).sum(axis=1) for t in (longer, steps))
        return signed(longer[coin(after - before, rng)], rng)


def _overlap(
    narrow: Shape, scales: Array, wide: Shape, wide_scales: Array, count: int, rng: np.random.Generator
) -> Array:
    """Draws from the product of two densities, by proposing from `narrow` and accepting in proportion to `wide`."""
    ratios = np.tile(scales / wide_scales, count)

    def attempt(slots: Array | slice) -> tuple[Array, Array]:
        ratio = ratios[slots]
        values = narrow.draw(rng, len(ratio))
        return values, coin(wide.log_height(values * ratio), rng)

    return retry(len(ratios), attempt).reshape(count, len(scales)) * scales
