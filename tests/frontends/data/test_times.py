"""A column of times is read rightly, or refused with the two ways to read it."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from frontends.data.frames import Column
from frontends.data.times import read_times
from frontends.errors import InputError


def days(cells, day_first=None):
    """As the model gets them, in the order of the rows."""
    column = Column.of("t", "text", list(cells))
    _, times = read_times(column, day_first)
    return [times[code] for code in column.codes]


@pytest.mark.parametrize(
    ("cells", "day_first", "expected"),
    [
        (["03.04.2024", "04.04.2024"], None, ["2024-04-03", "2024-04-04"]),
        (["03.04.2024", "04.04.2024"], False, ["2024-03-04", "2024-04-04"]),
        (["03.04.2024", "03.31.2024"], None, ["2024-03-04", "2024-03-31"]),
        (["03/04/2024", "13/04/2024"], False, ["2024-04-03", "2024-04-13"]),
        (["03/04/2024", "2024/04/05"], True, ["2024-04-03", "2024-04-05"]),
        (["01/01/2023", "01/01/2024"], None, ["2023-01-01", "2024-01-01"]),
        (["31/12/99", "01/01/00"], None, ["1999-12-31", "2000-01-01"]),
        (["Jan-60", "Feb-60"], None, ["1960-01-01", "1960-02-01"]),
        (["2024-01-01 9:00 AM", "2024-01-01 10:00 PM"], None, ["2024-01-01T09:00:00", "2024-01-01T22:00:00"]),
        (["2024-01-01 10:00:00 UTC"], None, ["2024-01-01T10:00:00+00:00"]),
        (["Mon Jan 01 2024 10:00:00 GMT+0100"], None, ["2024-01-01T10:00:00+01:00"]),
        (["2024-01-01 10:00 CET+1"], None, ["2024-01-01T10:00:00+01:00"]),
        (["01-Apr-31", "01-Apr-32"], None, ["2031-04-01", "2032-04-01"]),
    ],
)
def test_the_order_of_day_and_month(cells, day_first, expected):
    assert days(cells, day_first) == expected


@pytest.mark.parametrize(
    ("cells", "says"),
    [
        (["03/04/2024", "03/05/2024", "03/06/2024"], "day or the month first"),
        (["03/01/11", "03/02/11"], "if it is last, add day_first = true or day_first = false$"),
        (["01-Mar-24", "02-Mar-24"], "if it is last, add day_first = true$"),
        (["13/04/2024", "04/13/2024"], "day first and with the month first"),
        (["29/04/24", "30/04/24", "31/04/24"], "'31/04/24' .* is not a time"),
        (["30/01/24", "31/01/24", "32/01/24"], "year first or last"),
        ([f"01.{month:02}.19" for month in range(1, 13)], "year first or last"),
        ([f"15-Jun-{year}" for year in range(40, 91)], "either century"),
        ([f"15-Jun-{year % 100:02}" for year in range(1925, 2025)], "either century"),
    ],
)
def test_dates_with_two_readings_or_none(cells, says):
    with pytest.raises(InputError, match=says):
        days(cells)


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"])
@pytest.mark.parametrize("frequency", ["MS", "QS", "h"])
def test_a_regular_series_shows_its_order(frequency, spelling):
    times = pd.date_range("2011-03-01", periods=60, freq=frequency)
    if (frequency, spelling) in (("h", "%d/%m/%y"), ("h", "%m/%d/%y")):
        times += pd.DateOffset(years=-20)  # 91 is no day
    for rows in (times, times[::-1], times.repeat(2)):
        assert list(pd.to_datetime(days(rows.strftime(f"{spelling} %H:%M")))) == list(rows)


@pytest.mark.parametrize("day_first", [None, True])
@pytest.mark.parametrize(
    "spelling",
    ["%d. %m. %Y", "%a %d/%m/%Y", "%H:%M %d/%m/%Y", "%d %m %Y", "%d %b %y", "%d%m%y %H:%M", "%I %p %d/%m/%Y"],
)
def test_one_order_holds_for_all_rows_in_any_spelling(spelling, day_first):
    times = pd.date_range("2024", periods=40)
    assert days(times.strftime(spelling), day_first) == list(times.strftime("%Y-%m-%d"))


@pytest.mark.parametrize("spelling", ["%m/%d/%Y", "%d/%m/%Y", "%m.%d.%Y"])
def test_months_of_several_series_in_one_file(spelling):
    times = pd.date_range("2018", periods=24, freq="MS").append(pd.date_range("2017", periods=36, freq="MS"))
    assert days(times.strftime(spelling)) == list(times.strftime("%Y-%m-%d"))


@pytest.mark.slow
def test_a_series_in_any_spelling_and_order_is_right_or_refused():
    random, read = np.random.default_rng(0), 0
    spellings = [
        "%y-%m-%d",
        "%d/%m/%y",
        "%m/%d/%y",
        "%d.%m.%y",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d %b %y",
        "%d. %m. %Y",
    ]
    for _ in range(600):
        start = pd.Timestamp("1985") + pd.Timedelta(days=random.integers(14000))
        frequency = random.choice(["D", "B", "W", "3D", "MS", "ME", "QS", "7h", "h"])
        times = pd.date_range(start, periods=random.choice([5, 12, 30, 60]), freq=frequency)
        times = times[(random.random(len(times)) >= random.choice([0, 0.1, 0.5])) | (times == times[0])]
        cells = times.strftime(f"{random.choice(spellings)} %H:%M")
        rows = [np.arange(len(times)), np.argsort(cells), random.permutation(len(times))][random.integers(3)]
        with suppress(InputError):
            assert list(pd.to_datetime(days(cells[rows]))) == list(times[rows])
            read += 1
    assert read > 200


@pytest.mark.parametrize("frequency", ["D", "B", "W", "MS", "QS", "7h"])
def test_a_short_year_is_not_taken_for_the_day(frequency):
    times = pd.date_range("2019-01-01", periods=24 if "S" in frequency else 100, freq=frequency)
    for spelling in ("%y-%m-%d %H:%M", "%y-%b-%d %H:%M"):
        with pytest.raises(InputError, match="year first or last"):
            read_times(Column.of("t", "text", list(times.strftime(spelling))))
    for spelling in ("%d.%m.%y %H:%M", "%d-%b-%y %H:%M"):
        places, _ = read_times(Column.of("t", "text", list(times.strftime(spelling))))
        assert sorted(places) == [each.timestamp() for each in times]


@pytest.mark.parametrize(("start", "years"), [("1950", 77), ("1970", 25), ("1995", 25), ("2010", 25)])
def test_short_years_stay_in_one_stretch(start, years):
    times = pd.date_range(start, periods=12 * years, freq="MS")
    places, _ = read_times(Column.of("t", "text", list(times.strftime("%d-%b-%y"))))
    assert sorted(places) == [each.timestamp() for each in times]


def test_dates_that_look_like_numbers():
    for kind, cells in (("number", [1.2019, 12.2019, 1.202]), ("text", ["01012024", "31012024"])):
        with pytest.raises(InputError, match="a number or a date"):
            read_times(Column.of("t", kind, cells))
    assert read_times(Column.of("t", "integer", [20240131, 20240201]))[1] == [20240131, 20240201]


@pytest.mark.slow_except("0-D")
@pytest.mark.parametrize("frequency", ["D", "B", "W", "3D", "MS", "ME"])
@pytest.mark.parametrize("seed", range(8))
def test_gaps_do_not_hide_which_end_has_the_year(frequency, seed):
    random = np.random.default_rng(seed)
    start = pd.Timestamp("2013-01-01") + pd.Timedelta(days=random.integers(2000))
    times = pd.date_range(
        start, periods=random.integers(60, 120 if "M" in frequency else 400), freq=frequency
    )
    gap = random.integers(len(times) // 2)
    times = times.delete(slice(gap, gap + len(times) // 4))
    times = times[random.random(len(times)) >= 0.1 * (seed % 3)]
    for day_first in (None, False):
        with pytest.raises(InputError, match="year first or last"):
            read_times(Column.of("t", "text", list(times.strftime("%y-%m-%d"))), day_first)
    places, _ = read_times(Column.of("t", "text", list(times.strftime("%d.%m.%y"))), True)
    assert sorted(places) == [each.timestamp() for each in times]


def test_an_offset_is_no_year():
    times = pd.date_range("1968-11-01 10:00+0100", periods=200, freq="30D")
    places, _ = read_times(Column.of("t", "text", list(times.strftime("%d-%b-%y %H:%M %z"))))
    assert sorted(places) == [each.timestamp() for each in times]


@pytest.mark.parametrize(
    ("spelling", "frequency"),
    [("%m.%y", "MS"), ("%m%Y", "MS"), ("%d%m%y", "D"), ("%m%d%y", "MS"), ("%d.%m", "D")],
)
def test_dates_that_sorting_as_numbers_would_reorder(spelling, frequency):
    spelt = list(pd.date_range("2019", periods=60, freq=frequency).strftime(spelling))
    for kind, cells in (
        (("number", list(map(float, spelt))),)
        if "." in spelling
        else (
            ("text", spelt),
            ("integer", list(map(int, spelt))),
        )
    ):
        with pytest.raises(InputError, match="a number or a date"):
            read_times(Column.of("t", kind, cells))


@pytest.mark.parametrize("cells", [[1.2, 2.2, 3.2], [1.25, 1.5, 1.75] * 2, [12002, 12001, 12000], [3, 1, 2]])
def test_numbers_that_only_resemble_dates(cells):
    assert read_times(Column.of("t", "number", cells))[1] == sorted(set(cells))


def test_a_month_with_a_short_year_is_named_as_ambiguous():
    with pytest.raises(InputError, match=r"'Feb-19' .* no year, or one that could be a day"):
        read_times(Column.of("t", "text", ["Jan-19", "Feb-19"]))


@pytest.mark.parametrize("frequency", ["W", "W-WED", "M", "Q", "D", "h"])
def test_a_period_is_the_time_at_which_it_begins(frequency):
    periods = pd.period_range("2020-12-01", periods=60, freq=frequency)
    places, _ = read_times(Column.of("t", "text", list(map(str, periods))))
    assert places == [each.start_time.timestamp() for each in periods]


def test_iso_weeks_and_days_that_a_spreadsheet_counts():
    assert read_times(Column.of("t", "text", ["2020-W53", "2021-W01"]))[1] == ["2020-12-28", "2021-01-04"]
    with pytest.raises(InputError, match="'45311' in column 'order_date' could be a number or a date"):
        read_times(Column.of("order_date", "integer", [45311, 45312]))
    assert read_times(Column.of("step", "integer", [45311, 45312]))[1] == [45311, 45312]


def test_short_years_of_the_last_century_are_not_taken_for_days():
    with pytest.raises(InputError, match="year first or last"):
        read_times(Column.of("t", "text", [f"{year}-03-04" for year in range(60, 100)]))


def test_any_text_is_a_time_or_is_refused():
    random = np.random.default_rng(0)
    parts = [*"0123456789-/:. +TZQW", "2021", "01", "2021-01-04", "10:00", "Jan", "EST", "pm", "9" * 30, "e"]
    refused = 0
    for _ in range(3000):
        cells = ["".join(random.choice(parts, random.integers(1, 8))) for _ in range(random.integers(1, 3))]
        try:
            assert np.isfinite(read_times(Column.of("t", "text", cells), [None, True, False][_ % 3])[0]).all()
        except InputError:
            refused += 1
    assert 0 < refused < 3000


@pytest.mark.parametrize("spelling", ["%d-%b-%y", "%d/%m/%y"])
def test_month_ends_with_short_years_are_not_ambiguous(spelling):
    ends = pd.date_range("2011-01-31", periods=14, freq="ME")
    _, times = read_times(Column.of("t", "text", list(ends.strftime(spelling))))
    assert sorted(times) == list(ends.strftime("%Y-%m-%d"))
