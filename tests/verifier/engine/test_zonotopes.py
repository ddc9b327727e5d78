"""Intervals, zonotopes and the activations' bounds at their edges. `test_soundness` has the general laws."""

import numpy as np
import pytest

from domains.exact import rational
from domains.interval import Interval
from domains.zonotope import Zonotope
from frontends.ir import Affine, Dense, Graph, Hinge, Maximum, Smooth, Softmax
from frontends.ir.rectify import rectified
from frontends.ir.smooth import FUNCTIONS
from tests.reference import (
    ALL_KINDS,
    PIECEWISE_LINEAR,
    SMOOTH,
    assert_encloses,
    evaluate,
    mp,
    precise,
    random_graph,
)
from verifier.engine.elementwise import slope_range
from verifier.engine.exact.rational import RationalGraph
from verifier.engine.ibp import enclose
from verifier.engine.rounding_errors import with_error
from verifier.engine.zonotopes import Twin, propagate


def twin_of(graph, boxes, scales, norm="inf", cap=100):
    return propagate(
        graph, Twin(Zonotope.of_box(boxes, cap), Zonotope.of_ball(scales, norm, len(boxes), cap))
    )


def test_a_partial_sum_that_overflows_leaves_no_error_bound():
    weights = np.array([[-1e308, -1e308, 1.5e308, 1.5e308]])
    graph = Graph((4,)).then(Affine((Dense(weights),), np.zeros(1))).then(Hinge.relu(1))
    assert not np.isfinite(with_error(graph, np.ones((1, 4))).error).any()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_smooth_functions_and_their_slopes_are_enclosed(name):
    rng, function = np.random.default_rng(0), FUNCTIONS[name]
    special = [*function.turns, *function.slope_turns, 0.0, -745.0, 710.0, -1e4, 1e4, 1e-300, 9e6, 1e18]
    points = np.concatenate([special, rng.normal(size=150) * rng.choice([1, 4, 30], 150)])
    points = np.abs(points[points != 0]) + 1e-9 if function.domain == "positive" else points
    graph = Graph((len(points),)).then(Smooth(name, len(points)))
    slopes = [mp.diff(SMOOTH[name], point, h=mp.mpf(2) ** -150) for point in precise(points)]
    for reach in (0.0, 0.01, 3.0, np.inf):
        box = Interval(points - reach * rng.uniform(0.1, 1, len(points)), points + reach)
        assert_encloses(enclose(graph, box[None])[0], evaluate(graph, points))
        assert_encloses(slope_range(graph.steps[0].node, box), slopes)


@pytest.mark.parametrize("seed", range(20))
def test_rectifying_keeps_the_function(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, rng.choice([*PIECEWISE_LINEAR, "convolution"], 3))
    rewritten = rectified(graph)
    assert all(s.node.is_relu for s in rewritten.steps if isinstance(s.node, Hinge))
    assert not any(isinstance(s.node, Maximum) for s in rewritten.steps)
    points = rng.normal(size=(4, 3))
    for point, outputs in zip(points, RationalGraph.of(rewritten)(rational(points)), strict=True):
        computed = [mp.mpf(int(y.numerator)) / int(y.denominator) for y in outputs]
        assert max(abs(evaluate(graph, point) - computed)) < 1e-90


def test_curved_and_irrational_graphs_have_no_exact_form():
    rng = np.random.default_rng(0)
    assert rectified(random_graph(rng, ["tanh"])) is None
    assert RationalGraph.of(rectified(random_graph(rng, ["root"]))) is None


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_on_a_tiny_box_the_bound_is_the_true_slope(kind):
    rng = np.random.default_rng(5)
    graph, point = random_graph(rng, [kind]), rng.normal(size=3)
    nudges = 2.0**-30 * np.eye(3)
    jacobian = [(evaluate(graph, point + nudge) - evaluate(graph, point)) * 2**30 for nudge in nudges]
    bound = twin_of(graph, Interval.around(point[None], 1e-9), np.ones(3)).difference.bounds.magnitude[0]
    np.testing.assert_allclose(
        bound, np.abs(np.array(jacobian, dtype=float)).sum(axis=0), rtol=1e-4, atol=1e-9
    )


def test_a_softmax_has_slope_one_half_on_all_of_space():
    everywhere = Interval(np.full((1, 10), -np.inf), np.full((1, 10), np.inf))
    twin = twin_of(Graph((10,)).then(Softmax(10, 10)), everywhere, np.ones(10))
    assert twin.difference.bounds.magnitude.max() == pytest.approx(0.5)
