"""The compiled normal numbers, against the normal distribution."""

import numpy as np
import pytest
from scipy import stats

from verifier.engine.kernels.batches import STREAMS, streams
from verifier.engine.kernels.normals import WIDTHS, normals


def test_the_layers_have_equal_areas():
    areas = WIDTHS[1:-1] * np.diff(np.exp(-(WIDTHS[1:] ** 2) / 2))
    assert areas == pytest.approx(WIDTHS[0] * np.exp(-(WIDTHS[1] ** 2) / 2), rel=1e-10)


def test_the_numbers_are_normal_in_each_layer_and_in_the_tails():
    rng, found = np.random.default_rng(0), np.empty(1 << 23)
    normals(streams(rng), rng, np.empty(len(found) + STREAMS), found)
    ends = np.sort(
        np.concatenate([WIDTHS[1:-1], (WIDTHS[1:-1] + WIDTHS[2:]) / 2, [3.8, 4, 4.3, 4.6, np.inf]])
    )
    edges = np.concatenate([-ends[::-1], [0], ends])
    counts = np.histogram(found, edges)[0]
    assert stats.chisquare(counts, len(found) * np.diff(stats.norm.cdf(edges))).pvalue > 1e-3
