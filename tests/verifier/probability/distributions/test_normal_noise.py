"""Draws of normal noise around data rows, against their definition."""

import numpy as np
import pytest
from scipy import stats

from tests.verifier.probability.distributions.subjects import closeness
from verifier import Data

ROWS, UNITS = np.array([[0.0, 0.4, 0.5], [0.95, 0.7, 0.25]]), np.array([1, 0.5, 2])


@pytest.mark.parametrize("is_compiled", [False, True])
def test_each_input_is_normal_about_its_row_and_then_clipped(is_compiled):
    law = Data(ROWS, bounds=(0, 1), noise="normal")._pair_law(closeness(3, 0.1, "inf", UNITS, [2]))
    rng = np.random.default_rng(0)
    pairs = (law.compiled() if is_compiled else law.draw_anywhere)(40_000, rng)
    assert (pairs.x == ROWS[pairs.part]).all()
    assert (pairs.x_prime[:, 2] == pairs.x[:, 2]).all()
    assert pairs.part.mean() == pytest.approx(0.5, abs=0.01)
    expected = rng.normal(pairs.x, 0.1 * UNITS).clip(0, 1)
    for row, column in np.ndindex(2, 2):
        own = pairs.part == row
        assert stats.ks_2samp(pairs.x_prime[own, column], expected[own, column]).pvalue > 1e-3
    assert abs(np.corrcoef(pairs.x_prime[pairs.part == 0, :2].T)[0, 1]) < 0.03
