"""A column keeps its kind whoever wrote the file, and one cell never changes it."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from frontends.data.features import TableOptions
from frontends.data.reader import read_dataset, read_labels
from frontends.data.texts import TextOptions, read_texts
from frontends.errors import InputError
from tests.frontends.data.test_typed_tables import columns

SUBJECT = '[subject]\ntype = "tabular"\ndata = "a.csv"\nlabel = "y"\n'
AMOUNTS = [f"{n}.5" for n in range(30)]


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text):
    Path("a.csv").write_text(text, "utf-8")
    return {name: (kind, cells) for name, kind, cells in columns("a.csv")}


def table(cells, labels=None):
    labels = labels or ["pq"[row % 2] for row in range(len(cells))]
    return "n,x,y\n" + "".join(f"{n},{x},{y}\n" for n, (x, y) in enumerate(zip(cells, labels, strict=True)))


@pytest.mark.parametrize(
    ("cells", "stray"),
    [
        (["1", "2", "3x"], "3x"),
        (["1", "O", *"01" * 500], "O"),
        (["1", *["many"] * 9, *"123" * 500], "many"),
        (["0.5", "ask", "ask", "1.5", "2"], "ask"),
        ([*map(str, range(40)), *["unknown"] * 20], "unknown"),
        (["1", "(2)", "(3)", "(4)"], "(2)"),
        (["1", "2-", "3-"], "2-"),
        (["1", "TRUE", "3"], "TRUE"),
        (["41", "07", "23"], "07"),
        (["true", "ture", "false"], "ture"),
    ],
)
def test_a_stray_cell_is_named(cells, stray):
    with pytest.raises(InputError, match="--categorical or --ignore") as refusal:
        read(table(cells))
    assert f"line {cells.index(stray) + 2}, column 'x': {stray!r}" in str(refusal.value)


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "2", "3+"] * 5,
        ["A12", "345", "678", "B9", "12"],
        ["80331", "01234", "10115"],
        ["red", "7", "blue"],
        ["true", "false", "unsure"] * 3,
        ["5%", "10%", "15%"],
    ],
)
def test_columns_that_really_mix_are_text(cells):
    assert read(table(cells))["x"] == ("text", cells)


def test_a_stray_cell_in_a_suite(desk):
    Path("a.csv").write_text(table(["1", "about 2", *AMOUNTS]))
    with pytest.raises(InputError, match=r"'about 2' .* name the column in categorical or ignore"):
        desk.run("correctness", subject=SUBJECT)
    assert "'about 2'" in desk.verify("init a.csv").err
    assert tomllib.loads(desk.verify("init a.csv --categorical x").out)["subject"]["categorical"] == ["x"]
    desk.run("correctness", answer=lambda row: "p", subject=SUBJECT + 'categorical = ["x"]')
    assert {"about 2", "1"} < {row["x"] for row in desk.asked}


def test_a_stray_cell_in_test_data_labels_and_series(desk):
    Path("a.csv").write_text(table(AMOUNTS, "01" * 15))
    for cells, labels in (([*AMOUNTS[1:], "l"], "01" * 15), (AMOUNTS, "01" * 14 + "0l")):
        Path("b.csv").write_text(table(cells, labels))
        with pytest.raises(InputError, match=r"b\.csv, line 31, column '[xy]': 'l'"):
            desk.run("correctness", subject=SUBJECT + 'test_data = "b.csv"')
    series = '[subject]\ntype = "timeseries"\ndata = "b.csv"\ntime = "n"\nvalue = "x"\n'
    Path("labels.csv").write_text("0\n1\nl\n0\n")
    for refused in (
        lambda: desk.run("correctness", subject=SUBJECT.replace("a.csv", "b.csv")),
        lambda: desk.run("small_linear_change", 'covariates = ["y"]', subject=series),
        lambda: read_texts("b.csv", TextOptions("x", "y")),
        lambda: read_labels("labels.csv", 4),
    ):
        with pytest.raises(InputError, match="'l' is not a number"):
            refused()


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ('"","x","n"\n"1","male",1\n"2",NA,2\n', ["male", None]),
        ('"x","n"\n"US",1\nNA,2\n"NA",NA\n', ["US", None, "NA"]),
        ('"x","n"\n"US",1\nNA,2\n', ["US", None]),
        ('"x","n"\n"say ""NA""\nNA",1\nNA,2\n', ['say "NA"\nNA', None]),
        ('"x";"n"\n"Bonn";1,5\nNA;2\n', ["Bonn", None]),
        ('"x" "n"\n"1" "Bonn" 1\n"2" NA 2\n"3" "NA" 3\n', ["Bonn", None, "NA"]),
        ("x,n\nmale,NA\nNA,2\n", ["male", None]),
        ("x,n\nEurope,1\nNA,2\nAsia,\n", ["Europe", "NA", "Asia"]),
        ("x,n\nEurope,1\nNA,2\n,3\n", ["Europe", "NA", None]),
        ('x,n\nUS,NA\n"NA",2\n', ["US", "NA"]),
        ("x,n\nUS,1\nNA,2\nDE,\n", ["US", "NA", "DE"]),
    ],
)
def test_a_bare_na_is_missing_unless_it_is_a_code(text, cells):
    assert read(text)["x"] == ("text", cells)


@pytest.mark.parametrize("other", ["Europe", '"Europe, West"'])
def test_na_is_refused_where_nothing_shows_what_it_means(other):
    with pytest.raises(InputError, match="line 3, column 'x': 'NA' could be text or a missing value"):
        read(f"x,n\n{other},1\nNA,2\n")


def test_a_region_called_na_reaches_the_model_once_it_is_declared(desk):
    Path("a.csv").write_text("x,n,y\nEurope,1,a\nNA,2,b\n")
    desk.run("correctness", "", lambda row: "a", subject=SUBJECT + 'categorical = ["x"]')
    assert {row["x"] for row in desk.asked} == {"Europe", "NA"}


def test_na_is_missing_in_the_test_data_if_it_is_in_the_data(desk):
    Path("a.csv").write_text("x,n,y\nmale,NA,a\nNA,2,b\n")
    Path("b.csv").write_text("x,n,y\nmale,1,a\nNA,2,b\n")
    desk.run("correctness", "", lambda row: "a", subject=SUBJECT + 'test_data = "b.csv"')
    assert {row["x"] for row in desk.asked} == {"male", None}


@pytest.mark.parametrize(
    "text",
    [
        '"id","age","y"\n"a",20,"no","vip"\n"b",21,"yes"\n"c",22,"no"\n"d",23,"no"\n',
        '"key","age","y"\n"a",20,"no","new"\n"b",21,"yes","old"\n"c",22,"no","old"\n',
        "key\tage\ty\na\t20\tno\tnew\nb\t21\tyes\told\nc\t22\tno\told\n",
        "id\tage\n1\t20\t5\n2\t21\t6\n3\t22\t7\n",
    ],
)
def test_a_header_that_is_too_short_shifts_no_column(text):
    with pytest.raises(InputError, match="line"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        '"Daily sales"\n"t","v"\n"a",1\n"b",2\n"c",3\n',
        "Sales\nt\tv\na\t1\nb\t2\nc\t3\n",
        "t v\n1 a 1\n3 b 2\n10 c 3\n",
    ],
)
def test_a_title_is_told_from_a_header_above_row_names(text):
    assert read(text)["v"] == ("integer", [1, 2, 3])


def test_quoted_sentences_below_a_title_stay_whole():
    rows = "".join(f'"this is number {n} of many","{"ab"[n % 2]}"\n' for n in range(20))
    assert read(f'"Reviews of March"\n"text","label"\n{rows}')["text"][1][0] == "this is number 0 of many"


def test_a_backslash_stays_in_a_text_of_r():
    assert read('"x" "n"\n"1" "C:\\tmp \\"a\\"" 1\n"2" "b" 2\n')["x"][1] == ['C:\\tmp "a"', "b"]


@pytest.mark.parametrize(("first", "strays"), [(100, ["090"]), (10_000, ["09000", "oops"])])
def test_numbers_of_one_length_hide_no_stray_cell(first, strays):
    cells = [*range(first, first + 50), *strays]
    with pytest.raises(InputError, match=strays[-1]):
        read("x,n\n" + "".join(f"{cell},1\n" for cell in cells))


def test_na_that_could_be_either_and_na_as_a_class():
    with pytest.raises(InputError, match="line 3, column 'x': 'NA' could be a code"):
        read("x,n\nUS,1\nNA,2\nDE,NA\n")
    read('"x","n"\n"a",1\nNA,2\n')
    with pytest.raises(InputError, match="line 3, column 'x': the category is missing"):
        read_dataset("a.csv", (3,), TableOptions(categorical=["x"]))
    read("x,n\nUS,1\nNA,2\n")
    assert read_dataset("a.csv", (3,), TableOptions(categorical=["x"])).names == ("x=NA", "x=US", "n")


@pytest.mark.parametrize(
    "text",
    [
        'n,r\n"1,200",0.5\n100000,1\n',
        "n;r\n1.200;0,5\n100.000;1\n",
        "n;r\n1 200;0,5\n100'000;1\n",
        "n,r\n1200,0.5\n1e+05,1\n",
    ],
)
def test_whole_numbers_stay_whole(text):
    assert repr(read(text)) == repr({"n": ("integer", [1200, 100_000]), "r": ("number", [0.5, 1.0])})


@pytest.mark.parametrize("units", [",-,-", ",kg,cm", "-,kg,", "text,kg,-", ",,[cm]"])
def test_a_row_of_units(units):
    with pytest.raises(InputError, match="delete a row of units"):
        read(f"who,mass,height\n{units}\na,1,2\nb,3,4\n")
    with pytest.raises(InputError, match="units"):
        read(f"who,height\n{units.split(',')[0]},cm\na,2\nb,4\n")


def test_a_first_row_with_missing_numbers_is_data():
    assert read("who,mass,height\na,,-\nb,1,2\nc,3,4\n")["mass"] == ("integer", [None, 1, 3])


@pytest.mark.parametrize(
    "text",
    [
        '"a" "b"\n"1" 1.5 2\n"2" 3 4\n',
        '"a" "b"\n"Mazda RX4" 1.5 2\n"Fiat 128" 3 4\n',
        '"a","b"\n"7",1.5,2\n"3",3,4\n',
        '"a"\t"b"\n"1"\t1.5\t2\n"2"\t3\t4\n',
        "a b\n1 1.5 2\n2 3 4\n",
        "a\tb\nBRCA1\t1.5\t2\nTP53\t3\t4\n",
        "Unnamed: 0,a,b\n0,1.5,2\n1,3,4\n",
        ",Unnamed: 0.1,Unnamed: 0,a,b\n0,0,0,1.5,2\n1,1,1,3,4\n",
    ],
)
def test_the_row_names_of_r_and_pandas_are_no_inputs(text):
    Path("a.csv").write_text(text)
    dataset = read_dataset("a.csv", (2,))
    assert (dataset.names, dataset.rows.tolist()) == (("a", "b"), [[1.5, 2], [3, 4]])


def test_texts_from_write_table():
    Path("a.txt").write_text('"text" "label"\n"1" "He said \\"no\\", twice" "bad"\n"2" "Fine by me" "good"\n')
    rows = read_texts("a.txt", TextOptions()).rows
    assert [(row.text, *row.labels) for row in rows] == [
        ('He said "no", twice', "bad"),
        ("Fine by me", "good"),
    ]


def test_a_draft_never_forecasts_the_index(desk):
    days = pd.date_range("2024", periods=40)
    pd.DataFrame({"Unnamed: 0": range(40), "day": days, "sold": [*range(20)] * 2}).to_csv(
        "a.csv", index=False
    )
    assert tomllib.loads(desk.verify("init a.csv").out)["subject"]["value"] == "sold"


@pytest.mark.parametrize("path", ["a.parquet", "a.jsonl", "a.json"])
def test_a_column_of_lists_can_be_left_out(desk, path):
    frame = pd.DataFrame({"a": [1.125, 2], "tags": [["x"], []], "b": [3, 4], "y": ["p", "q"]})
    if path == "a.parquet":
        frame.to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=path == "a.jsonl")
    assert read_dataset(path, (2,), TableOptions(ignore=["tags,y"])).rows.tolist() == [[1.125, 3], [2, 4]]
    subject = SUBJECT.replace("a.csv", path)
    with pytest.raises(InputError, match="'tags' holds lists or records; leave it out with ignore"):
        desk.run("correctness", subject=subject)
    desk.run("correctness", answer=lambda row: "p", subject=subject + 'ignore = ["tags"]')
    assert {"a": 1.125, "b": 3} in desk.asked
    assert tomllib.loads(desk.verify(f"init {path}").out)["subject"]["ignore"] == ["tags"]


def test_periods_in_parquet_are_as_in_csv():
    units = ["W", "W-WED", "W-SAT", "M", "Q", "Q-MAR", "Y", "D", "h", "min"]
    frame = pd.DataFrame({unit: pd.period_range("1969-12-01", periods=60, freq=unit) for unit in units})
    frame.to_parquet("a.parquet")
    frame.to_csv("a.csv", index=False)
    assert columns("a.parquet") == columns("a.csv")


@pytest.mark.slow_except("A-DEC-1973")
@pytest.mark.parametrize(
    ("frequency", "period"), [("A-DEC", "1973"), ("H", "1970-01-01 03:00"), ("T", "1970-01-01 00:03")]
)
def test_periods_from_an_older_pandas(frequency, period):
    facts = {
        "ARROW:extension:name": "pandas.period",
        "ARROW:extension:metadata": json.dumps({"freq": frequency}),
    }
    schema = pa.schema([pa.field("t", pa.int64(), metadata=facts)])
    pq.write_table(pa.table({"t": [3]}, schema), "a.parquet")
    # In a process of its own, since pyarrow leaves the type to pandas once that has used it.
    code = "from frontends.data.reader import table_source as read; print(read('a.parquet').content.decode())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True)
    assert done.stdout.replace('"', "").strip() == f"t\n{period}"
