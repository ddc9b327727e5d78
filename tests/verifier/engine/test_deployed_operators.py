"""Operators with kernels of their own stay within the bounds of `--arithmetic deployed`, or are refused by name."""

import numpy as np
import pytest
from scipy import special

from domains.interval import Interval
from frontends.ir.rectify import with_relus
from frontends.onnx import read_network
from frontends.onnx.runtime_errors import POWER_ERRORS, SMOOTH_ERRORS, Format
from tests.executions import FORMULAS, Execution
from tests.frontends.onnx.models import build, session_of, weights
from tests.verifier.engine.test_deployed_soundness import assert_within, typed
from verifier.engine.drift import executions
from verifier.engine.ibp import enclose

ROWS, TOKENS, SEQUENCE, HEADS, IMAGE = (2, 6), (1, 2, 6), (3, 1, 4), (1, 2, 3, 2), (1, 2, 2, 3)
WRITTEN_OUT = """m = ReduceMean(x, last) d = Sub(x, m) q = Pow(d, two) v = ReduceMean(q, last) e = Add(v, small)
    r = Sqrt(e) n = Div(d, r) s = Mul(n, six) y = Add(s, six)"""
SCORES = "k = Transpose<perm=[0,1,3,2]>(x) q = Mul(x, third) s = MatMul(q, k) "
LINEAR = "coefficients=[0.1,2.0,-3.0,0.4,5.0,0.6,-0.7,8.0,0.9,1.0,-1.1,1.2], intercepts=[0.3,-0.4]"
CLASSIFIER = f'l, y = ai.onnx.ml.LinearClassifier<{LINEAR}, classlabels_ints=[0,1], post_transform="{{}}">(x)'
CASES = {
    "LayerNormalization": ("y = LayerNormalization(x, six, six)", TOKENS),
    "skip and LayerNormalization": (
        "r = Relu(x) s = Add(x, r) y = LayerNormalization(s, six, six)",
        TOKENS,
    ),
    "written-out LayerNormalization": (WRITTEN_OUT, TOKENS),
    "InstanceNormalization": ("y = InstanceNormalization(x, pair, pair)", IMAGE),
    "GroupNormalization": ("y = GroupNormalization<num_groups=1>(x, pair, pair)", IMAGE),
    "RMSNormalization": ("y = RMSNormalization(x, six)", TOKENS),
    "LpNormalization": ("y = LpNormalization(x)", TOKENS),
    "RNN": ("y = RNN<hidden_size=2>(x, w1, r1, b1)", SEQUENCE),
    "GRU": ("y = GRU<hidden_size=2>(x, w3, r3, b3)", SEQUENCE),
    "GRU of PyTorch": ('y = GRU<hidden_size=2, linear_before_reset=1>(x, w3, r3, b3, "", state)', SEQUENCE),
    "LSTM": ("y = LSTM<hidden_size=2>(x, w4, r4, b4)", SEQUENCE),
    "LSTM with peepholes": ('y = LSTM<hidden_size=2>(x, w4, r4, b4, "", state, state, peeps)', SEQUENCE),
    "written-out attention": (SCORES + "p = Softmax(s) y = MatMul(p, x)", HEADS),
    "added mask": (SCORES + "h = Add(s, mask) p = Softmax(h) y = MatMul(p, x)", HEADS),
    "chosen mask": (SCORES + "h = Where(seen, s, never) p = Softmax(h) y = MatMul(p, x)", HEADS),
    "Attention": ("y = Attention(x, x, x)", HEADS),
    "causal Attention": ("y = Attention<is_causal=1, scale=0.3, softcap=2.0>(x, x, x)", HEADS),
    "masked Attention": ("y = Attention(x, x, x, seen)", HEADS),
    "RotaryEmbedding": ("y = RotaryEmbedding(x, turns, turns)", HEADS),
    "Gemm of two tensors": ("y = Gemm<transB=1, alpha=0.3>(x, x, pair)", ROWS),
    "Where": ("c = Greater(x, third) e = Tanh(x) y = Where(c, x, e)", ROWS),
    "logic": (
        "a = LessOrEqual(x, six) b = Equal(x, two) n = Not(b) c = And(a, n) d = Or(c, b) e = Xor(d, a) "
        "f = Cast<to=1>(e) g = Cast<to=1>(c) h = Mul(x, g) y = Add(f, h)",
        ROWS,
    ),
    "jumps": ("a = Floor(x) b = Ceil(x) c = Round(x) d = Sign(x) y = Sum(a, b, c, d)", ROWS),
    "computed constant": ("c = Tanh(six) p = Mul(x, c) y = MatMul(p, c)", ROWS),
    "varying Clip": ("m = ReduceMean<keepdims=0>(x) y = Clip(x, m)", ROWS),
    "varying PRelu": ("s = Sigmoid(x) y = PRelu(x, s)", ROWS),
    "quotients": ("e = Abs(x) d = Add(e, third) r = Reciprocal(d) q = Div(x, d) y = Add(q, r)", ROWS),
    "norms": ("a = ReduceL2(x) b = ReduceSumSquare(x) y = Add(a, b)", ROWS),
    "moves": ("a = Trilu(x) y = ai.onnx.ml.ArrayFeatureExtractor(a, first)", ROWS),
    "If": (
        "y = If<then_branch=a () => (float t) {t = Tanh(x)}, else_branch=b () => (float e) {e = Neg(x)}>(yes)",
        ROWS,
    ),
    "Loop": (
        "y = Loop<body=b (int64 i, bool c, float[2,6] h) => (bool d, float[2,6] g) "
        "{d = Identity(c) g = Mul(h, third)}>(thrice, yes, x)",
        ROWS,
    ),
    "Scaler": ("y = ai.onnx.ml.Scaler<offset=[30.1], scale=[0.7]>(x)", ROWS),
    "Imputer": ("y = ai.onnx.ml.Imputer<imputed_value_floats=[0.7], replaced_value_float=2.0>(x)", ROWS),
    "LinearRegressor": (f"y = ai.onnx.ml.LinearRegressor<{LINEAR}, targets=2>(x)", ROWS),
    **{kind: (CLASSIFIER.format(kind), ROWS) for kind in ("LOGISTIC", "SOFTMAX")},
    **{norm: (f'y = ai.onnx.ml.Normalizer<norm="{norm}">(x)', ROWS) for norm in ("L1", "L2", "MAX")},
    **{name: (f"y = {name}(x)", ROWS) for name in ("HardSwish", "Celu<alpha=0.7>", "Swish<alpha=1.7>")},
}
CONSTANTS = {
    **{f"w{gates}": weights(1, 2 * gates, 4) for gates in (1, 3, 4)},
    **{f"r{gates}": weights(1, 2 * gates, 2) for gates in (1, 3, 4)},
    **{f"b{gates}": weights(1, 4 * gates) for gates in (1, 3, 4)},
    "six": weights(6),
    "pair": weights(2),
    "state": weights(1, 1, 2),
    "peeps": weights(1, 6),
    "last": [-1],
    "first": [0],
    "two": 2.0,
    "third": 1 / 3,
    "small": 1e-5,
    "never": -np.inf,
    "yes": True,
    "thrice": 3,
    "turns": weights(1, 3, 1),
    "large": 1e30,
    "always": np.inf,
    "seen": np.tri(3, dtype=bool),
    "mask": np.triu(np.full((3, 3), -np.inf, np.float32), 1),
}


def network_of(body, shape):
    used = {name: value for name, value in CONSTANTS.items() if name in body}
    return read_network(build(body, f"float{list(shape)} x", opset=24, **used))


def at_points(network, points):
    return enclose(network._deployment.graph, Interval.point(points))


@pytest.mark.parametrize("name", CASES)
def test_onnxruntime_stays_within_the_bounds(name):
    """Some of the inputs have a mean that is far larger than their spread."""
    network, rng = network_of(*CASES[name]), np.random.default_rng(0)
    assert not isinstance(network._deployment.graph, str), network._deployment.graph
    points = rng.standard_normal((60, network.input_size)) * 10 ** rng.uniform(-1, 0.5, (60, 1))
    points[30:] += 10 ** rng.uniform(0, 4, (30, 1))
    bounds, real = at_points(network, points), network(points)
    assert (bounds.contains(network._runtime.run(points)) | np.isinf(bounds.magnitude)).all()
    assert np.median(bounds.upper - bounds.lower, axis=1)[:30].max() < 0.01
    np.testing.assert_allclose(network._deployment.graph(points), real, rtol=1e-6, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_every_analysis_holds_the_runs_of_onnxruntime(name):
    network, rng = network_of(*CASES[name]), np.random.default_rng(1)
    for mean, reach in ((0, 0), (0, 0.1), (30, 1e-5)):
        centre = mean + rng.standard_normal(network.input_size)
        points = centre + reach * rng.uniform(-1, 1, (4, len(centre)))
        assert_within(network, Interval(centre - reach, centre + reach), points, network._runtime.run(points))


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("width", [2, 48])
def test_each_formula_for_the_variance_stays_within_the_bounds(formula, width):
    rng = np.random.default_rng(width)
    model = typed(
        "y = LayerNormalization(x, g, b)", "float32", (1, width), g=weights(width), b=weights(width)
    )
    points = rng.standard_normal((8, width)) + np.geomspace(0.1, 3000, 8)[:, None]
    bounds = executions(with_relus(read_network(model)._deployment.graph), points)
    runs = np.array([Execution(model, "float32", rng, formula)(x[None]) for x in points])
    assert (bounds.contains(runs) | np.isinf(bounds.magnitude)).all()
    assert np.isfinite(bounds.magnitude[:3]).all()
    assert np.isinf(bounds.magnitude[-1]).all()


def test_a_written_out_normalisation_allows_for_the_kernel_that_replaces_it():
    point = 1e4 + weights(1, 12).astype(float)
    assert np.isinf(at_points(network_of(WRITTEN_OUT, TOKENS), point).magnitude).all()


def test_a_scalar_that_is_moved_behind_a_product_may_overflow():
    body = "q = Div(x, large) k = Transpose(x) y = MatMul(q, k)"
    assert np.isinf(at_points(network_of(body, (1, 2)), np.full((1, 2), 1e20)).magnitude).all()


def test_a_mask_does_not_hide_an_overflow():
    model = build(
        "s = Mul(x, w) h = Add(s, m) y = Softmax(h)", "float[1,2] x", w=[1.0, 1e30], m=[0.0, -np.inf]
    )
    assert np.isinf(at_points(read_network(model), np.full((1, 2), 1e10)).magnitude).all()


def test_the_magnitude_of_a_computed_sigmoid_is_not_the_sigmoid():
    """A runtime may return -u for a sigmoid that is nearly 0."""
    network = read_network(
        build("z = MatMul(x, w) s = Sigmoid(z) a = Abs(s) y = Sub(a, s)", "float[1,1] x", w=[[1.0, -1.0]])
    )
    bounds = executions(with_relus(network._deployment.graph), np.full((1, 1), 30.0))
    assert bounds.upper[0, 1] > 2 * Format.of("float32").unit


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("p = Mul(x, large) c = Less(p, always) f = Cast<to=1>(c) y = Add(x, f)", "Less (its result hides"),
        ("p = Mul(x, large) c = IsInf(p) y = Where(c, two, x)", "IsInf"),
        ("c = Tanh(third) y = Mul(x, c)", "Mul (by a constant"),
        ("a = Abs(x) y = Pow(a, third)", "Pow (its exponent)"),
        ("s = ReduceSum(x, first) y = LayerNormalization(x, s)", "LayerNormalization"),
        ("n, y = LayerNormalization(x, six)", "LayerNormalization (its output"),
        ("q = QuantizeLinear(x, third) y = DequantizeLinear(q, third)", "QuantizeLinear"),
    ],
)
def test_what_has_no_model_of_rounding_is_named(body, named):
    assert named in network_of(body, ROWS)._deployment.graph


@pytest.mark.parametrize("exponent", POWER_ERRORS)
def test_onnxruntime_keeps_the_errors_allowed_in_powers(exponent):
    x = np.exp(np.random.default_rng(0).uniform(-25, 25, 20_000)).astype(np.float32)
    own = {0.5: "y = Sqrt(x)", -1: "y = Reciprocal(x)", -0.5: "r = Sqrt(x) y = Reciprocal(r)"}
    for body in {"y = Pow(x, e)", own.get(exponent, "y = Pow(x, e)")}:
        (y,) = session_of(build(body, "float[20000] x", e=exponent)).run(None, {"x": x})
        error = np.abs(y / x.astype(float) ** exponent - 1).max()
        assert error < 0.6 * POWER_ERRORS[exponent] * Format.of("float32").unit


@pytest.mark.parametrize(
    ("call", "gates", "function"),
    [
        ('y = RNN<hidden_size=1, activations=["Sigmoid"]>', [1], "sigmoid"),
        ("y = RNN<hidden_size=1>", [1], "tanh"),
        ('y = GRU<hidden_size=1, activations=["Relu", "Sigmoid"]>', [0, 0, 1], "sigmoid"),
        ('y = GRU<hidden_size=1, activations=["Relu", "Tanh"]>', [0, 0, 1], "tanh"),
        ('y = LSTM<hidden_size=1, activations=["Relu", "Sigmoid", "Relu"]>', [0, 0, 0, 1], "sigmoid"),
        ('y = LSTM<hidden_size=1, activations=["Relu", "Tanh", "Relu"]>', [0, 0, 0, 1], "tanh"),
    ],
)
def test_recurrent_kernels_keep_the_errors_of_their_activations(call, gates, function):
    """They have their own approximations. The other gates are exactly 0 or 1 here, so the result is the activation."""
    x, w = np.linspace(-25, 25, 20_000, dtype=np.float32), np.float32(gates).reshape(1, -1, 1)
    is_lstm = "LSTM" in call
    bias = np.float32([[is_lstm and not gate for gate in gates] + [0] * len(gates)])
    model = build(f"{call}(x, w, r, b)", "float[1,20000,1] x", w=w, r=0 * w, b=bias)
    (y,) = session_of(model).run(None, {"x": x.reshape(1, -1, 1)})
    exact = {"sigmoid": special.expit, "tanh": np.tanh}[function](x.astype(float))
    error = np.abs(y.ravel() - (np.maximum(exact, 0) if is_lstm else exact)).max()
    assert error < 0.7 * SMOOTH_ERRORS[function].absolute * Format.of("float32").unit
