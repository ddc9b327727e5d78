"""A function that is undefined on part of a box is never proved there, even if a later node bounds it again."""

import numpy as np
import pytest

import verifier
from frontends.ir.definedness import doubtful
from frontends.onnx import read_network
from tests.frontends.onnx.models import build

NUMBERS = {"zero": 0.0, "one": 1.0, "minus": -1.0, "two": 2.0}
HIDDEN = {
    "tanh of log": "g = Log(x) t = Tanh(g)",
    "clipped reciprocal": "g = Reciprocal(x) t = Clip(g, minus, one)",
    "root times zero": "g = Sqrt(x) t = Mul(g, zero)",
    "compared log": "g = Log(x) c = Greater(g, two) t = Cast<to=1>(c)",
}
GOOD, BAD, BARELY_BAD = (0.5, 1.0), (-1.0, 1.0), (0.0, 1.0)


def model(body):
    return build(f"{body} y = Add(t, two)", "float[1,1] x", **NUMBERS)


def answers(body, box, folder, timeout):
    """The verdict and evidence of each command, on a question that holds wherever the model is defined."""
    (low, high), network = box, verifier.load(model(body))
    path, middle = folder / "positive.vnnlib", np.array([[(low + high) / 2]])
    bounds = f"(assert (>= X_0 {low})) (assert (<= X_0 {high})) (assert (<= Y_0 0))"
    path.write_text(f"(declare-const X_0 Real) (declare-const Y_0 Real) {bounds}")
    effort = {"timeout": timeout, "arithmetic": "real", "workers": 1}
    near, label = {"inputs": verifier.Uniform(low, high), "delta": 0.1, **effort}, {"decision": "threshold:0"}
    local = verifier.verify_local(network, middle, delta=(high - low) / 2, **label, **effort)
    results = [
        verifier.verify(network, k=1e6, eps=0, **near),
        verifier.verify(network, property="label", eps=0, **label, **near),
        verifier.verify_global(network, **label, **near),
        verifier.verify_spec(network, path, **effort),
        local,
    ]
    return [result.verdict for result in results]


@pytest.mark.parametrize("body", HIDDEN.values(), ids=HIDDEN)
def test_it_is_proved_where_it_is_defined(body, tmp_path):
    assert answers(body, GOOD, tmp_path, 20) == ["holds"] * 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "box"),
    [*((name, BAD) for name in HIDDEN), ("tanh of log", BARELY_BAD), ("clipped reciprocal", BARELY_BAD)],
)
def test_it_is_never_proved_on_a_box_with_a_bad_input(name, box, tmp_path):
    assert "holds" not in answers(HIDDEN[name], box, tmp_path, 0.5)


@pytest.mark.parametrize("body", HIDDEN.values(), ids=HIDDEN)
def test_it_has_no_value_at_a_bad_input(body):
    assert np.isnan(read_network(model(body))([[0.0 if "Reciprocal" in body else -1.0]])).all()


@pytest.mark.parametrize(
    ("argument", "is_safe"),
    [
        ("s = Mul(x, x) a = Add(s, one)", True),
        ("a = Sigmoid(x)", True),
        ("e = Exp(x) a = Min(e, two)", True),
        ("e = Exp(x) a = Relu(e)", True),
        ("a = Clip(x, one, two)", True),
        ("a = Mul(x, x)", False),
        ("a = Relu(x)", False),
        ("e = Exp(x) a = Min(e, zero)", False),
        ("e = Exp(x) a = Min(e, minus)", False),
        ("e = Exp(x) a = Sub(e, one)", False),
        ("e = Exp(x) a = Floor(e)", False),
        ("e = Exp(x) a = Mul(e, x)", False),
        ("a = LeakyRelu(x)", False),
    ],
)
def test_only_a_plainly_positive_argument_is_spared_the_guard(argument, is_safe):
    assert (not doubtful(read_network(model(f"{argument} t = Log(a)"))._graph)) == is_safe
