"""Generates ONNX networks and extracts the weights of dense ones, without using the verifier's ONNX reader."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

Array = NDArray[Any]
Layer = tuple[Array, Array]
"""Weights of shape (inputs, outputs), and a bias. A ReLU stands between two layers."""

IMAGE = (3, 16, 16)


def constants(model: ModelProto) -> dict[str, Array]:
    return {one.name: numpy_helper.to_array(one).astype(np.float64) for one in model.graph.initializer}


def attributes(node: NodeProto) -> dict[str, Any]:
    return {one.name: helper.get_attribute_value(one) for one in node.attribute}


def example_shape(model: ModelProto) -> tuple[int, ...]:
    """Return the shape of the model's input, without its batch axis."""
    stored = {one.name for one in model.graph.initializer}
    (port,) = (port for port in model.graph.input if port.name not in stored)
    return tuple(axis.dim_value for axis in port.type.tensor_type.shape.dim[1:])


def dense_layers(model: ModelProto) -> list[Layer] | None:
    """Return the float64 weights and biases of a chain of dense layers and ReLUs, or None for any other model."""
    stored, layers = constants(model), list[Layer]()
    for node in model.graph.node:
        operands = [stored[name] for name in node.input if name in stored]
        match node.op_type, operands:
            case "Gemm", [weights, bias]:
                layers.append((weights.T if attributes(node).get("transB") else weights, bias.ravel()))
            case "MatMul", [weights]:
                layers.append((weights, np.zeros(weights.shape[1])))
            case "Add", [bias] if layers:
                layers[-1] = (layers[-1][0], layers[-1][1] + bias.ravel())
            case "Sub", [mean] if not mean.any():
                pass
            case (("Relu" | "Flatten"), []):
                pass
            case _:
                return None
    return layers if sum(node.op_type == "Relu" for node in model.graph.node) == len(layers) - 1 else None


def layers_of(model: ModelProto) -> list[Layer]:
    layers = dense_layers(model)
    if layers is None:
        raise ValueError("this needs a chain of dense layers and ReLUs")
    return layers


def dense(layers: Sequence[Layer], dtype: type = np.float32) -> ModelProto:
    steps: list[_Step] = []
    for weights, bias in layers:
        steps += [("Gemm", [weights, bias], {}), ("Relu", [], {})]
    return _chain(steps[:-1], (len(layers[0][0]),), len(layers[-1][1]), dtype)


def random_dense(widths: Sequence[int], seed: int = 0) -> ModelProto:
    rng = np.random.default_rng(seed)
    return dense([(_he(rng, (a, b), a), rng.normal(0, 0.1, b)) for a, b in pairwise(widths)])


def random_convolutional(channels: int, seed: int = 0) -> ModelProto:
    """Build a random network of three 3 x 3 convolutions, the first of stride 2, and a dense layer of 10 outputs."""
    rng = np.random.default_rng(seed)
    steps: list[_Step] = []
    for before, stride in ((IMAGE[0], 2), (channels, 1), (channels, 1)):
        weights = [_he(rng, (channels, before, 3, 3), 9 * before), rng.normal(0, 0.1, channels)]
        steps += [("Conv", weights, {"pads": [1] * 4, "strides": [stride] * 2}), ("Relu", [], {})]
    size = channels * IMAGE[1] * IMAGE[2] // 4
    steps += [("Flatten", [], {}), ("Gemm", [_he(rng, (size, 10), size), np.zeros(10)], {})]
    return _chain(steps, IMAGE, 10, np.float32)


_Step = tuple[str, list[Array], dict[str, Any]]


def _he(rng: np.random.Generator, shape: tuple[int, ...], fan_in: int) -> Array:
    return rng.normal(0, (2 / fan_in) ** 0.5, shape)


def _chain(steps: Sequence[_Step], shape: tuple[int, ...], outputs: int, dtype: type) -> ModelProto:
    nodes, stored = [], list[TensorProto]()
    for n, (operator, operands, options) in enumerate(steps):
        names = [f"c{n}_{i}" for i in range(len(operands))]
        stored += map(numpy_helper.from_array, (one.astype(dtype) for one in operands), names)
        nodes.append(helper.make_node(operator, [f"t{n}", *names], [f"t{n + 1}"], **options))
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x = helper.make_tensor_value_info("t0", kind, ["N", *shape])
    y = helper.make_tensor_value_info(f"t{len(steps)}", kind, ["N", outputs])
    graph = helper.make_graph(nodes, "generated", [x], [y], stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
