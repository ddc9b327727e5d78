"""Float64 arithmetic that returns the exact result, or None if the result would have to be rounded."""

import numpy as np

from frontends.ir import Array

_SPLITTER = 2.0**27 + 1
_SAFE = 2.0**400  # for magnitudes from 1 / _SAFE to _SAFE, Dekker's product cannot overflow or underflow


def exact_sum(a: Array, b: Array) -> Array | None:
    """Return a + b, or None if any entry would be rounded."""
    with np.errstate(all="ignore"):
        total: Array = a + b
        # Subtracting the larger term from a rounded sum is exact, so it gives the smaller only if nothing was lost.
        return total if np.all((total - a == b) & (total - b == a)) else None


def exact_product(a: Array, b: Array) -> Array | None:
    """Return a * b, or None if any entry may be rounded. The rounding error comes from Dekker's product (1971)."""
    if not (_moderate(a) and _moderate(b)):
        return None
    product: Array = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = a_low * b_low - (((product - a_high * b_high) - a_low * b_high) - a_high * b_low)
    return None if np.any(error) else product


def exact_quotient(a: Array, b: Array) -> Array | None:
    """Return a / b, or None if any entry may be rounded."""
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
