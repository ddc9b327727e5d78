"""Fills the cache of compiled kernels, by searching for a few seconds on a specification that is hard to decide."""

import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

import verifier

_WIDTHS = (6, 64, 64, 64, 1)
_SECONDS = 3.0  # compiling does not count toward this


def near_twins() -> ModelProto:
    """Return two nearly equal networks side by side. Their outputs stay close, but bounds are slow to show it."""
    rng, nodes, constants = np.random.default_rng(0), [], []
    name = "x"
    for number, (before, after) in enumerate(pairwise(_WIDTHS)):
        first = rng.normal(size=(before, after)) / before**0.5
        second = first * (1 + 1e-6 * rng.normal(size=first.shape))
        weights = np.block([[first, 0 * first], [0 * first, second]] if number else [[first, second]])
        constants.append(numpy_helper.from_array(weights.astype(np.float32), f"w{number}"))
        nodes.append(helper.make_node("MatMul", [name, f"w{number}"], [f"z{number}"]))
        nodes.append(helper.make_node("Relu", [f"z{number}"], [name := f"h{number}"]))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", _WIDTHS[0]])
    y = helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", 2])
    graph = helper.make_graph(nodes, "near twins", [x], [y], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def warm_up() -> None:
    lines = [f"(declare-const X_{i} Real) (assert (<= -1 X_{i} 1))" for i in range(_WIDTHS[0])]
    lines += ["(declare-const Y_0 Real) (declare-const Y_1 Real) (assert (>= (- Y_0 Y_1) 0.001))"]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "apart.vnnlib")).write_text("\n".join(lines))
        verifier.verify_spec(near_twins(), path, timeout=_SECONDS)


if __name__ == "__main__":
    warm_up()
