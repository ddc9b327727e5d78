"""Measured values, with confidence intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Estimate:
    """`value` is None if it is undefined. A ratio may be infinite."""

    value: float | None
    lower: float | None = None
    upper: float | None = None


def share(hits: float, count: float, confidence: float) -> Estimate:
    """With Clopper and Pearson's interval."""
    from scipy.special import betaincinv

    if not count:
        return Estimate(None)
    tail = (1 - confidence) / 2
    lower = betaincinv(hits, count - hits + 1, tail) if hits > 0 else 0
    upper = betaincinv(hits + 1, count - hits, 1 - tail) if hits < count else 1
    return Estimate(hits / count, float(lower), float(upper))


def weighted_share(hits: NDArray[np.bool_], weights: NDArray[Any], confidence: float) -> Estimate:
    """The interval is that of Kish's effective number of cases, and so is approximate."""
    if not weights.sum():
        return Estimate(None)
    value, count = (
        min(float(weights[hits].sum() / weights.sum()), 1),
        float(weights.sum() ** 2 / (weights**2).sum()),
    )
    found = share(value * count, count, confidence)
    return Estimate(value, found.lower, found.upper)
