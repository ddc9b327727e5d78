"""Outward rounding without touching the processor's rounding mode, and a-priori bounds on rounding error."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

UNIT = 2.0**-53
"""The unit roundoff: rounding to nearest changes a normal float64 by at most this share of its value."""

TINY = 2.0**-500
"""An absolute error that covers underflow in any sum of products. It is large enough that TINY**2 is not subnormal."""


def up(value: Array | float) -> Array:
    """Returns the next float above `value`, an upper bound on the exact result if `value` was rounded only once."""
    return np.nextafter(value, np.inf)


def down(value: Array | float) -> Array:
    """Returns the next float below `value`, a lower bound on the exact result if `value` was rounded only once."""
    return np.nextafter(value, -np.inf)


def gamma(terms: int) -> float:
    """Returns g such that a float sum of `terms` products, in any order, errs by at most g * sum(|products|).

    The classical factor is n u / (1 - n u), for n terms and unit roundoff u. This one is over twice as large, which
    also covers the rounding in computing sum(|products|).
    """
    return 2 * (terms + 2) * UNIT


def padded(total: Array, terms: int) -> Array:
    """An upper bound on a sum of `terms` non-negative products, from its floating-point value."""
    return total * (1 + gamma(terms)) + TINY
