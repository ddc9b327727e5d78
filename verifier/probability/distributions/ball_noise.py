"""Describes uniform noise around data rows in the terms that tail bounds need, for the max norm and the 2-norm."""

import math

import numpy as np

from domains.interval import Interval
from domains.rounding import Array, gamma, padded
from verifier.engine.crown.noise import NormalNoise

_FAR = 6.0  # deviations. A step seldom goes so far, in any of a million inputs.
_ERROR = 1e-9  # relative, and far above that of lgamma, exp and a sum of a million terms


def shortest_in_cube(room: Interval, surprise: Array) -> Array:
    """Return s for each row such that a uniform step in `room` has a max norm under s with chance <= exp(-surprise).

    `room` is the part of [-1, 1] that the bounds leave to each entry. Each end that is not cut short holds a share
    (1 - s) / width of the entry's probability beyond s, and the product of (1 - share) is at most exp(-sum of shares).
    """
    whole_ends = 1.0 * (room.lower <= -1) + (room.upper >= 1)
    rate = (whole_ends / (room.upper - room.lower)).sum(axis=1)
    with np.errstate(divide="ignore"):
        shortest: Array = (1 - _ERROR - surprise / rate * (1 + _ERROR)).clip(min=0)
    return shortest


def shortest_in_ball(size: int, surprise: Array) -> Array:
    """Return s such that a uniform point of a unit ball has a norm under s with chance s^size <= exp(-surprise)."""
    return np.exp(-surprise / size) * (1 - _ERROR)


def ball_excess(room: Interval, is_on_bound: Array) -> Array:
    """Bound the logarithm of the factor by which cutting the unit 2-norm ball to `room` raises its density.

    An entry on a bound does not count, since `in_ball` folds it. Any other entry that is near a bound stays inside for
    at least one of its two equally likely signs. The result is infinite if the bounds are too narrow for that.
    """
    deviation = 1 / math.sqrt(room.lower.shape[1] + 2)
    near, far = np.minimum(-room.lower, room.upper), np.maximum(-room.lower, room.upper)
    is_near = near < _FAR * deviation
    # The entries' magnitudes are independent of their signs. They exceed a length r with chance <= 2 exp(-r^2 / 2 v).
    lengths = np.where(is_near, far, near)
    leaving = np.where(lengths < 1, 2 * np.exp(-np.square(lengths / deviation) / 2), 0.0).sum(axis=1)
    halvings = (is_near & ~is_on_bound).sum(axis=1)  # `near` may have underflowed to 0
    with np.errstate(divide="ignore"):
        excess: Array = halvings * math.log(2) - np.log((1 - leaving * (1 + _ERROR)).clip(min=0))
    return excess * (1 + _ERROR) + _ERROR


def in_ball(rows: Array, reach: Array, support: Interval, bounds: Interval) -> NormalNoise:
    """Return the uniform distribution on the 2-norm ball around each row, folded inward where a row is on a bound.

    A uniform point y of the unit ball in n entries is the projection of one on the sphere in n + 2. There the
    logarithmic Sobolev inequality makes every 1-Lipschitz function sub-Gaussian with variance 1 / (n + 1), and folding
    does not stretch distances. An entry has E |y| = Gamma(n / 2 + 1) / (sqrt(pi) Gamma(n / 2 + 3 / 2)).
    """
    size = int((reach > 0).sum())
    mean = math.exp(math.lgamma(size / 2 + 1) - math.lgamma(size / 2 + 1.5)) / math.sqrt(math.pi)
    shifts = mean * reach * (1.0 * (rows == bounds.lower) - (rows == bounds.upper))
    drift = _ERROR * size * np.abs(shifts) + gamma(4) * np.abs(rows)
    variances = np.broadcast_to(padded(reach * reach / (size + 1), 8), rows.shape)
    return NormalNoise(support, rows + shifts, drift, variances)
