"""Validators of option values. Each returns the value in its usual type, or raises InputError."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from math import inf
from numbers import Integral, Real
from typing import Any, TypeVar

from frontends.data.source import encoding_named
from frontends.errors import InputError

Choice = TypeVar("Choice")

NORMS = ("inf", "2", "1")

_MOST_VALUES = 64


def number(name: str, value: Any, allowed: Callable[[float], bool], wanted: str) -> float:
    """Return `value` as a float if `allowed(value)` is true, and otherwise raise. `allowed` must be false for NaN."""
    try:
        if isinstance(value, Real) and not isinstance(value, bool) and allowed(float(value)):
            return float(value)
    except OverflowError:
        pass
    raise InputError(f"{name} is {value!r}; it must be {wanted}")


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} is {value!r}; it must be a whole number from {least} to {most:,}")
    return int(value)


def choice(name: str, value: Any, choices: Iterable[Choice]) -> Choice:
    options = list(choices)
    if not isinstance(value, str | None) or value not in options:
        raise InputError(f"{name} is {value!r}; it must be one of {', '.join(map(repr, options))}")
    return options[options.index(value)]


def switch(name: str, value: Any, *, is_written: bool) -> None:
    """Refuse a string or path given for a boolean. `is_written` means that the option's CLI flag takes a file name."""
    if isinstance(value, str | bytes | os.PathLike):
        remedy = f" (no file is written: give True, and save the result's `{name}`)" * is_written
        raise InputError(f"{name} is {value!r}; it must be True or False{remedy}")


def _optional(name: str, value: Any, allowed: Callable[[Any], bool], wanted: str) -> Any:
    if value is not None and (isinstance(value, type) or not allowed(value)):
        raise InputError(f"{name} is {value!r}; it must be {wanted}, or None")
    return value


probability = partial(number, allowed=lambda v: 0 <= v <= 1, wanted="a probability, from 0 to 1")
slope = partial(number, allowed=lambda v: 0 <= v < inf, wanted="a finite number, 0 or more")
distance = partial(number, allowed=lambda v: 1e-100 <= v <= 1e100, wanted="positive, from 1e-100 to 1e100")
confidence = partial(number, allowed=lambda v: 0.5 <= v < 1, wanted="from 0.5 to below 1, such as 0.99")
seconds = partial(number, allowed=lambda v: v > 0, wanted="a positive number of seconds")
positive = partial(number, allowed=lambda v: 0 < v < inf, wanted="a positive number")
seed = partial(whole_number, least=0, most=2**63 - 1)
workers = partial(whole_number, least=1, most=1024)
row_count = partial(whole_number, least=1, most=2**62)
steps = partial(whole_number, least=1, most=100_000)
counterexamples = partial(whole_number, least=0, most=1_000_000)
listener = partial(_optional, allowed=callable, wanted="a function that takes a Progress")
event = partial(_optional, allowed=lambda v: callable(getattr(v, "is_set", None)), wanted="a threading.Event")
address = partial(
    _optional, allowed=lambda v: isinstance(v, str), wanted="an address such as 'tcp://host:8786'"
)


def norm(name: str, value: Any) -> str:
    return choice(name, f"{value:g}" if isinstance(value, int | float) else value, NORMS)


def encoding(_: str, value: Any) -> Any:
    encoding_named(value)
    return value


def vnnlib_path(name: str, value: Any) -> Any:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"the {name} is a {type(value).__name__}; give the path of a VNN-LIB file")
    return value


def several(name: str, value: Any) -> list[Any]:
    """Return one value, or an iterable of values, as a list. Refuse an empty or very long one."""
    values = _listed(value)
    if not 1 <= len(values) <= _MOST_VALUES:
        raise InputError(f"{name} has {len(values):,} entries; give from 1 to {_MOST_VALUES}")
    return values


def each(check: Callable[[str, Any], Any]) -> Callable[[str, Any], list[Any]]:
    """Turn a validator of one value into a validator of one or several values."""
    return lambda name, value: [check(name, entry) for entry in several(name, value)]


def columns(name: str, value: Any) -> tuple[str, ...]:
    """Return the names or indices of columns as strings, as a command line would give them."""
    entries = _listed(value)
    if not all(isinstance(entry, str | Integral) for entry in entries):
        raise InputError(f"{name} is {value!r}; it must be a column's name or index, or a list of those")
    return tuple(map(str, entries))


def names(name: str, value: Any) -> tuple[str, ...]:
    """Return column names from a list, or from one comma-separated string."""
    entries = value.split(",") if isinstance(value, str) else value
    return tuple(word.strip() for word in columns(name, entries))


def _listed(value: Any) -> list[Any]:
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray | memoryview)
    return list(value) if is_list and getattr(value, "ndim", None) != 0 else [value]
