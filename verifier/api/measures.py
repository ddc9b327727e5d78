"""Expands the arguments for units and fixed inputs to arrays with one entry for each input or output of a model."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from domains.rounding import Array
from frontends.data.selection import select
from frontends.errors import InputError
from frontends.spelling import instead_of
from verifier.api.requests import checks
from verifier.api.requests.parsing import Selection


def units(side: str, value: Any, size: int) -> Array:
    """Return a divisor for each model input or output, as `side` says. `value` is a list, or one number for all."""
    try:
        given = np.asarray(1.0 if value is None else value, dtype=np.float64).ravel()
    except (TypeError, ValueError) as error:
        words = ", 'range' or 'std'" if side == "input" else ""
        raise InputError(f"the {side} units are {value!r}; give numbers{words}") from error
    if len(given) not in (1, size):
        counts = f"{len(given)} {side} units were given for {size} {side}s"
        raise InputError(f"{counts}; give one each, or one for all")
    usable = (given >= 1e-100) & (given <= 1e100)
    if not usable.all():
        wrong = given[~usable][0]
        raise InputError(f"an {side} unit is {wrong:g}; each must be positive, from 1e-100 to 1e100")
    return np.broadcast_to(given, size).copy()


def fixed_mask(fixed: Any, names: Sequence[str] | None, size: int) -> Array:
    """Return a boolean mask of the inputs that `fixed` selects by index or name."""
    mask = np.zeros(size, dtype=bool)
    if isinstance(fixed, Selection):
        fixed = select("--fixed", fixed, names, size)
    for entry in fixed if isinstance(fixed, Iterable) and not isinstance(fixed, str) else [fixed]:
        if not isinstance(entry, str):
            mask[checks.whole_number("a fixed input's index", entry, 0, size - 1)] = True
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
