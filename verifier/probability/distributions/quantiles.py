"""Vectorised quantiles, for distributions whose quantiles SciPy finds one at a time, a thousand times more slowly."""

from collections.abc import Callable

import numpy as np

from domains.rounding import Array
from frontends.stopping import checkpoint

Curve = Callable[[Array], Array]


def inverses(cdf: Curve, sf: Curve, low: float, high: float) -> tuple[Curve, Curve]:
    """The inverses of `cdf` and of `sf`, for a distribution between `low` and `high`."""
    start = float(np.clip(0.0, low, high))
    left, right = max(low, _past_tail(cdf, start, -1.0)), min(high, _past_tail(sf, start, 1.0))
    return (
        lambda chances: _bisect(cdf, chances, left, right),
        lambda chances: _bisect(lambda x: -sf(x), -chances, left, right),
    )


def _past_tail(tail: Curve, start: float, direction: float) -> float:
    """Returns a point beyond which the tail's probability is negligible, or is only SciPy's rounding error."""
    step, last = direction, 1.0
    while abs(step) < 1e100:
        left = float(tail(np.array(start + step)))
        if left < 1e-40 or last <= left < 1e-13:
            break
        step, last = 2 * step, left
    return start + step


def _bisect(rising: Curve, targets: Array, left: float, right: float) -> Array:
    """Inverts an increasing function by bisecting on the floats' bit patterns, which takes 64 rounds at any scale."""
    shape = np.shape(targets)
    below, above = (np.full(shape, _flipped(np.array(end).view(np.int64))) for end in (left, right))
    for _ in range(64 if np.size(targets) else 0):
        checkpoint()
        middle = (below >> 1) + (above >> 1) + (below & above & 1)
        short = rising(_flipped(middle).view(np.float64)) < targets
        below, above = np.where(short, middle, below), np.where(short, above, middle)
    return _flipped(above).view(np.float64)


def _flipped(bits: Array) -> Array:
    """Maps a float's bits to an integer that is ordered as the floats are. The map is its own inverse."""
    return np.asarray(bits ^ ((bits >> 63) & (2**63 - 1)))
