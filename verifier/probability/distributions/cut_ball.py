"""Uniform draws from the intersection of the unit ball (1-norm or 2-norm) and a box around 0, one box for each draw.

This is the tilting method of `ball.py`, with g the indicator of the box [-below, above], whose extents lie in [0, 1].
"""

import math
from collections.abc import Callable

import numpy as np

from domains.norms import Norm
from domains.rounding import Array
from verifier.probability.distributions.ball import balanced_tilts, cost, stretched
from verifier.probability.distributions.rejection import retry


def _area(v: Array, norm: Norm) -> Array:
    """Returns the cdf at v of the density proportional to exp(-s^p) on s >= 0, where p is the norm, 1 or 2."""
    from scipy.special import erf  # slow to import

    return -np.expm1(-v) if norm == "1" else erf(v)


def _signed_inverse(area: Array, norm: Norm) -> Array:
    from scipy.special import erfinv

    with np.errstate(divide="ignore"):
        result: Array = np.copysign(np.log1p(-np.abs(area)), area) if norm == "1" else erfinv(area)
    return result


def tilts_for(below: Array, above: Array, norm: Norm) -> Array:
    """Returns, for each box [-below, above], an exponential tilt at which `draw_in_cut_ball` rejects few proposals."""
    power = int(norm)

    def mean_cost(rows: Array, tilts: Array) -> Array:
        sides = [room[rows] * (tilts ** (1 / power))[:, None] for room in (below, above)]
        # Integration by parts gives the mean of p s^p as 1 - (terms at the ends) / area.
        at_ends = sum(v * np.exp(-(v**power)) for v in sides)
        area = math.gamma(1 + 1 / power) * (_area(sides[0], norm) + _area(sides[1], norm))
        result: Array = (1 - at_ends / area).sum(axis=1) / (power * tilts)
        return result

    return balanced_tilts(mean_cost, len(below), below.shape[1] / power)


def tilted_quantiles(
    below: Array, above: Array, tilts: Array, norm: Norm
) -> Callable[[Array | slice, Array], Array]:
    """Returns the quantile function q(rows, probabilities) of the density exp(-tilt |y|^p) on [-below, above]."""
    rate = (tilts ** (1 / int(norm)))[:, None]
    start = -_area(below * rate, norm)
    span = _area(above * rate, norm) - start
    return lambda rows, shares: _signed_inverse(start[rows] + span[rows] * shares, norm) / rate[rows]


def draw_in_cut_ball(below: Array, above: Array, tilts: Array, norm: Norm, rng: np.random.Generator) -> Array:
    quantile = tilted_quantiles(below, above, tilts, norm)

    def attempt(rows: Array | slice) -> tuple[Array, Array]:
        steps = quantile(rows, rng.random((len(tilts[rows]), below.shape[1])))
        longer = stretched(steps, tilts[rows], norm, rng)
        inside = ((-below[rows] <= longer) & (longer <= above[rows])).all(axis=1)
        return longer, inside & (cost(steps, norm) <= 1)

    return retry(len(tilts), attempt)
