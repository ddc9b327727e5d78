"""A column of times. dateutil reads each; what is decided here is whether the column could be read in two ways."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta
from itertools import pairwise
from typing import Any

from dateutil import parser
from dateutil.relativedelta import relativedelta

from frontends.data.frames import Column
from frontends.data.messages import quoted
from frontends.errors import InputError

_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d.*)?)?", re.ASCII)
_ISO_WEEK = re.compile(r"\d{4}-?W\d\d(-?\d)?", re.ASCII)
_SPAN = re.compile(r"(\d{4}-\d\d-\d\d)(/| - | to )\d{4}-\d\d-\d\d", re.ASCII)
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])|Q([1-4])[- /]?(\d{4})", re.ASCII | re.IGNORECASE)
_DAY_OR_MONTH = re.compile(r"(\d\d?)([./-])(\d\d?)\2\d\d", re.ASCII)
_YEAR_AT_EITHER_END = re.compile(
    r"(\d\d)[./-](0?[1-9]|1[0-2]|[A-Za-z]{3})[./-]([0-2]\d|3[01])(?!\d)", re.ASCII
)
_SHORT_DATE = re.compile(r"\d\d?[./-]\w{1,3}[./-]\d\d(?!\d)", re.ASCII)
_PACKED = re.compile(r"([0-3]?\d[0-3]\d|([1-9]|1[0-2])\.)(19|20)\d\d", re.ASCII)
_PERHAPS_PACKED = re.compile(
    r"[0-3]?\d[0-3]\d{3}|[01]?\d(19|20)\d\d|([1-9]|1[0-2])\.\d\d?|[1-3]?\d\.(0[1-9]|1[0-2]?)", re.ASCII
)
_SERIAL = re.compile(r"[34]\d{4}(\.\d+)?", re.ASCII)  # a spreadsheet's days from 1982 to 2036
_NAMES_DATES = re.compile(r"(?<![a-z])(date|datum|day|ds)(time)?(?![a-z])", re.IGNORECASE)
_DAYS_OF_A_MONTH = 28


class AmbiguousTimesError(InputError):
    """They are times, but could be read in two ways."""


def read_times(column: Column, day_first: bool | None = None) -> tuple[list[float], list[Any]]:
    """For each of the column's values, where it lies in time, and how a model gets it: as a number or in ISO 8601."""
    values: Sequence[Any] = column.values
    if values[0] is None:
        raise InputError(f"a time in column {quoted(column.name)} is missing; fill it in or delete the row")
    if column.kind != "text" or all(map(str.isdecimal, values)):
        _refuse_dates_as_numbers(column)
        return list(map(float, values)), list(values)
    is_iso = all(map(_ISO.fullmatch, values))
    order = not is_iso and _is_day_first(column, day_first)
    with warnings.catch_warnings(action="ignore"):  # of a zone that is only named, such as EST
        moments = [_moment(column, text, is_iso=is_iso, day_first=order) for text in values]
    if _SHORT_DATE.match(values[0]) or str(moments[0].year) not in values[0]:
        moments = _in_one_century(moments)
        are_month_ends = len(moments) > 2 and all((each + timedelta(1)).day == 1 for each in moments)
        if (day_first is None or (order and not day_first)) and not are_month_ends:
            _refuse_year_first(column)
    places = [moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in moments]
    are_days = all(moment.time() == time() and moment.tzinfo is None for moment in moments)
    return places, list(values) if is_iso else [
        (each.date() if are_days else each).isoformat() for each in moments
    ]


def _moment(column: Column, text: str, *, is_iso: bool, day_first: bool) -> datetime:
    """A period, such as the week 2021-01-04/2021-01-10 or the quarter 2021Q1, is the day on which it begins."""
    try:
        if is_iso or _ISO_WEEK.fullmatch(text):
            return parser.isoparse(text)
        if found := _SPAN.fullmatch(text):
            return parser.isoparse(found[1])
        if found := _QUARTER.fullmatch(text):
            return datetime(int(found[1] or found[4]), 3 * int(found[2] or found[3]) - 2, 1)
        one, other = (
            parser.parse(text, default=datetime(year, 1, 1), dayfirst=day_first and not text[:4].isdecimal())
            for year in (2000, 2004)
        )
        if one.isoformat() == other.isoformat():  # which also raises for an offset of more than a day
            return one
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


def _in_one_century(moments: list[datetime]) -> list[datetime]:
    """For years of two digits. The series begins after the longest gap between them, from 1950 to 2049."""
    years = sorted({each.year % 100 for each in moments})
    _, start = max(((year - before) % 100, year) for before, year in pairwise([years[-1], *years]))
    first = start + (1900 if start >= 50 else 2000)
    return [each + relativedelta(year=first + (each.year - start) % 100) for each in moments]


def _refuse_year_first(column: Column) -> None:
    """24-01-31 has its year last only if the first parts are plainly days: a month's worth of them, or always 01."""
    found = [_YEAR_AT_EITHER_END.match(text) for text in column.present if _SHORT_DATE.match(text)]
    firsts, lasts = ({match[part] for match in found if match} for part in (1, 3))
    are_days = len(firsts) >= _DAYS_OF_A_MONTH or (firsts == {"01"} and len(lasts) < _DAYS_OF_A_MONTH)
    if found and all(found) and not (are_days and max(firsts) <= "31"):
        remedy = "write years with four digits, or if it is last, set day_first = true"
        raise _ambiguous(column, column.present[0], "have the year first or last", remedy)


def _is_day_first(column: Column, day_first: bool | None) -> bool:
    """In dates such as 03/04/2024. It is never guessed where it would matter."""
    found = [match for text in column.present if (match := _DAY_OR_MONTH.match(text))]
    if not found:
        return False
    firsts, seconds = ({int(match[part]) for match in found} for part in (1, 3))
    if max(firsts) > 12 and max(seconds) > 12:
        raise InputError(
            f"column {quoted(column.name)} has dates with the day first and with the month first; use one"
        )
    if max(firsts | seconds) > 12:
        return max(firsts) > 12
    if day_first is not None:
        return day_first
    if found[0][2] == ".":
        return True
    years = {match.string[match.end() - 2 :] for match in found}
    if (len(firsts) == 1) != (len(seconds) == 1) and len(years) > 1:
        return len(firsts) == 1  # the same day of each month, over more than a year
    remedy = "add day_first = true or day_first = false"
    raise _ambiguous(column, found[0].string, "have the day or the month first", remedy)
