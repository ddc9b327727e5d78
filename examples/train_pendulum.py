"""Trains pendulum.onnx, a small network that imitates a controller for an inverted pendulum.

Its inputs are the angle from upright and the angular speed, each scaled to [-1, 1]. Its output is the torque, as a
share of what the motor can give.
"""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[np.float64]

WIDTHS = (2, 24, 24, 1)
STEPS = 6000


def torque(states: Array) -> Array:
    """Cancel gravity, pull toward upright and damp the motion, with a motor that saturates."""
    angle, speed = states[:, :1], states[:, 1:]
    return np.tanh(-0.5 * np.sin(np.pi * angle / 2) - 1.2 * angle - 0.8 * speed)


def gradients(layers: list[Array], states: Array) -> list[Array]:
    """Of the mean squared error. The last row of each layer is its bias."""
    sources, values = [], states
    for layer in layers:
        sources.append(np.c_[np.maximum(values, 0) if sources else values, np.ones(len(states))])
        values = sources[-1] @ layer
    found, error = [], 2 * (values - torque(states)) / len(states)
    for layer, source in zip(reversed(layers), reversed(sources), strict=True):
        found.append(source.T @ error)
        error = (error @ layer[:-1].T) * (source[:, :-1] > 0)
    return found[::-1]


def train(rng: np.random.Generator) -> list[Array]:
    """Adam, on fresh states at every step."""
    layers = [rng.normal(size=(before + 1, after)) / np.sqrt(before) for before, after in pairwise(WIDTHS)]
    moments = [np.zeros((2, *layer.shape)) for layer in layers]
    for step in range(1, STEPS + 1):
        found = gradients(layers, rng.uniform(-1, 1, (256, 2)))
        for layer, (mean, square), gradient in zip(layers, moments, found, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
            layer -= 0.005 * (1 - step / STEPS) * direction
    return layers


def as_onnx(layers: list[Array]) -> onnx.ModelProto:
    nodes, constants, source = [], [], "state"
    for number, layer in enumerate(layers, 1):
        names, last = [f"weights{number}", f"bias{number}"], number == len(layers)
        constants += map(numpy_helper.from_array, np.split(layer.astype(np.float32), [-1]), names)
        nodes.append(helper.make_node("Gemm", [source, *names], ["torque" if last else f"sum{number}"]))
        if not last:
            source = f"hidden{number}"
            nodes.append(helper.make_node("Relu", [f"sum{number}"], [source]))
    state = helper.make_tensor_value_info("state", TensorProto.FLOAT, ["batch", WIDTHS[0]])
    output = helper.make_tensor_value_info("torque", TensorProto.FLOAT, ["batch", WIDTHS[-1]])
    graph = helper.make_graph(nodes, "pendulum", [state], [output], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


if __name__ == "__main__":
    onnx.save(as_onnx(train(np.random.default_rng(0))), Path(__file__).with_name("pendulum.onnx"))
