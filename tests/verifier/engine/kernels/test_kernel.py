"""The compiled kernel against its NumPy twin."""

from itertools import pairwise

import numpy as np
import pytest

from domains.norms import gain_above
from verifier.engine.kernels.bounds import Kernel
from verifier.engine.kernels.layers import Layer, differences, lower_bounds


def plain_layers(rng, widths):
    firsts = np.cumsum([0, *widths])
    pairs = [(rng.normal(size=(a, b)), rng.normal(size=b)) for a, b in pairwise(widths)]
    return [Layer(int(f), w, abs(w), b, abs(b), 0.0) for f, (w, b) in zip(firsts, pairs, strict=False)]


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
@pytest.mark.parametrize("seed", range(10))
def test_the_kernel_computes_what_its_twin_states(norm, seed):
    rng = np.random.default_rng(seed)
    layers, scales = plain_layers(rng, [3, *rng.integers(3, 14, 3), 2]), rng.uniform(0.5, 2, 3)
    centres, reaches = rng.normal(size=(12, 3)), 10.0 ** rng.uniform(-2, 0, (12, 3))
    found, *_ = Kernel(layers, len(scales)).differences(centres, reaches, scales, norm)
    assert found.unstable.max() > 2
    for box in range(12):
        stated = differences(layers, centres[box], reaches[box], scales, norm)
        for compiled, plain in zip(found, stated, strict=True):
            np.testing.assert_allclose(compiled[box], plain, rtol=1e-7, atol=1e-8)


def test_a_neuron_that_is_on_by_less_than_its_rounding_is_not_taken_for_off():
    # x + y - 1 reaches 2^-60 on the box, which no float64 sum shows.
    first = np.ones((2, 1))
    layers = [
        Layer(0, first, first, np.array([-1.0]), np.ones(1), 0.0),
        Layer(2, np.array([[1e6]]), np.array([[1e6]]), np.zeros(1), np.zeros(1), 0.0),
    ]
    box = np.array([[0.5, 0.0]]), np.array([[0.5, 2.0**-60]])
    found, *_ = Kernel(layers, 2).differences(*box, np.ones(2), "inf")
    assert gain_above(found.matrix, found.radius, "inf")[0] >= 2e6


@pytest.mark.parametrize("size", [1e60, 1e200, np.inf, np.nan])
def test_overflow_gives_no_bound(size):
    weights = np.full((2, 2), size)
    layers = [Layer(2 * i, weights, weights, np.zeros(2), np.zeros(2), 0.0) for i in range(3)]
    found, *_ = Kernel(layers, 2).differences(np.ones((1, 2)), np.ones((1, 2)) / 2, np.ones(2), "inf")
    assert np.isinf(found.radius).all()
    values, _ = Kernel(layers, 2).lower_bounds(np.ones((1, 2)), np.ones((1, 2)) / 2)
    assert (values.constant == -np.inf).all()
    assert (values.least == -np.inf).all()


@pytest.mark.parametrize("seed", range(10))
def test_the_kernel_for_values_computes_what_its_twin_states(seed):
    rng = np.random.default_rng(seed)
    layers = plain_layers(rng, [3, *rng.integers(3, 14, 3), 2])
    centres, reaches = rng.normal(size=(12, 3)), 10.0 ** rng.uniform(-2, 0, (12, 3))
    found, _ = Kernel(layers, 3).lower_bounds(centres, reaches)
    assert found.unstable.max() > 2
    for box in range(12):
        for compiled, plain in zip(found, lower_bounds(layers, centres[box], reaches[box]), strict=True):
            np.testing.assert_allclose(compiled[box], plain, rtol=1e-7, atol=1e-7)
