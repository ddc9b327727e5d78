import hashlib
import json
from pathlib import Path

import pytest


def test_layers_and_counts(verify):
    status, out, err = verify("inspect classes.onnx --json")
    summary = json.loads(out)
    assert (status, err) == (0, "")
    assert summary["sha256"] == hashlib.sha256(Path("classes.onnx").read_bytes()).hexdigest()
    assert (summary["schema"], summary["opset"]) == (1, 13)
    assert summary["operators"] == {"MatMul": 1, "Relu": 1, "Softmax": 1}
    unset = dict.fromkeys(("indices", "categories", "levels"))
    assert summary["inputs"] == [{"name": "x", "shape": [1, 2], "dtype": "float32", **unset}]
    assert [layer["kind"] for layer in summary["layers"]] == ["dense", "relu", "softmax"]
    assert (summary["neurons"], summary["softmax"], summary["piecewise_linear"]) == (4, True, False)


def test_the_head_changes_what_is_seen(verify):
    summary = json.loads(verify("inspect classes.onnx --head logits --json").out)
    assert (summary["neurons"], summary["softmax"], summary["piecewise_linear"]) == (2, False, True)


def test_in_words(verify):
    out = verify("inspect classes.onnx --output y:1").out
    for words in ("x: float32 [1, 2]", "entries 1", "1 MatMul, 1 Relu", "Not piecewise linear"):
        assert words in out


def test_a_model_outside_the_ir_says_why_and_what_follows(verify):
    status, out, _ = verify("inspect wave.onnx")
    assert status == 0
    assert "outside IR  Asinh" in out
    assert "nothing can be proved to hold" in out


@pytest.mark.parametrize(
    ("path", "neurons", "parameters"),
    [("nets/acasxu/ACASXU_run2a_1_1_batch_2000.onnx", 300, 13_305), ("mnist/lenet1.onnx", 6_870, 7_206)],
)
def test_sizes_of_public_networks(verify, shared, path, neurons, parameters):
    summary = json.loads(verify(f"inspect '{shared / 'data' / path}' --json").out)
    assert (summary["neurons"], summary["parameters"]) == (neurons, parameters)
