"""A column of times. dateutil reads each; what is decided here is whether the column could be read in two ways."""

import re
import warnings
from contextlib import nullcontext, suppress
from datetime import UTC, datetime, time
from typing import Any

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from frontends.data.frames import Column
from frontends.data.messages import quoted
from frontends.errors import InputError

_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d.*)?)?", re.ASCII)
_ISO_WEEK = re.compile(r"\d{4}-?W\d\d(-?\d)?", re.ASCII)
_SPAN = re.compile(r"^(\d{4}-\d\d-\d\d)(/| - | to )\d{4}-\d\d-\d\d$", re.ASCII)
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])|Q([1-4])[- /]?(\d{4})", re.ASCII | re.IGNORECASE)
_OPEN_ORDER = re.compile(r"(\d\d?)([./-])(\d\d?|[A-Za-z]{3})\2(\d\d)", re.ASCII)
_DOTTED = re.compile(r"\d+\.", re.ASCII)
_NO_YEAR = datetime(4, 1, 1)  # a leap year that no file has
_PACKED = re.compile(r"([0-3]?\d[0-3]\d|([1-9]|1[0-2])\.)(19|20)\d\d", re.ASCII)
_PERHAPS_PACKED = re.compile(
    r"[0-3]?\d[0-3]\d{3}|[01]?\d(19|20)\d\d|([1-9]|1[0-2])\.\d\d?|[1-3]?\d\.(0[1-9]|1[0-2]?)", re.ASCII
)
_SERIAL = re.compile(r"[34]\d{4}(\.\d+)?", re.ASCII)  # a spreadsheet's days from 1982 to 2036
_NAMES_DATES = re.compile(r"(?<![a-z])(date|datum|day|ds)(time)?(?![a-z])", re.IGNORECASE)


class AmbiguousTimesError(InputError):
    """They are times, but could be read in two ways."""


class _Calendar(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """A year of two digits lies from 1950 to 2049. dateutil's own range moves with today's date."""
        return year if century_specified or year > 99 else 1950 + (year - 50) % 100


_ORDERS = {"month": _Calendar(), "day": _Calendar(dayfirst=True), "year": _Calendar(yearfirst=True)}
"""By the part of a date that comes first."""


def read_times(column: Column, day_first: bool | None = None) -> tuple[list[float], list[Any]]:
    """For each of the column's values, where it lies in time, and how a model gets it: as a number or in ISO 8601."""
    values: list[Any] = list(column.values)
    if values[0] is None:
        raise InputError(f"a time in column {quoted(column.name)} is missing; fill it in or delete the row")
    if column.kind != "text" or all(map(str.isdecimal, values)):
        _refuse_dates_as_numbers(column)
        return list(map(float, values)), values
    with warnings.catch_warnings(action="ignore"):  # of a zone that is only named, such as EST
        moments = _only_reading(column, day_first)
    if str(moments[0].year) not in values[0] and _wrap_around(moments):
        raise _ambiguous(column, values[0], "lie in either century", "write years with four digits")
    if not all(map(_ISO.fullmatch, values)):
        are_days = all(each.time() == time() and each.tzinfo is None for each in moments)
        values = [(each.date() if are_days else each).isoformat() for each in moments]
    return _places(moments), values


def _only_reading(column: Column, day_first: bool | None) -> list[datetime]:
    """Of the orders of day, month and year that fit all the dates, the one that is asked for or that gives a series.

    A short year that comes first only casts doubt, since a typing error or sorting as text makes other dates look so.
    """
    readings = _readings(column)
    if not readings:
        raise InputError(
            f"column {quoted(column.name)} has dates with the day first and with the month first; use one"
        )
    if day_first is not None and (asked := "day" if day_first else "month") in readings:
        return readings[asked]
    if "day" in readings and (readings.get("month") == readings["day"] or _DOTTED.match(column.present[0])):
        readings.pop("month", None)  # nobody writes a day of March as 03.04.2024
    orders = list(readings)
    if len(orders) > 1:
        orders = _series_order(readings, list(dict.fromkeys(column.codes.tolist())))
    if orders in (["day"], ["month"]):
        return readings[orders[0]]
    if "year" in readings:
        remedy = "write years with four digits, or if it is last, set day_first"
        raise _ambiguous(column, column.present[0], "have the year first or last", remedy)
    remedy = "add day_first = true or day_first = false"
    raise _ambiguous(column, column.present[0], "have the day or the month first", remedy)


def _readings(column: Column) -> dict[str, list[datetime]]:
    """By each order that fits. dateutil swaps the parts of a date that does not, which shows in its first number."""
    found = list(map(_OPEN_ORDER.match, column.present))
    readings = {}
    for order in _ORDERS if any(found) else ["month"]:
        with suppress(InputError) if order == "year" else nullcontext():
            moments = [_moment(column, text, order) for text in column.present]
            if all(_fits(order, date, each) for date, each in zip(found, moments, strict=True) if date):
                readings[order] = moments
    return readings


def _fits(order: str, date: re.Match[str], moment: datetime) -> bool:
    is_year_last = date.string[date.end() : date.end() + 1].isdecimal()
    if order == "year":
        return not is_year_last and (moment.year % 100, moment.day) == (int(date[1]), int(date[4]))
    return int(getattr(moment, order)) == int(date[1]) and (order == "day" or date[3].isdecimal())


def _series_order(readings: dict[str, list[datetime]], rows: list[int]) -> list[str]:
    """The orders in which the rows could be a series. None, if one of them gives an irregular series."""
    steps = {order: np.diff(_places([moments[row] for row in rows])) for order, moments in readings.items()}
    plausible = [order for order in readings if _is_plausible(steps[order])]
    return plausible if all(_is_regular(steps[order]) for order in plausible) else []


def _is_plausible(steps: NDArray[np.float64]) -> bool:
    """Whether time runs one way, and at most half of the points are missing."""
    return len(steps) > 0 and (steps.min() > 0 or steps.max() < 0) and steps.mean() / np.median(steps) <= 2


def _is_regular(steps: NDArray[np.float64]) -> bool:
    """Whether one step fills the series, and recurs too often for chance. Months differ, so a third is enough."""
    lengths, counts = np.unique(steps, return_counts=True)
    return bool(counts.max() >= max(5, len(steps) / 3) and steps.mean() / lengths[counts.argmax()] <= 2)


def _wrap_around(moments: list[datetime]) -> bool:
    """Whether short years would lie as close together, or closer, if they ran across 1950 or 2050."""
    years = np.unique([each.year for each in moments])
    return bool(np.diff(years).max(initial=0) >= years[0] + 100 - years[-1])


def _places(moments: list[datetime]) -> list[float]:
    return [each.replace(tzinfo=each.tzinfo or UTC).timestamp() for each in moments]


def _moment(column: Column, text: str, order: str) -> datetime:
    """A period, such as the week 2021-01-04/2021-01-10 or the quarter 2021Q1, is the day on which it begins."""
    start = _SPAN.sub(r"\1", text)
    if found := _QUARTER.fullmatch(text):
        start = f"{found[1] or found[4]}-{3 * int(found[2] or found[3]) - 2:02}"
    try:
        is_iso = _ISO.fullmatch(start) or _ISO_WEEK.fullmatch(start)
        calendar = _ORDERS[order if _OPEN_ORDER.match(text) else "month"]  # else 2024/03/04 could be in April
        moment = parser.isoparse(start) if is_iso else parser.parse(start, calendar, default=_NO_YEAR)
        moment.utcoffset()  # raises for an offset of more than a day
        if is_iso or moment.year != _NO_YEAR.year:
            return moment
        fault = "has no year, or one that could be a day"
    except (ValueError, ArithmeticError):
        fault = "is not a time"
    raise InputError(
        f"{quoted(text)} in column {quoted(column.name)} {fault}; write it like 2024-03-31 or 2024-03-31 14:00"
    )


def _ambiguous(column: Column, text: str, readings: str, remedy: str) -> AmbiguousTimesError:
    return AmbiguousTimesError(f"{quoted(text)} in column {quoted(column.name)} could {readings}; {remedy}")


def _refuse_dates_as_numbers(column: Column) -> None:
    """Those such as 31032024 or 03.24 would be sorted by their day or month, and 45311 is a spreadsheet's own count."""
    spelt = list(map(str, column.values))
    padded = (text.ljust(text.find(".") + 5, "0") for text in spelt)  # the float 1.202 was written as 1.2020
    is_packed = all(map(_PACKED.fullmatch, padded)) and any(map(_PACKED.fullmatch, spelt))
    if not is_packed and all(map(_PERHAPS_PACKED.fullmatch, spelt)):
        order = list(dict.fromkeys(column.codes.tolist()))
        is_packed = sorted(order) not in (order, order[::-1])
    is_serial = _NAMES_DATES.search(column.name) and all(map(_SERIAL.fullmatch, spelt))
    if len(spelt) > 1 and (is_packed or is_serial):
        remedy = "write dates like 2024-03-31 or 2024-03" + ", or if it is a count, call the column step" * (
            not is_packed
        )
        raise _ambiguous(column, spelt[0], "be a number or a date", remedy)
