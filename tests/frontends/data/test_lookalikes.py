"""Rows that look like data and dates that look like others are refused. Their honest twins are read."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from frontends.data.features import TableOptions
from frontends.data.frames import Column
from frontends.data.reader import open_examples, read_dataset
from frontends.data.times import read_times
from frontends.errors import InputError
from tests.frontends.data.test_typed_tables import columns


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#NAME?", "#WERT!", "#NV", "#¡DIV/0!", "Err:502"])
def test_a_failed_formula_is_a_missing_value(error, tmp_path):
    (tmp_path / "a.csv").write_text(f"a,b\n1,{error}\n2,3\n")
    assert columns("a.csv")[1] == ("b", "integer", [None, 3])


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("a,b\n1,2\n3,inf\n4,5\n", "line 3, column 'b': 'inf' is not"),
        ("a,b\n1,2\n3,4\nSource: the lab,\n", "line 4.*Source: the lab"),
        ("id,b\nx,2\ny,4\nSumme,6\n", "line 4: 'Summe' looks like a summary"),
        ("id,b\nx,2\ny,4\nTotal,6\nMax,4\n", "line 4: 'Total' looks like a summary"),
        ("id,x,b\nk,p,2\nl,q,4\n,Avg,3\n", "line 4: 'Avg' looks like a summary"),
        ("id;b\nx;1\ny;2\nz;2\nMittelwert;1,7\n", "line 5: 'Mittelwert' looks like a summary"),
        ("id,b\nx,1\ny,2\nz,2\nMean,1.7\nSD,0.6\n", "line 5: 'Mean' looks like a summary"),
        ("id,b,c,d\nx,1,0,0\ny,2,0,0\nSumme,3,0,0\n", "line 4: 'Summe' looks like a summary"),
        ("id,b\nx,1\ny,4\nTotal sales,5\n", "line 4: 'Total sales' looks like a summary"),
        ("id,b\nTotal,50\n" + "x,1\ny,4\n" * 10, "line 2: 'Total' looks like a summary"),
        ("id,b\n" + ("x,1\ny,4\n" * 5 + "Total,25\n") * 12, "line 12: 'Total' looks like a summary"),
        ("id,b\nN,1\nN,4\nN Total,5\n" + "S,1\nS,2\n" * 9, "line 4: 'N Total' looks like a summary"),
        ("id,b\nx,1\ny,2\nSource: lab,\nand others,\n", "line 4.*(footnote|missing)"),
        ("id,b\n2024-01-01,1\n2024-01-02,2\nFrom the lab,\n", "line 4.*(footnote|missing)"),
        ("id,b,c\n1,1,2\n2,2,3\nSource:,lab,2024\n", "line 4.*(footnote|not a number)"),
        ("id,a,b\n,kg,cm\n1,2,3\n4,5,6\n", "lines 1 and 2 both have words"),
        ("id,a,b\nk,1,2\nl,3,4\nSource:,survey,\n", "line 4.*(footnote|missing)"),
        ("Exported,2024-03-01\na,b\n1,2\n3,4\n", "lines 1 and 2 both have words"),
    ],
)
def test_what_would_pass_for_data_is_refused_by_both_readers(text, says, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    options = TableOptions(columns=["b"]) if text.startswith("id") else TableOptions()
    for read in (columns, lambda path: read_dataset(path, (1 if options.columns else 2,), options)):
        with pytest.raises(InputError, match=says):
            read("a.csv")


def test_percentages_and_open_documents_are_named(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1%,2.5\n3%,4\n")
    with pytest.raises(InputError, match="line 2, column 'a': '1%' is a percentage"):
        read_dataset("a.csv", (2,))
    with zipfile.ZipFile("a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
    for read in (columns, lambda path: open_examples(path, (2,))):
        with pytest.raises(InputError, match="OpenDocument"):
            read("a.ods")


@pytest.mark.parametrize("frequency", ["D", "B", "W", "MS", "QS", "YS", "7h"])
def test_a_short_year_is_not_taken_for_the_day(frequency):
    times = pd.date_range("2019-01-01", periods=12 if "S" in frequency else 100, freq=frequency)
    for spelling in ("%y-%m-%d %H:%M", "%y-%b-%d %H:%M"):
        with pytest.raises(InputError, match="year first or last"):
            read_times(Column.of("t", "text", list(times.strftime(spelling))))
    for spelling in ("%d.%m.%y %H:%M", "%d-%b-%y %H:%M"):
        places, _ = read_times(Column.of("t", "text", list(times.strftime(spelling))))
        assert sorted(places) == [each.timestamp() for each in times]


@pytest.mark.parametrize(
    "text",
    [
        "firm,staff\nBP,70\nShell,90\nTotal,100\nEni,30\n",
        "rating,stars\nPoor,1\nFair,2\nAverage,3\nGood,4\n",
        "text,stars,by\nBad,1,a\nFine,2,b\nGood,3,c\nAverage,,d\n",
        "who,year,ill\na,2015,AML\nb,2018,CML\nc,2022,ALL\nd,2019,AML\n",
        "who,year\nSome,2024\nNone,2024\nAll,2024\nFew,2024\n",
        "name,rate\nw,5%\nx,10%\ny,20%\nz,30%\n",
        "id,a,b,c\nw,unknown,NA,NA\nx,unknown,2,1\ny,6,3,1\nz,7,4,2\n",
        "text,stars,by\nBad,1,a\nFine,2,b\nGood,3,c\nRe: your invoice,,\n",
        "id,2.5%,97.5%\n1,2,3\n4,5,6\n7,8,9\n10,11,12\n",
    ],
)
def test_rows_that_only_resemble_them_are_data(text, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    assert {len(cells) for *_, cells in columns("a.csv")} == {4}


@pytest.mark.parametrize("start", ["1955", "1970", "1995", "2010"])
def test_short_years_stay_in_one_stretch(start):
    times = pd.date_range(start, periods=300, freq="MS")
    places, _ = read_times(Column.of("t", "text", list(times.strftime("%d-%b-%y"))))
    assert sorted(places) == [each.timestamp() for each in times]


def test_dates_that_look_like_numbers():
    for kind, cells in (("number", [1.2019, 12.2019, 1.202]), ("text", ["01012024", "31012024"])):
        with pytest.raises(InputError, match="a number or a date"):
            read_times(Column.of("t", kind, cells))
    assert read_times(Column.of("t", "integer", [20240131, 20240201]))[1] == [20240131, 20240201]


def test_ambiguous_dates_are_still_drafted_as_a_series(desk):
    pd.DataFrame({"day": pd.date_range("2024", periods=90).strftime("%y-%m-%d"), "sales": range(90)}).to_csv(
        "a.csv", index=False
    )
    assert 'type = "timeseries"' in desk.verify("init a.csv").out


@pytest.mark.parametrize("seed", range(20))
def test_categories_named_like_summaries_are_data(seed, tmp_path):
    random = np.random.default_rng(seed)
    stars = random.integers(5, size=200)
    ratings = np.array(["Bad", "Poor", "Average", "Good", "All"])[stars]
    pd.DataFrame({"rating": ratings, "stars": stars + 1}).to_csv(tmp_path / "a.csv", index=False)
    assert len(columns("a.csv")[0][2]) == 200


def save_column(*cells):
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cell in enumerate(cells):
            if str(cell).startswith("="):
                sheet.write_formula(row, 0, cell, None, 7)
            else:
                sheet.write(row, 0, cell)


@pytest.mark.parametrize(
    ("cells", "place"),
    [
        (["a", 1, 3, "=SUBTOTAL(9,A2:A3)", 5, 7, "=SUBTOTAL(9,A5:A6)"], "A4"),
        (["a", 1, 3, "=SUM(A2:A3)", "=AVERAGE(A2:A4)"], "A4"),
        (["a", 1, 3, "=SUM(A2:A3)", 10], "A4"),
        (["a", "=SUM(A4:A5)", None, 1, 3], "A2"),
        (["a", "=SUM(A4:A5)", "=AVERAGE(A4:A5)", 1, 3], "A2"),
    ],
)
def test_a_formula_over_its_column_is_refused_wherever_it_stands(cells, place):
    save_column(*cells)
    with pytest.raises(InputError, match=f"cell {place} sums up"):
        columns("book.xlsx")


@pytest.mark.parametrize(
    "cells",
    [
        ["a", 1, 3, "=SUM(A2:A3)", "=SUM(A3:A4)"],
        ["a", 1, 3, "=SUM(A$2:A3)", "=SUM(A$2:A4)"],
        ["a", 1, 3, 7, "=MAX(A2:A4)+1"],
    ],
)
def test_formulas_that_continue_a_column_are_data(cells):
    save_column(*cells)
    assert columns("book.xlsx") == [("a", "integer", [1, 3, 7, 7])]


def test_a_sum_in_the_title_is_skipped():
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["Total:"], ["a", "b", "c"], [1, 2, 3], [4, 5, 6]]):
            sheet.write_row(row, 0, cells)
        sheet.write_formula("B1", "SUM(B2:B4)", None, 7)
    assert columns("book.xlsx")[1] == ("b", "integer", [2, 5])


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
