"""What-if conditions, by which a user changes the data's distribution: fixed values, ranges and shares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import ceil, floor, inf, prod
from typing import Any

import numpy as np

from frontends.data.frames import Column, Frame, Value
from frontends.errors import InputError, inside
from frontends.spelling import check_keys
from verifier.testing.blackbox.labels import among, key
from verifier.testing.blackbox.parameters import is_number, is_range, is_value, shown

MOST_CELLS = 64
"""The most combinations of values that the `shares` of all conditions may make together."""

_FEW = 10
"""A range with fewer rows than this gets invented values. A column with no more values than this counts as discrete."""


@dataclass(frozen=True)
class Condition:
    """A condition on one column: a range, a set of allowed `values`, or the proportions (`shares`) of some values."""

    low: float = -inf
    high: float = inf
    values: tuple[Value, ...] = ()
    shares: Mapping[Value, float] = field(default_factory=dict)

    def allows(self, column: Column) -> np.ndarray:
        """Return a mask of the column's distinct values that meet this condition."""
        if self.values:
            return np.array([value in self.values for value in column.values])
        if self.shares:
            return np.ones(len(column.values), bool)
        return (column.numbers >= self.low) & (column.numbers <= self.high)


@dataclass(frozen=True)
class WhatIf:
    conditions: Mapping[str, Condition]
    written: Mapping[str, Any]

    def donors(self, frame: Frame, rng: np.random.Generator) -> tuple[Frame, list[str]]:
        """Return the data, edited so that some rows meet each what-if condition, and notes on the edits."""
        columns, notes = [], []
        for column in frame.columns:
            condition = self.conditions.get(column.name)
            changed = condition and _extended(column, condition, rng)
            columns.append(changed or column)
            if changed:
                lack = f"The data has few or no rows with the what-if values of {column.name}"
                notes.append(f"{lack}, so the other columns follow the rows that come nearest.")
        return Frame(tuple(columns)), notes


def read_what_if(written: Mapping[str, Any], frame: Frame, is_amount: Callable[[str], bool]) -> WhatIf:
    conditions = {}
    for name, value in written.items():
        column = frame[name]
        with inside(column.name):
            conditions[column.name] = _condition(value, column, is_amount(column.name))
    if prod(len(each.shares) + (not each.values) for each in conditions.values() if each.shares) > MOST_CELLS:
        raise InputError(f"the shares make more than {MOST_CELLS} combinations; shift fewer")
    return WhatIf(conditions, written)


def _condition(written: Any, column: Column, is_amount: bool) -> Condition:
    if not isinstance(written, dict):
        if is_amount and is_range(written) and len(column.present) > _FEW:
            written = dict(zip(("min", "max"), written, strict=True))
        else:
            written = {"values": written}
    check_keys(written, [], ["value", "values", "min", "max", "shares"])
    if not written or (len(written) > 1 and set(written) != {"min", "max"}):
        raise InputError("give a value, values, min and max, or shares, and only one of those")
    if "shares" in written:
        return _shares(written["shares"], column, is_amount)
    if "value" in written or "values" in written:
        (given,) = written.values()
        given = given if isinstance(given, list) else [given]
        values = tuple(_value(each, column, is_amount) for each in given)
        if not values:
            raise InputError("the list of values is empty; give one at least")
        return Condition(values=values)
    if column.kind not in ("integer", "number") or not all(map(is_number, written.values())):
        raise InputError(
            "min and max need finite numbers, and a column of numbers; for categories, give values"
        )
    condition = Condition(written.get("min", -inf), written.get("max", inf))
    if column.kind == "integer":
        condition = Condition(float(np.ceil(condition.low)), float(np.floor(condition.high)))
    if condition.low > condition.high:
        raise InputError("no value lies between min and max; correct them")
    if not is_amount and not condition.allows(column).any():
        raise InputError("none of its codes lies between min and max; correct them")
    return condition


def _shares(written: Any, column: Column, is_amount: bool) -> Condition:
    given = written.values() if isinstance(written, dict) else ()
    if not given or not all(is_number(share) and share >= 0 for share in given):
        raise InputError("shares must give numbers from 0 to 1, as in shares = { female = 0.8, male = 0.2 }")
    shares = {among(name, column.values, "its values"): share for name, share in written.items()}
    total = sum(shares.values())
    is_whole = abs(total - 1) <= 0.011  # thirds get written as 0.33
    if not is_whole and (total > 1 or len(shares) == len(column.values)):
        raise InputError(f"the shares add up to {total:g}; make that 1")
    values = tuple(value for value in shares if shares[value]) if is_whole else ()
    scale = total if is_whole else 1
    return Condition(values=values, shares={value: share / scale for value, share in shares.items()})


def _value(value: Any, column: Column, is_amount: bool) -> Value:
    """Validate a what-if value. A category must occur in the data, since an unknown one is most likely a typo."""
    if not is_value(value):
        raise InputError(f"{shown(value)} is not a single finite value; correct it")
    if not is_amount or key(value) == key(None):
        found: Value = among(value, column.values, "its values")
        return found
    if not is_number(value) or (column.kind == "integer" and value % 1):
        wanted = "a whole number" if column.kind == "integer" else "a number"
        raise InputError(f"{shown(value)} is not {wanted}; correct it")
    return int(value) if column.kind == "integer" else float(value)


def _extended(column: Column, condition: Condition, rng: np.random.Generator) -> Column | None:
    """Return the column with its closest cells changed to satisfy `condition`, or None if enough cells satisfy it."""
    if condition.values or condition.shares:
        wanted: list[Any] = [value for value in condition.values if value not in column.values]
        if not wanted:
            return None
        low, high = min(wanted), max(wanted)
    else:
        inside_it = condition.allows(column)[column.codes].sum()
        if inside_it >= min(_FEW, len(column.codes)) or (inside_it and len(column.present) <= _FEW):
            return None
        wanted, room = [], (column.present[-1] - column.present[0]) / 10
        low = condition.low if condition.low > -inf else min(column.present[0], condition.high - room)
        high = condition.high if condition.high < inf else max(column.present[-1], condition.low + room)
    numbers = column.numbers[column.codes]
    is_wanted = np.isin(numbers, [each for each in condition.values if each is not None])
    distance = np.where(is_wanted, inf, np.maximum(low - numbers, numbers - high))
    order = np.lexsort((rng.random(len(numbers)), np.nan_to_num(distance, nan=inf)))
    rows = order[: max(len(numbers) // 20, 2 * _FEW, len(wanted))]
    if wanted:
        drawn = [wanted[i % len(wanted)] for i in range(len(rows))]
    elif column.kind == "integer":
        uniform = rng.uniform(low - 0.5, high + 0.5, len(rows)).tolist()
        drawn = [min(max(round(each), ceil(low)), floor(high)) for each in uniform]
    else:
        uniform = rng.uniform(low, high, len(rows)).tolist()
        drawn = [min(max(float(f"{each:.6g}"), float(low)), float(high)) for each in uniform]
    cells = column.cells()
    for row, value in zip(rows.tolist(), drawn, strict=True):
        cells[row] = value
    return Column.of(column.name, column.kind, cells)
