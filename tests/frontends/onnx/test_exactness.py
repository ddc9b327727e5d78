"""The IR keeps the stored constants, and is as short as that allows."""

from fractions import Fraction

import numpy as np
import pytest

from frontends.ir import Affine, Scale
from frontends.onnx import read_network
from frontends.onnx.exact import exact_product, exact_quotient, exact_sum
from tests.frontends.onnx.models import build, outline, read_faithfully, weights

rational = np.vectorize(lambda number: Fraction(float(number)), otypes=[object])


def evaluate_exactly(network, rows):
    def affine(node, *sources):
        terms = zip(node.operators, sources, strict=True)
        return sum(operator.map(rational)(source) for operator, source in terms) + rational(node.bias)

    def scale(node, source):
        return source * rational(node.numerator) / rational(node.denominator)

    return network._graph.forward(rational(rows), {Affine: affine, Scale: scale})


@pytest.mark.parametrize(
    ("function", "truth"),
    [
        (exact_sum, Fraction.__add__),
        (exact_product, Fraction.__mul__),
        (exact_quotient, Fraction.__truediv__),
    ],
)
def test_exact_arithmetic_answers_exactly_when_float64_can(function, truth):
    generator, answered = np.random.default_rng(0), 0
    for _ in range(2000):
        bits = generator.integers(1, 54, 2)
        a, b = (
            generator.integers(1, 2**bits)
            * generator.choice([-1, 1], 2)
            * 2.0 ** generator.integers(-9, 9, 2)
        )
        result, true = function(np.array(a), np.array(b)), truth(Fraction(a), Fraction(b))
        assert (result is not None) == (float(true) == true)
        assert result is None or Fraction(float(result)) == true
        answered += result is not None
    assert 20 < answered < 1980


@pytest.mark.parametrize(("a", "b"), [(1e-200, 1e-200), (1e200, 1e200), (np.inf, 1), (np.nan, 1)])
def test_a_product_that_underflows_or_overflows_is_declined(a, b):
    assert exact_product(np.array(a), np.array(b, dtype=float)) is None


@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_a_chain_of_affine_layers_rounds_no_constant(kind, dtype):
    w, b, m, d, c, v = (weights(*s, seed=i, dtype=dtype) for i, s in enumerate([(4, 3), *[(3,)] * 4, (3, 2)]))
    c *= dtype(1e-20)
    body = """g = Gemm<alpha=0.3, beta=0.7>(x, w, b) p = Mul(g, m) q = Mul(m, p) s = Add(q, c) r = Div(s, d)
              t = MatMul(r, v) u = Mean(t, t, t) y = Sub(u, one)"""
    model = build(body, f"{kind}[N,4] x", f"{kind} y", w=w, b=b, m=m, d=d, c=c, v=v, one=dtype(1))
    if kind == "double":  # onnxruntime has no Mean of doubles
        model.graph.node[-2].op_type, model.graph.node[-2].input[:] = "Identity", ["t"]
    x, w, b, m, d, c, v = map(rational, (weights(3, 4), w, b, m, d, c, v))
    alpha, beta = rational(np.float32([0.3, 0.7]))
    expected = ((alpha * (x @ w) + beta * b) * m * m + c) / d @ v - 1
    assert np.array_equal(evaluate_exactly(read_faithfully(model), x), expected)


def test_an_exact_product_of_constants_is_not_rounded_to_float32():
    a, b = weights(4), weights(4, seed=1)
    network = read_faithfully(build("p = Mul(a, b) w = Cast<to=1>(p) y = Mul(x, w)", a=a, b=b))
    assert np.array_equal(evaluate_exactly(network, np.ones((1, 4)))[0], rational(a) * rational(b))


@pytest.mark.parametrize(
    "constant", ["w = Sqrt(a)", "w = Div(b, a)", "r = Reciprocal(a) n = Neg(r) w = Abs(n)"]
)
def test_a_filter_that_is_computed_with_rounding_stays_outside(constant):
    network = read_network(build(f"{constant} y = Conv(x, w)", "float[N,1,4] x", a=[[[3.0]]], b=1.0))
    assert network._unsupported == ("Conv (the constant 'w' is computed with rounding)",)


def test_a_range_is_a_weight_only_if_its_steps_are_exact():
    def with_step(step):
        ends = {"start": np.float64(0), "limit": np.float64(1), "step": np.float64(step)}
        return build("w = Range(start, limit, step) y = Mul(x, w)", "double[N,4] x", "double y", **ends)

    assert read_network(with_step(0.25))._unsupported == ()
    assert read_network(with_step(0.3))._unsupported == ("Mul (the constant 'w' is computed with rounding)",)


def test_a_rounded_constant_may_decide_a_shape():
    body = "q = Div(a, b) f = Floor(q) n = Cast<to=7>(f) s = Concat<axis=0>(n, n) y = Reshape(x, s)"
    assert read_faithfully(build(body, a=[7.0], b=[3.0])).outputs[0].shape == (2, 2)


def test_batch_normalization_keeps_its_statistics():
    s, v = weights(4), weights(4, seed=1) ** 2
    model = build("y = BatchNormalization<epsilon=0.001>(x, s, zero, zero, v)", s=s, v=v, zero=[0.0] * 4)
    (step,) = read_faithfully(model)._graph.steps
    assert np.array_equal([step.node.numerator, step.node.variance], [s, v])
    assert step.node.epsilon == float(np.float32(0.001))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = Identity(x) b = Flatten(a) c = Cast<to=1>(b) d = Dropout(c) y = Add(d, zero)", ""),
        ("a = Transpose(x) b = Gather(a, order) c = Gather(b, order) y = Transpose(c)", "Gather"),
        ("a = MatMul(x, w) b = Add(a, v) y = Relu(b)", "Dense Hinge"),
        ("a = MatMul(x, w) b = Mul(a, v) y = Neg(b)", "Dense"),
        ("a = Gather<axis=1>(x, order) y = MatMul(a, w)", "Dense"),
        ("a = MatMul(x, w) y = Gather<axis=1>(a, order)", "Dense"),
        ("a = MatMul(x, w) b = Add(a, v) y = Add(b, x)", "Dense+Diagonal"),
        (
            "a = MatMul(x, w) b = Add(a, v) r = Relu(b) y = Sub(r, a)",
            "Dense Diagonal Hinge Diagonal+Diagonal",
        ),
        ("a = MatMul(x, w) y = MatMul(a, w)", "Dense Dense"),
        ("y = Div(x, v)", "Scale"),
        ("y = Div(x, four)", "Diagonal"),
        ("y = Clip(x, bottom, four)", "Hinge"),
        ("a = Reshape(x, square) b = Transpose(a) r = Relu(b) y = Transpose(r)", "Hinge"),
    ],
)
def test_the_graph_is_short(body, expected):
    constants = {"w": weights(4, 4), "v": weights(4), "order": [2, 0, 3, 1], "square": [2, 2]}
    assert outline(read_faithfully(build(body, zero=0.0, four=4.0, bottom=-np.inf, **constants))) == expected


def test_a_factor_that_varies_over_positions_stays_out_of_a_convolution():
    body, constants = "c = Conv(x, w) y = Mul(c, f)", {"w": weights(2, 1, 2)}
    by_filter, by_position = (
        build(body, "float[1,1,3] x", f=f, **constants) for f in (weights(2, 1), weights(2))
    )
    assert outline(read_faithfully(by_filter)) == "Convolution"
    assert outline(read_faithfully(by_position)) == "Convolution Diagonal"


def test_steps_carry_the_names_of_the_tensors():
    model = build("a = MatMul(x, w) b = Add(a, v) r = Relu(b) y = Identity(r)", w=weights(4, 2), v=weights(2))
    assert [step.name for step in read_network(model)._graph.steps] == ["b", "r"]
