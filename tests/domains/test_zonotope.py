from fractions import Fraction

import numpy as np
import pytest

from domains.interval import Interval
from domains.zonotope import Zonotope
from frontends.ir import Dense
from tests.reference import assert_encloses

exact = np.frompyfunc(Fraction, 1, 1)


def unit_box(size):
    return Interval(-np.ones((1, size)), np.ones((1, size)))


@pytest.mark.parametrize("seed", range(30))
def test_affine_operations_keep_the_exact_value_for_each_choice_of_symbols(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=(2, 4, 4)) * 10.0 ** rng.integers(-6, 6, (2, 4, 4))
    shift, slope = rng.normal(size=4) * 1e6, rng.normal(size=(1, 4))
    start = Zonotope.of_box(unit_box(4), cap=4)
    middle = start.image(Dense(first)).shifted(shift).linearised(slope, Interval.point(np.zeros((1, 4))))
    result = middle.image(Dense(second)) + -start
    for symbols in rng.choice([-1.0, 1.0, 0.3], (8, 4)):
        point = exact(start.centre[0]) + exact(symbols) @ exact(start.generators[0])
        value = exact(second) @ (exact(slope[0]) * (exact(first) @ point + exact(shift))) - point
        form = exact(result.centre[0]) + exact(symbols) @ exact(result.generators[0])
        assert (abs(value - form) <= result.radius[0]).all()


@pytest.mark.parametrize("cap", [0, 3, 4, 100])
def test_scaling_holds_every_product_under_any_cap(cap):
    rng = np.random.default_rng(cap)
    weights, factor = rng.normal(size=(3, 3)), Interval(*np.sort(rng.normal(size=(2, 1, 3)), axis=0))
    result = Zonotope.of_box(unit_box(3), cap).scaled(factor).image(Dense(weights))
    assert result.generators.shape[1] <= cap
    for point in rng.choice([-1.0, 1.0], (20, 3)):
        chosen = np.where(rng.random(3) < 0.5, factor.lower[0], factor.upper[0])
        assert_encloses(result.bounds[0], exact(weights) @ (exact(chosen) * exact(point)))


def test_shared_symbols_cancel_where_intervals_cannot():
    noisy = Zonotope.of_box(unit_box(2), cap=10).scaled(Interval(np.zeros((1, 2)), np.ones((1, 2))))
    assert (noisy + -noisy).bounds.magnitude.max() < 1e-12


@pytest.mark.parametrize(("norm", "reach"), [("inf", 7), ("2", 5), ("1", 4)])
def test_symbols_in_a_ball_reach_the_dual_norm(norm, reach):
    image = Zonotope.of_ball(np.array([3.0, 4.0]), norm, batch=1, cap=2).image(Dense(np.ones((1, 2))))
    assert reach <= image.bounds.upper[0, 0] < reach + 1e-12
