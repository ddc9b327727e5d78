"""`--certificate` and `verify check`."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.verifier.checker.forging import asking, forged

HOLDS = "--uniform 0,1 --k 2.5 --delta 0.1 --eps 1e-9"


@pytest.fixture
def certified(verify):
    assert verify(f"double.onnx {HOLDS} --certificate c.json").status == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "status", "headline"),
    [
        (f"double.onnx {HOLDS}", 0, "confirmed: holds, by proof"),
        ("double.onnx --uniform 0,1 --k 1 --delta 0.1 --eps 0", 1, "confirmed: violated, by proof"),
        ("ramp.onnx --normal 0,1 --k 0.5 --delta 0.01 --eps 0.4", 1, "confirmed: violated, by fresh samples"),
        ("wave.onnx --uniform 0,1 --k 2 --delta 0.1 --eps 0.1", 0, "confirmed: holds, by fresh samples"),
        ("wave.onnx --uniform 0,1 --k 2 --delta 0.1 --eps 0.1 --require proof", 3, "inconclusive"),
    ],
)
def test_only_a_confirmed_holds_passes_the_gate(verify, question, status, headline):
    verify(f"{question} --certificate c.json")
    found = verify(f"check c.json {question}")
    assert found.status == status
    assert found.out.startswith(headline)


def test_a_refuted_certificate_fails_as_a_refused_one_does(verify):
    verify("ramp.onnx --normal 0,1 --k 0.5 --delta 0.01 --eps 0.4 --certificate c.json")
    Path("c.json").write_text(forged(Path("c.json").read_text(), asking(eps=0.6)))
    found = verify("check c.json ramp.onnx --json")
    assert (found.status, json.loads(found.out)["outcome"]) == (2, "refuted")


@pytest.mark.slow_except("--k 2.4-2.5 for its k")
@pytest.mark.usefixtures("certified")
@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--k 2.4", "2.5 for its k"),
        ("--eps 1e-10", "for its eps"),
        ("--delta 0.2", "for its delta"),
        ("--uniform 0,2", "for its distribution"),
        ("--normal 0,1", "for its distribution"),
        ("--norm 2", "for its norm"),
        ("--fixed 0", "for its fixed"),
        ("--input-units 2", "for its input units"),
        ("--property label", "for its property"),
        ("--decision argmin", "has no decision"),
        ("--head softmax", "head"),
        ("--output y:0", "outputs"),
    ],
)
def test_a_flag_that_is_given_must_match(verify, flags, says):
    found = verify(f"check c.json double.onnx {flags}")
    assert (found.status, found.out) == (2, "")
    assert says in found.err


@pytest.mark.parametrize("weakening", ["--fixed 0", "--output y:0", "--norm 1", "--output-units 2"])
def test_a_whole_question_has_its_usual_defaults(verify, weakening):
    """Or else a certificate could pass a gate by a flag that the gate never thought to give."""
    verify(f"double.onnx {HOLDS} {weakening} --certificate c.json")
    assert verify("check c.json double.onnx --k 2.5").status == 0
    assert verify(f"check c.json double.onnx {HOLDS}").status == 2
    assert verify("check c.json double.onnx --k 2.5 --delta 0.1 --eps 1e-9").status == 2
    assert verify(f"check c.json double.onnx {HOLDS} {weakening}").status == 0


@pytest.mark.slow
def test_the_data_is_in_the_certificate_and_can_be_matched(verify):
    Path("rows.csv").write_text("a,b\n0.5,0.1\n0.9,0.3\n")
    Path("other.csv").write_text("a,b\n0.5,0.1\n0.9,0.4\n")
    assert verify("local classes.onnx --data rows.csv --delta 0.1 --certificate c.json").status == 0
    assert verify("check c.json classes.onnx").status == 0
    gate = "check c.json classes.onnx --property local --delta 0.1 --data"
    assert verify(f"{gate} rows.csv").status == 0
    assert verify(f"{gate} other.csv").status == 2
    verify("local classes.onnx --data rows.csv --rows 1 --delta 0.1 --certificate c.json")
    assert verify(f"{gate} rows.csv").status == 2
    assert verify("check c.json classes.onnx --delta 0.1 --data rows.csv").status == 2
    Path("p.vnnlib").write_text("(declare-const X_0 Real)(declare-const Y_0 Real)(assert (<= 0 X_0 1))")
    assert "which has no specification" in verify("check c.json classes.onnx --specification p.vnnlib").err


@pytest.mark.usefixtures("certified")
def test_what_no_flag_was_compared_with_is_listed(verify):
    assert (
        "expect for: distribution\n" in verify("check c.json double.onnx --k 2.5 --delta 0.1 --eps 1e-9").out
    )
    assert json.loads(verify(f"check c.json double.onnx {HOLDS} --json").out)["unmatched"] == []


def test_a_threshold_matches_however_it_is_spelt(verify):
    verify("global ramp.onnx --uniform 0,1 --delta 0.1 --decision threshold:2 --certificate c.json")
    assert verify("check c.json ramp.onnx --decision threshold:2.0").status == 0
    assert verify("check c.json ramp.onnx --decision threshold:2.1").status == 2


def test_a_fitted_law_does_not_depend_on_the_seed(verify):
    rng = np.random.default_rng(0)
    np.save("rows.npy", rng.normal(size=(300, 2)) + 4 * rng.integers(3, size=(300, 1)))
    question = "double.onnx --data rows.npy --fit mixture --k 3 --delta 0.1 --eps 0.01"
    verify(f"{question} --seed 5 --certificate c.json")
    assert verify(f"check c.json {question} --seed 77").status == 0


@pytest.mark.usefixtures("certified")
@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("check c.json ramp.onnx", "another model"),
        ("check double.onnx c.json", "double.onnx"),
        ("check none.json double.onnx", "none.json"),
        ("double.onnx --k 3 --delta 0.1 --eps 0.1 --certificate d.json", "assumed distribution"),
        (f"double.onnx {HOLDS} --certificate nowhere/d.json", "nowhere"),
    ],
)
def test_bad_input_is_named(verify, line, says):
    found = verify(line)
    assert (found.status, found.out) == (2, "")
    assert says in found.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("network", "k", "delta", "eps"),
    [("1_1", 4.3, 0.001, 1e-9), ("5_5", 38, 0.001, 1e-9), ("3_3", 4.06, 0.01, 0.00148)],
)
def test_acas_xu(verify, shared, network, k, delta, eps):
    folder = shared / "data/nets/acasxu"
    question = f"{folder}/ACASXU_run2a_{network}_batch_2000.onnx --region {folder}/prop_1.vnnlib"
    question += f" --k {k} --delta {delta} --eps {eps}"
    assert verify(f"{question} --certificate c.json").status == 0
    assert verify(f"check c.json {question} --seed 0").status == 0
