"""Rows run together only where the graph's structure shows that they cannot mix."""

import numpy as np
import pytest

from frontends.onnx import read_network
from tests.frontends.onnx.models import build, run_plainly, weights

CONSTANTS = {
    "w": weights(4, 4),
    "g": weights(4),
    "heads": [-1, 2, 2],
    "merged": [-1, 2],
    "flat": [-1, 4],
    "tall": [4, -1],
    "one": [1, 2, 2],
    "first": [0],
    "second": [1],
    "last": [-1],
    "start": [0],
    "past": [-99],
    "end": [2],
    "shift": [1, 0, -1, 0],
    "wide": [0, 1, 0, 1],
    "order": [1, 0, 3, 2],
    "nought": np.int64(0),
    "far": 1e6,
    "rw": weights(1, 3, 2),
    "rr": weights(1, 3, 3),
}

APART = [
    "y = Sin(x)",
    "h = MatMul(x, w) n = LayerNormalization(h, g) y = Softmax(n)",
    "s = ReduceSum(x, second) y = Div(x, s)",
    "h = Reshape(x, heads) t = Transpose<perm=[0,2,1]>(h) a = MatMul(h, t) s = Softmax<axis=-1>(a) y = MatMul(s, h)",
    "h = Reshape(x, merged) s = Softmax<axis=1>(h) r = Reshape(s, flat) y = Mul(r, x)",
    "t = Transpose(x) s = Sin(t) y = Transpose(s)",
    "p = Pad(x, wide) s = Slice(p, start, end, second) q = Gather<axis=1>(x, order) "
    "c = Concat<axis=1>(s, q) y = Sin(c)",
    "s = Shape(x) c = ConstantOfShape(s) a = Add(x, c) y = Sin(a)",
    "h = Reshape(x, heads) t = Transpose<perm=[1,0,2]>(h) a, b = RNN<hidden_size=3>(t, rw, rr) y = Squeeze(b, first)",
]

MIXING = [
    "s = ReduceSum(x) z = Div(x, s)",
    "m = ReduceMax<keepdims=1>(x, first) z = Add(x, m)",
    "z = Softmax<axis=0>(x)",
    "z = CumSum(x, nought)",
    "z = Slice(x, last, past, first, last)",
    "z = Pad(x, shift)",
    "z = LpNormalization<axis=0>(x)",
    "z = MeanVarianceNormalization<axes=[0,1]>(x)",
    "t = Transpose(x) p = MatMul(t, x) z = MatMul(x, p)",
    "t = Reshape(x, tall) z = Transpose(t)",
    "t = Transpose(x) z = Reshape(t, flat)",
    "c = Concat<axis=0>(x, x) z = Reshape(c, flat)",
    "s = Shape<end=1>(x) n = Cast<to=1>(s) z = Div(x, n)",
    "q, scale, zero = DynamicQuantizeLinear(x) z = DequantizeLinear(q, scale, zero)",
    "h = Reshape(x, heads) a, b = RNN<hidden_size=3>(h, rw, rr) z = Flatten(a)",
]


@pytest.mark.parametrize("batch", ["N", "1"])
@pytest.mark.parametrize("body", APART)
def test_rows_that_stay_apart_run_together_with_the_same_outputs(body, batch):
    model = build(body, f"float[{batch},4] x", **CONSTANTS)
    network, rows = read_network(model), weights(7, 4).astype(np.float64)
    assert network._runtime.takes_batches
    found = network._runtime.run(rows, together=True)
    np.testing.assert_allclose(found, run_plainly(model, network, rows), rtol=1e-4, atol=1e-5)


def test_a_reshape_that_spells_out_one_example_still_takes_batches():
    assert read_network(
        build("r = Reshape(x, one) y = Sin(r)", "float[1,4] x", **CONSTANTS)
    )._runtime.takes_batches


@pytest.mark.parametrize("ending", ["y = Sin(z)", "f = Sub(z, far) y = Relu(f)"], ids=["plain", "hidden"])
@pytest.mark.parametrize("body", MIXING)
def test_rows_that_may_mix_run_alone_even_if_no_trial_input_shows_it(body, ending):
    model = build(f"{body} {ending}", **CONSTANTS)
    network, rows = read_network(model), weights(7, 4).astype(np.float64)
    assert not network._runtime.takes_batches
    np.testing.assert_array_equal(
        network._runtime.run(rows, together=True), run_plainly(model, network, rows)
    )


@pytest.mark.parametrize(
    ("operator", "gates", "states"), [("RNN", 1, "h"), ("GRU", 3, "h"), ("LSTM", 4, "h, c")]
)
def test_a_recurrent_layer_with_the_states_of_one_example_takes_batches(operator, gates, states):
    body = (
        f"t = Transpose<perm=[1,0,2]>(x) a = {operator}<hidden_size=3>(t, w, r, , , {states}) "
        "s = Reshape(a, steps) y = Transpose<perm=[1,0,2]>(s)"
    )
    constants = {"w": weights(1, 3 * gates, 2), "r": weights(1, 3 * gates, 3), "steps": [5, 1, 3]}
    model = build(body, "float[1,5,2] x", h=weights(1, 1, 3), c=-weights(1, 1, 3), **constants)
    network, rows = read_network(model), weights(7, 10).astype(np.float64)
    assert network._runtime.takes_batches
    found = network._runtime.run(rows, together=True)
    np.testing.assert_allclose(found, run_plainly(model, network, rows), rtol=1e-4, atol=1e-5)
