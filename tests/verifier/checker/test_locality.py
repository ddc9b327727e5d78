"""The checker's later analyses of a random input, on the nodes that it has to rewrite or only pass through."""

from dataclasses import replace

import numpy as np
import pytest

from frontends.ir import Affine, Dense, Graph, Hinge, Product, Softmax, Staircase
from tests.verifier.search.test_local_tails import CUBE, SIDE, check_against_draws, checkers_ranges, summed

SIZE = SIDE**2


def total(graph):
    return graph.then(Affine((Dense(np.ones((1, SIZE))),), np.zeros(1)))


@pytest.mark.parametrize("slope", [0.1, -1.0])
def test_the_gaps_of_a_leaky_relu_are_random_too(slope):
    graph = summed(np.ones((1, 1, 1, 1)), "relu")
    leaky = replace(graph.steps[1], node=Hinge(np.zeros(SIZE), np.full(SIZE, slope), np.ones(SIZE)))
    graph = replace(graph, steps=(graph.steps[0], leaky, graph.steps[2]))
    first, second = checkers_ranges(graph, CUBE, 1e-4)
    assert second.upper[0] < 0.85 * first.upper[0]
    check_against_draws(graph, CUBE, checkers_ranges, [0.3], 2000)


def test_random_gaps_are_carried_through_a_product_and_a_staircase():
    graph = Graph((1, 1, SIDE, SIDE)).then(Hinge.relu(SIZE)).then(Staircase("round", SIZE))
    graph = total(graph.then(Product(SIZE), 1, 2).then(Hinge.relu(SIZE)))
    check_against_draws(graph, CUBE, checkers_ranges, [0.3], 2000)


def test_a_softmax_that_is_written_out_keeps_what_its_outputs_have_in_common():
    box = CUBE.rearranged(lambda ends: ends / 10)
    first, second = checkers_ranges(total(Graph((SIZE,)).then(Softmax(SIZE, 4))), box, 1e-4)
    assert second.lower[0] <= SIZE / 4 <= second.upper[0]
    assert second.upper[0] - second.lower[0] < (first.upper[0] - first.lower[0]) / 5
