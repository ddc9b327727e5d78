"""Very short steps from a data row take exact arithmetic to check, so they are screened where few can violate."""

import numpy as np

import verifier
from tests.models import chain
from tests.verifier.probability.distributions.subjects import closeness
from verifier.properties.lipschitz import Lipschitz


def followed(model, row, gradient, k):
    law = verifier.Data(np.array([row]), bounds=(0, 1))._pair_law(closeness(2, 0.1))
    _, witnesses = Lipschitz(verifier.load(model), law, 0, k, np.ones(1)).checks()
    witnesses.follow(np.array(row), np.array([gradient]), 0)
    return witnesses


def test_short_steps_are_not_checked_exactly_where_the_bounds_take_the_slope_away():
    witnesses = followed(chain(([[1, 1]], [0])), [0.0, 1.0], [1.0, 1.0], k=1.5)
    assert not witnesses.found
    assert witnesses.noted == 1  # one batch of steps was checked, not two


def test_short_steps_find_a_thin_ramp_beside_a_row_on_the_bounds():
    ramp = chain(([[1, 1], [1, 1]], [0, -(2.0**-24)]), "Relu", ([[1, -1]], [0]))
    assert followed(ramp, [0.0, 0.0], [1.0, 1.0], k=1.5).proves


def test_short_steps_find_a_ramp_that_the_gradient_at_the_row_does_not_show():
    hidden = [[1, 1], [1, 0], [1, 0]], [1, -(2.0**-20), -(2.0**-19)]
    assert followed(chain(hidden, "Relu", ([[1, 20, -20]], [0])), [0.0, 1.0], [1.0, 1.0], k=1.5).proves
