"""Python reads data, regions and distribution files as the commands do."""

import inspect
import json
import pickle
import re
import shlex
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

import verifier
from tests.models import chain
from verifier import Data, InputError
from verifier.api.requests import REQUESTS
from verifier.cli import main

ASK = {"eps": 0.1, "k": 10, "delta": 0.1, "workers": 1}
FLAGS = "--eps 0.1 --k 10 --delta 0.1 --workers 1"
PEOPLE = pd.DataFrame(
    {
        "id": [11, 12, 13, 14, 15],
        "height": [1.5, 1.625, 1.75, 0.1 + 0.2, 1.875],
        "weight": [0.5, 0.75, 0.625, 1.25, 0.875],
        "smokes": [0, 1, 0, 1, 1],
        "city": ["Rome", "Oslo", "Rome", "Oslo", "Rome"],
        "risk": ["low", "high", "low", "low", "high"],
    }
)
THREE = {"columns": ["height", "weight", "smokes"]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(chain(([[1, 0, 0], [0, 2, 1]], [0, 0]), "Relu", ([[1, -1], [-1, 1]], [0, 0])), "net.onnx")
    PEOPLE.to_csv("people.csv", index=False)
    Path("bare.csv").write_text("1,2,3\n2,3,5\n")
    Path("french.csv").write_bytes("a;é;c\n0,5;1,5;2\n1;2;3\n".encode("cp1252"))
    np.save("rows.npy", np.random.default_rng(0).random((30, 3)))
    Path("laws.toml").write_text("".join(f'[[input]]\nname = "{name}"\nlaw = "norm"\n' for name in "abc"))
    names = "".join(f"(declare-const {name} Real)" for name in ("X_0", "X_1", "X_2", "Y_0", "Y_1"))
    box = "".join(f"(assert (>= X_{i} -1)) (assert (<= X_{i} 2))" for i in range(3))
    Path("box.vnnlib").write_text(f"{names}{box}(assert (>= Y_0 50))")


@pytest.fixture
def command(capsys):
    """The JSON of a command line that exits with 0."""

    def answer(line):
        assert main(shlex.split(f"{line} --json")) == 0
        return json.loads(capsys.readouterr().out)

    return answer


def asked(inputs, **more):
    return json.loads(verifier.verify("net.onnx", inputs=inputs, **ASK, **more).to_json())["question"]


@pytest.mark.parametrize(
    ("inputs", "flags"),
    [
        ("laws.toml", "--dist laws.toml"),
        (Path("box.vnnlib"), "--region box.vnnlib"),
        (Data(Path("rows.npy"), bounds=(0, 1)), "--data rows.npy --bounds 0,1"),
        (Data("rows.npy", scale=Fraction(1, 3)), "--data rows.npy --data-scale 1/3"),
        (Data("rows.npy", fit="normal"), "--data rows.npy --fit normal"),
        (Data("people.csv", **THREE), "--data people.csv --columns height,weight,smokes"),
        (
            Data("people.csv", columns="1-3", numeric="smokes"),
            "--data people.csv --columns 1-3 --numeric smokes",
        ),
        (
            Data("people.csv", ignore=[0, "weight", "smokes"], label="risk", categorical="city"),
            "--data people.csv --ignore 0,weight,smokes --label risk --categorical city",
        ),
        (Data("bare.csv", header=False, names=["a", "b", "c"]), "--data bare.csv --no-header --names a,b,c"),
        (Data("french.csv", encoding="cp1252"), "--data french.csv --encoding cp1252"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_python_asks_the_question_that_the_command_asks(command, inputs, flags):
    assert asked(inputs) == command(f"net.onnx {FLAGS} {flags}")["question"]


@pytest.mark.parametrize(
    ("options", "names", "fixed"),
    [
        (THREE, ["height", "weight", "smokes"], [2]),
        (THREE | {"numeric": "smokes"}, ["height", "weight", "smokes"], []),
        (
            {"columns": ["height", "city"], "categorical": "city"},
            ["height", "city=Oslo", "city=Rome"],
            [1, 2],
        ),
    ],
)
def test_a_data_frame_gives_the_same_rows_as_its_file(options, names, fixed):
    of_frame, of_file = (asked(Data(rows, **options)) for rows in (PEOPLE, "people.csv"))
    assert (of_frame["input_names"], of_frame["fixed"]) == (names, fixed)
    assert of_frame["distribution"]["sha256"] == of_file["distribution"]["sha256"]


def test_the_names_of_a_data_frame_can_be_fixed():
    assert asked(Data(PEOPLE[THREE["columns"]]), fixed=["weight"])["fixed"] == [1, 2]


def test_data_is_not_affected_by_later_changes_of_its_frame_and_can_be_pickled():
    frame = PEOPLE.copy()
    data = Data(frame, **THREE)
    frame["height"] = 7.0
    assert asked(pickle.loads(pickle.dumps(data))) == asked(Data(PEOPLE, **THREE))


def test_every_function_that_takes_rows_takes_the_table_options(command):
    data, flags = Data("people.csv", **THREE), "--data people.csv --columns height,weight,smokes"
    local = verifier.verify_local("net.onnx", data, delta=0.01, rows=2)
    expected = command(f"local net.onnx {flags} --delta 0.01 --rows 2")
    assert [row.label for row in local.rows] == [row["label"] for row in expected["rows"]] == [0, 1]
    coverage = verifier.measure_coverage("net.onnx", data)
    assert (coverage.rows, coverage.coverage) == (5, command(f"coverage net.onnx {flags}")["coverage"])
    assert verifier.verify_spec("net.onnx", "box.vnnlib", eps=0.1, inputs=data).verdict == "holds"
    (curve,) = verifier.profile("net.onnx", delta=0.1, eps=0.1, inputs=data, timeout=5).curves
    assert 0 < curve.steepest_slope <= 3 + 1e-6


def test_generation_takes_its_labels_from_a_frame():
    seeds = Data(PEOPLE, label="risk", **THREE)
    made = verifier.generate_tests("net.onnx", seeds, oracle="labels", steps=2)
    assert (made.inputs.shape, made.settings["classes"]) == ((5, 3), ["high", "low"])


def test_a_certificate_is_checked_against_a_file_of_data():
    data = Data("people.csv", **THREE)
    certificate = verifier.verify("net.onnx", inputs=data, certificate=True, **ASK).certificate
    assert verifier.check(certificate, "net.onnx", inputs=data, **ASK).outcome == "confirmed"
    with pytest.raises(InputError, match="answers another question"):
        verifier.check(certificate, "net.onnx", inputs=Data("people.csv", scale=2, **THREE), **ASK)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Data("lost.csv"), "cannot read lost.csv"),
        (lambda: "lost.toml", "cannot read lost.toml"),
        (lambda: "people.csv", "Data(rows or path)"),
        (lambda: Data(PEOPLE, columns="hieght"), "did you mean"),
        (lambda: Data(PEOPLE, columns=1.5), "columns is 1.5"),
        (lambda: Data(PEOPLE.assign(height=[1, None, 2, 3, 4]), **THREE), "height"),
        (lambda: Data(PEOPLE, header=False, **THREE), "`header` describes a file"),
        (lambda: Data(np.ones((4, 3)), label=0), "`label` applies to tables"),
        (lambda: Data("rows.npy", fit="cauchy"), "fit is 'cauchy'"),
        (lambda: Data("rows.npy", scale=0), "scale is 0"),
        (lambda: Data("rows.npy", bounds=3), "bounds"),
        (lambda: verifier.Mixture([1], [Data("rows.npy")]), "Normal"),
    ],
)
def test_bad_inputs_are_named(make, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        asked(make())


@pytest.mark.parametrize("kind", REQUESTS.values(), ids=list(REQUESTS))
def test_each_field_of_a_request_is_a_documented_argument_of_its_function(kind):
    function = getattr(verifier, kind.function.partition(":")[2])
    arguments = inspect.signature(function).parameters
    assert arguments.keys() == inspect.signature(kind).parameters.keys()
    assert re.findall(r"^    (\w+)(?: \(\w\))?: \S", function.__doc__, re.MULTILINE) == [
        *arguments,
        "InputError",
    ]
