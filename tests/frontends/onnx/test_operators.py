"""Operators in their older forms and in other precisions, and the faults that other verifiers have had."""

import numpy as np
import pytest

from frontends.onnx import read_network
from tests.frontends.onnx.models import build, one_node, outline, read_faithfully, weights

STATISTICS = [weights(3), weights(3, seed=1), weights(3, seed=2), weights(3, seed=3) ** 2 + 1]


@pytest.mark.parametrize(
    ("operator", "opset", "constants", "attributes"),
    [
        ("Clip", 7, [], {"min": -0.5, "max": 0.25}),
        ("Clip", 10, [], {"max": 0.25}),
        ("Clip", 11, [-0.5], {}),
        ("Softmax", 7, [], {}),
        ("Softmax", 11, [], {"axis": -2}),
        ("LogSoftmax", 12, [], {"axis": 2}),
        ("Softmax", 13, [], {"axis": 1}),
        ("Pad", 7, [], {"pads": [0, 0, 1, 2, 0, 1, 0, -1], "value": 0.5}),
        ("Pad", 10, [], {"pads": [0, 0, 1, 2, 0, 0, 2, 1], "mode": "reflect"}),
        ("Slice", 9, [], {"starts": [1, -3], "ends": [99, -1], "axes": [1, 3]}),
        ("Slice", 7, [], {"starts": [0, 1], "ends": [1, 2]}),
        ("Squeeze", 11, [], {"axes": [0]}),
        ("Squeeze", 13, [], {}),
        ("Unsqueeze", 11, [], {"axes": [-1, 1]}),
        ("ReduceSum", 11, [], {"axes": [3, 1], "keepdims": 0}),
        ("ReduceMean", 13, [], {"axes": [-1]}),
        ("ReduceMin", 7, [], {}),
        ("ReduceMax", 17, [], {"axes": [2]}),
        ("Upsample", 7, [], {"scales": [1.0, 1.0, 2.0, 3.0]}),
        ("Upsample", 9, [[1.0, 1.0, 2.0, 1.5]], {}),
        ("Resize", 10, [[1.0, 1.0, 2.0, 2.0]], {}),
        ("Dropout", 7, [], {"ratio": 0.3}),
        ("BatchNormalization", 7, STATISTICS, {"spatial": 1, "epsilon": 0.1}),
        ("BatchNormalization", 7, [weights(3, 4, 5, seed=s) ** 2 for s in range(4)], {"spatial": 0}),
        ("BatchNormalization", 9, STATISTICS, {"momentum": 0.5}),
        ("PRelu", 7, [weights(3, 1, 1)], {}),
        ("Max", 8, [weights(5), weights(4, 1)], {}),
        ("MaxPool", 7, [], {"kernel_shape": [2, 2], "pads": [1, 0, 1, 1]}),
        ("AveragePool", 7, [], {"kernel_shape": [2, 2], "pads": [1, 0, 1, 1], "count_include_pad": 1}),
        ("Flatten", 7, [], {"axis": 3}),
    ],
)
def test_older_forms(operator, opset, constants, attributes):
    read_faithfully(one_node(operator, [1, 3, 4, 5], *constants, opset=opset, **attributes))


def test_split_by_attribute():
    read_faithfully(build("a, b = Split<axis=1, split=[1, 3]>(x) y = Sub(b, a)", opset=11))


@pytest.mark.parametrize("kind", ["float16", "double"])
@pytest.mark.parametrize(
    "activation",
    [
        *("Relu", "LeakyRelu", "Abs", "HardSigmoid", "Sigmoid", "Tanh", "Softplus", "Selu", "Swish"),
        *("Elu<alpha=0.3>", "Gelu", 'Gelu<approximate="tanh">', "Softmax", "LogSoftmax"),
    ],
)
def test_activations_in_other_precisions(activation, kind):
    w = weights(4, 6, dtype=np.float16 if kind == "float16" else np.float64)
    model = build(f"h = MatMul(x, w) y = {activation}(h)", f"{kind}[N,4] x", f"{kind} y", opset=24, w=w)
    network, rows = read_network(model), weights(5, 4, dtype=np.float16).astype(np.float64)
    assert network._unsupported == ()
    np.testing.assert_allclose(
        network(rows), network._runtime.run(rows), atol=2e-2 if kind == "float16" else 1e-5
    )


def test_gemm_honours_every_attribute():
    attributes = {"alpha": 0.3, "beta": -1.7, "transA": 1, "transB": 1}
    read_faithfully(one_node("Gemm", [3, 2], weights(5, 3), weights(2, 1), **attributes))


def test_gemm_with_a_variable_bias():
    read_faithfully(build("y = Gemm<beta=0.3>(a, b, x)", "float[1,4] x", a=weights(1, 3), b=weights(3, 4)))


def test_padding_never_wins_a_max_pool():
    network = read_faithfully(one_node("MaxPool", [1, 1, 2], kernel_shape=[2], pads=[1, 1]))
    assert network([[-3, -5]]).tolist() == [[-3, -3, -5]]


def test_zeros_from_pad_do_win_a_max_pool():
    model = build(
        "p = Pad(x, pads) y = MaxPool<kernel_shape=[2]>(p)", "float[1,1,2] x", pads=[0, 0, 1, 0, 0, 1]
    )
    assert read_faithfully(model)([[-3, -5]]).tolist() == [[0, -3, 0]]


def test_dilated_convolution_skips_entries():
    network = read_faithfully(one_node("Conv", [1, 1, 5], np.ones((1, 1, 2), np.float32), dilations=[3]))
    assert network([[1, 2, 4, 8, 16]]).tolist() == [[9, 18]]
    assert outline(network) == "Convolution"


def test_constant_minus_input():
    assert read_faithfully(build("y = Sub(c, x)", c=[1.0, 2, 3, 4]))([[5, 5, 5, 5]]).tolist() == [
        [-4, -3, -2, -1]
    ]


def test_gather_with_negative_and_repeated_indices():
    network = read_faithfully(one_node("Gather", [1, 4], [[-1, 0], [0, 2]], axis=1))
    assert network([[1, 2, 3, 4]]).tolist() == [[4, 1, 1, 3]]


def test_reshape_with_zero_and_minus_one():
    assert read_faithfully(one_node("Reshape", [1, 2, 6], [0, -1, 0, 1])).outputs[0].shape == (1, 2, 6, 1)


def test_batch_normalization_after_a_dense_layer():
    constants = dict(zip("sbmv", STATISTICS, strict=True))
    read_faithfully(
        build("h = MatMul(x, w) y = BatchNormalization(h, s, b, m, v)", w=weights(4, 3), **constants)
    )


def test_a_faint_neuron_before_a_large_weight_survives():
    model = build("h = Mul(x, a) r = Relu(h) y = Mul(r, b)", "float[N,1] x", a=2.0**-40, b=2.0**41)
    assert read_faithfully(model)([[3], [-3]]).tolist() == [[6], [0]]


def test_convolution_of_several_images_in_one_example():
    body = "i = Reshape(x, s) c = Conv<group=2>(i, w, b) y = Flatten<axis=0>(c)"
    read_faithfully(build(body, "float[1,30] x", s=[3, 2, 5], w=weights(4, 1, 2), b=weights(4)))


def test_entrywise_parameters_follow_a_transpose():
    body = "t = Transpose<perm=[0,2,1]>(x) a = Add(t, b) p = PRelu(a, s) m = Max(p, b) y = Add(m, t)"
    read_faithfully(build(body, "float[N,2,3] x", b=weights(3, 2), s=weights(2)))


def test_a_partly_infinite_bound():
    bounds = {"low": [-np.inf, 0.5, -np.inf, -1], "high": [np.inf, np.inf, 0.25, 1]}
    read_faithfully(build("a = Max(x, low) y = Min(high, a)", **bounds))


def test_concat_of_constants_and_of_the_same_tensor_twice():
    body = "r = Relu(x) e = Elu(c) y = Concat<axis=1>(r, c, x, r, e)"
    read_faithfully(build(body, "float[1,4] x", c=weights(1, 2)))
