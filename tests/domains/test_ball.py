"""A ball met with a box."""

import numpy as np
import pytest

from domains.ball import Ball
from domains.exact import longer, rational
from domains.interval import Interval


def setting(rng, norm):
    centre, reach = rng.normal(size=6) * 100, rng.uniform(0.1, 2, 6) * (np.arange(6) > 0)
    sides = reach * rng.choice([0, 0.2, 1], (2, 6))
    return Ball(centre, reach, norm), Interval(centre - sides[0], centre + sides[1])


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
def test_a_point_that_is_pulled_in_is_inside_exactly(norm):
    rng = np.random.default_rng(0)
    ball, _ = setting(rng, norm)
    points = ball.pulled_in(ball.centre + 3 * rng.normal(size=(200, 6)))
    steps = (rational(points) - rational(ball.centre))[:, 1:] / rational(ball.reach[1:])
    assert (points[:, 0] == ball.centre[0]).all()
    assert not longer(steps, rational(np.ones(1)), norm).any()
    assert longer(steps, rational(np.full(1, 0.999999)), norm).mean() > 0.9
    assert not ball.misses(Interval.point(points)).any()
    assert ball.misses(Interval.point(ball.centre + 1.01 * (points - ball.centre))).mean() > 0.9


@pytest.mark.parametrize("norm", ["2", "1"])
@pytest.mark.parametrize("seed", range(10))
def test_the_lowest_value_is_a_bound_that_its_point_nearly_reaches(norm, seed):
    rng = np.random.default_rng(seed)
    (ball, box), forms = setting(rng, norm), rng.normal(size=(20, 6))
    bounds, best = ball.lowest(forms, box)
    points = ball.pulled_in(
        np.vstack([best, ball.centre + rng.normal(size=(300, 6))]).clip(box.lower, box.upper)
    )
    values = rational(forms) @ rational(points).T
    assert (values >= rational(bounds)[:, None]).all()
    np.testing.assert_allclose(np.diagonal(values).astype(float), bounds, atol=1e-6)
