"""Parses a column of times with dateutil, and refuses one that is ambiguous, such as day-first or month-first dates."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime, time
from typing import Any

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from frontends.data.frames import Column
from frontends.data.messages import quoted
from frontends.errors import InputError

_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d[\d:.,]*(Z|[+-][\d:]+)?)?)?", re.ASCII)
_ISO_WEEK = re.compile(r"\d{4}-?W\d\d(-?\d)?", re.ASCII)
_SPAN = re.compile(r"^(\d{4}-\d\d-\d\d)(/| - | to )\d{4}-\d\d-\d\d$", re.ASCII)
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])|Q([1-4])[- /]?(\d{4})", re.ASCII | re.IGNORECASE)
_CLOCK = re.compile(r"\d\d?(:\d\d[\d:.]*| ?[ap]m\b)", re.ASCII | re.IGNORECASE)
_NUMBER = re.compile(r"\d+", re.ASCII)
_DOTTED = re.compile(r"\d\. ?\d\d?\.", re.ASCII)
_JOINED = re.compile(r"^(\d\d)(\d\d)(\d\d)(?= \d\d?:)", re.ASCII)
# dateutil, like POSIX, would put GMT+1 west of Greenwich.
_OFFSET = re.compile(r"(GMT|UTC|(?<=:\d\d )[A-Z]{3,4})(?=[+-])")
_NO_YEAR = datetime(4, 1, 1)  # a leap year that no file has
_PACKED = re.compile(r"([0-3]?\d[0-3]\d|([1-9]|1[0-2])\.)(19|20)\d\d", re.ASCII)
_PERHAPS_PACKED = re.compile(
    r"[0-3]?\d[0-3]\d{3}|[01]?\d(19|20)\d\d|([1-9]|1[0-2])\.\d\d?|[1-3]?\d\.(0[1-9]|1[0-2]?)", re.ASCII
)
_SERIAL = re.compile(r"[34]\d{4}(\.\d+)?", re.ASCII)  # a spreadsheet's days from 1982 to 2036
_NAMES_DATES = re.compile(r"(?<![a-z])(date|datum|day|ds)(time)?(?![a-z])", re.IGNORECASE)


class AmbiguousTimesError(InputError):
    """A column holds times that could be read in two ways."""


class _Calendar(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Place a two-digit year between 1950 and 2049, since dateutil's default range depends on today's date."""
        return year if century_specified or year > 99 else 1950 + (year - 50) % 100


_ORDERS = {"month": _Calendar(), "day": _Calendar(dayfirst=True), "year": _Calendar(yearfirst=True)}
"""The dateutil settings for each order of a date's parts, keyed by the part that comes first."""
_SETTINGS = {"day": "day_first = true", "month": "day_first = false"}


def read_times(column: Column, day_first: bool | None = None) -> tuple[list[float], list[Any]]:
    """Return two lists for the column's distinct times: numbers to sort them by, and the values to send a model."""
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
    """Parse a column of dates day-first or month-first, and refuse it if the order is ambiguous.

    Unless `day_first` decides, the order is the one that gives a regular time series. YY-MM-DD is never chosen, because
    dates in another order can look like it after a typing error or after being sorted as text.
    """
    readings = _readings(column)
    if not readings:
        raise InputError(
            f"column {quoted(column.name)} has dates with the day first and with the month first; use one"
        )
    if day_first is not None and (asked := "day" if day_first else "month") in readings:
        return readings[asked]
    rows = list(dict.fromkeys(column.codes.tolist()))
    is_dotted = _DOTTED.search(column.present[0]) and _series_orders(readings, rows) != ["month"]
    if "day" in readings and (is_dotted or readings.get("month") == readings["day"]):
        readings.pop("month", None)  # hardly anyone writes a day of March as 03.04.2024
    orders = _series_orders(readings, rows) if len(readings) > 1 else list(readings)
    if orders in (["day"], ["month"]):
        return readings[orders[0]]
    settings = " or ".join(_SETTINGS[order] for order in _SETTINGS if order in readings)
    if "year" in readings:
        alternative = f", or if it is last, add {settings}" if settings else ""
        remedy = f"write years with four digits{alternative}"
        raise _ambiguous(column, column.present[0], "have the year first or last", remedy)
    raise _ambiguous(column, column.present[0], "have the day or the month first", f"add {settings}")


def _readings(column: Column) -> dict[str, list[datetime]]:
    """Return the column's dates under each order of day, month and year that parses every cell."""
    starts = list(map(_start, column.present))
    numbers = (_NUMBER.findall(_CLOCK.sub("", start)) for start in starts)
    short = {row: int(each[0]) for row, each in enumerate(numbers) if len(each) > 1 and len(each[0]) < 3}

    def read(order: str) -> list[datetime]:
        # With the day first, dateutil would put 2024/03/04 in April.
        orders = (order if row in short else "month" for row in range(len(starts)))
        return [_moment(column, *each) for each in zip(column.present, starts, orders, strict=True)]

    readings = {order: read(order) for order in (("month", "day") if short else ("month",))}
    if any(str(readings["month"][row].year) not in starts[row] for row in short):
        with suppress(InputError):
            readings["year"] = read("year")
    return {
        order: moments
        for order, moments in readings.items()
        # dateutil silently swaps parts that do not fit the order, so check that the first part stayed first.
        if all(getattr(moments[row], order) % 100 == first for row, first in short.items())
    }


def _series_orders(readings: dict[str, list[datetime]], rows: list[int]) -> list[str]:
    """Return the date orders (such as "day" first) that give a plausible time series, or [] if one has uneven steps."""
    # The days of one year, with day and year swapped, are the months of 31 years. Only the rows' order tells which.
    arrange = list if "year" in readings else sorted
    places = {order: _places([each[row] for row in rows]) for order, each in readings.items()}
    steps = {order: np.diff(arrange(each)) for order, each in places.items()}
    plausible = [order for order in readings if _is_plausible(steps[order])]
    return plausible if all(_is_regular(steps[order]) for order in plausible) else []


def _is_plausible(steps: NDArray[np.float64]) -> bool:
    """Return whether these time steps all go one way, and average at most twice their median, so that gaps are few."""
    return len(steps) > 0 and (steps.min() > 0 or steps.max() < 0) and steps.mean() / np.median(steps) <= 2


def _is_regular(steps: NDArray[np.float64]) -> bool:
    """Return whether a third or more of the time steps are equal. The bar is low because months differ in length."""
    lengths, counts = np.unique(steps, return_counts=True)
    return bool(counts.max() >= max(5, len(steps) / 3) and steps.mean() / lengths[counts.argmax()] <= 2)


def _wrap_around(moments: list[datetime]) -> bool:
    """Return whether two-digit years may be in the wrong century, as 49 and 50 are when read as 2049 and 1950."""
    years = np.unique([each.year for each in moments])
    return bool(np.diff(years).max(initial=0) >= years[0] + 100 - years[-1])


def _places(moments: list[datetime]) -> list[float]:
    return [each.replace(tzinfo=each.tzinfo or UTC).timestamp() for each in moments]


def _start(text: str) -> str:
    """Rewrite a time for dateutil. A period, such as 2021-01-04/2021-01-10 or 2021Q1, becomes its start."""
    if found := _QUARTER.fullmatch(text):
        return f"{found[1] or found[4]}-{3 * int(found[2] or found[3]) - 2:02}"
    return _OFFSET.sub(" ", _JOINED.sub(r"\1/\2/\3", _SPAN.sub(r"\1", text)))


def _moment(column: Column, text: str, start: str, order: str) -> datetime:
    """Parse `start`, the normalised form of the cell `text`, with the date's parts in the given order."""
    is_iso = _ISO.fullmatch(start) or _ISO_WEEK.fullmatch(start)
    try:
        moment = parser.isoparse(start) if is_iso else parser.parse(start, _ORDERS[order], default=_NO_YEAR)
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
    """Refuse a numeric time column that may hold dates, such as 31032024, 03.24 or Excel's serial number 45311."""
    spelt = list(map(str, column.values))
    padded = (text.ljust(text.find(".") + 5, "0") for text in spelt)  # the float 1.202 was written as 1.2020
    # Dates with the day or the month first would sort wrongly as numbers.
    is_packed = all(map(_PACKED.fullmatch, padded)) and any(map(_PACKED.fullmatch, spelt))
    if not is_packed and all(map(_PERHAPS_PACKED.fullmatch, spelt)):
        order = list(dict.fromkeys(column.codes.tolist()))
        is_packed = sorted(order) not in (order, order[::-1])
    is_serial = _NAMES_DATES.search(column.name) and all(map(_SERIAL.fullmatch, spelt))
    if len(spelt) > 1 and (is_packed or is_serial):
        alternative = "" if is_packed else ", or if it is a count, call the column step"
        remedy = f"write dates like 2024-03-31 or 2024-03{alternative}"
        raise _ambiguous(column, spelt[0], "be a number or a date", remedy)
