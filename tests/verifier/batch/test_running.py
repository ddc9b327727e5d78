"""Batches on this machine, and what a rerun does."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from PIL import Image

import verifier
from tests.models import chain
from tests.verifier.batch.watching import killed_after, timeless
from verifier.cli import main

EXAMPLES = Path(__file__).parents[3] / "examples"
STORED = Path(__file__).with_name("stored") / "schema-1.csv"


@pytest.mark.slow
def test_the_example_gives_what_its_commands_give_alone_and_needs_no_dask(capsys):
    shutil.copytree(EXAMPLES, "examples")
    words = ["batch", "examples/jobs.csv", "--out", "out.csv", "--report", "out.html", "--junit", "out.xml"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "verifier", *words, "--json"],
        capture_output=True,
        text=True,
        check=False,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "[5/5] job" in done.stderr) == (1, True)
    assert imported & {"psutil", "dask", "distributed"} == {"psutil"}
    rows = json.loads(done.stdout)["rows"]
    statuses = ["holds", "violated", "holds", "holds", "violated"]
    assert [row["status"] for row in rows] == statuses
    table, stored = (list(csv.DictReader(p.read_text().splitlines())) for p in (Path("out.csv"), STORED))
    assert list(table[0])[: len(stored[0])] == list(stored[0])  # new columns go last
    for column in ("schema", "number", "name", "status", "evidence", "command", "k", "command_line"):
        assert [row[column] for row in table] == [row[column] for row in stored]
    assert len(ElementTree.parse("out.xml").findall(".//testcase")) == 5
    assert "same direction" in Path("out.html").read_text()
    for row in rows:
        main([*row["arguments"], "--json"])
        alone = json.loads(capsys.readouterr().out)
        for field in ("verdict", "probability", "counterexample", "question"):
            assert alone[field] == row["result"][field]

    assert main(words) == 1
    assert capsys.readouterr().out.endswith("5 jobs: 3 holds, 2 violated; 5 reused from an earlier run\n")


def test_the_manual_shows_the_example_as_it_is():
    assert (EXAMPLES / "jobs.csv").read_text() in (EXAMPLES.parent / "docs/batches.md").read_text()


def test_a_rerun_does_what_is_missing_or_changed_and_nothing_else(plan):
    def weights(scale):
        Path("weights.bin").unlink(missing_ok=True)
        model = chain(([[scale, 0], [0, scale]], [0, 0]))
        onnx.save(model, "split.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)

    def picture(shade):
        Image.fromarray(np.array([[shade, 0]], np.uint8)).save("pictures/a.png")

    def to_run(text):
        return [row.name for row in plan(text) if not row.reused]

    weights(2)
    os.mkdir("pictures")
    picture(200)
    np.savez("arrays.npz", one=np.array([[0.9, 0.1]]), other=np.array([[0.1, 0.9]]))
    text = (
        "name,model,specification,data,eps,k,delta,counterexamples\n"
        "plain,double.onnx,,,0.1,3,0.1,\ntwin,double.onnx,,,1e-1,3.0,0.1,\nweights,split.onnx,,,0.1,3,0.1,\n"
        "spec,double.onnx,high.vnnlib,,,,,\npictures,double.onnx,,pictures,,,1,\n"
        "array,double.onnx,,arrays.npz:one,,,0.1,\nfile,double.onnx,,,0.1,1,0.1,found.npz\n"
        "misfit,wave.onnx,,rows.csv,,,0.1,\n"
    )
    Path("jobs.csv").write_text(text)
    first = verifier.verify_batch("jobs.csv")
    assert [row.status for row in first.rows] == ["holds"] * 6 + ["violated", "refused"]
    assert "rows.csv" in first.rows[-1].message
    assert len(Path("jobs.journal").read_text().splitlines()) == 1 + 6  # the twins ran as one
    assert [row.result for row in plan(text)] == [row.result for row in first.rows]

    text = text.rpartition("misfit")[0]
    os.utime("double.onnx", (0, 0))
    header, *rows = text.splitlines()
    assert to_run("\n".join([header, *reversed(rows)]).replace("plain", "renamed")) == []
    assert to_run(text.replace("3.0", "4").replace(":one", ":other")) == ["twin", "array"]
    assert not any(row.reused for row in plan(text, seed=1))
    shutil.copytree(".", "../moved")
    assert all(row.reused for row in plan(text, "../moved/jobs.csv"))

    weights(5)
    picture(100)
    Path("high.vnnlib").write_text(Path("high.vnnlib").read_text().replace("Y_0 3", "Y_0 1"))
    os.remove("found.npz")
    assert to_run(text) == ["weights", "spec", "pictures", "file"]


@pytest.mark.slow
def test_a_batch_that_is_killed_and_run_again_gives_the_rows_of_an_unbroken_one():
    grid = {"k": "0.6,0.7,0.8,0.9,2,3", "eps": "0.01,0.001", "delta": 0.1, "workers": 1}
    announced = killed_after(2, "wave.onnx", *(f"--{name}={value}" for name, value in grid.items()))
    resumed = verifier.verify_batch(model="wave.onnx", **grid)
    assert announced <= {row.number for row in resumed.rows if row.reused}
    assert all(row.result["work"]["samples"] for row in resumed.rows)
    assert timeless(resumed) == timeless(
        verifier.verify_batch(model="wave.onnx", **grid, journal="b.journal")
    )
    assert len(Path("batch.journal").read_text().splitlines()) == 1 + 12


@pytest.mark.slow
def test_each_job_gets_a_certificate_that_is_confirmed():
    grid = ["double.onnx", "--uniform", "0,1", "--k", "1,3", "--eps", "0.1", "--delta", "0.1"]
    assert main(["batch", *grid, "--certificate", "{name}.cert"]) == 1
    assert [main(["check", f"double-k={k}.cert", "double.onnx", "--k", k]) for k in "13"] == [1, 0]


def test_an_answer_about_a_file_that_changed_meanwhile_is_not_kept():
    def retrain(_):
        onnx.save(chain(([[9, 0], [0, 9]], [0, 0])), "double.onnx")

    (row,) = verifier.verify_batch(model="double.onnx", eps=0.1, k=3, delta=0.1, progress=retrain).rows
    assert (row.status, row.message) == ("error", "double.onnx changed while the batch ran; run it again")
    assert len(Path("batch.journal").read_text().splitlines()) == 1


@pytest.mark.slow
def test_the_status_is_the_gravest_of_the_rows(capsys):
    text = (
        "model,eps,k,delta,timeout,memory\ndouble.onnx,0.1,3,0.1,,\nwave.onnx,1e-15,3,0.1,0.2,\n"
        "double.onnx,0.1,1,0.1,,\nwave.onnx,1e-15,3,0.1,,1MB\nlost.onnx,0.1,3,0.1,,"
    )
    Path("jobs.csv").write_text(text)
    assert main(["batch", "jobs.csv"]) == 2
    out = capsys.readouterr().out
    assert "job 4: it passed its memory limit of 1 MB" in out
    assert "3 jobs had no distribution" in out
    assert out.endswith("5 jobs: 1 holds, 1 violated, 1 unknown, 1 refused, 1 error\n")
    for count, status in ((4, 4), (3, 1), (2, 3), (1, 0)):
        Path("jobs.csv").write_text("\n".join(text.splitlines()[: 1 + count]))
        assert main(["batch", "jobs.csv"]) == status
