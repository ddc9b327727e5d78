"""The compiled loops over batches of pairs, against NumPy."""

import numpy as np
import pytest
from scipy import stats

from verifier.engine.kernels.batches import (
    STREAMS,
    draw_close,
    largest_beyond,
    longest_entries,
    streams,
    uniforms,
)


def test_each_lane_is_the_generator_of_numpy():
    state = streams(np.random.default_rng(0))
    start, found = state.copy(), np.empty((40, STREAMS))
    uniforms(state, found[:7].reshape(-1))
    uniforms(state, found[7:].reshape(-1))
    for lane in (0, 1, 77, STREAMS - 1):
        twin = np.random.SFC64()
        twin.state = twin.state | {"state": {"state": start[:, lane].copy()}}
        np.testing.assert_array_equal(found[:, lane], (twin.random_raw(40) >> np.uint64(12)) * 2.0**-52)


@pytest.mark.parametrize("inputs", [1, 130, 2500])
@pytest.mark.parametrize("reach", [0.01, 0.6, 1.0])
def test_close_pairs_are_those_that_rejection_keeps(inputs, reach):
    rng, ones = np.random.default_rng(inputs), np.ones(inputs)
    x, x_prime = np.full((2, 30_000 // inputs + 3, inputs), np.nan)
    draw_close(streams(rng), 2 * ones, 3 * ones, ones, reach * ones, x, x_prime)
    first, second = rng.uniform(2, 3, (2, 1_000_000))
    kept = np.abs(first - second) <= reach
    for ours, theirs in ((x, first), (x_prime, second), (x_prime - x, second - first)):
        assert stats.ks_2samp(ours.ravel(), theirs[kept]).pvalue > 1e-4
    assert len(np.unique(x)) == x.size


@pytest.mark.parametrize("units", [[], [0.3, 7, 1e-200, 1, 2]])
def test_the_longest_entry_is_that_of_numpy(units):
    rng = np.random.default_rng(0)
    x, x_prime = rng.normal(size=(2, 200, 5)) * 10.0 ** rng.integers(-320, 100, (200, 1))
    x[0, 1], x[1, 4], x[2] = np.nan, -np.inf, x_prime[2]
    found = np.empty(200)
    longest_entries(x, x_prime, np.array(units, dtype=float), found)
    np.testing.assert_array_equal(found, np.abs((x_prime - x) / (units or 1)).max(axis=1))


@pytest.mark.parametrize(
    ("entry", "largest"), [(1.0, 0.0), (-1.5, 1.5), (5e-324, 0.0), (-np.inf, np.inf), (np.nan, np.nan)]
)
def test_only_entries_over_their_own_limit_count(entry, largest):
    rows = np.array([[100, 0.5, -0.0], [-99, entry, 0]])
    np.testing.assert_equal(largest_beyond(rows, np.array([100, 1, 0.0])), largest)
