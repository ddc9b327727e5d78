"""Rows that look like data and dates that look like others are refused. Their honest twins are read."""

import zipfile

import pandas as pd
import pytest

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
