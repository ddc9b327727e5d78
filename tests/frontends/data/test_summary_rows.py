"""Rows that look like data and dates that look like others are refused. Their honest twins are read."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from frontends.data.features import TableOptions
from frontends.data.reader import open_examples, read_dataset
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
