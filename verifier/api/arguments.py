"""Checks the API's arguments, and names the cause and the remedy when one is wrong."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from domains.rounding import Array
from frontends.errors import InputError
from frontends.spelling import instead_of

Choice = TypeVar("Choice")


def number(name: str, value: Any, allowed: Callable[[float], bool], wanted: str) -> float:
    """`allowed` is written with comparisons that NaN fails."""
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


def row_count(rows: Any) -> int | None:
    return None if rows is None else whole_number("rows", rows, 1, 2**62)


def choice(name: str, value: Any, choices: Iterable[Choice]) -> Choice:
    options = list(choices)
    if not isinstance(value, str | None) or value not in options:
        raise InputError(f"{name} is {value!r}; it must be one of {', '.join(map(repr, options))}")
    return options[options.index(value)]


def optional(name: str, value: Choice | None, allowed: Callable[[Any], bool], wanted: str) -> Choice | None:
    if value is not None and (isinstance(value, type) or not allowed(value)):
        raise InputError(f"{name} is {value!r}; it must be {wanted}, or None")
    return value


def units(side: str, value: Any, size: int) -> Array:
    """One positive number for each input or output, from a list of them or from one for all."""
    try:
        given = np.asarray(1.0 if value is None else value, dtype=np.float64).ravel()
    except (TypeError, ValueError) as error:
        words = ", 'range' or 'std'" if side == "input" else ""
        raise InputError(f"the {side} units are {value!r}; give numbers{words}") from error
    if len(given) not in (1, size):
        raise InputError(
            f"{len(given)} {side} units were given for {size} {side}s; give one each, or one for all"
        )
    usable = (given >= 1e-100) & (given <= 1e100)
    if not usable.all():
        raise InputError(
            f"an {side} unit is {given[~usable][0]:g}; each must be positive, from 1e-100 to 1e100"
        )
    return np.broadcast_to(given, size).copy()


def fixed_mask(fixed: Any, names: Sequence[str] | None, size: int) -> Array:
    """Which inputs a list of indices and names picks."""
    mask = np.zeros(size, dtype=bool)
    for entry in fixed if isinstance(fixed, Iterable) and not isinstance(fixed, str) else [fixed]:
        if not isinstance(entry, str):
            mask[whole_number("a fixed input's index", entry, 0, size - 1)] = True
        elif names is None:
            raise InputError(
                f"the inputs have no names, so {entry!r} cannot be fixed; give its index, from 0"
            )
        elif entry in names:
            mask[names.index(entry)] = True
        else:
            remedy = instead_of(entry, names, "names")
            raise InputError(f"no input is named {entry!r}, so it cannot be fixed; {remedy}")
    return mask
