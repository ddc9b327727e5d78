"""Fitted laws recover what made the rows."""

import numpy as np
import pytest

from frontends.errors import InputError
from tests.verifier.probability.distributions.subjects import COV, closeness
from verifier.probability.distributions import fit


def test_a_normal_fit_has_the_rows_moments_and_keeps_constants():
    rows = np.random.default_rng(0).multivariate_normal([1, 2, 3], COV, 500) * [1e6, 1, 1e-6]
    fitted = fit(np.insert(rows, 1, 0.1, axis=1), "normal", 0)
    assert (fitted.mean[1], fitted.std[1]) == (0.1, 0)
    np.testing.assert_allclose(fitted.mean[[0, 2, 3]], rows.mean(axis=0))
    np.testing.assert_allclose(fitted.cov[np.ix_([0, 2, 3], [0, 2, 3])], np.cov(rows.T, ddof=0))


@pytest.mark.parametrize("weights", [[1.0], [0.3, 0.7], [0.2, 0.3, 0.5]])
def test_a_mixture_fit_finds_the_components(weights):
    rng = np.random.default_rng(1)
    labels = rng.choice(len(weights), 1500, p=weights)
    rows = rng.multivariate_normal(np.zeros(3), COV, 1500) + 8 * np.eye(3)[labels]
    fitted = fit(rows, "mixture", 0)
    order = np.argsort(fitted.weights)
    np.testing.assert_allclose(fitted.weights[order], weights, atol=0.04)
    for label, index in enumerate(order):
        np.testing.assert_allclose(fitted.components[index].mean, 8 * np.eye(3)[label], atol=0.3)
        np.testing.assert_allclose(fitted.components[index].cov, COV, atol=0.4)
    assert fit(rows, "mixture", 0)._record() == fitted._record()


@pytest.mark.parametrize("kind", ["normal", "mixture"])
@pytest.mark.parametrize("count", [2, 300])
def test_columns_that_determine_each_other_still_give_a_usable_law(kind, count):
    rng = np.random.default_rng(2)
    rows = np.column_stack([np.eye(3)[np.arange(count) % 3], rng.normal(size=count)])
    law = fit(rows, kind, 0)._pair_law(closeness(4, 0.01))
    assert law.draw_anywhere(500, rng).accepted.mean() > 0.1


def test_rows_that_are_all_alike_are_refused():
    with pytest.raises(InputError, match="all the same"):
        fit([[1, 2]] * 5, "normal", 0)
