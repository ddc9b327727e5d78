"""A column of times, in any one spelling of dates."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from itertools import pairwise
from typing import Any

from dateutil import parser
from dateutil.relativedelta import relativedelta

from frontends.data.frames import Column
from frontends.data.messages import quoted
from frontends.errors import InputError

_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d.*)?)?", re.ASCII)
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])|Q([1-4])[- /]?(\d{4})", re.ASCII | re.IGNORECASE)
_DAY_OR_MONTH = re.compile(r"(\d\d?)([./-])(\d\d?)\2\d\d", re.ASCII)
_SHORT_DATE = re.compile(r"\d\d[./-](\d\d?|[A-Za-z]{3})[./-]\d\d(?!\d)", re.ASCII)
_PACKED = re.compile(r"([0-3]?\d[0-3]\d|([1-9]|1[0-2])\.)(19|20)\d\d", re.ASCII)
_PERHAPS_PACKED = re.compile(
    r"[0-3]?\d[0-3]\d{3}|[01]?\d(19|20)\d\d|([1-9]|1[0-2])\.\d\d?|[1-3]?\d\.(0[1-9]|1[0-2]?)", re.ASCII
)
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 1, 1)


class AmbiguousTimesError(InputError):
    """They are times, but could be read in two ways."""


class _NoYearError(ValueError):
    pass


def read_times(column: Column, day_first: bool | None = None) -> tuple[list[float], list[Any]]:
    """For each of the column's values, where it lies in time, and how a model gets it: as a number or in ISO 8601."""
    values: Sequence[Any] = column.values
    if values[0] is None:
        raise InputError(f"a time in column {quoted(column.name)} is missing; fill it in or delete the row")
    _refuse_packed(column)
    if column.kind != "text":
        return list(map(float, values)), list(values)
    if all(map(str.isdecimal, values)):
        return list(map(float, values)), list(values)
    is_iso = all(map(_ISO.fullmatch, values))
    order = not is_iso and _order(column, day_first)
    read: Callable[[str], datetime] = parser.isoparse if is_iso else partial(_moment, day_first=order)
    moments = []
    for text in values:
        try:
            moments.append(read(text))
        except (ValueError, OverflowError) as error:
            fault = (
                "has no year, or one that could be a day" if type(error) is _NoYearError else "is not a time"
            )
            raise InputError(
                f"{quoted(text)} in column {quoted(column.name)} {fault}; write it like "
                "2024-03-31 or 2024-03-31 14:00"
            ) from None
    if str(moments[0].year) not in values[0]:
        moments = _in_one_century(moments)
    if day_first is None or (order and not day_first):
        _refuse_year_first(column, {each.date() for each in moments})
    places = [moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in moments]
    are_days = all(moment.time() == time() and moment.tzinfo is None for moment in moments)
    return places, list(values) if is_iso else [
        (each.date() if are_days else each).isoformat() for each in moments
    ]


def _refuse_packed(column: Column) -> None:
    """Dates that look like numbers, and would be sorted by their day or month."""
    spelt = list(map(str, column.values))
    padded = (text.ljust(text.find(".") + 5, "0") for text in spelt)  # the float 1.202 was written as 1.2020
    is_packed = all(map(_PACKED.fullmatch, padded)) and any(map(_PACKED.fullmatch, spelt))
    may_be_packed = all(map(_PERHAPS_PACKED.fullmatch, spelt))
    if len(spelt) > 1 and (is_packed or (may_be_packed and _is_unsorted(column))):
        raise AmbiguousTimesError(
            f"{quoted(spelt[0])} in column {quoted(column.name)} could be a number or a date; write dates like "
            "2024-03-31 or 2024-03"
        )


def _is_unsorted(column: Column) -> bool:
    """Whether its values first come in neither rising nor falling order."""
    order = list(dict.fromkeys(column.codes.tolist()))
    return sorted(order) not in (order, order[::-1])


def _in_one_century(moments: list[datetime]) -> list[datetime]:
    """For years of two digits. The series begins after the longest gap between them, from 1950 to 2049."""
    years = sorted({each.year % 100 for each in moments})
    _, start = max(((year - before) % 100, year) for before, year in pairwise([years[-1], *years]))
    first = start + (1900 if start >= 50 else 2000)
    return [each + relativedelta(year=first + (each.year - start) % 100) for each in moments]


def _refuse_year_first(column: Column, read: set[date]) -> None:
    """24-01-31 may begin with its year if the days would then lie much more evenly, or about as evenly and no wider."""
    found = [match for text in column.present if (match := _SHORT_DATE.match(text))]
    try:
        days = {parser.parse(f"20{text}", yearfirst=True).date() for text in {each[0] for each in found}}
    except ValueError:
        return
    if len(days) < 3 or len(read) < 3 or days == read or _are_months(read):
        return
    is_closer = max(days) - min(days) <= max(read) - min(read)
    if_first, if_last = _uneven_steps(days), _uneven_steps(read)
    if _are_months(days) or 2 * if_first + 1 < if_last or (is_closer and if_first <= 2 * if_last):
        raise AmbiguousTimesError(
            f"{quoted(found[0].string)} in column {quoted(column.name)} could have the year first or last; "
            "write years with four digits, or if it is last, set day_first = true (false if the month is first)"
        )


def _are_months(days: set[date]) -> bool:
    """Whether all begin a month, or all end one."""
    return any(all((day + timedelta(ahead)).day == 1 for day in days) for ahead in (0, 1))


def _uneven_steps(days: set[date]) -> int:
    """How many differ from the commonest step. Months of different lengths are the same step."""
    steps = Counter(
        12 * (later.year - earlier.year) + later.month - earlier.month
        if later.day == earlier.day
        else later - earlier
        for earlier, later in pairwise(sorted(days))
    )
    return steps.total() - max(steps.values())


def _moment(text: str, day_first: bool) -> datetime:
    if found := _QUARTER.fullmatch(text):
        return datetime(int(found[1] or found[4]), 3 * int(found[2] or found[3]) - 2, 1)
    one, other = (
        parser.parse(text, default=default, dayfirst=day_first and not text[:4].isdecimal())
        for default in _DEFAULTS
    )
    if one != other:
        raise _NoYearError
    return one


def _order(column: Column, day_first: bool | None) -> bool:
    """Whether the day comes first in dates such as 03/04/2024. It is never guessed where it would matter."""
    found = [match for text in column.present if (match := _DAY_OR_MONTH.match(text))]
    firsts, seconds = ({int(match[part]) for match in found} for part in (1, 3))
    if not found:
        return False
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
    if (len(firsts) == 1) != (len(seconds) == 1) and len(
        {match.string[match.end() - 2 :] for match in found}
    ) > 1:
        return len(firsts) == 1  # the same day of each month, over more than a year
    raise AmbiguousTimesError(
        f"{quoted(found[0].string)} in column {quoted(column.name)} could have the day or the month first; add "
        "day_first = true or day_first = false"
    )
