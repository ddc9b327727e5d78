"""Points drawn into SIMD lanes, and the program that runs on them, against NumPy."""

import numpy as np
import pytest
from scipy import stats

from domains.interval import Interval
from frontends.ir import INPUT, Affine, Builder, Dense, Hinge, Maximum
from tests.reference import random_image_graph
from verifier.engine.kernels.assembly import assembled, needed_slots
from verifier.engine.kernels.box_draws import BoxDraws


def every_point(draws, most=7):
    return np.concatenate([points for _, points in draws.points(np.ones(len(draws.chosen), bool), most)])


def pooled(rng):
    """Overlapping pools that leave some neurons out, then layers that are wide and mostly off."""
    builder = Builder((130,))
    value = builder.add(Affine((Dense(rng.normal(size=(301, 130))),), rng.normal(size=301)), INPUT)
    value = builder.add(Maximum(rng.integers(301, size=(150, 4))), builder.add(Hinge.relu(301), value))
    value = builder.add(Affine((Dense(rng.normal(size=(41, 150))),), np.full(41, -60.0)), value)
    value = builder.add(Hinge.relu(41), value)
    return builder.graph(builder.add(Affine((Dense(rng.normal(size=(3, 41))),), np.zeros(3)), value))


@pytest.mark.parametrize("inputs", [1, 3, 130, 2500])
def test_points_are_independent_and_uniform_on_their_boxes(inputs):
    rng = np.random.default_rng(inputs)
    corners, sides = rng.normal(size=(4, inputs)), rng.uniform(0.5, 2, (4, inputs))
    chosen = rng.integers(4, size=30_000 // inputs + 3)
    draws = BoxDraws.of(Interval(corners, corners + sides), chosen, corners, np.ones(inputs), rng)
    points = every_point(draws, 1000)
    shares = ((points - corners[chosen]) / sides[chosen]).ravel()
    assert 0 <= shares.min() <= shares.max() <= 1
    assert stats.kstest(shares, "uniform").pvalue > 1e-4
    assert len(np.unique(shares.round(13))) == len(shares)  # no random number serves twice
    wanted = rng.random(len(chosen)) < 0.2
    places, again = map(np.concatenate, zip(*draws.points(wanted, 300), strict=True))
    np.testing.assert_array_equal(places, np.flatnonzero(wanted))
    np.testing.assert_array_equal(again, points[wanted])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("build", [pooled, random_image_graph])
def test_skipping_the_neurons_that_cannot_matter_changes_no_output(build, seed):
    rng = np.random.default_rng(seed)
    graph = build(rng)
    centres, units = rng.normal(size=(5, graph.input_size)), rng.uniform(0.1, 10, graph.input_size)
    boxes = Interval.around(centres, np.array([[0], [1e-3], [0.01], [0.03], [0.1]]))
    draws = BoxDraws.of(boxes, np.arange(5).repeat([3, 40, 1, 20, 37]), centres, units, rng)
    program, points, needed = assembled(graph), every_point(draws), needed_slots(graph, boxes)
    assert needed.shape[1] == program.slots
    outputs, lengths, work = program.on_draws(draws, needed)
    unskipped, _, more_work = program.on_draws(draws, needed[:, :0])
    np.testing.assert_array_equal(outputs, unskipped)
    np.testing.assert_allclose(outputs, graph(points), rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(
        lengths, np.abs((points - centres[draws.chosen]) / units).max(axis=1), rtol=1e-15
    )
    assert work < more_work
