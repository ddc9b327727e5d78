"""What the relaxations and cuts of curved nodes achieve. `test_soundness` checks them against exact arithmetic."""

import numpy as np
import pytest

from domains.interval import Interval
from frontends.ir import (
    INPUT,
    Affine,
    Axis,
    Builder,
    Convolution,
    Dense,
    Diagonal,
    Gather,
    Graph,
    Hinge,
    Product,
    Smooth,
    Softmax,
    Staircase,
)
from frontends.ir.rectify import with_relus
from frontends.ir.softmax import without_softmax
from tests.reference import CONTINUOUS, random_graph
from verifier.engine.branch_and_bound import BranchAndBound, DepthFirst
from verifier.engine.crown import bounds
from verifier.engine.crown.bounds import Crown
from verifier.engine.crown.influence import sensitivities
from verifier.engine.crown.inputs import Boxes
from verifier.engine.crown.neuron_splits import Clauses, NeuronSplits
from verifier.engine.crown.output_bounds import output_bounds
from verifier.engine.crown.refining import refine

CURVED = CONTINUOUS[CONTINUOUS.index("softmax") :]


def built(graph, lower, upper, seconds=np.inf):
    crown = Crown(graph, Boxes(Interval(np.array([lower], float), np.array([upper], float))))
    sum(crown.build(seconds))
    return crown


def stays_above(crown, limit, most=400):
    """Return whether branching proves output 0 to be above the limit, and how many subproblems it bounded."""
    clause = Clauses(
        crown.graph.output_size, np.zeros((1, 1), int), np.ones((1, 1), bool), np.full((1, 1), limit)
    )
    splits, count = NeuronSplits(crown, clause), 0
    frontier = DepthFirst(splits.roots(np.zeros(1, int)), lambda problems: -problems["least"])
    search = BranchAndBound(frontier, splits.branch, splits.bound, lambda work, parents: [work(parents)])
    while frontier and count < most:
        (found,) = search.step(32)[1]
        if len(found.leaves):
            return False, count
        count += found.bounded
    return not frontier, count


def minus(node, factor):
    """node(x) - factor x, for one input."""
    graph = Graph((1,)).then(node)
    return graph.then(Affine((Diagonal(np.ones(1)), Diagonal(np.full(1, -factor))), np.zeros(1)), 1, INPUT)


@pytest.mark.parametrize("kind", CURVED)
def test_on_a_small_box_every_node_is_bounded_to_second_order(kind):
    rng = np.random.default_rng(1)
    graph, centre = random_graph(rng, [kind]), rng.normal(size=3)
    crown = built(with_relus(without_softmax(graph, centre)), centre - 1e-5, centre + 1e-5)
    found = crown.lower_bounds(np.eye(2), np.zeros(2, int))
    np.testing.assert_allclose(found.least, np.diagonal(graph(found.point())), atol=2e-6)


@pytest.mark.parametrize(
    ("graph", "ends", "least"),
    [
        (minus(Smooth("sin", 1), 0.1), (-9, 9), -np.sqrt(0.99) - 0.1 * (2 * np.pi - np.arccos(0.1))),
        (minus(Smooth("power", 1, 3.0), 3.0), (-1.9, 2), -2.0),
        (minus(Smooth("exp", 1), 1.0), (-3, 4.3), 1.0),
        (Graph((1,)).then(Product(1), INPUT, INPUT), (-1, 2), 0.0),
    ],
)
def test_cuts_prove_what_is_true_and_no_more(graph, ends, least):
    crown = built(graph, *np.array(ends)[:, None])
    proved, count = stays_above(crown, least - 0.03)
    assert proved
    assert count > 1
    assert not stays_above(crown, least + 1e-3, 60)[0]


@pytest.mark.parametrize(
    ("function", "jump"), [("floor", 1.0), ("round", 0.5), ("round", 1.5), ("step", 0.0)]
)
@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_a_cut_at_a_jump_loses_no_point_and_keeps_the_two_sides_apart(function, jump, sign):
    """With y = stairs(x) - stairs(x), only cuts show that y is 0. The jump itself is an end of the box."""
    stairs = Graph((1,)).then(Staircase(function, 1))
    both = stairs.then(Staircase(function, 1), INPUT)
    both = both.then(Affine((Diagonal(np.ones(1)), Diagonal(-np.ones(1))), np.zeros(1)), 1, 2)
    assert stays_above(built(both, [jump - 0.4], [jump + 0.4]), -0.01)[0]
    signed = stairs.then(Affine((Diagonal(np.full(1, sign)),), np.zeros(1)))
    for ends in ([jump - 0.4], [jump]), ([jump], [jump + 0.4]):
        least = signed(np.array(ends)).min()
        assert stays_above(built(signed, *ends), least - 0.01)[0]
        assert not stays_above(built(signed, *ends), least + 0.01)[0]


@pytest.mark.parametrize("log", [False, True])
def test_a_softmax_written_out_is_the_same_function_and_survives_a_mask(log):
    mask = Affine((Diagonal(np.ones(6)),), np.array([0, 0, -1e9, 5, 0, 0]))
    graph, rng = Graph((6,)).then(mask).then(Softmax(6, 3, log)), np.random.default_rng(0)
    points = rng.normal(size=(20, 6))
    np.testing.assert_allclose(
        without_softmax(graph, points[0])(points), graph(points), rtol=1e-12, atol=1e-14
    )


def test_optimised_ranges_are_narrower():
    rng = np.random.default_rng(0)
    crown = built(random_graph(rng, ["tanh"] * 4, width=12), -np.full(3, 0.3), np.full(3, 0.3))
    last = crown.graph.steps[-2].sources[0]
    before = np.ptp([crown.ranges[last].lower, crown.ranges[last].upper], axis=0).sum()
    sum(refine(crown, map))
    assert np.ptp([crown.ranges[last].lower, crown.ranges[last].upper], axis=0).sum() < 0.99 * before


def test_a_zonotope_ahead_of_crown_rules_out_relus_that_intervals_cannot(monkeypatch):
    rng, builder, value = np.random.default_rng(0), Builder((2,)), INPUT
    for _ in range(6):
        layer = Dense(rng.normal(size=(40, builder.size(value))) * 0.25)
        value = builder.add(Hinge.relu(40), builder.add(Affine((layer,), np.zeros(40)), value))
    graph, box = builder.graph(value), ([0.99, 0.99], [1.01, 1.01])
    by_intervals = built(graph, *box, seconds=0).unstable_count
    monkeypatch.setattr(bounds, "_LARGE_SECONDS", 0)
    assert built(graph, *box, seconds=0).unstable_count < by_intervals / 8


def test_only_an_output_s_receptive_field_matters():
    convolution = Affine((Convolution(np.ones((1, 1, 3)), (Axis(9, 3, before=1, after=1),)),), np.zeros(9))
    graph = Graph((1, 1, 9)).then(convolution).then(Hinge.relu(9)).then(convolution)
    found = sensitivities(graph.then(Affine((Gather.of(np.array([4])),), np.zeros(1))))
    assert [np.flatnonzero(found[value]).tolist() for value in (0, 1)] == [[2, 3, 4, 5, 6], [3, 4, 5]]


def test_the_input_behind_a_bound_s_gap_scores_highest():
    """The first output is curved in input 0 alone, and the second is the product of inputs 1 and 2."""
    builder = Builder((3,))
    first, second, third = (
        builder.add(Affine((Gather.of(np.array([i])),), np.zeros(1)), INPUT) for i in range(3)
    )
    parts = builder.add(Smooth("sin", 1), first), builder.add(Product(1), second, third)
    places = Gather.of(np.array([0, -1])), Gather.of(np.array([-1, 0]))
    graph = builder.graph(builder.add(Affine(places, np.zeros(2)), *parts))
    influence = output_bounds(built(graph, [0, 0, 0], [2, 1, 1])).influence[0]
    assert (influence > 0).tolist() == [[True, False, False], [False, True, True]] * 2
