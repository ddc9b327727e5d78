"""Where rounding has no bound, a step that it swallows or magnifies must never decide a verdict."""

import numpy as np
import pytest
from scipy import special

import verifier
from frontends.onnx import finest
from frontends.onnx.sessions import RuntimeFailureError
from tests.frontends.onnx.models import build, weights
from tests.models import chain
from verifier.distributions.law import Closeness
from verifier.robustness.lipschitz.judge import RatioJudge
from verifier.robustness.lipschitz.question import Lipschitz

# Each has slope 1 at 0. LRN with alpha = 0 is the identity, and runs in float32 only.
ENDINGS = {
    "Atan": "y = Atan(t)",
    "Sinh": "y = Sinh(t)",
    "LRN": "r = Reshape(t, image) n = LRN<size=1, alpha=1e-30>(r) y = Flatten(n)",
}


def line(body, **constants):
    return build(body, "float[N,1] x", image=[-1, 1, 1, 1], **constants)


def rulings(model, k, delta, low=0.0, high=1.0):
    """On 200 pairs of a model of one input."""
    law = verifier.Uniform(low, high)._pair_law(Closeness(delta, "inf", np.ones(1), np.zeros(1, bool)))
    pairs = law.draw_anywhere(200, np.random.default_rng(0))
    return RatioJudge(Lipschitz(verifier.load(model), law, 0.1, k, np.ones(1)))(pairs.x, pairs.x_prime)


def none_is_safe(found):
    return (found.violates | found.doubtful).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_step_below_the_spacing_of_a_large_input_counts(seed):
    body = "a = MatMul(x, first) s = Sub(a, knee) r = Relu(s) h = Mul(r, five) b = MatMul(x, second) "
    constants = {"first": [[1.0], [0.0]], "second": [[0.0], [0.1]], "knee": 100090.0, "five": 5.0}
    model = build(body + "t = Atan(b) y = Add(h, t)", "float[N,2] x", **constants)
    inputs = verifier.Uniform([1e5, 0], [100100, 1])
    result = verifier.verify(model, eps=0.05, k=1, delta=1e-3, inputs=inputs, seed=seed)
    assert result.verdict == "violated"
    assert result.probability.lower <= 0.09 <= result.probability.upper
    assert result.counterexample.ratio > 1


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
@pytest.mark.parametrize(("k", "delta", "verdict"), [(0.5, 1e-6, "violated"), (1.5, 1e-4, "holds")])
def test_a_staircase_of_float32_is_not_the_function(ending, k, delta, verdict):
    model = line(f"a = Add(x, up) t = Sub(a, down) {ending}", up=1000.0, down=1000.5)
    assert verifier.verify(model, eps=0.1, k=k, delta=delta).verdict == verdict


SWALLOWED = {
    "float64": "a = Add(x, huge) t = Sub(a, huge) y = Sin(t)",
    "behind a ReLU": "a = Add(x, huge) t = Sub(a, huge) r = Relu(t) y = Sin(r)",
    "in one node": "n = Neg(huge) t = Sum(x, huge, n) y = Sin(t)",
    "float32 node": f"t = Add(x, large) {ENDINGS['LRN'].replace('y =', 'f =')} y = Sub(f, large)",
    "underflow": f"s = Mul(x, small) t = Mul(s, small) {ENDINGS['LRN'].replace('y =', 'f =')} "
    "g = Div(f, small) y = Div(g, small)",
    "branch": """s = ReduceSum<keepdims=0>(x) c = Less(s, huge) y = If(c) <
        then_branch = a () => (float[N,1] u) { p = Add(x, large) q = Sub(p, large) u = Atan(q) },
        else_branch = b () => (float[N,1] v) { v = Neg(x) }>""",
}


@pytest.mark.parametrize("body", SWALLOWED.values(), ids=SWALLOWED)
def test_rounding_that_no_precision_avoids_leaves_pairs_in_doubt(body):
    model = line(body, huge=1e30, large=1000.0, small=1e-30)
    assert none_is_safe(rulings(model, 0.3, 1e-6))
    assert not rulings(model, 1.5, 1e-4).violates.any()


def test_a_graph_that_cannot_run_node_by_node_is_judged_as_one_node(monkeypatch):
    def refuse(*_):
        raise RuntimeFailureError

    monkeypatch.setattr(finest, "Stepwise", refuse)
    model = line("a = Add(x, up) t = Sub(a, down) y = Atan(t)", up=1000.0, down=1000.5)
    assert none_is_safe(rulings(model, 0.5, 1e-6))
    assert rulings(model, 0.5, 0.1).violates.mean() > 0.8


def test_a_whole_number_that_is_only_moved_stays_whole():
    model = line("f = Floor(x) i = Cast<to=7>(f) g = Cast<to=1>(i) y = Add(g, x)")
    assert not rulings(model, 2, 1e-3, 2.1, 2.9).doubtful.any()


def test_nodes_without_a_float64_kernel_leave_the_rest_in_float64():
    w, rows = weights(4, 4), weights(6, 4).astype(np.float64) / 3
    network = verifier.load(build("h = MatMul(x, w) y = Erf(h)", w=w))
    np.testing.assert_allclose(network(rows), special.erf(rows @ w), rtol=1e-13)


def test_a_reading_is_kept_where_only_the_rounding_of_float32_disagrees():
    model = line("t = Tanh(x) a = Add(t, large) s = Sub(a, large) y = Relu(s)", large=1e8)
    assert verifier.load(model)._unsupported == ()


def test_a_reading_that_float64_cannot_confirm_leaves_pairs_in_doubt():
    model = line("t = Tanh(x) a = Add(t, huge) s = Sub(a, huge) y = Relu(s)", huge=1e17)
    assert none_is_safe(rulings(model, 0.1, 0.1))


def test_outputs_that_underflow_are_not_taken_for_equal():
    assert none_is_safe(rulings(chain(([[1.0]], [-800.0]), "Sigmoid"), 0, 0.1))
    layers = [layer for w in (1e-200, 1e-200, 1e200, 1e201) for layer in (([[w]], [0.0]), "Relu")]
    assert none_is_safe(rulings(chain(([[1.0]], [0.0]), "Tanh", *layers, dtype=np.float64), 1, 0.1))
