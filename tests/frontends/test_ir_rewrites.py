"""Rewrites of a graph or an operator that must keep its function."""

import numpy as np
import pytest

from frontends.ir import Affine, Axis, Convolution, Dense, Gather, Graph, Hinge
from frontends.ir.duplicates import sparsified, without_twins
from frontends.ir.rectify import relu_count


def dense(graph, weights):
    return graph.then(Affine((Dense(np.array(weights, float)),), np.zeros(len(weights))))


@pytest.mark.parametrize(("mix", "relus"), [([1, -1, 1, 1], 1), ([1, -0.5, 1, 1], 2), ([1, -1, 1, -1], 0)])
def test_twin_relus_that_cancel_are_dropped(mix, relus):
    """The first mix is twice the maximum of the two inputs."""
    graph = dense(dense(Graph((2,)), [[1, 1], [-1, -1], [1, -1], [-1, 1]]).then(Hinge.relu(4)), [mix])
    points = np.random.default_rng(0).integers(-9, 9, (50, 2))
    assert relu_count(merged := without_twins(graph)) == relus
    assert np.array_equal(merged(points), graph(points))


def test_only_a_matrix_of_nearly_all_zeros_becomes_a_gather():
    rng = np.random.default_rng(0)
    sparse = np.eye(200)[rng.permutation(200)] * 3 - np.eye(200, k=5)
    graph, points = (
        dense(dense(Graph((200,)), sparse), rng.integers(1, 5, (3, 200))),
        rng.integers(-9, 9, (5, 200)),
    )
    assert list(map(type, sparsified(graph).operators)) == [Gather, Dense]
    assert np.array_equal(sparsified(graph)(points), graph(points))


@pytest.mark.parametrize("seed", range(12))
def test_a_transposed_convolution_is_the_same_through_its_adjoint(seed):
    """With weights of dtype object, it is computed directly."""
    rng, groups = np.random.default_rng(seed), 1 + seed % 2
    axes = tuple(
        Axis(4, window, 1, *map(int, rng.integers([1, -1, 1], [3, 4, 4])), spacing=int(rng.integers(2, 4)))
        for window in (2, 3)
    )
    operator = Convolution(1.0 * rng.integers(-5, 5, (4, 3, 2, 3)), axes, groups)
    identity = np.eye(operator.channels * 16)
    matrix = operator.map(lambda weights: weights.astype(object))(identity.astype(object)).astype(float)
    assert np.array_equal(operator(identity), matrix)
    assert np.array_equal(operator.transposed(np.eye(operator.size), len(identity)), matrix.T)
