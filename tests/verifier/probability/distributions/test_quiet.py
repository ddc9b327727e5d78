"""SciPy's warnings and overflows stay inside the library."""

import warnings

import numpy as np
import pytest
from scipy import stats

import verifier
from tests.models import chain
from verifier.probability.distributions.scipy_laws import scipy_laws


def test_an_overflow_at_one_point_spares_the_others():
    points = np.array([[5e-324, 0.25], [0.5, 0.75]])
    heights = scipy_laws(stats.beta(0.7, 2)).density(points)
    np.testing.assert_allclose(heights.ravel()[1:], stats.beta(0.7, 2).pdf(points.ravel()[1:]))


@pytest.mark.parametrize("a", [0.5, 0.7])
def test_a_violation_at_a_pole_is_found_in_silence(a):
    model = chain(([[-1.0]], [1e-9]), "Relu", ([[5.0]], [0.0]))
    with warnings.catch_warnings(record=True, action="always") as caught:
        filters = list(warnings.filters)
        result = verifier.verify(model, eps=0, k=1, delta=0.1, inputs=stats.beta(a, 2), method="paper")
        assert warnings.filters == filters
    assert (result.verdict, caught) == ("violated", [])
