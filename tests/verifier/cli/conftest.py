"""Small models with known answers, and the command to put them to."""

import shlex
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from verifier.cli import main

# name: (matrix, operators after it)
MODELS = {
    "double": ([[2, 0], [0, 2]], []),  # every pair has ratio 2
    "first": ([[5], [0], [0]], []),  # only the first input matters
    "ramp": ([[1]], ["Relu"]),  # flat below 0, slope 1 above
    "wide": (np.eye(20).tolist(), []),
    "classes": ([[1, -1], [0, 0]], ["Relu", "Softmax"]),
    "wave": ([[1]], ["Asinh"]),  # outside the IR
}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """Work in a folder that holds NAME.onnx for each of MODELS."""
    monkeypatch.chdir(tmp_path)
    for name, (matrix, operators) in MODELS.items():
        weights = np.array(matrix, dtype=np.float32)
        tensors = [*(f"t{i}" for i in range(len(operators))), "y"]
        nodes = [helper.make_node("MatMul", ["x", "w"], [tensors[0]])]
        nodes += [helper.make_node(op, [tensors[i]], [tensors[i + 1]]) for i, op in enumerate(operators)]
        x, y = (
            helper.make_tensor_value_info(port, TensorProto.FLOAT, ["N", size])
            for port, size in zip("xy", weights.shape, strict=True)
        )
        graph = helper.make_graph(nodes, name, [x], [y], [numpy_helper.from_array(weights, "w")])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        onnx.save(model, f"{name}.onnx")


@pytest.fixture
def verify(capsys):
    """Run a command line in this process."""
    return lambda line: Outcome(main(shlex.split(line)), *capsys.readouterr())
