"""Small ONNX models for the verifier's tests."""

from itertools import pairwise

import numpy as np
import onnx.parser
from onnx import TensorProto, helper, numpy_helper


def chain(*layers, dtype=np.float32):
    """A model of layers in a row. A layer is (weights, bias) for a Gemm, or the name of an operator."""
    nodes, constants, name = [], [], "x"
    for number, layer in enumerate(layers):
        if isinstance(layer, str):
            nodes.append(helper.make_node(layer, [name], [f"t{number}"]))
        else:
            names = [f"w{number}", f"b{number}"]
            constants += [
                numpy_helper.from_array(np.array(v, dtype), n) for v, n in zip(layer, names, strict=True)
            ]
            nodes.append(helper.make_node("Gemm", [name, *names], [f"t{number}"], transB=1))
        name = f"t{number}"
    kind = TensorProto.FLOAT if dtype == np.float32 else TensorProto.DOUBLE
    shapes = [np.shape(layer[0]) for layer in layers if not isinstance(layer, str)]
    x = helper.make_tensor_value_info("x", kind, ["N", shapes[0][1]])
    y = helper.make_tensor_value_info(name, kind, ["N", shapes[-1][0]])
    graph = helper.make_graph(nodes, "chain", [x], [y], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def random_model(rng, widths, activation="Relu"):
    layers = []
    for before, after in pairwise(widths):
        weights = rng.normal(size=(after, before))
        # Each hyperplane passes through the unit box, so that no neuron is idle.
        layers += [(weights, -weights @ rng.uniform(0.1, 0.9, before)), activation]
    return chain(*layers[:-1])


def ramp(knee, slope=2.0):
    """0 up to the knee, then rising with the slope."""
    return chain(([[1.0]], [-knee]), "Relu", ([[slope]], [0.0]))


def spike(centre, radius, slope):
    """0, but for a pyramid of this radius in the 1-norm, whose faces have this slope along each axis."""
    eye, centre = np.eye(len(centre)), np.array(centre)
    distances = (np.vstack([eye, -eye]), np.concatenate([-centre, centre]))
    return chain(distances, "Relu", (-np.ones((1, 2 * len(centre))), [radius]), "Relu", ([[slope]], [0.0]))


def two_by_two():
    """Two inputs and two outputs, alike in shape: h = Relu(a), total = h + b, and gap = b - h."""
    return onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        both (float[N, 2, 3] a, float[N, 2, 3] b) => (float[N, 2, 3] total, float[N, 2, 3] gap) {
            h = Relu(a)
            total = Add(h, b)
            gap = Sub(b, h)
        }
    """)
