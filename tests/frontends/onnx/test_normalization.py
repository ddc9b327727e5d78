"""Normalisation, quantization and interpolation: exact, and with no more nonlinear nodes than they need."""

from fractions import Fraction

import numpy as np
import pytest

from frontends.ir import Smooth, Staircase
from frontends.onnx import read_network
from tests.frontends.onnx.models import build, one_node, outline, read_faithfully, weights

SHAPE = (1, 4, 3)


def functions(network):
    return [step.node.function for step in network._graph.steps if isinstance(step.node, Smooth | Staircase)]


@pytest.mark.parametrize(
    "model",
    [
        one_node("LayerNormalization", SHAPE, weights(3), weights(3, seed=1)),
        one_node("RMSNormalization", SHAPE, weights(3), opset=23),
        one_node("InstanceNormalization", SHAPE, weights(4), weights(4, seed=1)),
        one_node("GroupNormalization", SHAPE, weights(4), weights(4, seed=1), num_groups=2, opset=21),
        one_node("GlobalLpPool", SHAPE),
        build("n = ReduceL2(x) c = Clip(n, tiny, big) y = Div(x, c)", tiny=1e-12, big=3e38),
        build(
            "m = ReduceMean(x) c = Sub(x, m) s = Pow(c, two) v = ReduceMean(s) "
            "e = Add(v, tiny) r = Sqrt(e) y = Div(c, r)",
            two=2.0,
            tiny=1e-5,
        ),
    ],
)
def test_a_normalisation_needs_no_guard(model):
    assert set(functions(read_faithfully(model))) == {"power"}


def test_a_vector_of_zeros_is_normalised_to_zeros():
    for model in [one_node("LpNormalization", (1, 4), p=p) for p in (1, 2)] + [
        build(f'y = ai.onnx.ml.Normalizer<norm="{norm}">(x)') for norm in ("L1", "L2", "MAX")
    ]:
        assert not read_faithfully(model)(np.zeros((1, 4))).any()


@pytest.mark.parametrize(("mean", "spread"), [(0, 1e-3), (100, 1), (1e3, 1e-2), (255, 0)])
def test_a_layer_norm_of_nearly_equal_entries_is_no_misreading(mean, spread):
    network = read_network(one_node("LayerNormalization", (1, 16), weights(16)))
    rows = (mean + spread * weights(8, 16)).astype(np.float64)
    assert network._runtime.misreading(rows, network(rows) + 1, network._runtime.run(rows)) is None


def test_a_float64_logistic_regression_is_not_divided_by_one():
    body = "m = MatMul(x, w) s = Add(m, b) p = Sigmoid(s) a = Abs(p) n = ReduceSum(a, axis) y = Div(p, n)"
    w = weights(4, 1, dtype=np.float64)
    for opposite in (-1, -2):
        constants = {"w": w * [1, opposite], "b": np.array([0.5, -0.5]), "axis": [1]}
        network = read_faithfully(build(body, "double[N,4] x", "double y", **constants))
        assert (outline(network) == "Dense Smooth") == (opposite == -1)


@pytest.mark.parametrize("missing", ["nan", "1.0"])
def test_an_imputer(missing):
    node = (
        f"y = ai.onnx.ml.Imputer<imputed_value_floats=[5.0,6.0,7.0,8.0], replaced_value_float={missing}>(x)"
    )
    result = read_faithfully(build(node))(np.array([[0.0, 1, 2, 1]]))
    assert result.tolist() == [[0, 1, 2, 1] if missing == "nan" else [0, 6, 2, 8]]


def test_quantization_rounds_a_half_to_even_and_saturates():
    body = "q = QuantizeLinear(x, scale, zero) y = DequantizeLinear(q, scale, zero)"
    network = read_faithfully(
        build(body, scale=[0.5, 0.5, 0.25, 2.0], zero=np.array([1, 1, 120, -120], np.int8))
    )
    assert network(np.array([[0.25, 0.75, 9, -99]])).tolist() == [[0, 1, 1.75, -16]]


@pytest.mark.parametrize(("again", "roundings"), [(0.1, 1), (0.05, 1), (0.15, 2), (0.03, 2)])
def test_quantizing_what_is_on_the_grid_already_rounds_no_more(again, roundings):
    body = """q = QuantizeLinear(x, scale, zero) d = DequantizeLinear(q, scale, zero) p = MaxPool<kernel_shape=[2]>(d)
        r = QuantizeLinear(p, again, zero) y = DequantizeLinear(r, again, zero)"""
    network = read_faithfully(build(body, "float[1,2,4] x", scale=0.1, again=again, zero=np.int8(3)))
    assert functions(network).count("round") == roundings


def test_weights_that_the_graph_quantizes_are_folded():
    body = "q = QuantizeLinear(w, scale, zero) d = DequantizeLinear(q, scale, zero) y = Gemm(x, d)"
    network = read_network(build(body, w=[[0.25], [0.75], [-0.4], [99.0]], scale=0.5, zero=np.int8(1)))
    assert outline(network) == "Dense"
    assert network(np.eye(4)).ravel().tolist() == [0, 1, -0.5, 63]


def test_interpolation_has_rational_weights():
    attributes = 'mode="linear", coordinate_transformation_mode="align_corners"'
    network = read_faithfully(build(f"y = Resize<{attributes}>(x, , , sizes)", "float[1,2] x", sizes=[1, 4]))
    exact = network._graph.converted(object, np.frompyfunc(Fraction, 1, 1))
    assert exact(np.array([[Fraction(0), Fraction(1)]])).tolist() == [[Fraction(n, 3) for n in range(4)]]
