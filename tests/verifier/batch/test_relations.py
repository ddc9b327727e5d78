"""Equivalence, fairness and monotonicity as jobs of a batch."""

import csv
import os
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import onnx
import pytest

import verifier
from tests.models import chain
from tests.verifier.batch.watching import timeless
from verifier.cli import main

TWO_NETWORKS = """(vnnlib-version <2.0>)
(declare-network f (declare-input A float32 [1, 2]) (declare-output F float32 [1, 2]))
(declare-network g (declare-input B float32 [1, 2]) (declare-output G float32 [1, 2]))
(assert (>= A[0, 0] 0)) (assert (<= A[0, 0] 1)) (assert (>= A[0, 1] 0)) (assert (<= A[0, 1] 1))
(assert (== A[0, 0] B[0, 0])) (assert (== A[0, 1] B[0, 1]))
(assert (>= F[0, 0] G[0, 0]))
"""


def save_shifted(path, shift, **options):
    onnx.save(chain(([[2, 0], [0, 2]], [shift, shift])), path, **options)


@pytest.fixture(autouse=True)
def twins(folder):
    """near.onnx is 0.01 above double.onnx. blind.onnx decides by its first input alone."""
    save_shifted("near.onnx", 0.01)
    onnx.save(chain(([[1, 0], [-1, 0]], [0, 1])), "blind.onnx")


def lines(rows):
    return [shlex.join(row.arguments) for row in rows]


def test_the_command_follows_from_the_columns(plan):
    text = (
        "other,tolerance,property,protected,favorable,decreasing,vnnlib,eps,delta\n"
        "near.onnx,0.1,,,,,,,\nnear.onnx,,Label,,,,,,\n,,,1.0,0.0,,,,\n,,,,,a,,,\nnear.onnx,,,,,,high.vnnlib,,\n"
        ",,label,,,,,0.1,0.1\n"
    )
    rows = plan(text, model="double.onnx", out="out.csv")
    assert lines(rows) == [
        "equivalence double.onnx near.onnx --tolerance 0.1",
        "equivalence double.onnx near.onnx --property label",
        "fairness double.onnx --protected 1 --favourable 0",
        "monotone double.onnx --decreasing a",
        "spec double.onnx high.vnnlib --other near.onnx",
        "robustness double.onnx --eps 0.1 --delta 0.1 --property label",
    ]
    with open("out.csv", newline="") as file:
        table = [
            [row[key] for key in ("name", "command", "other", "protected")] for row in csv.DictReader(file)
        ]
    assert table[1:3] == [
        ["double near", "equivalence", "near.onnx", ""],
        ["double protected=1", "fairness", "", "1"],
    ]


def test_a_default_goes_only_where_it_has_an_effect(plan):
    text = (
        "other,tolerance,protected,data,uniform,eps\n"
        "near.onnx,0.1,,,0 1,\nnear.onnx,,,,0 1,0.1\n,,b,rows.csv,,\n"
    )
    defaults = {"property": "label", "decision": "argmin", "output_units": "1,2", "width": 0.1}
    assert lines(plan(text, model="double.onnx", delta=0.1, fixed=0, bounds=(0, 1), **defaults)) == [
        "equivalence double.onnx near.onnx --tolerance 0.1 --uniform 0,1 --output-units 1,2",
        "equivalence double.onnx near.onnx --eps 0.1 --property label --decision argmin --uniform 0,1 --width 0.1",
        "fairness double.onnx --delta 0.1 --protected b --decision argmin --data rows.csv --bounds 0,1 --fixed 0",
    ]
    text = "k,eps,delta,increasing\n3,0.1,0.1,\n,,,a\n"
    assert lines(plan(text, model="double.onnx", data="rows.csv", fixed=0, property="lipschitz")) == [
        "robustness double.onnx --eps 0.1 --k 3 --delta 0.1 --property lipschitz --data rows.csv --fixed 0",
        "monotone double.onnx --increasing a --data rows.csv",
    ]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("other\nnear.onnx\nnear.onnx", {}, "line 2: tolerance is missing"),
        ("tolerance,eps\n0.1,0", {}, "line 2: other is missing"),
        ("protected,increasing\n0,1", {}, "line 2: `verify fairness` takes no 'increasing'"),
        ("other,tolerance,property\nnear.onnx,1,lipschitz", {}, "line 2: property is 'lipschitz'"),
        ("protected,fixed\n0,1", {}, "line 2: --fixed has no effect without --delta"),
        ("protected,uniform\n0,0 1", {"delta": 0.1}, "no job has a use for --delta"),
        ("protected,uniform\n0,0 1", {"other": "near.onnx"}, "no job has a use for --other"),
        ("other,tolerance,report\nnear.onnx,1,near.onnx", {}, "would overwrite near.onnx"),
    ],
)
def test_a_fault_is_named(plan, text, options, cause):
    with pytest.raises(verifier.InputError, match=re.escape(cause)):
        plan(text, model="double.onnx", **options)


@pytest.mark.slow
def test_a_grid_of_copies_and_tolerances(capsys):
    words = "batch double.onnx --other near.onnx --other blind.onnx --tolerance 0.005,0.02 --uniform 0,1"
    assert main(words.split()) == 1
    assert [line.split()[1:6] for line in capsys.readouterr().out.splitlines()[1:5]] == [
        ["double", "near", "tolerance=0.005", "equivalence", "violated"],
        ["double", "near", "tolerance=0.02", "equivalence", "holds"],
        ["double", "blind", "tolerance=0.005", "equivalence", "violated"],
        ["double", "blind", "tolerance=0.02", "equivalence", "violated"],
    ]


@pytest.mark.slow
def test_planted_faults_fail_in_the_table_the_page_and_junit():
    Path("jobs.csv").write_text(
        "model,protected,increasing,decreasing,output\n"
        "blind.onnx,b,,,\ndouble.onnx,b,,,\nblind.onnx,,a,,t0:0\nblind.onnx,,,a,t0:0\n"
    )
    Path("rows.csv").write_text("a,b\n0.9,0\n0.2,1\n0.4,0\n")
    batch = verifier.verify_batch("jobs.csv", data="rows.csv", report="page.html", junit="junit.xml")
    assert [row.status for row in batch.rows] == ["holds", "violated", "holds", "violated"]
    cases = ElementTree.parse("junit.xml").iter("testcase")
    failed = [case.get("name") for case in cases if case.find("failure") is not None]
    assert failed == ["double protected=b", "blind decreasing=a"]
    assert "the lowest rate divided by the highest" in Path("page.html").read_text()


@pytest.mark.slow
def test_the_other_model_is_found_beside_the_sheet_and_a_change_of_its_weights_runs_the_job_again():
    os.mkdir("set")
    Path("set/jobs.csv").write_text("model,other,tolerance,uniform\n../double.onnx,copy.onnx,0.02,0 1\n")
    found, graphs = [], set()
    for shift in (0.01, 0.01, 0.03):
        Path("set/w.bin").unlink(missing_ok=True)
        save_shifted("set/copy.onnx", shift, save_as_external_data=True, location="w.bin", size_threshold=0)
        graphs.add(Path("set/copy.onnx").read_bytes())
        found += [(row.status, row.reused) for row in verifier.verify_batch("set/jobs.csv").rows]
    assert (found, len(graphs)) == ([("holds", False), ("holds", True), ("violated", False)], 1)


@pytest.mark.slow
def test_a_worker_gets_the_other_model_with_its_weights(cluster, folder):
    save_shifted("split.onnx", 0.01, save_as_external_data=True, location="w.bin", size_threshold=0)
    job = {
        "model": "double.onnx",
        "other": folder / "split.onnx",
        "tolerance": [0.005, 0.02],
        "uniform": (0, 1),
    }
    there = verifier.verify_batch(**job, scheduler=cluster.address)
    assert [row.status for row in there.rows] == ["violated", "holds"]
    assert timeless(there) == timeless(verifier.verify_batch(**job, journal="here.journal"))


@pytest.mark.slow
def test_an_instance_of_two_networks_takes_them_by_their_names():
    """It is unsafe for f to reach g."""
    Path("two.vnnlib").write_text(TWO_NETWORKS)
    Path("instances.csv").write_text(
        "\"[('g', 'near.onnx'), ('f', 'double.onnx')]\",two.vnnlib,20\n"
        "\"[('f', 'near.onnx'), ('g', 'double.onnx')]\",two.vnnlib,20\n"
    )
    rows = verifier.verify_batch("instances.csv").rows
    assert [(row.name, row.status) for row in rows] == [
        ("double near two", "holds"),
        ("near double two", "violated"),
    ]
