"""Back-substitution in NumPy, against exact arithmetic."""

import numpy as np
import pytest

from domains.ball import Ball
from domains.interval import Interval
from frontends.ir import Builder, Hinge
from frontends.ir.rectify import with_relus
from tests.reference import ALL_KINDS, evaluate, points_in, precise, random_graph
from verifier.engine.clock import Clock
from verifier.engine.crown.relaxation import Choices, Relaxation
from verifier.engine.workers import workers


def built(graph, box, ball=None):
    relaxation = Relaxation(graph, box, ball)
    with workers(1, Clock(np.inf)) as pool:
        assert sum(relaxation.build(pool)) > 0
    return relaxation


def true_signs(relaxation, x):
    """Of the cases at a point."""
    graph, builder = relaxation.graph, Builder(relaxation.graph.input_size)
    builder.steps, signs = list(graph.steps), []
    for number, step in enumerate(graph.steps, 1):
        if isinstance(step.node, Hinge):
            arguments = evaluate(builder.graph(step.sources[0]), x)[relaxation._lines[number].open_]
            signs += [1 if argument > 0 else -1 for argument in arguments]
    return np.array(signs, dtype=np.int8)


@pytest.mark.parametrize("seed", range(80))
def test_every_choice_gives_a_bound_where_its_signs_are_right(seed):
    rng = np.random.default_rng(seed)
    graph = with_relus(random_graph(rng, rng.choice(ALL_KINDS, 3)))
    centre, reach = rng.normal(size=3), 10.0 ** rng.uniform(-10 if seed % 4 == 0 else -1.5, 0.5, 3)
    box, ball = (
        Interval(centre - reach, centre + reach),
        [None, Ball(centre, reach, "2"), Ball(centre, reach, "1")][seed % 3],
    )
    relaxation, points = built(graph, box, ball), points_in(rng, box, 6)
    for x in points if ball is None else ball.pulled_in(points):
        objectives, shape = rng.normal(size=(6, graph.output_size)), (6, len(relaxation.heights))
        signs = true_signs(relaxation, x) * (rng.random(shape) < np.linspace(0, 1, 6)[:, None])
        choices = Choices(
            signs, rng.random(shape), rng.exponential(size=shape) * rng.integers(2, size=(6, 1))
        )
        for bounds in (relaxation.descend(objectives, choices).bound, relaxation.descend(objectives).bound):
            assert np.isfinite(bounds).all()
            assert (precise(bounds) <= precise(objectives) @ evaluate(graph, x)).all()


@pytest.mark.parametrize("seed", range(10))
def test_on_a_small_box_a_curved_network_is_bounded_to_second_order(seed):
    rng = np.random.default_rng(seed)
    graph, centre = with_relus(random_graph(rng, ["sigmoid", "tanh"])), rng.normal(size=3)
    found = built(graph, Interval(centre - 1e-4, centre + 1e-4)).descend(np.eye(graph.output_size))
    np.testing.assert_allclose(found.bound, np.diagonal(graph(found.point)), atol=2e-6)
