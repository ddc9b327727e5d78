"""Small models written in ONNX's text syntax, and a plain run of onnxruntime to hold the reader against."""

import numpy as np
from onnx import helper, numpy_helper, parser

from frontends.ir import Affine
from frontends.onnx import read_network
from frontends.onnx.sessions import onnxruntime


def build(body, inputs="float[N,4] x", outputs="float y", *, opset=18, functions="", **constants):
    """A model from its nodes, with each keyword as an initializer. Python floats are stored as float32."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 1, "local": 1]>'
    model = parser.parse_model(f"{header} test ({inputs}) => ({outputs}) {{ {body} }} {functions}")
    for value in model.graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    for name, value in constants.items():
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic) and array.dtype.kind == "f":
            array = array.astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def one_node(operator, shape, *constants, opset=18, **attributes):
    """y = operator(x, *constants)."""
    named = {f"c{number}": value for number, value in enumerate(constants)}
    model = build("y = Identity(x)", f"float{list(shape)} x", opset=opset, **named)
    attributes = {name: value for name, value in attributes.items() if value is not None}
    model.graph.node[0].CopyFrom(helper.make_node(operator, ["x", *named], ["y"], **attributes))
    return model


def weights(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run_plainly(model, network, rows):
    """Each row through the untouched model, with every float output flattened."""
    session, results = session_of(model), []
    for row in rows:
        parts = np.split(row, np.cumsum([port.size for port in network.inputs])[:-1])
        feeds = {
            p.name: x.astype(p.dtype).reshape(p.shape) for p, x in zip(network.inputs, parts, strict=True)
        }
        outputs = session.run([port.name for port in network.outputs], feeds)
        results.append(np.concatenate([np.ravel(output) for output in outputs]))
    return np.array(results, dtype=np.float64)


def read_faithfully(model, **options):
    """The network, after making sure that it has an IR which agrees with onnxruntime on fresh inputs."""
    network = read_network(model, **options)
    assert network._unsupported == ()
    rows = 2 * weights(5, network.input_size, seed=1)
    np.testing.assert_allclose(network(rows), run_plainly(model, network, rows), rtol=1e-4, atol=1e-4)
    return network


def outline(network):
    """The kinds of the IR's nodes, an affine one being given by its operators."""
    kinds = []
    for step in network._graph.steps:
        parts = step.node.operators if isinstance(step.node, Affine) else [step.node]
        kinds.append("+".join(type(part).__name__ for part in parts))
    return " ".join(kinds)


def assert_layers_are_traced(network, atol=1e-4):
    """Each layer that coverage counts is a tensor of the IR, with the values that onnxruntime gives it."""
    layering, rows = network._layering(), np.abs(weights(2, network.input_size)).astype(np.float64) / 4
    traced = layering.trace()
    assert layering.layers
    assert traced is not None
    for tap, expected in zip(traced.taps, layering.run(rows)[0], strict=True):
        np.testing.assert_allclose(traced.graph.up_to(tap.value)(rows)[:, tap.places], expected, atol=atol)
