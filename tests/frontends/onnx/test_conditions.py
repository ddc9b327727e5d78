"""Comparisons, Where, masks and constants that folding would round, as exporters write them."""

import numpy as np
import pytest

import verifier
from frontends.ir import Product, Smooth, Staircase
from frontends.onnx import read_network
from tests.frontends.onnx.models import build, outline, read_faithfully, weights
from tests.reference import mp

NUMBERS = {"zero": 0.0, "one": 1.0, "two": 2.0, "tenth": 0.1, "twenty": 20.0, "huge": -3.4e38, "inf": np.inf}
AROUND = np.array([[0, 1, 2, 20], [-1e-9, 1 + 1e-9, 2 - 1e-9, 20 + 1e-9], [-700, 10, 10.001, 600]])
SOFTPLUS = "s = Softplus(x) c = Greater(x, twenty) y = Where(c, x, s)"
F32 = np.float32


def with_numbers(body, *inputs, **more):
    used = {name: value for name, value in NUMBERS.items() if name in body}
    return build(body, *inputs, opset=20, **used, **more)


def kinds(network):
    return {type(step.node) for step in network._graph.steps}


@pytest.mark.parametrize(
    ("body", "exact", "is_continuous"),
    [
        (
            "c = Greater(x, zero) a = Mul(x, tenth) y = Where(c, x, a)",
            lambda x: np.where(x > 0, x, x * F32(0.1)),
            True,
        ),
        ("c = LessOrEqual(x, two) y = Where(c, x, two)", lambda x: np.minimum(x, 2), True),
        ("c = Less(x, one) d = Not(c) y = Where(d, x, one)", lambda x: np.maximum(x, 1), True),
        ("c = Greater(x, zero) f = Cast<to=1>(c) y = Mul(f, x)", lambda x: np.maximum(x, 0), True),
        ("t = Tanh(x) c = Greater(x, t) y = Where(c, t, x)", lambda x: np.minimum(x, np.tanh(x)), True),
        (
            "c = Greater(x, zero) e = Exp(x) f = Sub(e, one) y = Where(c, x, f)",
            lambda x: np.where(x > 0, x, np.expm1(x)),
            True,
        ),
        ("c = Greater(x, one) g = Log(x) y = Where(c, g, zero)", lambda x: np.log(np.maximum(x, 1)), True),
        ("d = Sub(x, one) c = Less(d, zero) y = Where(c, one, x)", lambda x: np.maximum(x, 1), True),
        ("c = Greater(x, two) y = Where(c, x, one)", lambda x: np.where(x > 2, x, 1), False),
        ("c = GreaterOrEqual(x, two) y = Where(c, x, one)", lambda x: np.where(x >= 2, x, 1), False),
        ("c = Less(x, two) y = Where(c, x, huge)", lambda x: np.where(x < 2, x, F32(-3.4e38)), False),
        (
            "c = Less(x, two) t = Tanh(x) y = Where(c, t, huge)",
            lambda x: np.where(x < 2, np.tanh(x), F32(-3.4e38)),
            False,
        ),
        (
            "c = GreaterOrEqual(x, one) t = Tanh(x) s = Sin(x) y = Where(c, t, s)",
            lambda x: np.where(x >= 1, np.tanh(x), np.sin(x)),
            False,
        ),
        ("c = Equal(x, one) e = Exp(x) y = Where(c, e, x)", lambda x: np.where(x == 1, np.e, x), False),
        (
            "a = Greater(x, zero) b = Less(x, two) c = And(a, b) d = Xor(c, b) e = Or(d, c) y = Cast<to=1>(e)",
            lambda x: x < 2,
            False,
        ),
        ("b = Cast<to=9>(x) i = Cast<to=7>(b) y = Cast<to=1>(i)", lambda x: x != 0, False),
        (SOFTPLUS, lambda x: np.where(x > 20, x, np.logaddexp(0, x)), False),
        (
            "b = Mul(x, two) s = Softplus(b) h = Div(s, two) c = Greater(b, twenty) y = Where(c, x, h)",
            lambda x: np.where(x > 10, x, np.logaddexp(0, 2 * x) / 2),
            False,
        ),
        ("n = IsNaN(x) i = IsInf(x) c = Or(n, i) y = Where(c, inf, x)", lambda x: x, True),
        ("c = Less(x, inf) y = Where(c, x, zero)", lambda x: x, True),
    ],
)
def test_a_choice_is_exact_at_its_threshold_and_has_a_step_only_if_it_jumps(body, exact, is_continuous):
    network = read_faithfully(with_numbers(body))
    np.testing.assert_allclose(network(AROUND), exact(AROUND), rtol=1e-13, atol=1e-13)
    assert (Staircase not in kinds(network)) == is_continuous


def test_a_leaky_relu_written_as_where_is_one_hinge():
    model = with_numbers("c = Greater(x, zero) a = Mul(x, slopes) y = Where(c, x, a)", slopes=weights(4))
    assert outline(read_faithfully(model)) == "Hinge"


@pytest.mark.parametrize("threshold", [[[0.0], [1.0]], [0.0, 1.0]])
def test_a_choice_on_a_view_broadcasts(threshold):
    body = "t = Transpose(x) s = Gather(t, two_rows) c = Greater(s, at) a = Tanh(s) y = Where(c, s, a)"
    read_faithfully(build(body, "float[2,3] x", two_rows=[2, 0], at=threshold))


def test_softplus_written_as_where_is_proved_with_a_tight_constant():
    inputs = verifier.Uniform(-1, 1)
    result = verifier.verify(with_numbers(SOFTPLUS), inputs=inputs, k=0.8, delta=0.01, eps=0, timeout=20)
    assert (result.verdict, result.evidence) == ("holds", "proof")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("g = Log(x) c = IsNaN(g) y = Cast<to=1>(c)", "IsNaN (its input may be undefined)"),
        ("g = Log(x) c = Less(g, inf) y = Cast<to=1>(c)", "Less (its input may be undefined)"),
        (
            "g = Log(x) c = Greater(x, zero) y = Where(c, g, zero)",
            "Where (a branch is undefined at the threshold)",
        ),
        (
            "g = Sqrt(x) a = Abs(x) c = Equal(x, a) y = Where(c, g, zero)",
            "Where (a branch may be undefined where it is not chosen)",
        ),
        (
            "c = Greater(x, zero) i = Cast<to=7>(c) j = Add(i, i) y = Cast<to=1>(j)",
            "Add (of whole numbers)",
        ),
        (
            "c = Greater(x, zero) m = Neg(inf) w = Where(c, x, m) y = Softmax(w)",
            "Where (an infinite constant)",
        ),
    ],
)
def test_what_has_no_real_value_stays_outside(body, reason):
    assert read_network(with_numbers(body))._unsupported == (reason,)


CAUSAL = np.tri(3, dtype=bool)
FILLED = np.where(CAUSAL, 0, -np.inf).astype(F32)


@pytest.mark.parametrize(
    "masking",
    [
        "m = Add(s, filled)",
        "a = Add(filled, s) b = Add(a, filled) m = Cast<to=1>(b)",
        "n = Neg(inf) m = Where(causal, s, n)",
        "n = Neg(inf) b = Where(causal, zero, n) d = Add(b, b) m = Add(s, d)",
        "m = Where(causal, s, huge)",
        "t = Trilu<upper=0>(s) m = Add(t, filled)",
    ],
)
def test_attention_as_torch_writes_it(masking):
    body = f"""
        shape = Shape<start=-1>(x) depth = Cast<to=1>(shape) root = Sqrt(depth) scale = Div(one, root)
        half = Sqrt(scale) k = Transpose<perm=[0,2,1]>(x) qs = Mul(x, half) ks = Mul(k, half) s = MatMul(qs, ks)
        {masking} p = Softmax(m) bad = IsNaN(p) q = Where(bad, zero, p) y = MatMul(q, x)"""
    network = read_faithfully(with_numbers(body, "float[1,3,2] x", causal=CAUSAL, filled=FILLED))
    x = weights(3, 2, dtype=np.float64)
    shares = np.exp(x @ x.T / np.sqrt(2)) * CAUSAL
    np.testing.assert_allclose(network(x[None])[0], (shares @ x / shares.sum(1)[:, None]).ravel(), rtol=1e-13)
    assert not any(isinstance(s.node, Smooth) and s.node.function == "guard" for s in network._graph.steps)
    result = verifier.verify(network, inputs=verifier.Uniform(0.4, 0.5), k=3, delta=0.01, eps=0, timeout=20)
    assert (result.verdict, result.evidence) == ("holds", "proof")


@pytest.mark.parametrize("after", ["y = Exp(m)", "y = ReduceMax(m)", "y = Identity(m)", "y = LogSoftmax(m)"])
def test_minus_infinity_is_never_read_as_a_number(after):
    model = build(f"m = Where(causal, x, fill) {after}", "float[1,3,3] x", causal=CAUSAL, fill=-np.inf)
    assert "an infinite constant" in read_network(model)._unsupported[0]


@pytest.mark.parametrize(
    ("body", "factor", "is_affine"),
    [
        ("r = Sqrt(two) y = Mul(x, r)", mp.sqrt(2), True),
        ("r = Sqrt(two) y = Div(x, r)", 1 / mp.sqrt(2), True),
        ("r = Reciprocal(twenty) y = Mul(r, x)", mp.mpf(1) / 20, True),
        ("r = Sqrt(twenty) s = Reciprocal(r) y = Mul(s, x)", 1 / mp.sqrt(20), True),
        ("r = Sqrt(two) s = Add(r, one) y = Mul(x, s)", 1 + mp.sqrt(2), False),
        ("r = Div(two, twenty) s = Exp(r) y = Mul(x, s)", mp.exp(mp.mpf(1) / 10), False),
    ],
)
def test_a_factor_that_folding_would_round_is_computed_in_the_ir(body, factor, is_affine):
    network = read_faithfully(with_numbers(body))
    np.testing.assert_allclose(network(np.ones((1, 4))), float(factor), rtol=1e-15)
    assert (Product not in kinds(network)) == is_affine
