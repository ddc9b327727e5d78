"""Gradients against finite differences, and the search that follows them."""

import numpy as np
import pytest

import verifier
from tests.models import chain, spike
from tests.reference import CONTINUOUS, evaluate, random_graph
from tests.verifier.search.slopes.rare.questions import NORMS, orthonormal, question, ramps
from verifier.engine.gradients import Smoothed
from verifier.search.slopes.rare.climbing import steepest_slope


@pytest.mark.parametrize("kind", CONTINUOUS)
@pytest.mark.parametrize("temperature", [0.0, 0.3])
def test_gradients_agree_with_finite_differences(kind, temperature):
    rng = np.random.default_rng(CONTINUOUS.index(kind))
    graph = random_graph(rng, [kind, "residual"])
    network, points, weights = Smoothed(graph, np.ones(3)), rng.normal(size=(4, 3)), rng.normal(size=(4, 2))
    outputs, gradient = network(points, temperature)

    def values(rows):
        return (
            network(rows, temperature).outputs
            if temperature
            else np.array([evaluate(graph, x) for x in rows])
        )

    np.testing.assert_allclose(outputs, values(points).astype(float), atol=1e-6)
    for step, found in zip(1e-4 * np.eye(3), gradient(weights).T, strict=True):
        rise = ((values(points + step) - values(points - step)) * weights).sum(axis=1).astype(float)
        np.testing.assert_allclose(found, rise / 2e-4, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("inputs", [verifier.Uniform(0, 1), verifier.Data(np.full((2, 40), 0.5))])
def test_the_steepest_slope_of_a_linear_map_is_its_norm(norm, inputs):
    weights = np.random.default_rng(1).normal(size=(3, 40))
    units = np.linspace(0.5, 2, 40)
    asked = question(chain((weights, np.zeros(3)), dtype=np.float64), inputs, norm=norm, units=units)
    assert steepest_slope(asked, 0.01).slope == pytest.approx(
        np.linalg.norm(weights * units, float(norm)), 1e-3
    )


def test_the_climb_crosses_a_plateau_in_a_thousand_inputs():
    normal = orthonormal(1, 1000)
    slope, point = steepest_slope(question(ramps(normal, 9, 7.0), verifier.Normal(0, 1), norm="2"), 0.01)
    assert slope == pytest.approx(7)
    assert normal[0] @ point > 9


@pytest.mark.parametrize(("size", "norm"), [(8, "inf"), (12, "2"), (20, "1")])
def test_a_needle_is_found(size, norm):
    centre = np.random.default_rng(size).uniform(0.2, 0.8, size)
    result = verifier.verify(spike(centre, 1e-3, 100), k=50, delta=1e-4, eps=0, norm=norm)
    assert (result.verdict, result.evidence) == ("violated", "proof")
    assert np.abs(result.counterexample.x - centre).sum() < 4e-3


def test_a_steep_place_off_a_data_row_is_found():
    normal = orthonormal(1, 300)
    inputs = verifier.Data(np.zeros((1, 300)))
    result = verifier.verify(ramps(normal, 0.9, 100.0), inputs=inputs, k=5, delta=1, eps=0, norm="2")
    assert (result.verdict, result.evidence) == ("violated", "proof")
