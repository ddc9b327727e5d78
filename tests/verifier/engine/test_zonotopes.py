"""Each interpreter holds the true value, with no slack, on random graphs of every kind of node."""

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
    length,
    mp,
    points_in,
    precise,
    random_graph,
)
from verifier.engine.exact.rational import RationalGraph
from verifier.engine.ibp import enclose, slope_range
from verifier.engine.rounding_errors import with_error
from verifier.engine.zonotopes import Twin, forward


def random_case(kind, seed):
    rng = np.random.default_rng([seed, ALL_KINDS.index(kind)])
    graph = random_graph(rng, rng.permutation([kind, *rng.choice(ALL_KINDS, seed % 3)]))
    centres = rng.normal(size=(5, 3))
    reaches = np.array([[1e-12], [1e-3], [0.3], [3], [1]]) * rng.random((5, 3))
    lower, upper = centres - reaches, centres + reaches
    lower[-1, 0], upper[-1, 1] = -np.inf, np.inf
    return rng, graph, Interval(lower, upper)


def twin_of(graph, boxes, scales, norm="inf", cap=100):
    return forward(graph, Twin(Zonotope.of_box(boxes, cap), Zonotope.of_ball(scales, norm, len(boxes), cap)))


@pytest.mark.parametrize("kind", ALL_KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_values_and_differences_are_enclosed(kind, seed):
    rng, graph, boxes = random_case(kind, seed)
    norm, cap, scales = rng.choice(["inf", "2", "1"]), rng.choice([0, 5, 100, 100]), rng.uniform(0.5, 2, 3)
    intervals, twin = enclose(graph, boxes), twin_of(graph, boxes, scales, norm, cap)
    matrix, radius = twin.difference.split()
    for box in range(len(boxes)):
        for x, x_prime in points_in(rng, boxes[box], 6).reshape(3, 2, 3):
            before, after = evaluate(graph, x), evaluate(graph, x_prime)
            assert_encloses(intervals[box], before)
            assert_encloses(twin.value.bounds[box], before)
            step = (precise(x_prime) - precise(x)) / precise(scales)
            if size := length(step, norm):
                assert_encloses(twin.difference.bounds[box], (after - before) / size)
                linear = precise(twin.difference.centre[box])
                linear += precise(matrix[box]) @ step / size if matrix.size else 0
                assert not (abs((after - before) / size - linear) > precise(radius[box])).any()


@pytest.mark.parametrize("kind", ALL_KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_the_error_bound_of_a_batch_holds_for_each_row(kind, seed):
    rng, graph, _ = random_case(kind, seed)
    batch = rng.normal(size=(6, 3))
    values, error = with_error(graph, batch)
    assert error.max() < 1e-2
    for point, computed in zip(batch, values, strict=True):
        assert (abs(evaluate(graph, point) - precise(computed)) <= precise(error[0])).all()


def test_a_partial_sum_that_overflows_leaves_no_error_bound():
    weights = np.array([[-1e308, -1e308, 1.5e308, 1.5e308]])
    graph = Graph(4, ()).then(Affine((Dense(weights),), np.zeros(1))).then(Hinge.relu(1))
    assert not np.isfinite(with_error(graph, np.ones((1, 4))).error).any()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_smooth_functions_and_their_slopes_are_enclosed(name):
    rng, function = np.random.default_rng(0), FUNCTIONS[name]
    special = [*function.turns, *function.slope_turns, 0.0, -745.0, 710.0, -1e4, 1e4, 1e-300]
    points = np.concatenate([special, rng.normal(size=150) * rng.choice([1, 4, 30], 150)])
    graph = Graph(len(points), ()).then(Smooth(name, len(points)))
    slopes = [mp.diff(SMOOTH[name], point, h=mp.mpf(2) ** -150) for point in precise(points)]
    for reach in (0.0, 0.01, 3.0, np.inf):
        box = Interval(points - reach * rng.uniform(0.1, 1, len(points)), points + reach)
        assert_encloses(enclose(graph, box[None])[0], evaluate(graph, points))
        assert_encloses(slope_range(graph.steps[0].node, box), slopes)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_turn_of_a_smooth_function_is_listed(name):
    function, grid = FUNCTIONS[name], np.linspace(-6, 6, 12001)
    for curve, listed in ((function.value, function.turns), (function.slope, function.slope_turns)):
        rises = np.diff(curve(grid))
        np.testing.assert_allclose(grid[1:-1][rises[:-1] * rises[1:] < 0], listed, atol=2e-3)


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
    twin = twin_of(Graph(10, ()).then(Softmax(10, 10)), everywhere, np.ones(10))
    assert twin.difference.bounds.magnitude.max() == pytest.approx(0.5)
