"""Formats numbers briefly, but never rounds them across a threshold that they are compared with."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from math import isfinite

_DIGITS = range(3, 18)  # 17 digits tell any two floats apart


def exact(value: float) -> str:
    """Return the shortest text that reads back as this float."""
    return repr(float(value) + 0.0).removesuffix(".0")


def percent(share: float) -> str:
    return f"{Decimal(exact(share)).scaleb(2):f}%"


def bounds(lower: float, estimate: float | None, upper: float, eps: float) -> tuple[str, str | None, str]:
    """Format (lower, estimate, upper), rounding the bounds outward but never across eps."""
    for digits in _DIGITS:
        low, high = _rounded(lower, digits, ROUND_FLOOR), _rounded(upper, digits, ROUND_CEILING)
        if (low > eps, high > eps) == (lower > eps, upper > eps):
            break
    return exact(low), None if estimate is None else exact(_rounded(estimate, digits)), exact(high)


def against(value: float, threshold: float) -> str:
    """Format the value with enough digits to show whether it exceeds the threshold."""
    candidates = (_rounded(value, digits) for digits in _DIGITS[1:])
    return exact(next((each for each in candidates if (each > threshold) == (value > threshold)), value))


def apart(a: float, b: float) -> tuple[str, str]:
    """Format two values with enough digits to show their difference to within 1%."""
    for digits in _DIGITS[2:]:
        near_a, near_b = _rounded(a, digits), _rounded(b, digits)
        if abs((near_b - near_a) - (b - a)) <= abs(b - a) / 100:
            break
    return exact(near_a), exact(near_b)


def near(value: float, digits: int = 3) -> str:
    return exact(_rounded(value, digits))


def below(value: float, digits: int = 3) -> str:
    return exact(_rounded(value, digits, ROUND_FLOOR))


def above(value: float, digits: int = 3) -> str:
    return exact(_rounded(value, digits, ROUND_CEILING))


def span(low: float, high: float) -> tuple[str, str]:
    """Format the ends of a range, rounded outward so that it widens by at most a tenth."""
    for digits in _DIGITS:
        if _rounded(high, digits, ROUND_CEILING) - _rounded(low, digits, ROUND_FLOOR) <= 1.1 * (high - low):
            break
    return below(low, digits), above(high, digits)


def share(value: float) -> str:
    """Format an estimated share as a percentage. A share below 1 never reads as 100%."""
    return f"{near(100 * value, 2) if value < 0.99 or value == 1 else below(100 * value)}%"


def _rounded(value: float, digits: int, rounding: str = ROUND_HALF_EVEN) -> float:
    if not isfinite(value):
        return value
    return float(Context(prec=digits, rounding=rounding).create_decimal(exact(value)))
