"""--report and --junit."""

import json
import os
import shlex
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import verifier
from tests.models import chain
from tests.verifier.report.reading import Document
from verifier.api.requests.verdicts import ProfileRequest, RobustnessRequest
from verifier.cli import main

FILES = "--workers 1 --report r.html --junit r.xml"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(chain(([[1, 0], [0, 0]], [0, 0.5]), "Relu"), "my net.onnx")
    Path("rows.csv").write_text("0,0\n0.45,0\n")


def written():
    return Document(Path("r.html").read_text()), ElementTree.parse("r.xml").getroot()


def without_times(text):
    return json.loads(text, object_hook=lambda found: found | {"seconds": None})


@pytest.mark.parametrize(
    ("line", "status", "section"),
    [
        ("'my net.onnx' --k 0.5 --eps 1e-2 --delta 0.1 --uniform=-1,1 --fixed 1", 1, "p against k"),
        ("'my net.onnx' --property label --eps 1e-4 --delta 0.1 --seed 7", 1, "Where the violations lie"),
        ("global 'my net.onnx' --delta 0.1 --uniform 0,0.4", 0, "Record"),
        ("local 'my net.onnx' --data rows.csv --no-header --delta 0.1", 1, "Each row"),
        ("profile 'my net.onnx' --delta 0.1 --delta 0.2 --eps 0.1 --uniform 1,2", 0, "p against k"),
    ],
)
@pytest.mark.slow_except("local*")
def test_the_command_on_a_page_gives_the_same_result(capsys, line, status, section):
    assert main(shlex.split(f"{line} --json {FILES}")) == status
    first, (document, suites) = capsys.readouterr().out, written()
    assert section in document.texts("h2")
    assert (suites.get("failures"), suites.get("errors")) == (str(status), "0")
    program, *words = shlex.split(document.command)
    assert (program, words.count("--seed")) == ("verify", 1)
    assert main(words) == status
    assert without_times(capsys.readouterr().out) == without_times(first)


def test_a_report_changes_neither_the_verdict_nor_the_counterexample(capsys):
    line = "'my net.onnx' --property label --eps 1e-4 --delta 0.1 --json"
    results = []
    for flags in ("", FILES):
        main(shlex.split(f"{line} {flags}"))
        results.append(without_times(capsys.readouterr().out) | {"failures": None})
    assert results[0] == results[1]


def test_the_map_of_a_specification_spans_its_box():
    declared = "".join(f"(declare-const {name} Real)" for name in ("X_0", "X_1", "Y_0", "Y_1"))
    box = "".join(f"(assert (>= X_{i} -1)) (assert (<= X_{i} 1))" for i in range(2))
    Path("s.vnnlib").write_text(f"{declared}{box}(assert (>= Y_0 0.75))")
    assert main(shlex.split(f"spec 'my net.onnx' s.vnnlib {FILES}")) == 1
    assert "spans all values" in written()[0].text


def test_rows_that_are_images_are_drawn():
    onnx.save(chain((np.outer([1, -1], np.ones(196)), [-98, 98])), "grey.onnx")
    np.save("grey.npy", np.full((2, 196), 0.49))
    assert main(shlex.split(f"local grey.onnx --data grey.npy --delta 0.05 {FILES}")) == 1
    assert written()[0].pictures["row 1, label 1"].tolist() == [[125] * 14] * 14


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--report missing/r.html", "--report: cannot write"),
        ("--junit 'my net.onnx'", "--junit would overwrite"),
        ("--report r --junit r", "--report and --junit both name r"),
    ],
)
def test_a_bad_path_is_refused(capsys, flags, cause):
    assert main(shlex.split(f"'my net.onnx' --k 2 --eps 0.1 --delta 0.1 {flags}")) == 2
    assert cause in capsys.readouterr().err
    assert sorted(os.listdir()) == ["my net.onnx", "rows.csv"]


@pytest.fixture
def finish(monkeypatch):
    """Gives the status of a violated run, in which something happens just before the request `kind` is answered."""

    def run(kind, event):
        answer = kind.answer
        monkeypatch.setattr(kind, "answer", lambda request: event() or answer(request))
        return main(shlex.split(f"'my net.onnx' --k 0.5 --eps 0.01 --delta 0.1 {FILES}"))

    return run


def test_ctrl_c_during_the_curve_keeps_the_page_and_the_status(finish):
    seen = []

    def interrupt():
        seen.extend(written()[0].texts("h1"))
        signal.raise_signal(signal.SIGINT)

    assert finish(ProfileRequest, interrupt) == 1
    assert seen == written()[0].texts("h1") == ["The property is violated"]
    assert "its sample was stopped" in written()[0].text


def test_ctrl_c_during_the_search_gives_reports_that_do_not_pass(finish):
    assert finish(RobustnessRequest, partial(signal.raise_signal, signal.SIGINT)) == 130
    document, suites = written()
    assert (document.texts("h1"), suites.get("errors")) == (["Undecided"], "1")


def test_a_curve_that_fails_keeps_the_page_and_the_status(finish, capsys):
    assert finish(ProfileRequest, lambda: verifier.profile("my net.onnx", delta=-1)) == 1
    assert "There is no curve: measuring it failed (delta" in written()[0].text
    assert "the report has no curve" in capsys.readouterr().err


def test_the_command_starts_without_what_pages_need():
    script = (
        "import sys, verifier.cli as c; c.main(['--help']); print({'jinja2', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("\nset()\n")
