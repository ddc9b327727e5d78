"""Workbooks and Parquet files give what their CSV gives."""

import gzip
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter

from frontends.data import dataset, parquet, workbooks
from frontends.data.features import TableOptions
from frontends.data.formulas import refuse_summaries
from frontends.data.frames import column_names, read_frame
from frontends.data.reader import open_examples, read_dataset, read_labels, table_source
from frontends.data.table import read_table
from frontends.data.texts import TextOptions, read_texts
from frontends.errors import InputError
from verifier.batch.sheet import read_rows
from verifier.generation.classes import quantities

PEOPLE = pd.DataFrame(
    {
        "age": [31, 45, 27],
        "share": [0.125, 1.234, None],
        "name": ['Zoë; "Z"', "a,\nb", "#1"],
        "member": [True, False, True],
        "joined": pd.to_datetime(["2024-03-04", "2023-12-31", "2020-01-02"]),
        "seen": pd.to_datetime(["2024-03-04 10:30", "2023-12-31 23:00", "2020-01-02 01:00"]),
    },
    index=[5, 9, 2],
)
WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
}


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def columns(path):
    table = read_table(table_source(path))
    frame = read_frame(table, {name: place for place, name in enumerate(column_names(table))}, {})
    return [(each.name, each.kind, each.cells()) for each in frame.columns]


def workbook(path="book.xlsx", **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("ending", WRITERS)
def test_every_reader_of_tables_gets_what_the_csv_has(ending, tmp_path):
    WRITERS[ending](PEOPLE, path := f"people.{ending}")
    PEOPLE.to_csv("people.csv", index=False)
    (tmp_path / "packed").write_bytes(gzip.compress((tmp_path / path).read_bytes()))
    assert columns(path) == columns("packed") == columns("people.csv")
    options = TableOptions(columns=["age", "member"])
    assert read_dataset(path, (2,), options).rows.tolist() == [[31, 1], [45, 0], [27, 1]]
    assert open_examples(path, (2,), options).whole().tolist() == [[31, 1], [45, 0], [27, 1]]
    assert [row.text for row in read_texts(path, TextOptions("name", "age")).rows] == list(PEOPLE["name"])
    WRITERS[ending](PEOPLE[["age"]], path)
    assert read_labels(path, 3)[0].ravel().tolist() == ["31", "45", "27"]
    WRITERS[ending](pd.DataFrame({"uniform": ["-1,1"], "eps": [1e-9], "k": [3.0], "seed": [7]}), path)
    (job,) = read_rows(path)
    assert (job.values["uniform"], float(*job.values["eps"]), job.values["seed"]) == (("-1,1",), 1e-9, ("7",))


def test_a_title_margins_and_leading_zeros():
    book = workbook(
        Data=[
            ["Sales"],
            [],
            [None, "code", "day"],
            [None, 123, datetime(2024, 3, 4)],
            [],
            [None, 45678],
        ]
    )
    for place in ("B4", "B6"):
        book["Data"][place].number_format = "00000"
    book.save("book.xlsx")
    assert columns("book.xlsx") == [
        ("code", "text", ["00123", "45678"]),
        ("day", "text", ["2024-03-04", None]),
    ]


def test_one_of_several_sheets_is_never_guessed():
    workbook(Train=[["a"], [1]], Test=[["a"], [2]])
    with pytest.raises(InputError, match=r"'Train', 'Test'; name one, as in book\.xlsx:NAME"):
        columns("book.xlsx")
    with pytest.raises(InputError, match="did you mean 'Test'"):
        columns("book.xlsx:Tset")
    train, test = (open_examples(f"book.xlsx:{each}", (1,)) for each in ("Train", "Test"))
    assert (test.whole().tolist(), train.part, test.part) == ([[2]], "sheet 'Train'", "sheet 'Test'")
    assert test.source == "book.xlsx:Test"


@pytest.mark.parametrize("ending", WRITERS)
@pytest.mark.parametrize("doubtful", ["1.200", "1,200"])
def test_true_numbers_do_not_show_the_decimal_mark_of_those_stored_as_text(ending, doubtful):
    frame = pd.DataFrame({"share": [0.5, 1.234], "price": ["7", doubtful]})
    WRITERS[ending](frame, path := f"a.{ending}")
    for read in (columns, lambda path: read_dataset(path, (2,))):
        with pytest.raises(
            InputError, match=f"line 3, column 'price': '{doubtful}' could be .* stored as text"
        ):
            read(path)
    assert read_dataset(path, (1,), TableOptions(ignore=["price"])).rows.tolist() == [[0.5], [1.234]]
    WRITERS[ending](frame.assign(price=["7.5", doubtful]), path)
    assert read_dataset(path, (2,)).rows[1, 1] == float(doubtful.replace(",", ""))


@pytest.mark.parametrize("ending", WRITERS)
def test_a_text_never_changes_a_true_number_or_the_text_of_another_column(ending):
    WRITERS[ending](pd.DataFrame({"a": [1.125, 2.0], "b": ["1,5", "3"]}), path := f"a.{ending}")
    assert read_dataset(path, (2,)).rows.tolist() == [[1.125, 1.5], [2, 3]]
    assert [cells for *_, cells in columns(path)] == [[1.125, 2], [1.5, 3]]
    assert quantities(read_labels(path, 2)[0], 2).tolist() == [[1.125, 1.5], [2, 3]]
    for ids, prices in ((["2.1", "2.2"], ["1.200", "7"]), (["a", "b"], ["1,200", "7,5"])):
        WRITERS[ending](pd.DataFrame({"id": ids, "price": prices}), path)
        with pytest.raises(InputError, match="stored as text"):
            read_dataset(path, (1,), TableOptions(ignore=["id"]))


@pytest.mark.parametrize(
    "formula", ["SUM(A2:A3)", "ROUND(AVERAGE($A$2:$A$3),2)", "SUBTOTAL(9,A2:A3)", "MAX(A1:A4)"]
)
def test_a_formula_over_the_cells_above_it_is_no_data(formula):
    for place in ("A5", "B2"):
        with xlsxwriter.Workbook("book.xlsx") as book:
            sheet = book.add_worksheet()
            for row, cells in enumerate([["a", "b"], [1, 2], [3, 4]]):
                sheet.write_row(row, 0, cells)
            sheet.write_formula(place, formula, None, 4)
        if place == "A5":
            with pytest.raises(InputError, match="cell A5 sums up"):
                columns("book.xlsx")
    assert columns("book.xlsx")[1] == ("b", "integer", [4, 4])


def test_totals_as_libreoffice_writes_them():
    with pytest.raises(InputError, match="row of totals"):
        refuse_summaries("A", {5: "SUBTOTAL(109,T[angle])"}, [1])


def test_a_running_sum_that_excel_stores_once_is_data():
    assert refuse_summaries("A", {4: "SUM(A$2:A3)", 5: "", 6: ""}, [1]) is None
    with pytest.raises(InputError, match="A4 sums up"):
        refuse_summaries("A", {4: "SUM(A$2:A3)"}, [1])


def test_the_titles_to_choose_from_are_the_visible_ones():
    book = workbook(Train=[["a"]], Secret=[["a"]])
    book["Secret"].sheet_state = "hidden"
    book.save("book.xlsx")
    assert workbooks.sheet_titles("book.xlsx") == ["Sheet", "Train"]


def test_names_in_tall_cells_are_one_row():
    book = workbook(Data=[["a", "b"], [], [1, 2]])
    for cells in ("A1:A2", "B1:B2"):
        book["Data"].merge_cells(cells)
    book.save("book.xlsx")
    assert columns("book.xlsx") == [("a", "integer", [1]), ("b", "integer", [2])]


def test_formulas_among_the_data_are_data():
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["gap", "id"], *([n, n] for n in range(1, 7))]):
            sheet.write_row(row, 0, cells)
        sheet.write_formula("A5", "AVERAGE(A4,A6)", None, 4)
        for row in range(3, 8):
            sheet.write_formula(f"B{row}", f"COUNTA(B$1:B{row - 1})", None, row - 1)
    assert [cells for *_, cells in columns("book.xlsx")] == [[1, 2, 3, 4, 5, 6]] * 2


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_a_formula_that_was_never_computed_is_neither_empty_nor_zero(engine):
    pd.DataFrame({"a": [1], "b": ["=A2*2"]}).to_excel("book.xlsx", index=False, engine=engine)
    with pytest.raises(InputError, match="formula has no stored value"):
        columns("book.xlsx")


def test_computed_formulas_are_read_but_not_a_row_of_totals():
    for totals in (False, True):
        with xlsxwriter.Workbook("book.xlsx") as book:
            sheet = book.add_worksheet()
            header = {"header": "a", "total_function": "sum", "total_value": 5}
            sheet.add_table(0, 0, 2 + totals, 0, {"columns": [header], "total_row": totals})
            sheet.write_number("A2", 1)
            sheet.write_formula("A3", "=A2*4", None, 4)
        if not totals:
            assert columns("book.xlsx") == [("a", "integer", [1, 4])]
    with pytest.raises(InputError, match="row of totals"):
        columns("book.xlsx")


HOURS = pd.date_range("2024-03-01", periods=3, freq="h")


@pytest.mark.parametrize("writer", ["to_excel", "to_parquet"])
@pytest.mark.parametrize(
    "index",
    [
        pd.MultiIndex.from_arrays([["f", "f", "m"], ["north", "south", "south"]], names=["sex", "region"]),
        pd.Index([0.5, 0.25, 0.75], name="angle"),
        pd.RangeIndex(5, 11, 2, name="id"),
        HOURS,
        pd.date_range("2024-03-01", periods=3, name="day"),
    ],
    ids=["merged", "named", "counting", "hours", "days"],
)
def test_the_index_of_a_data_frame_is_as_in_its_csv(index, writer):
    frame = pd.DataFrame({"value": [1.5, 2.5, 3.5], "seen": HOURS}, index=index)
    frame.to_csv("frame.csv")
    getattr(frame, writer)("frame.xlsx")
    assert columns("frame.xlsx") == columns("frame.csv")


def test_only_a_title_may_be_merged_across_columns():
    book = workbook(Data=[["Sales"], ["a", "b", "c"], [1, 2, "x_x000D_\ny"]])
    book["Data"].merge_cells("A1:C1")
    book.save("book.xlsx")
    assert [cells for *_, cells in columns("book.xlsx")] == [[1], [2], ["x\ny"]]
    book["Data"].merge_cells("B2:C2")
    book.save("book.xlsx")
    with pytest.raises(InputError, match="B2:C2 are merged"):
        columns("book.xlsx")


def test_periods_and_durations_never_pass_for_numbers():
    pd.DataFrame({"wait": HOURS - HOURS[0]}).astype("timedelta64[s]").to_parquet("a.parquet")
    assert columns("a.parquet") == [("wait", "text", ["0 s", "3600 s", "7200 s"])]
    pd.DataFrame({"tick": HOURS.to_period("ms")}).to_parquet("a.parquet")
    assert columns("a.parquet") == [("tick", "text", [f"{hour}.000" for hour in HOURS])]


def test_a_sheet_that_claims_too_few_rows_is_read_whole():
    workbook(Data=[["a"], [1], [2]])
    with zipfile.ZipFile("book.xlsx") as old, zipfile.ZipFile("new.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'ref="A1:A3"', b'ref="A1:A2"'))
    assert columns("new.xlsx") == [("a", "integer", [1, 2])]


def test_limits(monkeypatch):
    workbook(Data=[["a", "b"]] * 10)
    for name in ("MAX_CELLS", "MAX_UNPACKED"):
        monkeypatch.setattr(workbooks, name, 19)
        with pytest.raises(InputError, match="over the limit"):
            columns("book.xlsx")
    pd.DataFrame({"a": ["x" * 10_000] * 1000}).to_parquet("small.parquet")
    with pytest.raises(InputError, match="as text it is over the limit of 1 MiB"):
        table_source("small.parquet", limit=1 << 20)
    for module, name, says in ((parquet, "MAX_UNPACKED", "unpacks to"), (dataset, "MAX_VALUES", "values")):
        monkeypatch.setattr(module, name, 19)
        with pytest.raises(InputError, match=says):
            table_source("small.parquet")


def test_parquet_names_floats_and_lists():
    pd.DataFrame({"0": np.float32([0.1, 1e-30]), "1": [0.1 + 0.2, 2.0]}).to_parquet("a.parquet")
    assert read_dataset("a.parquet", (2,)).rows.tolist() == [[0.1, 0.1 + 0.2], [1e-30, 2.0]]
    pd.DataFrame({"pixels": [[1, 2]]}).to_parquet("a.parquet")
    with pytest.raises(InputError, match="'pixels' holds lists"):
        columns("a.parquet")
