"""The float32 screen, against float64 and exact arithmetic."""

import numpy as np
import pytest

from tests.models import chain, random_model
from verifier import load
from verifier.engine.kernels.lanes import LANES
from verifier.engine.kernels.lowering import lowered
from verifier.engine.kernels.screen import GRID, Screen


def batches(rng, centres, halves, reach, blocks):
    """The integers, and pairs that they stand for, with the other bits all at one end or the other."""
    integers = rng.integers(-GRID, GRID, (blocks.sum(), len(reach), 2, LANES)).astype(np.int16)
    a, b = (integers + rng.integers(2, size=integers.shape)).transpose(2, 0, 3, 1) / GRID
    middle = np.repeat(centres, blocks, axis=0)[:, None] + a * np.repeat(halves, blocks, axis=0)[:, None]
    return integers, *((middle + sign * b * reach).reshape(-1, len(reach)) for sign in (-1, 1))


def ratios(graph, x, x_prime):
    return np.abs(graph(x_prime) - graph(x)).max(axis=1) / np.abs(x_prime - x).max(axis=1)


@pytest.mark.parametrize("seed", range(8))
def test_the_suspects_are_the_violations_and_those_near_a_tie(seed):
    rng = np.random.default_rng(seed)
    graph, reach = (
        load(random_model(rng, [3, 20, 13, 9, 3]))._graph,
        np.array([0.02, 0.02, 0.02 * (seed % 2)]),
    )
    centres, halves, blocks = (
        rng.random((12, 3)),
        10.0 ** rng.uniform(-3, -0.5, (12, 3)),
        rng.integers(1, 9, 12),
    )
    integers, x, x_prime = batches(rng, centres, halves, reach, blocks)
    ratio = ratios(graph, x, x_prime)
    k = np.median(ratio)
    suspect = Screen(lowered(graph), reach, 2 * k * reach)(centres, halves, blocks, integers)[0].ravel()
    assert suspect[ratio > k].all()
    assert suspect[ratio < 0.9 * k].mean() < 0.1


@pytest.mark.parametrize("size", [1e-30, 1e13, 1e30, 1e120])
def test_overflow_and_underflow_clear_no_violation(size):
    layer, rng, reach = ([[size]], [0.0]), np.random.default_rng(0), np.array([0.01])
    graph = load(chain(layer, "Relu", layer, dtype=np.float64))._graph
    centres, halves, blocks = np.array([[0.0], [1.0]]), np.full((2, 1), 0.1), np.array([2, 2])
    integers, x, x_prime = batches(rng, centres, halves, reach, blocks)
    suspect = Screen(lowered(graph), reach, size**2 * reach)(centres, halves, blocks, integers)[0].ravel()
    assert suspect[ratios(graph, x, x_prime) > size**2 / 2].all()
