"""The bound on the slope with CROWN's ranges, which serves where a zonotope must drop symbols."""

from dataclasses import replace

import numpy as np
import pytest

import verifier
from domains.interval import Interval
from tests.models import random_model
from tests.reference import CONTINUOUS, evaluate, length, points_in, precise, random_graph
from tests.verifier.probability.distributions.subjects import closeness
from verifier.engine.clock import Clock
from verifier.engine.workers import workers
from verifier.properties.lipschitz import Lipschitz
from verifier.search import bounder
from verifier.search.slopes.bounder import SlopeBounder


@pytest.fixture
def slopes(monkeypatch):
    """Makes a bounder that has room for no symbol."""
    monkeypatch.setattr(bounder, "_MOST_ELEMENTS", 0)
    monkeypatch.setattr(bounder, "fits_kernel", lambda _: False)
    clock, law = Clock(np.inf), verifier.Uniform(-9, 9)._pair_law(closeness(3, 0.1))
    network = verifier.load(random_model(np.random.default_rng(0), [3, 2]))
    with workers(1, clock) as pool:

        def made(graph):
            return SlopeBounder(
                Lipschitz(replace(network, _graph=graph), law, 0, 0, np.ones(2)), graph, pool, clock
            )

        yield made


@pytest.mark.parametrize("kind", CONTINUOUS)
def test_it_is_sound_on_every_kind_of_node(slopes, kind):
    rng = np.random.default_rng(CONTINUOUS.index(kind))
    graph, boxes = random_graph(rng, ["relu", kind, kind]), Interval.around(rng.normal(size=(3, 3)), 0.3)
    bounds = slopes(graph).with_crown(boxes).slope
    assert np.isfinite(bounds).all()
    for box, bound in enumerate(bounds):
        for x, x_prime in points_in(rng, boxes[box], 6).reshape(3, 2, 3):
            jump = length(evaluate(graph, x_prime) - evaluate(graph, x), "inf")
            assert jump <= bound * length(precise(x_prime) - precise(x), "inf")


def test_the_search_gets_a_lower_bound_than_the_zonotope_alone_gives(slopes):
    rng = np.random.default_rng(0)
    found = slopes(verifier.load(random_model(rng, [3, 20, 20, 20, 20, 2]))._graph)
    boxes = Interval.around(rng.random((1, 3)), 0.003)
    assert found(boxes, np.zeros(1, int)).slope[0] < found.quickly(boxes[0], 1.0)
