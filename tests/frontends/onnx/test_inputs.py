"""Batch axes, several inputs, and inputs that cannot be measured."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from frontends.errors import InputError
from frontends.network import Port
from frontends.onnx import read_network
from tests.frontends.onnx.models import build, read_faithfully, weights

W = weights(4, 2)


@pytest.mark.parametrize(
    ("declared", "shape"),
    [("4", (4,)), ("1,4", (1, 4)), ("N,4", (1, 4)), ("?,4", (1, 4)), ("-1,4", (1, 4)), ("8,4", (1, 4))],
)
def test_every_kind_of_batch_axis_gives_the_same_function(declared, shape):
    network = read_network(build("y = MatMul(x, w)", f"float[{declared}] x", w=W))
    assert network.inputs == (Port("x", shape, "float32"),)
    assert network.outputs == (Port("y", (*shape[:-1], 2), "float32"),)
    for count in (0, 1, 11):
        rows = weights(count, 4).astype(np.float64)
        for evaluate in (network._graph, network._runtime.run):
            np.testing.assert_allclose(evaluate(rows), rows @ W, atol=1e-5)


@pytest.mark.parametrize("activation", ["Relu", "Asinh"])
def test_a_fixed_batch_size_that_a_reshape_spells_out(activation):
    body = f"a = {activation}(x) f = Reshape(a, s) y = MatMul(f, w)"
    network, rows = read_network(build(body, "float[3,2,2] x", s=[3, 4], w=W)), weights(5, 4)
    assert network.inputs[0].shape == (1, 2, 2)
    expected = (np.maximum(rows, 0) if activation == "Relu" else np.arcsinh(rows)) @ W
    np.testing.assert_allclose([network(rows), network._runtime.run(rows)], [expected] * 2, atol=1e-5)


@pytest.mark.parametrize(
    "body",
    [
        "y = MatMul(square, x)",
        "y = Add(x, square)",
        "y = Transpose(x)",
        "m = ReduceMean<axes=[0]>(x) y = Sub(x, m)",
        "y = Softmax<axis=0>(x)",
        "y = Gather(x, order)",
        "y = Slice(x, last, before_first, first, last)",
        "y = Pad(x, pads)",
    ],
)
@pytest.mark.parametrize("hidden", [False, True])
def test_a_first_axis_whose_rows_interact_or_differ_is_no_batch(body, hidden):
    """Also when a Relu that is off on every ordinary input hides the interaction from a trial run."""
    body = body.replace("y =", "z =") + " far = Sub(z, large) y = Relu(far)" if hidden else body
    constants = {"square": weights(3, 3), "order": [1, 2, 0], "pads": [1, 0, -1, 0], "large": 1e6}
    model = build(body, "float[3,3] x", opset=13, last=[-1], before_first=[-9], first=[0], **constants)
    assert read_faithfully(model).inputs[0].shape == (3, 3)


def test_initializers_listed_as_inputs_are_weights():
    model = build("y = MatMul(x, w)", "float[4,2] w, float[N,4] x", w=W)
    model.ir_version = 3
    assert [port.name for port in read_faithfully(model).inputs] == ["x"]


def test_several_inputs_are_joined_in_order():
    body = "a = Cast<to=1>(b) h = MatMul(x, w) y = Sub(h, a)"
    network = read_faithfully(build(body, "double[N,2] b, float[N,1] unused, float[N,4] x", w=W))
    assert [(port.name, port.dtype) for port in network.inputs] == [
        ("b", "float64"),
        ("unused", "float32"),
        ("x", "float32"),
    ]
    row = np.array([[10.0, 20, 99, 1, 0, 0, 0]] * 2)
    np.testing.assert_allclose(
        [network(row), network._runtime.run(row)], [[W[0] - [10, 20]] * 2] * 2, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("float[N,length,4] x", r"\[N, length, 4\].*--input-shape x=SIZE,4"),
        ("float[1,?] x", r"\[1, \?\]"),
        ("float[] x", "has no shape"),
        ("uint8[N,4] x", "holds uint8"),
        ("int64[N,3,4] x", "holds int64"),
        ("string[N,4] x", "holds texts, which Cast reads as more than categories"),
        ("float[1,100000,100000] x", "over the limit of 16,777,216"),
    ],
)
def test_inputs_that_cannot_be_measured(inputs, message):
    with pytest.raises(InputError, match=message):
        read_network(build("y = Cast<to=1>(x)", inputs))


def test_an_input_that_the_output_does_not_need_may_be_of_any_type():
    model = build("y = Relu(x)")
    model.graph.input.append(helper.make_tensor_value_info("step", TensorProto.INT64, [1]))
    assert read_network(model).input_size == 4


@pytest.mark.parametrize(
    "body",
    [
        "y = Tile(x, huge)",
        "r = ReduceSum(x) y = Expand(r, huge)",
        "c = ConstantOfShape(huge) y = Add(x, c)",
        "p = Concat<axis=0>(huge, huge) y = Pad(x, p)",
        "t = Tile(x, long) u = Transpose(t) y = Add(t, u)",
        "t = Tile(x, long) u = Transpose(t) y = Pow(t, u)",
    ],
)
def test_absurd_tensors_are_refused_before_they_are_made(body):
    with pytest.raises(InputError, match="over the limit of 16,777,216 entries"):
        read_network(build(body, huge=[10**6, 10**6], long=[1, 10**5]))


def test_a_batch_must_fit_the_network():
    network = read_network(build("y = Relu(x)", "float[N,2,2] x"))
    assert network(np.ones((3, 2, 2))).shape == (3, 4)
    for batch in (np.ones(4), np.ones((2, 3)), [["a"] * 4]):
        with pytest.raises(InputError):
            network(batch)
