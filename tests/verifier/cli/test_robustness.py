import hashlib
import json
import os
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

ASK = "--eps 0.01 --delta 0.1"
TABLE = "age;city;risk\n30,5;Paris;low\n41;Rome;high\n"


@pytest.fixture
def result(verify):
    def result(line, verdict):
        """The JSON of a command line, which must end with this verdict and its exit status."""
        status, out, err = verify(f"{line} --json")
        assert status == {"holds": 0, "violated": 1}[verdict], err
        answer = json.loads(out)
        assert answer["verdict"] == verdict
        return answer

    return result


def test_holds_in_words(verify):
    status, out, err = verify(f"double.onnx {ASK} --k 3")
    assert status == 0
    assert out.startswith("holds: ")
    assert "verify:" not in err
    for words in (
        "is p at most 0.01?",
        "within 0.1",
        "more than 3 times",
        "uniform on [0, 1]",
        "as-is",
        "note",
    ):
        assert words in out


def test_violated_shows_the_pair_and_both_ratios(verify):
    status, out, _ = verify(f"double.onnx {ASK} --k 1.5")
    assert status == 1
    assert "are 2 times as far apart as its inputs (confirmed; onnxruntime: 2)" in out
    rows = {" ".join(words[:2]): words[2:] for words in map(str.split, out.splitlines())}
    (x, x_prime), (y, y_prime) = (map(float, rows[name]) for name in ("input 1", "output 1"))
    assert y_prime - y == pytest.approx(2 * (x_prime - x), rel=0.03)


def test_one_pair_refutes_an_eps_of_zero(verify):
    status, out, _ = verify("double.onnx --eps 0 --delta 0.1 --k 1")
    assert (status, out.startswith("violated: proved"), "above 0" in out) == (1, True, True)


def test_a_wide_pair_is_shortened(verify):
    out = verify(f"wide.onnx {ASK} --k 0.5").out
    assert "4 of 20 inputs and 4 of 20 outputs" in out
    assert len(out.splitlines()) < 22


def test_a_pair_from_outside_the_ir_is_replayed_only(verify):
    assert "(in onnxruntime)" in verify(f"wave.onnx {ASK} --k 0.1").out


def test_unknown(verify):
    status, out, _ = verify("wave.onnx --eps 1e-15 --delta 0.1 --k 3 --timeout 0.2")
    assert status == 3
    assert out.startswith("unknown: ")


@pytest.mark.parametrize("line", ["robustness double.onnx {}", "{} double.onnx", "double.onnx {}"])
def test_the_command_may_be_left_out(result, line):
    assert result(line.format(f"{ASK} --k 3"), "holds")["question"]["k"] == 3


def test_options_reach_the_question(result):
    answer = result(
        f"classes.onnx {ASK} --k 30 --norm 2 --input-units 2,4 --output-units 0.5 --fixed 1 --output y:0 "
        "--head softmax --confidence 0.9 --timeout 20 --seed 7 --workers 1 --method sampling",
        "holds",
    )
    expected = {"norm": "2", "input_units": [2, 4], "output_units": [0.5], "fixed": [1], "timeout": 20}
    assert expected.items() <= answer["question"].items()
    assert (answer["question"]["method"], answer["confidence"], answer["seed"]) == ("sampling", 0.9, 7)
    assert (answer["model"]["outputs"], answer["model"]["head"]) == (["y:0"], "softmax")


@pytest.mark.parametrize(
    ("flags", "verdict"),
    [
        ("--uniform -2,-1", "holds"),
        ("--uniform -1,1", "violated"),
        ("--normal -9,1", "holds"),
        ("--normal=1,0.5", "violated"),
        ("--dist below.toml", "holds"),
        ("--data one.npy", "violated"),
        ("--data one.npy --data-scale -1/2", "holds"),
        ("--data zero.npy", "violated"),
        ("--data zero.npy --bounds -1,0", "holds"),
        ("--data below.npy --fit normal", "holds"),
    ],
)
def test_the_distribution_decides(result, flags, verdict):
    Path("below.toml").write_text('[[input]]\nname = "t"\nlaw = "uniform"\nloc = -2\nscale = 1\n')
    for name, rows in {"one": [1], "zero": [0], "below": np.linspace(-9, -8, 20)}.items():
        np.save(name, rows)
    answer = result(f"ramp.onnx {ASK} --k 0.5 {flags}", verdict)
    assert (answer["counterexample"] is None) == (verdict == "holds")


def test_a_region_is_used_and_recorded(result):
    text = b"(declare-const X_0 Real)(assert (<= 3 X_0 4))"
    Path("box.vnnlib").write_bytes(text)
    answer = result(f"ramp.onnx {ASK} --k 0.5 --region box.vnnlib", "violated")
    assert 3 <= answer["counterexample"]["x"][0] <= 4
    assert hashlib.sha256(text).hexdigest() in json.dumps(answer["question"]["distribution"])


def test_a_file_of_laws_gives_names_and_is_recorded(result):
    text = "".join(f'[[input]]\nname = "{name}"\nlaw = "norm"\n' for name in "abc").encode()
    Path("laws.toml").write_bytes(text)
    answer = result(f"first.onnx {ASK} --k 1 --dist laws.toml --fixed a", "holds")
    assert answer["question"]["distribution"]["source"]["sha256"] == hashlib.sha256(text).hexdigest()


def test_a_table_is_mapped_shown_and_recorded(verify):
    Path("t.csv").write_text(TABLE)
    flags = "--data t.csv --label risk --categorical city --data-scale 1/2 --bounds 10,30"
    status, out, err = verify(f"first.onnx {ASK} --k 1 {flags} --json")
    answer = json.loads(out)
    assert status == 1
    assert "0 = age, 1 = city=Paris, 2 = city=Rome" in err
    assert answer["question"]["fixed"] == [1, 2]
    assert answer["counterexample"]["x"] in ([15.25, 1, 0], [20.5, 0, 1])
    assert hashlib.sha256(TABLE.encode()).hexdigest() in json.dumps(answer["question"]["distribution"])


@pytest.mark.parametrize(
    ("fixed", "verdict"), [("a", "holds"), ("0-1", "holds"), ("b --fixed 2", "violated")]
)
def test_fixed_by_name_index_or_range(result, fixed, verdict):
    Path("t.csv").write_text("a,b,c\n1,5,2\n")
    answer = result(f"first.onnx {ASK} --k 1 --data t.csv --fixed {fixed}", verdict)
    assert (0 in answer["question"]["fixed"]) == (verdict == "holds")


def test_columns_are_matched_to_named_inputs_in_any_order(verify):
    graph = "g (float[N,1] a, float[N,1] b) => (float[N,1] y) {y = Sub(a, b)}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> {graph}'), "two.onnx")
    Path("t.csv").write_text("b,a\n5,7\n")
    for columns in ("", "--columns a,b"):
        out = verify(f"two.onnx {ASK} --k 1 --data t.csv {columns} --json").out
        assert json.loads(out)["counterexample"]["x"] == [7, 5]


def test_names_stay_text(verify):
    Path("t.csv").write_text('[red]a[/red],"b\x1b[2J\nholds: proved",c\n1,5,2\n')
    _, out, err = verify(f"first.onnx {ASK} --k 1 --data t.csv")
    for text in (out, err):
        assert "[red]a[/red]" in text
        assert "b\\x1b[2J\\nholds" in text


def test_regions_hold_the_violations_in_exact_integers(result):
    result(f"ramp.onnx {ASK} --k 0.5 --uniform -1,1 --method paper --regions out.json", "violated")
    document = json.loads(Path("out.json").read_text())
    assert (document["schema"], document["variables"]) == (1, ["x[0]", "x_prime[0]"])

    def satisfies(row, point):
        total = int(row["constant"]) + sum(int(c) * Fraction(point[i]) for i, c in row["coefficients"])
        return total > 0 if row["relation"] == ">" else total >= 0

    def covered(*point):
        return any(all(satisfies(row, point) for row in region["rows"]) for region in document["regions"])

    assert covered(0.5, 0.55)
    assert covered(0.05, -0.01)
    assert not covered(-0.5, -0.55)


def test_a_failed_write_leaves_the_old_file(verify, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    Path("out.json").write_text("old")
    before = set(os.listdir())
    monkeypatch.setattr(os, "fsync", full_disk)
    status, _, err = verify(f"double.onnx {ASK} --k 3 --regions out.json")
    assert (status, Path("out.json").read_text(), set(os.listdir())) == (4, "old", before)
    assert "cannot write out.json: No space left" in err


@pytest.mark.parametrize("failure", [ZeroDivisionError(), MemoryError(), EOFError(), SystemExit(0)], ids=repr)
def test_an_internal_failure_is_no_verdict(verify, monkeypatch, failure):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr("verifier.api.robustness.verify", fail)
    assert verify(f"double.onnx {ASK} --k 3")[:2] == (4, "")


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--eps 5", "eps"),
        ("--eps 5 --data rows.npy", "eps"),
        ("--delta 0,1", "'0,1' is not a number"),
        ("--k nan", "k"),
        ("--norm 3", "--norm"),
        ("--epz 1", "--eps"),
        ("extra.onnx", "extra.onnx"),
        ("--uniform 1,0", "--uniform"),
        ("--uniform 0,5,1,5", "LO,HI"),
        ("--uniform 0,inf", "finite"),
        ("--normal 0,-1", "std"),
        ("--uniform 0,1 --normal 0,1", "keep one"),
        ("--data rows.npy --data rows.npy", "keep one"),
        ("--bounds 0,1", "--bounds has no effect"),
        ("--uniform 0,1 --no-header", "--no-header has no effect"),
        ("--data rows.npy --label y", "--label applies to tables"),
        ("--data rows.npy --fit normal --bounds 0,1", "keep one"),
        ("--data rows.npy --data-scale 1/0", "--data-scale"),
        ("--data rows.npy --bounds 0,1", "outside"),
        ("--data 'no\nsuch.csv'", "no\\nsuch.csv"),
        ("--region double.onnx", "double.onnx"),
        ("--fixed 2", "--fixed"),
        ("--fixed age", "--fixed"),
        ("--input-units metres", "range, std"),
        ("--output-units 1,2,3", "units"),
        ("--regions absent/out.json", "cannot write"),
        ("--regions .", "not a regular file"),
        ("--regions ./double.onnx", "overwrite"),
    ],
)
def test_bad_input_gets_one_line(verify, flags, says):
    np.save("rows", [[0, 255], [3, 4]])
    status, out, err = verify(f"double.onnx {ASK} --k 3 {flags}")
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert says in err


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("", "verify MODEL"),
        (f"double.onnx {ASK}", "--k"),
        (f"absent.onnx {ASK} --k 1", "absent.onnx"),
        ("inspcet double.onnx", "verify inspect"),
    ],
)
def test_bad_usage_gets_one_line(verify, line, says):
    status, out, err = verify(line)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert says in err
