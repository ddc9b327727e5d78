"""Text from users stays text in a spreadsheet."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest

NAMES = ["=1+1", "+1", "-1+1", "@SUM(A1)", '=HYPERLINK("x","y")', "a;=1+1", "a\t=1+1", "a\n=1+1", "\uff1d1+1"]


@pytest.fixture
def jobs():
    shutil.copyfile("double.onnx", "=2+2.onnx")
    text = io.StringIO()
    rows = ([name, "=2+2.onnx", "0.1", "3", "0.1"] for name in [*NAMES, "naïve, plain"])
    csv.writer(text).writerows([["name", "model", "eps", "k", "delta"], *rows])
    return text.getvalue()


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_is_a_formula_whatever_the_spreadsheet_splits_at(plan, jobs, delimiter):
    plan(jobs, out="out.csv")
    with open("out.csv", newline="", encoding="utf-8") as file:
        cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
    assert sum("1+1" in cell for cell in cells) >= 6
    assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@", "\uff1d"))]


def test_nothing_but_apostrophes_is_added_and_json_lines_have_none(plan, jobs):
    plan(jobs, out="out.csv")
    plan(jobs, out="out.jsonl")
    with open("out.csv", newline="", encoding="utf-8") as file:
        in_csv = [row["name"].replace("'", "") for row in csv.DictReader(file)]
    in_json = [json.loads(line)["name"] for line in Path("out.jsonl").read_text().splitlines()]
    assert in_csv == in_json == [*NAMES, "naïve, plain"]


def test_control_characters_are_spelt_out(plan):
    plan("name,model,eps,k,delta\na\x1b[31m\u202eb,double.onnx,0.1,3,0.1\n", out="out.csv")
    assert r"a\x1b[31m\u202eb" in Path("out.csv").read_text()
