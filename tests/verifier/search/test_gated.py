"""Sampling networks whose rounding error has no useful bound on a whole box: recurrent, normalised and quantized."""

import numpy as np
import pytest

import verifier
from domains.interval import Interval
from tests.frontends.onnx.models import build, weights
from verifier.engine.evaluation import Evaluator

STEPS, HIDDEN = 16, 4
SUPPORT = Interval(np.full(2 * STEPS, -3.0), np.full(2 * STEPS, 3.0))


def lstm():
    body = "s = Transpose <perm = [1, 0, 2]> (x) all, h = LSTM <hidden_size = 4> (s, w, r) y = Flatten (h)"
    gates = {"w": weights(1, 4 * HIDDEN, 2), "r": weights(1, 4 * HIDDEN, HIDDEN) / 2}
    return verifier.load(build(body, f"float[1,{STEPS},2] x", **gates))


def rows(count):
    return np.random.default_rng(0).normal(0, 0.5, (count, 2 * STEPS))


@pytest.mark.parametrize("compiled", [False, True])
def test_running_errors_replace_a_vague_bound(compiled):
    graph = lstm()._graph
    assert Evaluator(graph, SUPPORT).is_vague
    evaluator = Evaluator(graph, SUPPORT, lambda: rows(64))
    if compiled:
        evaluator.compile()
    outputs, error = evaluator(points := rows(200)), evaluator.error(points)
    assert not evaluator.is_vague
    assert error.max() < 1e-4
    assert (abs(outputs - graph(points)) <= error).all()


@pytest.mark.parametrize("compiled", [False, True])
def test_an_input_that_errs_more_than_typical_ones_has_no_outputs(compiled):
    evaluator = Evaluator(lstm()._graph, SUPPORT, lambda: rows(64))
    if compiled:
        evaluator.compile()
    cancelling = np.tile([1e12, -1e12] * weights(1, 4 * HIDDEN, 2)[0, 0, ::-1], STEPS)
    assert np.isnan(evaluator(np.array([rows(1)[0], cancelling]))).all(axis=1).tolist() == [False, True]


def test_a_recurrent_network_is_sampled_as_the_real_function():
    ask = {"inputs": verifier.Data(rows(20)), "delta": 0.05, "method": "sampling"}
    holds = verifier.verify(lstm(), k=50, eps=1e-3, **ask)
    assert (holds.verdict, holds.function, holds.work.doubtful) == ("holds", "real", 0)
    assert verifier.verify(lstm(), k=0.1, eps=1e-3, **ask).verdict == "violated"


def test_a_quantized_network_is_sampled_as_the_file_unless_the_real_function_is_asked_for():
    body = "q = QuantizeLinear(x, s) d = DequantizeLinear(q, s) m = MatMul(d, w) y = Relu(m)"
    network = verifier.load(build(body, "float[N,32] x", s=1 / 64, w=weights(32, 2) / 8))
    ask = {"inputs": verifier.Data(abs(rows(20))), "delta": 0.05, "k": 5, "eps": 1e-4, "method": "sampling"}
    found = verifier.verify(network, **ask)
    assert (found.verdict, found.function) == ("holds", "file")
    assert "quicker to sample" in found.notes[0]
    real = verifier.verify(network, arithmetic="real", **ask)
    assert (real.verdict, real.function, real.work.doubtful) == ("holds", "real", 0)
