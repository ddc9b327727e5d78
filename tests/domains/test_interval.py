"""Every operation holds the exact rational result, with no slack."""

import operator
from fractions import Fraction

import numpy as np
import pytest

from domains.interval import Interval
from frontends.ir import Dense, Gather
from tests.reference import assert_encloses, points_in

exact = np.frompyfunc(Fraction, 1, 1)


def awkward(rng, shape):
    """Numbers of every size, from subnormal to nearly overflowing, with zeros and ones among them."""
    values = rng.normal(size=shape) * 10.0 ** rng.choice([0, 0, 0, 8, -8, -160, 160, -320, 300], shape)
    return np.choose(rng.choice(3, shape, p=[0.8, 0.1, 0.1]), [values, 0.0, 1.0])


def random_box(rng, size):
    lower, upper = np.sort(awkward(rng, (2, size)), axis=0)
    upper = np.where(rng.random(size) < 0.3, lower, upper)
    return Interval(
        np.where(rng.random(size) < 0.1, -np.inf, lower), np.where(rng.random(size) < 0.1, np.inf, upper)
    )


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul])
def test_arithmetic_holds_the_exact_result(operation):
    rng = np.random.default_rng(0)
    left, right = random_box(rng, 1000), random_box(rng, 1000)
    for a, b in zip(points_in(rng, left, 4), points_in(rng, right, 4), strict=True):
        assert_encloses(operation(left, right), operation(exact(a), exact(b)))


@pytest.mark.parametrize("seed", range(40))
def test_a_linear_image_holds_the_exact_result(seed):
    rng = np.random.default_rng(seed)
    box, weights = random_box(rng, 5), awkward(rng, (6, 5))
    for point in points_in(rng, box, 8):
        assert_encloses(box[None].image(Dense(weights))[0], exact(weights) @ exact(point))


def test_a_centre_and_radius_reach_both_ends():
    box = random_box(np.random.default_rng(1), 1000)
    bounded = np.isfinite(box.magnitude)
    centre, radius = box.centred()
    assert np.isinf(radius[~bounded]).all()
    assert (exact(centre[bounded]) - exact(radius[bounded]) <= box.lower[bounded]).all()
    assert (exact(centre[bounded]) + exact(radius[bounded]) >= box.upper[bounded]).all()


def test_an_unbounded_input_spoils_only_the_ends_that_it_reaches():
    box = Interval(np.array([[1.0, 2.0]]), np.array([[np.inf, 3.0]]))
    image = box.image(Dense(np.array([[1.0, 1.0], [-1.0, 0.0], [0.0, 2.0]])))[0]
    np.testing.assert_allclose(image.lower, [3, -np.inf, 4])
    np.testing.assert_allclose(image.upper, [np.inf, -1, 6])


def test_padding_does_not_inherit_an_infinity():
    box = Interval(np.array([[-np.inf]]), np.array([[np.inf]]))
    assert box.image(Gather.of(np.array([-1]))).magnitude[0, 0] < 1e-100


def test_nan_says_nothing():
    unknown = Interval.around(np.array([np.nan, np.inf, 0.0]), np.array([0.0, 0.0, np.nan]))
    assert (unknown.lower == -np.inf).all()
    assert (unknown.upper == np.inf).all()


def test_a_sum_of_zeros_is_exact_and_a_sum_that_underflows_is_not():
    box = Interval(np.array([[0.0, 0.0, 1e-200]]), np.array([[0.0, 1.0, 1e-200]]))
    image = box.image(Dense(np.array([[3.0, 0.0, 0.0], [1.0, -2.0, 0.0], [0.0, 0.0, 1e-200]])))
    moved = image + Interval.point(np.array([0.1, 0.1, 0.0]))
    assert moved.lower[0, 0] == moved.upper[0, 0] == moved.upper[0, 1] == 0.1
    assert moved.lower[0, 1] < -1.9
    assert moved.upper[0, 2] > 0
