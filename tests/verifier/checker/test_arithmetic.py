"""The checker's bounds contain the results of the 400-bit reference, with no slack."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from gmpy2 import mpq

from domains.interval import Interval
from frontends.ir import Graph, Smooth, Staircase
from tests import reference
from tests.reference import (
    ALL_KINDS,
    CONTINUOUS,
    PIECEWISE_LINEAR,
    STAIRS,
    mp,
    points_in,
    precise,
    random_graph,
)
from verifier.checker import exact, norms, points, rounding
from verifier.checker.boxes import Boxes
from verifier.checker.exact import Row
from verifier.checker.graphs import without_maxima
from verifier.checker.lines import curve_lines
from verifier.checker.points import Near
from verifier.checker.rounding import rational

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NORMS = ("inf", "2", "1")


def graphs(kind, count=6, others=(*CONTINUOUS, *STAIRS)):
    rng = np.random.default_rng(ALL_KINDS.index(kind))
    for _ in range(count):
        yield rng, random_graph(rng, rng.permutation([kind, *rng.choice(others, 2)]).tolist())


def boxes_of_all_sizes(rng):
    centres, radii = rng.normal(size=(4, 3)), rng.random((4, 3)) * np.array([[1e-15], [1e-4], [0.1], [2]])
    return centres - radii, centres + radii


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_a_value_is_within_its_error(kind):
    for rng, graph in graphs(kind):
        at = rng.normal(size=(5, 3))
        found = points.evaluate(without_maxima(graph), Near(at, np.zeros_like(at)))
        assert (found.error < 1e-2 + 1e-7 * abs(found.value)).all()
        for point, lower, upper in zip(at, found.lower, found.upper, strict=True):
            reference.assert_encloses(Interval(lower, upper), reference.evaluate(graph, point))


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_a_range_holds_every_value_of_its_box(kind):
    for rng, graph in graphs(kind):
        lower, upper = boxes_of_all_sizes(rng)
        boxes = Boxes(lower, upper)
        least, most, _ = boxes.range(boxes.run(without_maxima(graph)))
        assert (most[0] - least[0] < 1e-2 + 1e-6 * abs(most[0])).all()
        for box, bounds in zip(map(Interval, lower, upper), map(Interval, least, most), strict=True):
            for point in points_in(rng, box, 6):
                reference.assert_encloses(bounds, reference.evaluate(graph, point))


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("kind", ALL_KINDS)
@pytest.mark.slow_except("*-inf")
def test_no_pair_of_a_box_is_steeper_than_its_gain(kind, norm):
    for rng, graph in graphs(kind, 3):
        (lower, upper), units = boxes_of_all_sizes(rng), rng.uniform(0.5, 2, 3)
        boxes = Boxes(lower, upper, units, norm)
        gains = norms.gain_above(*boxes.changes(boxes.run(without_maxima(graph))), norm)
        assert np.isfinite(gains[:2]).all()
        for box, gain in zip(map(Interval, lower, upper), gains.tolist(), strict=True):
            for x, x_prime in points_in(rng, box, 8).reshape(-1, 2, 3):
                change = reference.evaluate(graph, x_prime) - reference.evaluate(graph, x)
                step = (precise(x_prime) - precise(x)) / precise(units)
                assert (
                    not reference.length(change, norm)
                    > gain * reference.length(step, norm) + mp.mpf(2) ** -350
                )


@pytest.mark.parametrize(
    ("node", "lower", "upper"),
    [
        (Smooth("exp", 1), 20, 23),
        (Smooth("exp", 1), -60, -58),
        (Smooth("log", 1), 1e-3, 0.02),
        (Smooth("sin", 1), 1000, 1002),
        (Smooth("cos", 1), -40, 30),
        (Smooth("power", 1, 0.5), 0, 4),
        (Smooth("power", 1, -1.0), -1e-5, -2e-6),
        (Smooth("power", 1, 3.0), -30, 50),
        (Staircase("floor", 1), -2.3, 7.6),
        (Staircase("round", 1), 0.4, 1.5),
        (Staircase("step", 1), -1, 3),
    ],
)
def test_lines_enclose_a_steep_or_winding_curve_nearly_as_closely_as_any_can(node, lower, upper):
    ends, grid = (np.array([lower], float), np.array([upper], float)), np.linspace(lower, upper, 201)
    low_slope, low, high_slope, high = np.ravel(curve_lines(node, ends, points.value_range(node, *ends)))
    truth = reference.evaluate(Graph(grid.shape).then(replace(node, size=len(grid))), grid)
    assert (precise(grid) * low_slope + low <= truth).all()
    assert (precise(grid) * high_slope + high >= truth).all()
    # At the middle, no pair of lines is closer than the chords between points on either side of it.
    heights, shares = truth.astype(float), np.arange(100, 0, -1)[:, None]
    chords = (heights[:100, None] * np.arange(1, 101) + heights[101:] * shares) / (shares + np.arange(1, 101))
    best = np.ptp(np.append(chords, heights[100]))
    assert (high_slope - low_slope) * grid[100] + high - low <= 1.25 * best


@pytest.mark.parametrize("norm", NORMS)
def test_the_gain_of_a_matrix_is_its_operator_norm(norm):
    for matrix in np.random.default_rng(0).normal(size=(20, 3, 4)):
        truth = np.linalg.norm(matrix.T, float(norm))
        assert truth <= norms.gain_above(matrix[None], np.zeros((1, 4)), norm)[0] <= truth * 1.005
        assert norms.gain_is_at_most(rational(matrix), mpq(truth * (1 + 1e-12)), norm)
        assert not norms.gain_is_at_most(rational(matrix), mpq(truth * (1 - 1e-12)), norm)


def test_a_gain_of_exactly_k_is_at_most_k():
    assert norms.gain_is_at_most(rational(np.array([[3.0], [4.0]])), mpq(5), "2")


@pytest.mark.parametrize("kind", PIECEWISE_LINEAR)
def test_each_point_lies_in_one_case_whose_forms_give_its_exact_outputs(kind):
    for rng, graph in graphs(kind, 2, PIECEWISE_LINEAR):
        exactly, box = exact.rational_graph(without_maxima(graph)), (np.zeros(3), np.full(3, 0.3))
        for point in points_in(rng, Interval(*box), 4):
            whole, signs = rational(np.append(1, point)), ""
            while (case := exact.case_of(exactly, box, signs, open_=False)).outputs is None:
                last = exact.case_of(exactly, box, signs + "+", open_=False).rows[-1]
                signs += "+" if whole @ last.form > 0 else "-"
            assert all(whole @ row.form > 0 if row.strict else whole @ row.form >= 0 for row in case.rows)
            outputs = exact.evaluate(exactly, point[None])[0]
            assert (whole @ case.outputs == outputs).all()
            for ours, truth in zip(outputs, reference.evaluate(graph, point), strict=True):
                assert abs(mp.mpf(int(ours.numerator)) / int(ours.denominator) - truth) < mp.mpf(2) ** -300


@pytest.mark.parametrize(
    ("multipliers", "strict", "box", "shown"),
    [
        ([1, 1], True, (0, 1), True),
        ([1, 1], False, (0, 1), False),  # x = 1/2 meets both
        ([0, 0], True, (0, 1), False),
        ([-1, -1], True, (0, 1), False),
        ([1], True, (0, 1), False),
        ([1, 0], False, (0, 0.25), True),
        ([1, 0], False, (0, np.inf), False),
        ([0, 1], True, (0.5, np.inf), True),
    ],
)
def test_multipliers_show_only_an_empty_set_to_be_empty(multipliers, strict, box, shown):
    rows = [Row(rational(np.array([-0.5, 1])), False), Row(rational(np.array([0.5, -1])), strict)]
    assert exact.shows_empty(list(map(mpq, multipliers)), rows, np.array(box, float)[:, None]) == shown


def test_a_sum_is_rounded_up_by_no_more_than_it_must_be():
    first, second = np.random.default_rng(0).normal(size=(2, 300)) * np.array([[1], [1e-9]])
    for a, b, total in zip(first, second, rounding.sum_above(first, second), strict=True):
        assert np.nextafter(total, -np.inf) < Fraction(a) + Fraction(b) <= total
