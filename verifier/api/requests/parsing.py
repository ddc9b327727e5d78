"""Parsers from an option's text to its value. Each takes the flag, for its error messages, and the text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from math import isfinite

from frontends.errors import InputError
from verifier.report.wording.figures import exact


class Selection(tuple[str, ...]):
    """Unparsed lists of model inputs, such as `sex,3,5-7`. They are resolved later, once the input names are known."""


def selection(_: str, texts: Sequence[str]) -> Selection:
    return Selection(texts)


def words(_: str, text: str) -> list[str]:
    return text.split(",")


def switch(_: str, text: str) -> bool:
    return text == "true"


def number(flag: str, text: str) -> float:
    with suppress(ValueError):
        return float(text)
    raise InputError(f"invalid value for '{flag}': {text!r} is not a number such as 0.01 or 1e-6")


def whole_number(flag: str, text: str) -> int:
    with suppress(ValueError):
        return int(text)
    raise InputError(f"invalid value for '{flag}': {text!r} is not a whole number")


def shortest(text: str) -> str:
    """Return the canonical spelling of a number, or the text unchanged if it is not a number."""
    with suppress(ValueError):
        return exact(float(text))
    return text


def numbers(flag: str, text: str, form: str, count: int | None = None) -> list[float]:
    """Parse comma-separated finite numbers. `form` describes the expected input for the error message."""
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        values = []
    if re.search(r"\d,0\d", text):  # a decimal comma, as in 0,001
        values = []
    if not values or count not in (None, len(values)) or not all(map(isfinite, values)):
        raise InputError(f"cannot read {flag} {text!r}; give {form}, with finite numbers and decimal points")
    return values


def interval(flag: str, text: str) -> tuple[float, float]:
    low, high = numbers(flag, text, "LO,HI", 2)
    if low >= high:
        raise InputError(f"{flag} {text} leaves no room; give LO,HI with LO below HI")
    return low, high


def _fraction(flag: str, text: str, form: str) -> tuple[float, float]:
    """Parse `A/B` or one number into a numerator and a denominator. Either may be 0."""
    top, slash, bottom = text.partition("/")
    return numbers(flag, top, form, 1)[0], numbers(flag, bottom, form, 1)[0] if slash else 1.0


def ratio(flag: str, text: str) -> tuple[float, float]:
    """Parse `F` or `A/B` as (numerator, denominator). Both are kept, as x / 255 and x * (1/255) round differently."""
    numerator, denominator = _fraction(flag, text, "F or A/B")
    if numerator == 0 or denominator == 0:
        raise InputError(f"{flag} {text} would wipe out the data; give a factor such as 1/255")
    return numerator, denominator


def mean_and_std(flag: str, text: str) -> tuple[float, ...]:
    return tuple(numbers(flag, text, "MEAN,STD", 2))


def number_list(flag: str, text: str) -> list[float]:
    return numbers(flag, text, "A,B,...")


def number_lists(flag: str, texts: Sequence[str]) -> list[float]:
    return numbers(flag, ",".join(texts), "one value, or A,B,...")


def input_units(flag: str, text: str) -> list[float] | str:
    return text if text in ("range", "std") else numbers(flag, text, "range, std or A,B,...")


def threshold(flag: str, text: str) -> float | str:
    return "mean" if text.lower() == "mean" else numbers(flag, text, "a number or `mean`", 1)[0]


def minimums(flag: str, texts: Sequence[str]) -> dict[str, float]:
    least = {}
    for text in texts:
        name, _, share = text.strip().rpartition("=")
        name = name.strip().lower().replace("-", "_") or "coverage"
        if name in least:
            raise InputError(f"{flag} was given twice for {name}; keep one")
        (value,) = numbers(flag, share.removesuffix("%"), "a share such as 0.8, 80% or kmnc=0.5", 1)
        least[name] = float(Decimal(repr(value)) / 100) if share.endswith("%") else value
    return least


def max_change(flag: str, text: str) -> list[float] | str:
    if text.strip().endswith("%"):
        return text
    if "/" not in text:
        return numbers(flag, text, "B, a list A,B,... or a share of the range such as 10%")
    fractions = [_fraction(flag, part, "B or A/B") for part in text.split(",")]
    if not all(denominator for _, denominator in fractions):
        raise InputError(f"{flag} {text} divides by 0; give a fraction such as 8/255")
    return [numerator / denominator for numerator, denominator in fractions]


def patch(flag: str, text: str) -> tuple[int, int]:
    sides = numbers(flag, text.lower().replace("x", ","), "H,W in pixels")
    if len(sides) > 2 or not all(side.is_integer() for side in sides):
        raise InputError(f"cannot read {flag} {text!r}; give H,W in whole pixels")
    return int(sides[0]), int(sides[-1])
