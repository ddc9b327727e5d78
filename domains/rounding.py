"""Outward rounding without touching the processor's rounding mode, and a-priori bounds on rounding error."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

UNIT = 2.0**-53
"""The unit roundoff: rounding to nearest changes a normal float64 by at most this share of its value."""

TINY = 2.0**-500
"""An absolute error that covers underflow in any sum of products. Its square is normal, as subnormals are slow."""


def up(value: Array | float) -> Array:
    """An upper bound on the exact result of the one operation that gave `value`."""
    return np.nextafter(value, np.inf)


def down(value: Array | float) -> Array:
    """A lower bound on the exact result of the one operation that gave `value`."""
    return np.nextafter(value, -np.inf)


def gamma(terms: int) -> float:
    """A sum of `terms` products, in any order, errs by at most gamma times the sum of their magnitudes.

    The classical factor is n u / (1 - n u). This one is over twice that, which also pays for rounding in the
    sum of magnitudes itself.
    """
    return 2 * (terms + 2) * UNIT


def padded(total: Array, terms: int) -> Array:
    """An upper bound on a sum of `terms` non-negative products, from its floating-point value."""
    return total * (1 + gamma(terms)) + TINY
