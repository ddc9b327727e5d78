"""Graphs outside the IR, precisions, and the check of the IR against onnxruntime."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from frontends.errors import InputError
from frontends.onnx import read_network
from frontends.onnx.algebra import hinge
from frontends.onnx.black_box import BlackBox
from frontends.onnx.operators import OPERATORS, Operator
from tests.frontends.onnx.models import build, one_node, read_faithfully, run_plainly, weights

W, ROWS = weights(4, 4), weights(6, 4).astype(np.float64)


def replace_operator(monkeypatch, name, function):
    monkeypatch.setitem(OPERATORS, name, [Operator(function, since=1, takes_constants=False)])


def test_every_obstacle_is_named_once_and_only_if_it_is_needed():
    body = """n = Hardmax(x) s = Asinh(n) t = Asinh(s) p = Mul(t, n) e = Conv(p, p)
              i = Cast<to=3>(e) f = Cast<to=1>(i) y = Add(f, e) v = Acos(x)"""
    network = read_network(build(body, "float[1,1,4] x", "float y, float v"), output="y")
    assert network._graph is None
    expected = ["Asinh", "Cast (to int8)", "Conv (its weights depend on the input)", "Hardmax"]
    assert sorted(network._unsupported) == expected


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('y = Resize<mode="linear", antialias=1>(x, "", scales)', "Resize (antialias = 1)"),
        ("i = ArgMax(x) y = Gather(scales, i)", "Gather (its index depends on the input)"),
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
    replace_operator(monkeypatch, "Relu", lambda x: hinge(x, 0.003))
    body = "h = MatMul(x, w) r = Relu(h) y = MatMul(r, w)"
    network, w = read_network(build(body, f"{kind}[N,4] x", f"{kind} y", w=W.astype(dtype))), W.astype(dtype)
    assert network._graph is None
    assert "Relu 'r' is read as" in network._unsupported[0]
    np.testing.assert_allclose(
        network(ROWS), np.maximum(ROWS @ w, 0) @ w, atol=0.02 if kind == "float16" else 1e-5
    )


def test_rounding_in_an_ill_conditioned_model_is_no_disagreement():
    body = "a = Add(x, large) h = MatMul(a, w) y = Sub(h, offset)"
    network = read_network(build(body, large=1e6, w=W, offset=np.full(4, 1e6, np.float32) @ W))
    assert network._unsupported == ()
    assert np.abs(network(ROWS) - network._runtime.run(ROWS)).max() > 0.01


def test_rounding_in_a_long_sum_is_no_disagreement():
    body = "a = Add(x, one) y = GlobalAveragePool(a)"
    assert read_network(build(body, "float[1,1,400,400] x", one=1.1))._unsupported == ()


@pytest.mark.parametrize("ending", ["Identity", "Tanh"])
def test_overflow_in_the_file_is_no_misreading(ending):
    body = f"a = Mul(x, large) b = Mul(a, large) c = Div(b, large) d = Div(c, large) y = {ending}(d)"
    network = read_network(build(body, large=1e30))
    np.testing.assert_allclose(network._graph(ROWS), np.tanh(ROWS) if ending == "Tanh" else ROWS)


def test_a_float64_convolution_keeps_its_weights_whatever_replays_it():
    w = weights(1, 1, 4, dtype=np.float64)
    network = read_network(build("y = Conv(x, w)", "double[N,1,4] x", "double y", w=w))
    np.testing.assert_allclose(network._graph(ROWS), ROWS @ w[0].T, rtol=1e-14)
    error = np.abs(network._runtime.run(ROWS) - network(ROWS)).max()
    assert network._runtime.precision == ("float64" if error < 1e-12 else "float32")
    assert (network.inputs[0].dtype, network.outputs[0].dtype) == ("float64", "float64")


@pytest.mark.parametrize(("kind", "name"), [("float16", "float16"), ("float", "float32")])
def test_a_graph_outside_the_ir_is_evaluated_as_the_file_runs(kind, name):
    body = "c = Constant<value_float=0.5>() k = CastLike(c, x) h = MatMul(x, w) s = Asinh(h) y = Add(s, k)"
    model = build(body, f"{kind}[N,4] x", f"{kind} y", w=W.astype(name))
    network = read_network(model)
    assert network._runtime.precision == name
    np.testing.assert_array_equal(network(ROWS), run_plainly(model, network, ROWS))


def test_the_stated_precision_is_that_of_the_coarsest_cast():
    network = read_network(build("h = Cast<to=10>(x) y = Cast<to=1>(h)"))
    assert (network._runtime.precision, network._graph.steps) == ("float16", ())


def quantized():
    """Default sessions fuse this into a product of integers, which rounds otherwise than the nodes as written."""
    body = """q = QuantizeLinear(x, step, middle) d = DequantizeLinear(q, step, middle)
              v = DequantizeLinear(w, unit, none) h = Gemm<transB=1>(d, v, b)
              r = QuantizeLinear(h, coarse, middle) y = DequantizeLinear(r, coarse, middle)"""
    constants = {"step": 0.02, "unit": 0.01, "coarse": 0.05, "middle": np.uint8(128), "none": np.int8(0)}
    return build(body, w=(50 * W).clip(-127, 127).astype(np.int8), b=weights(4), **constants)


def test_a_quantized_graph_runs_as_a_default_session_runs_it():
    model, rows = quantized(), weights(500, 4).astype(np.float64)
    network = read_network(model)
    np.testing.assert_array_equal(network._runtime.run(rows), run_plainly(model, network, rows))
    assert network._unsupported == ()


def test_the_shared_int8_network_is_the_function_that_is_deployed(shared):
    path, rows = shared / "data/exports/cnn_int8.onnx", np.random.default_rng(0).random((50, 784))
    network = read_network(path)
    expected = run_plainly(onnx.load(path), network, rows)
    np.testing.assert_array_equal(network._runtime.run(rows), expected)
    boxed = BlackBox(str(path)).run([rows])
    np.testing.assert_array_equal(boxed[network.outputs[0].name], expected)


def test_a_black_box_runs_each_example_alone(tmp_path):
    onnx.save(build("s = ReduceSum(x) y = Div(x, s)"), tmp_path / "model.onnx")
    found = BlackBox(str(tmp_path / "model.onnx")).run([np.abs(ROWS)])["y"]
    np.testing.assert_allclose(np.sum(found, axis=1), 1, rtol=1e-6)


def test_an_empty_output_keeps_its_place_among_the_examples(tmp_path):
    text = """<ir_version: 8, opset_import: ["": 17]> positive (float[1, 1] x) => (float[N] y) {
        zero = Constant<value = float {0}>() above = Greater(x, zero)
        flat = Constant<value = int64[1] {1}>() kept = Reshape(above, flat) y = Compress(x, kept)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    assert BlackBox(str(tmp_path / "model.onnx")).run([np.array([[1], [-1], [2]])])["y"] == [[1], [], [2]]


@pytest.mark.parametrize("body", ["h = MatMul(x, w) y = Relu(h)", "h = MatMul(x, w) y = Asinh(h)"])
def test_a_network_pickles(body):
    network = read_network(build(body, w=W))
    assert network._runtime.takes_batches
    copy = pickle.loads(pickle.dumps(network))
    np.testing.assert_array_equal(copy(ROWS), network(ROWS))
    np.testing.assert_array_equal(
        copy._runtime.run(ROWS, together=True), network._runtime.run(ROWS, together=True)
    )
    assert copy._layering().layers == network._layering().layers


def test_a_branch_that_reads_outer_tensors():
    body = """r = Relu(x) s = ReduceSum<keepdims=0>(x) c = Greater(s, zero)
              y = If(c) <then_branch = a () => (float[1,4] u) { u = MatMul(r, w) },
                         else_branch = b () => (float[1,4] v) { v = Neg(r) }>"""
    model = build(body, w=W, zero=0.0)
    network = read_network(model)
    assert network._unsupported == ("If (its condition depends on the input)",)
    np.testing.assert_allclose(network(ROWS), run_plainly(model, network, ROWS), atol=1e-5)


@pytest.mark.parametrize(
    "body",
    [
        "n = RandomNormalLike(x) y = Add(x, n)",
        "y = Dropout(x, half, training)",
        'y = Dropout(x, "", training)',
        "f = Sub(x, far) r = Relu(f) y = Dropout(r, half, training)",
        "s = Sin(x) z = Mul(s, zero) y = Dropout(z, half, training)",
        "t = Not(testing) y = Dropout(x, half, t)",
        "s = ReduceSum<keepdims=0>(x) t = Greater(s, far) y = Dropout(x, half, t)",
        """s = ReduceSum<keepdims=0>(x) c = Greater(s, far) y = If(c) <
           then_branch = a () => (float[1,4] u) { u = Dropout(x, half, training) },
           else_branch = b () => (float[1,4] v) { v = Neg(x) }>""",
        *(
            f"""s = ReduceSum<keepdims=0>(x) c = Greater(s, far) y = If(c) <
            then_branch = a () => (float[1,4] u) {{ m = Constant<value=bool {{{mode}}}>() u = Dropout(x, half, m) }},
            else_branch = b () => (float[1,4] v) {{ m = Constant<value=bool {{{1 - mode}}}>() v = Dropout(x, half, m) }}
            >"""
            for mode in (0, 1)
        ),
    ],
)
def test_a_random_graph_is_refused_whatever_hides_it_from_a_trial_run(body):
    with pytest.raises(InputError, match="not a function of its input"):
        read_network(build(body, half=0.5, training=True, testing=False, far=1e6, zero=0.0))


@pytest.mark.parametrize(
    "body", ["y = Dropout(x, zero, training)", "t = Not(training) y = Dropout(x, half, t)"]
)
def test_a_dropout_that_drops_nothing_is_read(body):
    read_faithfully(build(body, half=0.5, training=True, zero=0.0))


def test_runs_from_many_threads():
    network = read_network(build("h = MatMul(x, w) y = Asinh(h)", w=W))
    batches = [weights(50, 4, seed=seed).astype(np.float64) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(network._runtime.run, batches))
    np.testing.assert_allclose(results, np.arcsinh(np.array(batches) @ W), atol=1e-5)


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
