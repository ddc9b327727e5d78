"""Half-spaces as strata: they hold every violating pair, and their draws reproduce p."""

import numpy as np
import pytest
from scipy import stats

import verifier
from frontends.ir.duplicates import without_twins
from frontends.ir.rectify import relu_count
from tests.models import chain
from tests.verifier.search.slopes.rare.questions import (
    NORMS,
    assert_same_mean,
    awkward,
    orthonormal,
    pair_law,
    question,
    ramps,
)
from verifier.probability.corners import around_corner
from verifier.search.slopes.rare.enclosing import Tree
from verifier.search.slopes.rare.pieces import Pieces
from verifier.search.slopes.rare.strata import HalfSpaceStrata
from verifier.search.slopes.violation_check import RatioCheck

KINDS = ("normal", "correlated", "uniform")


def tail(knee):
    """The chance that a unit normal . m passes the knee, under the standard normal law."""
    return stats.norm.sf(knee * np.sqrt(2))


def grown(asked, cuts):
    tree = Tree(Pieces(asked, asked.law.tails(), 1e-12))
    for _ in range(cuts):
        if tree.next_pieces:
            tree.grow()
    return tree


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("norm", NORMS)
def test_draws_from_overlapping_half_spaces_follow_the_law(kind, norm):
    rng = np.random.default_rng(0)
    law = pair_law(awkward(kind), 6, norm, 0.6, fixed=[1])
    tails, normals = law.tails(), 1 + rng.normal(size=(3, 6)) / 2
    offsets = 1.5 * tails.deviation(normals) + tails.sway(normals)
    spaces = [
        tails.met_by_segments(*row) for row in zip(normals[[0, 1, 2, 2]], offsets[[0, 1, 2, 2]], strict=True)
    ]
    strata = HalfSpaceStrata(tails, spaces)

    def chosen(pairs):
        heights = (pairs.x / 2 + pairs.x_prime / 2 - tails.centre) @ np.array([s.normal for s in spaces]).T
        inside = (heights >= [s.offset for s in spaces]).any(axis=1)
        return pairs.accepted & inside & (pairs.x[:, 0] < 1) & (np.abs(pairs.x_prime - pairs.x)[:, 4] < 0.1)

    pairs, _ = strata.draw(30_000, rng)
    assert (pairs.x == pairs.x_prime)[:, [1, 5]].all()
    assert_same_mean(strata.mass * chosen(pairs), chosen(law.draw_anywhere(60_000, rng)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.slow_except("inf-*")
def test_the_strata_hold_every_violating_pair(kind, norm):
    activation = ("Relu", "LeakyRelu", "Softplus")[(KINDS.index(kind) + NORMS.index(norm)) % 3]
    rng = np.random.default_rng([KINDS.index(kind), NORMS.index(norm), len(activation)])
    units = rng.uniform(0.5, 2, 6)
    plain = pair_law(awkward(kind), 6, norm, 0.2, units=units).draw_anywhere(20_000, rng)
    # Three neurons that are seldom on, and two that are often on but matter little.
    first = 20 * rng.normal(size=(5, 6))
    knees = np.diag(np.quantile(plain.x @ first.T, [0.99, 0.995, 0.99, 0.5, 0.5], axis=0))
    second = rng.normal(size=(3, 5)) * [1, 1, 1, 0.002, 0.002]
    layers = (
        (first, -knees),
        activation,
        (second, rng.normal(size=3)),
        "Relu",
        (rng.normal(size=(2, 3)), [0, 0]),
    )
    asked = question(chain(*layers), awkward(kind), norm=norm, delta=0.2, units=units, k=12.0)
    tails, violates = asked.law.tails(), RatioCheck(asked)(plain.x, plain.x_prime).violates
    spaces = grown(asked, 80 if activation == "Softplus" else 20).cover()
    assert violates.sum() >= 10
    assert spaces is not None
    heights = ((plain.x + plain.x_prime)[violates] / 2 - tails.centre) @ np.array(
        [s.normal for s in spaces]
    ).T
    assert (heights >= [s.offset for s in spaces]).any(axis=1).all()
    strata = HalfSpaceStrata(tails, spaces)
    pairs, trusted = strata.draw(20_000, rng)
    hits = pairs.accepted & trusted & RatioCheck(asked)(pairs.x, pairs.x_prime).violates
    assert abs(strata.mass * hits.mean() - violates.mean()) < 6 * np.sqrt(violates.sum()) / len(violates)


def test_a_pair_counts_whose_segment_only_touches_the_steep_region():
    asked = question(ramps(np.ones((1, 4)), 8), verifier.Normal(0, 1), delta=0.5)
    (space,) = grown(asked, 4).cover()
    assert space.offset / space.normal[0] == pytest.approx(8 - 4 * 0.5 / 2)
    assert space.mass >= tail(7 / 2)


def test_a_corner_gets_the_half_space_at_its_nearest_point():
    tails, rows = pair_law(verifier.Normal(0, 1), 30, "2", 1e-6).tails(), orthonormal(3, 30)
    radius = np.full(30, 50.0)
    space = around_corner(tails, rows * [[1], [1e3], [1]], np.array([3, 4e3, -1]), radius)
    assert space.mass == pytest.approx(tail(5), rel=1e-3)
    assert around_corner(tails, rows, np.array([-1.0, -2, 0]), radius) is None
    assert around_corner(tails, rows[[0, 0]] * [[1], [-1]], np.array([1, -0.5]), radius).mass < 1e-250


def test_a_neuron_and_its_negative_are_never_both_on():
    side, rare = orthonormal(2, 20)
    model = chain(([side, -side, rare], [0, 0, -4]), "Relu", ([[1, -1, 100]], [0]))
    spaces = grown(question(model, verifier.Normal(0, 1), norm="2", delta=1e-4, k=1.2), 8).cover()
    assert sum(space.mass for space in spaces) == pytest.approx(tail(4), rel=0.01)


def test_merging_twins_keeps_the_function():
    rng = np.random.default_rng(0)
    rows = np.array([[0, 1, 2], [1, 0, 0], [0, 0, 0], [1, 0, 1]])[rng.integers(4, size=12)]
    rows = rows * rng.choice([-1, 1], (12, 1))
    graph = verifier.load(chain((rows[:, :2], rows[:, 2]), "Relu", (np.eye(12), np.zeros(12))))._graph
    merged, points = without_twins(graph), rng.integers(-5, 5, (50, 2))
    assert relu_count(merged) == 4
    np.testing.assert_array_equal(merged(points), graph(points))


def test_a_common_steep_region_ends_the_search():
    tree = grown(question(ramps(orthonormal(1, 20), -1), verifier.Normal(0, 1)), 8)
    assert tree.cover() is None
    assert tree.floor == 1


def rare_cases():
    standard, (u, v) = verifier.Normal(0, 1), orthonormal(2, 40)
    yield "ramp", ramps(orthonormal(1, 300), 4.2), standard, "inf", tail(4.2)
    yield "ramps", ramps(orthonormal(6, 50), 4.5), standard, "1", 6 * tail(4.5)
    least = chain(([u, -u, u - v], [-3, 3, 0]), "Relu", ([[1, -1, -1]], [0]), "Relu", ([[1e5]], [0]))
    yield "corner", least, standard, "2", tail(3) ** 2
    cov = 0.5 * np.eye(40) + 0.5
    yield (
        "correlated",
        ramps([u / np.sqrt(u @ cov @ u)], 4),
        verifier.Normal(np.zeros(40), cov=cov),
        "2",
        tail(4),
    )
    yield "uniform", ramps(np.ones((1, 30)), 24), verifier.Uniform(0, 1), "inf", stats.irwinhall(30).sf(24)


@pytest.mark.parametrize(
    ("model", "inputs", "norm", "p"), [pytest.param(*c[1:], id=c[0]) for c in rare_cases()]
)
@pytest.mark.parametrize(("factor", "verdict"), [(1.5, "holds"), (0.6, "violated")])
def test_rare_events_with_closed_forms(model, inputs, norm, p, factor, verdict):
    result = verifier.verify(
        model, inputs=inputs, norm=norm, k=1, delta=1e-5, eps=factor * p, confidence=0.9999
    )
    assert result.verdict == verdict
    assert result.probability.lower <= 1.01 * p
    assert result.probability.upper >= 0.99 * p


def test_a_half_space_is_a_proof():
    model, inputs = ramps(orthonormal(1, 100), 5), verifier.Normal(0, 1)
    result = verifier.verify(model, inputs=inputs, norm="2", k=1, delta=1e-3, eps=1e-12, require="proof")
    assert (result.verdict, result.evidence) == ("holds", "proof")
    assert result.probability.upper >= tail(5 - 5e-4)
