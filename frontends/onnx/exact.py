"""Float64 arithmetic that either makes no rounding error or declines."""

import numpy as np

from frontends.ir import Array

_SPLITTER = 2.0**27 + 1
_SAFE = 2.0**400  # between 1 / _SAFE and _SAFE, no partial product below overflows or underflows


def exact_sum(a: Array, b: Array) -> Array | None:
    """a + b, if every entry of it is a float64."""
    with np.errstate(all="ignore"):
        total: Array = a + b
        # Taking the larger term from a rounded sum is exact, and gives the smaller if none was lost.
        return total if np.all((total - a == b) & (total - b == a)) else None


def exact_product(a: Array, b: Array) -> Array | None:
    """a b, if every entry of it is a float64. Dekker's product gives the rounding error itself."""
    if not (_moderate(a) and _moderate(b)):
        return None
    product: Array = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = a_low * b_low - (((product - a_high * b_high) - a_low * b_high) - a_high * b_low)
    return None if np.any(error) else product


def exact_quotient(a: Array, b: Array) -> Array | None:
    """a / b, if every entry of it is a float64."""
    with np.errstate(all="ignore"):
        quotient: Array = a / b
    product = exact_product(quotient, b)
    return quotient if product is not None and np.all(product == a) else None


def _moderate(a: Array) -> bool:
    size = np.abs(a)
    return bool(np.all((size == 0) | ((size > 1 / _SAFE) & (size < _SAFE))))


def _halves(a: Array) -> tuple[Array, Array]:
    spread = _SPLITTER * a
    high = spread - (spread - a)
    return high, a - high
