"""The bounds that the relational properties rest on contain the truth: slopes' signs, twins, shares and trees."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from domains.interval import Interval
from frontends.ir import Affine, Dense, Gather, Graph
from tests import reference
from tests.reference import ALL_KINDS, mp, points_in, random_forest, random_graph
from tests.verifier.checker.test_arithmetic import boxes_of_all_sizes, graphs
from verifier.checker import exact, forests, signs
from verifier.checker.boxes import Boxes
from verifier.checker.graphs import side_by_side, without_maxima
from verifier.checker.laws import Closeness
from verifier.checker.marginals import Independent, Marginal
from verifier.checker.pieces import Pieces
from verifier.checker.rounding import rational
from verifier.checker.shares import Floors, all_positive
from verifier.checker.twins import twins_in

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
LOST = mp.mpf(2) ** -330
"""What the reference itself may lose."""


@pytest.mark.parametrize("kind", ALL_KINDS)
@pytest.mark.slow_except("relu", "trees")
def test_the_slope_of_every_chord_is_within_its_bounds(kind):
    for rng, graph in graphs(kind, 3):
        (lower, upper), plain = boxes_of_all_sizes(rng), without_maxima(graph)
        boxes, direction = Boxes(lower, upper), np.tile([0.0, 1.0, 0.0], (len(lower), 1))
        boxes.run(plain)
        for ranges in (boxes.arguments, signs.by_intervals(plain, lower, upper)):
            for box, *ends in zip(
                map(Interval, lower, upper), *signs.slopes(plain, ranges, (direction, direction)), strict=True
            ):
                for x, other in points_in(rng, box, 6).reshape(-1, 2, 3):
                    if step := mp.mpf(other[1]) - mp.mpf(x[1]):
                        moved = np.where(direction[0], other, x)
                        slope = (reference.evaluate(graph, moved) - reference.evaluate(graph, x)) / step
                        assert (ends[0] <= slope + LOST).all()
                        assert (ends[1] >= slope - LOST).all()


@pytest.mark.parametrize("kind", ALL_KINDS)
@pytest.mark.slow_except("relu")
def test_a_floor_is_below_its_function(kind):
    for rng, graph in graphs(kind, 3):
        lower, upper = boxes_of_all_sizes(rng)
        boxes = Boxes(lower, upper)
        floors = boxes.floors(boxes.run(without_maxima(graph)))
        for low, high, constant, spans in zip(
            lower[1:], upper[1:], *floors.take(slice(1, None)), strict=True
        ):
            for point in points_in(rng, Interval(low, high), 6):
                start, end = reference.precise(low), reference.precise(high)
                place = 2 * (reference.precise(point) - start) / (end - start) - 1
                assert not (
                    reference.precise(spans) @ place + constant > reference.evaluate(graph, point)
                ).any()


@pytest.mark.parametrize("noise", [0, 1e-3, 0.3])
def test_twins_bound_the_difference_of_like_networks_soundly_and_closely(noise):
    rng, gains = np.random.default_rng(0), []
    for _ in range(4):
        graph = random_graph(rng, ["relu"] * 3, width=6)
        copy = graph.converted(float, lambda values: values * (1 + noise * rng.normal(size=values.shape)))
        gaps = Affine((Dense(np.hstack([np.eye(2), -np.eye(2)])),), np.zeros(2))
        both, (lower, upper) = side_by_side([graph, copy]).then(gaps), boxes_of_all_sizes(rng)
        found = []
        for twins in (twins_in(both, rng.normal(size=(20, 3))), None):
            boxes = Boxes(lower, upper)
            found.append(Interval(*boxes.range(boxes.run(both, twins=twins))[:2]))
        for number, box in enumerate(map(Interval, lower, upper)):
            for point in points_in(rng, box, 10):
                reference.assert_encloses(found[0][number], reference.evaluate(both, point))
        gains.append(((found[1].upper - found[1].lower) / (found[0].upper - found[0].lower)).max())
    assert noise > 0.1 or max(gains) > 20


@pytest.mark.parametrize("inputs", [1, 2, 4, 7])
def test_the_share_above_some_planes_is_bounded_from_below(inputs):
    rng = np.random.default_rng(inputs)
    draws, spans = rng.uniform(-1, 1, (40_000, inputs)), rng.normal(size=(20, 1, inputs))
    for tilt in (0, 0.2):
        floors = Floors(rng.normal(size=(20, 2)), spans + tilt * rng.normal(size=(20, 2, inputs)))
        truth = (floors.constant[:, :, None] + floors.spans @ draws.T > 0).all(axis=1).mean(axis=1)
        found = all_positive(floors, np.arange(20))
        assert (found <= truth + 0.01).all()
        assert tilt or inputs > 4 or (found >= truth - 0.03).all()


def test_trees_tell_a_threshold_from_what_is_next_to_it():
    rng = np.random.default_rng(0)
    forest = random_forest(rng, 2, trees=3, depth=3)
    forest = replace(forest, thresholds=np.rint(forest.thresholds))
    graph = Graph((2,)).then(Affine((Gather.of(np.arange(2)),), np.zeros(2))).then(forest)
    grid = np.array([(a, b) for a in np.arange(-2, 2.5, 0.5) for b in np.arange(-2, 2.5, 0.5)])
    truth, exactly, box = (
        np.array([reference.evaluate(graph, x) for x in grid], float),
        exact.rational_graph(graph),
        (grid[0], grid[-1]),
    )
    assert (np.array(forests.reached(forest, grid, grid)[:2]) == truth).all()
    assert (exact.evaluate(exactly, grid) == truth).all()
    for point, outputs in zip(grid, truth, strict=True):
        whole, path = rational(np.append(1, point)), ""
        while (case := exact.case_of(exactly, box, path, open_=False)).outputs is None:
            path += (
                "+" if whole @ exact.case_of(exactly, box, path + "+", open_=False).rows[-1].form > 0 else "-"
            )
        assert (whole @ case.outputs == outputs).all()


def test_pieces_hold_each_discrete_value_once_and_with_its_mass():
    records = [
        {"law": "categorical", "values": [-1.5, 0.25, 0.3, 7], "shares": [0.1, 0.2, 0.3, 0.4]},
        {"law": "poisson", "mu": 2, "loc": 0.1},
        {"law": "expon", "scale": 2},
    ]
    single, rng = Closeness(0.0, "inf", np.ones(3), np.ones(3, bool)), np.random.default_rng(0)
    law = Independent([Marginal(each, -np.inf, np.inf) for each in records], single, "", by_values=True)
    draws = np.column_stack(
        [
            rng.choice(records[0]["values"], 50_000, p=records[0]["shares"]),
            stats.poisson(2, loc=0.1).rvs(50_000, rng) + 0.0,
            rng.exponential(2, 50_000),
        ]
    )
    draws[:, 1] = np.floor(draws[:, 1]) + 0.1
    with np.errstate(all="ignore"):
        pieces = Pieces.roots(law)
        for axis in (0, 1, 2, 1, 0, 1):
            able = pieces.can_cut()[:, axis]
            cut = pieces.take(able).halves(np.full(able.sum(), axis), law, {2: np.array([0.7])})
            pieces = Pieces.joined([pieces.take(~able), cut])
        least, most = law.least_masses(*pieces[:2]), law.masses(*pieces[:2])
        drawn = law.draw_in(*pieces[:2], rng, lambda: None)[0]
    inside = ((pieces.lower <= draws[:, None]) & (draws[:, None] <= pieces.upper)).all(axis=2)
    assert (inside.sum(axis=1) == 1).all()
    assert 1 - 1e-6 < least.sum() <= 1 <= most.sum() < 1 + 1e-6
    assert np.abs(inside.mean(axis=0) - most).max() < 0.01
    assert all(law.gives(rational(point)) for point in drawn)
    assert ((pieces.lower <= drawn) & (drawn <= pieces.upper)).all()
