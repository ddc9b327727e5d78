"""`verify spec` on VNN-LIB 2: verdicts, certificates and the result file."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import verifier
from tests.models import two_by_two

TENSORS = """
    (declare-input A float32 [1, 2, 3])
    (declare-input B float32 [1, 2, 3])
    (declare-output S float32 [1, 2, 3])
    (declare-output D float32 [1, 2, 3])
"""
BY_NAME = """
    (declare-input B real [1, 2, 3] "b")
    (declare-input A real [1, 2, 3] "a")
    (declare-hidden H real [1, 2, 3] "h")
    (declare-output D real [1, 2, 3] "gap")
    (declare-output S real [1, 2, 3] "total")
"""
HIDDEN = TENSORS.replace("(declare-output S", '(declare-hidden H float32 [1, 2, 3] "h") (declare-output S')


def write(unsafe, tensors=TENSORS):
    """Only A[0,1,0] can exceed 1, so only there can S exceed 2 or D fall below -1."""
    onnx.save(two_by_two(), "both.onnx")
    lines = ["(vnnlib-version <2.0>)", f"(declare-network f {tensors})", f"(assert {unsafe})"]
    for index in map(list, np.ndindex(1, 2, 3)):
        lines += [f"(assert (>= A{index} -1.0)) (assert (<= A{index} {5.0 if index == [0, 1, 0] else 1.0}))"]
        lines += [f"(assert (>= B{index} 0.0)) (assert (<= B{index} 1.0))"]
    Path("p.vnnlib").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("tensors", "unsafe", "status"),
    [
        (TENSORS, "(>= S[0,1,0] 3.0)", 1),
        (TENSORS, "(or (>= S[0,0,1] 3.0) (>= D[0,1,0] 3.0))", 0),
        (BY_NAME, "(<= D[0,1,0] -3.0)", 1),
        (BY_NAME, "(<= S[0,1,0] -3.0)", 0),
        (HIDDEN, "(>= H[0,1,0] 4.0)", 1),
        (HIDDEN, "(>= H[0,1,0] 5.5)", 0),
        (TENSORS, "(!= S[0,0,0] B[0,0,0])", 1),
        (TENSORS, "(and (== A[0,1,0] 2.0) (> S[0,1,0] 3.5))", 0),
        (TENSORS, "(and (== A[0,1,0] 2.1) (> S[0,1,0] 2.5))", 1),
    ],
    ids=lambda value: str(value).strip()[-28:],
)
def test_verdicts_and_their_certificates(verify, tensors, unsafe, status):
    write(unsafe, tensors)
    assert verify("spec both.onnx p.vnnlib --workers 1 --certificate c.json").status == status
    for question in ("", "--specification p.vnnlib"):
        checked = json.loads(verify(f"check c.json both.onnx {question} --workers 1 --json").out)
        assert (checked["outcome"], checked["verdict"]) == ("confirmed", ("holds", "violated")[status])


def test_a_certificate_for_outputs_in_another_order_does_not_answer_the_file(verify):
    write("(>= S[0,1,0] 3.0)")
    assert verify("spec both.onnx p.vnnlib --output gap --output total --certificate c.json").status == 0
    checked = verify("check c.json both.onnx --specification p.vnnlib")
    assert checked.status == 2
    assert "it is about the outputs" in checked.err


@pytest.mark.parametrize(
    ("tensors", "kind", "order"), [(HIDDEN, "float32", "ABHSD"), (BY_NAME, "real", "BAHDS")]
)
def test_the_result_file_lists_each_tensor_as_it_is_declared(verify, tensors, kind, order):
    write("(>= S[0,1,0] 3.0)", tensors)
    assert verify("spec both.onnx p.vnnlib --result-file out.txt").status == 1
    verdict, *lines = Path("out.txt").read_text().splitlines()
    assert (verdict, len(lines)) == ("sat", 35)
    assert lines[::7] == [f"{name} {kind} [1,2,3]" for name in order]
    values = {n: np.float32(lines[7 * i + 1 : 7 * i + 7]).reshape(1, 2, 3) for i, n in enumerate(order)}
    total, gap = onnxruntime.InferenceSession("both.onnx").run(None, {"a": values["A"], "b": values["B"]})
    assert total[0, 1, 0] >= 3
    assert np.array_equal([values[name] for name in "HSD"], [values["A"].clip(0), total, gap])


@pytest.mark.parametrize(
    ("tensors", "options", "says"),
    [
        (HIDDEN + "(declare-output Z real [1, 2, 3])", "", "declares 3 outputs, but both.onnx has 2"),
        (HIDDEN.replace('"h"', '"lost"'), "", "there is no output 'lost'"),
        (HIDDEN, "--head softmax", "leave --head out"),
        (TENSORS, "--output total", "declares 2 outputs, but the model has 1"),
    ],
    ids=["a surplus output", "no such tensor", "a head", "too few chosen"],
)
def test_outputs_that_do_not_fit_are_refused(verify, tensors, options, says):
    write("(>= S[0,1,0] 9.0)", tensors)
    outcome = verify(f"spec both.onnx p.vnnlib {options}")
    assert outcome.status == 2
    assert says in outcome.err


def test_python_loads_the_declared_outputs():
    write("(>= H[0,1,0] 5.5)", HIDDEN)
    assert verifier.verify_spec(two_by_two(), "p.vnnlib").verdict == "holds"


def test_a_specification_from_a_pipe_is_read_once(verify):
    write("(>= S[0,1,0] 9.0)")
    source, sink = os.pipe()
    with open(source), open(sink, "w") as file:
        file.write(Path("p.vnnlib").read_text())
        file.close()
        assert verify(f"spec both.onnx /dev/fd/{source} --output total --output gap").status == 0
