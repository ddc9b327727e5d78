"""A violated result says where it fails, and hands over counterexamples."""

import numpy as np
import pytest

import verifier
from tests.models import chain
from verifier.search.hotspots import hotspots


def steep_on(inputs, axis, knee):
    """Output 1 has slope 5 along one input beyond a knee, and output 0 is gentle."""
    first = np.zeros((2, inputs))
    first[0, 0] = first[1, axis] = 1
    return chain((first, [0.0, -knee]), "Relu", (np.diag([0.1, 5.0]), [0.0, 0.0]))


@pytest.mark.parametrize("inputs", [4, 200])
def test_the_range_the_output_and_the_input_that_are_to_blame(inputs):
    failures = verifier.verify(steep_on(inputs, 2, 0.8), eps=0.01, k=1, delta=1e-3).failures
    (spot,) = failures.hotspots
    (found,) = spot.ranges
    assert (found.input, found.low, found.high) == (
        2,
        pytest.approx(0.8, abs=0.02),
        pytest.approx(1, abs=0.02),
    )
    assert (spot.share, spot.mass) == (pytest.approx(1, abs=0.1), pytest.approx(0.2, abs=0.05))
    assert (failures.outputs[0].index, failures.inputs[0].index) == (1, 2)
    assert min(failures.outputs[0].share, failures.inputs[0].share) > 0.99


def test_two_clusters_get_a_box_each():
    rng = np.random.default_rng(0)
    clusters = np.where(rng.random((1000, 1)) < 0.7, 0.0, 0.9) + 0.1 * rng.random((1000, 2))
    found = hotspots(np.hstack([clusters, rng.random((1000, 1))]), rng.random((4000, 3)))
    assert [[(each.input, round(each.low, 1)) for each in spot.ranges] for spot in found] == [
        [(0, 0), (1, 0)],
        [(0, 0.9), (1, 0.9)],
    ]
    assert [spot.share for spot in found] == pytest.approx([0.7, 0.3], abs=0.06)


@pytest.mark.parametrize("count", [30, 100, 1000])
def test_violations_that_lie_everywhere_have_no_hotspot(count):
    rng = np.random.default_rng(count)
    assert not any(hotspots(rng.random((count, 500)), rng.random((2000, 500))) for _ in range(3))


def test_around_data_the_rows_are_named():
    rows = verifier.Data([[0.1, 0.1], [0.1, 0.9], [0.5, 0.5], [0.3, 0.8]])
    failures = verifier.verify(steep_on(2, 1, 0.8), eps=0.01, k=1, delta=0.01, inputs=rows).failures
    assert [each.index for each in failures.rows] == [1, 3]


def test_a_rare_violation_is_placed_by_weighted_draws():
    result = verifier.verify(steep_on(30, 7, 5.0), eps=1e-14, k=1, delta=1e-3, inputs=verifier.Normal(0, 1))
    assert (result.verdict, result.failures.inputs[0].index) == ("violated", 7)


def test_counterexamples_are_distinct_and_all_violate():
    network = verifier.load(steep_on(3, 1, 0.99))
    arrays = verifier.verify(network, eps=0, k=1, delta=1e-3, counterexamples=300).counterexamples
    x, x_prime = arrays["x"], arrays["x_prime"]
    assert np.unique(x, axis=0).shape == (300, 3)
    np.testing.assert_array_equal(arrays["y_prime"], network(x_prime))
    assert (np.abs(arrays["y_prime"] - arrays["y"]).max(axis=1) > np.abs(x_prime - x).max(axis=1)).all()


def test_a_property_that_holds_has_no_failures():
    result = verifier.verify(steep_on(3, 1, 0.99), eps=0.5, k=1, delta=1e-3, counterexamples=10)
    assert (result.failures, result.counterexamples["x"].shape) == (None, (0, 3))
