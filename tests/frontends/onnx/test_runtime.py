"""Graphs outside the IR, precisions, and the check of the IR against onnxruntime."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from frontends.errors import InputError
from frontends.onnx import read_network
from frontends.onnx.algebra import hinge
from frontends.onnx.operators import OPERATORS, Operator
from frontends.onnx.sessions import Session
from tests.frontends.onnx.models import build, one_node, read_faithfully, run_plainly, weights

W, ROWS = weights(4, 4), weights(6, 4).astype(np.float64)


def replace_operator(monkeypatch, name, function):
    monkeypatch.setitem(OPERATORS, name, [Operator(function, since=1, takes_constants=False)])


def test_every_obstacle_is_named_once_and_only_if_it_is_needed():
    body = """n = LayerNormalization(x, g) s = Sin(n) t = Sin(s) p = Mul(t, n) e = Erf(p)
              i = Cast<to=7>(e) f = Cast<to=1>(i) y = Add(f, e) v = Cos(x)"""
    network = read_network(build(body, outputs="float y, float v", g=weights(4)), output="y")
    assert network._graph is None
    assert sorted(network._unsupported) == [
        "Cast (to int64)",
        "Erf",
        "LayerNormalization",
        "Mul (both factors depend on the input)",
        "Sin",
    ]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('y = Resize<mode="linear">(x, "", scales)', "Resize (mode = linear)"),
        ("y = Div(scales, x)", "Div (its divisor depends on the input)"),
        ("y = Div(x, zero)", "Div (division by zero)"),
        ("p, i = MaxPool<kernel_shape=[2]>(x) y = Cast<to=1>(i)", "MaxPool (its output 'i')"),
    ],
)
def test_the_reason_is_given(body, reason):
    model = build(body, "float[1,1,3] x", scales=[1.0, 1.0, 2.0], zero=0.0)
    assert read_network(model)._unsupported == (reason,)


def test_an_attribute_that_an_operator_does_not_know_is_never_ignored(monkeypatch):
    replace_operator(monkeypatch, "LeakyRelu", lambda x: hinge(x, 0.01))
    assert read_network(one_node("LeakyRelu", [4], alpha=0.01))._unsupported == (
        "LeakyRelu (attribute alpha)",
    )


@pytest.mark.parametrize(
    ("kind", "dtype"), [("float16", np.float16), ("float", np.float32), ("double", float)]
)
def test_a_slightly_wrong_reading_falls_back_to_onnxruntime(monkeypatch, kind, dtype):
    replace_operator(monkeypatch, "Relu", lambda x: hinge(x, 0.001))
    body = "h = MatMul(x, w) r = Relu(h) y = MatMul(r, w)"
    network, w = read_network(build(body, f"{kind}[N,4] x", f"{kind} y", w=W.astype(dtype))), W.astype(dtype)
    assert network._graph is None
    assert "where onnxruntime gives" in network._unsupported[0]
    np.testing.assert_allclose(network(ROWS), np.maximum(ROWS @ w, 0) @ w)


def test_rounding_in_an_ill_conditioned_model_is_no_disagreement():
    body = "a = Add(x, large) h = MatMul(a, w) y = Sub(h, offset)"
    network = read_network(build(body, large=1e6, w=W, offset=np.full(4, 1e6, np.float32) @ W))
    assert network._unsupported == ()
    assert np.abs(network(ROWS) - network._runtime.run(ROWS)).max() > 0.01


def test_rounding_in_a_long_sum_is_no_disagreement():
    body = "a = Add(x, one) y = GlobalAveragePool(a)"
    assert read_network(build(body, "float[1,1,400,400] x", one=1.1))._unsupported == ()


@pytest.mark.parametrize("ending", ["Identity", "Tanh"])
def test_overflow_in_float32_is_checked_in_float64(ending):
    body = f"a = Mul(x, large) b = Mul(a, large) c = Div(b, large) d = Div(c, large) y = {ending}(d)"
    network = read_network(build(body, large=1e30))
    assert (network._runtime.precision, network._precise.precision) == ("float32", "float64")
    np.testing.assert_allclose(network._graph(ROWS), np.tanh(ROWS) if ending == "Tanh" else ROWS)


def test_a_reading_that_cannot_be_checked_is_not_used():
    model = build("a = Mul(x, large) y = Mul(a, large)", "double[N,4] x", "double y", large=np.float64(1e200))
    assert "overflows on every input tried" in read_network(model)._unsupported[0]


def test_a_float64_convolution_keeps_its_weights_whatever_replays_it():
    w = weights(1, 1, 4, dtype=np.float64)
    network = read_network(build("y = Conv(x, w)", "double[N,1,4] x", "double y", w=w))
    np.testing.assert_allclose(network._graph(ROWS), ROWS @ w[0].T, rtol=1e-14)
    error = np.abs(network._runtime.run(ROWS) - network(ROWS)).max()
    assert network._runtime.precision == ("float64" if error < 1e-12 else "float32")
    assert (network.inputs[0].dtype, network.outputs[0].dtype) == ("float64", "float64")


@pytest.mark.parametrize(("kind", "name"), [("float16", "float16"), ("float", "float32")])
def test_a_graph_outside_the_ir_is_evaluated_in_float64(kind, name):
    body = "c = Constant<value_float=0.5>() k = CastLike(c, x) h = MatMul(x, w) s = Mul(h, h) y = Add(s, k)"
    network = read_network(build(body, f"{kind}[N,4] x", f"{kind} y", w=W.astype(name)))
    assert (network._runtime.precision, network._precise.precision) == (name, "float64")
    np.testing.assert_allclose(network(ROWS), (ROWS @ W.astype(name)) ** 2 + 0.5, rtol=1e-14)


def test_the_stated_precision_is_that_of_the_coarsest_cast():
    network = read_network(build("h = Cast<to=10>(x) y = Cast<to=1>(h)"))
    assert (network._runtime.precision, network._graph.steps) == ("float16", ())


def test_a_float64_form_that_computes_something_else_is_not_used():
    body = "a = Add(x, large) b = Sub(a, large) y = Mul(b, b)"  # rounds to whole numbers in float32
    assert read_network(build(body, large=1.5 * 2**23))._precise.precision == "float32"


@pytest.mark.parametrize(
    ("body", "batch", "calls"),
    [
        ("y = Sin(x)", "N", 1),
        ("r = Reshape(x, shape) y = Sin(r)", "1", 1),
        ("m = ReduceMax<axes=[0]>(x) s = Add(x, m) y = Sin(s)", "N", len(ROWS)),
        ("t = Transpose(x) y = Sin(t)", "N", len(ROWS)),
        ("t = Transpose(x) y = MatMul(x, t)", "1", len(ROWS)),
    ],
)
def test_rows_run_together_only_if_they_are_independent(monkeypatch, body, batch, calls):
    model = build(body, f"float[{batch},4] x", opset=13, shape=[1, 2, 2])
    network, run, seen = read_network(model), Session.run, []
    np.testing.assert_allclose(network(ROWS), run_plainly(model, network, ROWS), atol=1e-5)
    monkeypatch.setattr(Session, "run", lambda session, feeds: seen.append(feeds) or run(session, feeds))
    network._precise.run(ROWS)
    assert len(seen) == calls


def test_a_branch_that_reads_outer_tensors():
    body = """r = Relu(x) s = ReduceSum<keepdims=0>(x) c = Greater(s, zero)
              y = If(c) <then_branch = a () => (float[1,4] u) { u = MatMul(r, w) },
                         else_branch = b () => (float[1,4] v) { v = Neg(r) }>"""
    model = build(body, w=W, zero=0.0)
    network = read_network(model)
    assert network._unsupported == ("Greater", "If")
    np.testing.assert_allclose(network(ROWS), run_plainly(model, network, ROWS), atol=1e-5)


@pytest.mark.parametrize("body", ["n = RandomNormalLike(x) y = Add(x, n)", "y = Dropout(x, half, training)"])
def test_a_random_graph_is_refused(body):
    with pytest.raises(InputError, match="not a function of its input"):
        read_network(build(body, half=0.5, training=True))


def test_runs_from_many_threads():
    network = read_network(build("h = MatMul(x, w) y = Sin(h)", w=W))
    batches = [weights(50, 4, seed=seed).astype(np.float64) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(network._precise.run, batches))
    np.testing.assert_allclose(results, np.sin(np.array(batches) @ W), atol=1e-12)


def test_loading_prints_nothing(capfd):
    read_faithfully(build("y = Relu(x)", unused=W))
    with pytest.raises(InputError):
        read_network(build("y = Reshape(x, shape)", shape=[3, 5]))
    assert capfd.readouterr() == ("", "")


def test_loading_imports_nothing_heavy():
    script = (
        "import sys; from frontends.onnx import read_network; read_network(sys.stdin.buffer.read()); "
        "print([name for name in ('numba', 'onnx.reference', 'scipy') if name in sys.modules])"
    )
    model = build("h = MatMul(x, w) y = Sigmoid(h)", w=W).SerializeToString()
    done = subprocess.run([sys.executable, "-c", script], input=model, capture_output=True, check=True)
    assert (done.stdout.strip(), done.stderr) == (b"[]", b"")
