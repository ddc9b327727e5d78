"""Numbers in the values of flags."""

import re
from math import isfinite
from typing import Literal

from frontends.errors import InputError


def numbers(flag: str, text: str, form: str, count: int | None = None) -> list[float]:
    """Finite numbers between commas. `form` tells the user what was expected."""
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


def fraction(flag: str, text: str, form: str) -> tuple[float, float]:
    """The numerator and denominator of `A/B`, or of one number. Either may be 0."""
    top, slash, bottom = text.partition("/")
    return numbers(flag, top, form, 1)[0], numbers(flag, bottom, form, 1)[0] if slash else 1.0


def ratio(flag: str, text: str) -> tuple[float, float]:
    """`F` or `A/B`, as numerator and denominator: dividing by 255 is not multiplying by a rounded 1/255."""
    numerator, denominator = fraction(flag, text, "F or A/B")
    if numerator == 0 or denominator == 0:
        raise InputError(f"{flag} {text} would wipe out the data; give a factor such as 1/255")
    return numerator, denominator


def input_units(text: str | None) -> list[float] | Literal["range", "std"] | None:
    match text:
        case None | "range" | "std":
            return text
    return numbers("--input-units", text, "range, std or A,B,...")


def output_units(text: str | None) -> list[float] | None:
    return None if text is None else numbers("--output-units", text, "A,B,...")


def required(flag: str, value: float | None, command: str) -> float:
    if value is None:
        raise InputError(f"missing option '{flag}'; see `verify {command} --help`")
    return value
