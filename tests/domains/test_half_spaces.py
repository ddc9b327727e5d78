"""What half-spaces leave of the cube, against exact arithmetic and linear programs."""

from fractions import Fraction
from itertools import product
from math import factorial, prod

import numpy as np
import pytest
from scipy.optimize import linprog

from domains.exact import rational
from domains.half_spaces import HalfSpaces, blend, remainder, share_above


def random_spaces(rng, batch, rows, axes):
    scales = 10.0 ** rng.uniform(-4, 4, (batch, rows, 1))
    slopes = rng.normal(size=(batch, rows, axes)) * (rng.random((batch, rows, axes)) < 0.85) * scales
    return HalfSpaces(rng.normal(size=(batch, rows)) * scales[..., 0], slopes)


def holds(spaces, point):
    return bool(np.all(rational(spaces.constant) + rational(spaces.slopes) @ rational(point) <= 0))


@pytest.mark.parametrize("seed", range(8))
def test_no_point_of_the_intersection_is_lost(seed):
    rng, kept = np.random.default_rng(seed), 0
    spaces = random_spaces(rng, 40, 1 + seed % 4, 1 + seed % 5)
    points = (1.5 * rng.uniform(-1, 1, (40, spaces.slopes.shape[2]))).clip(-1, 1)
    # Each half-space only just holds its point.
    exact = (rational(spaces.slopes) * rational(points)[:, None]).sum(axis=2).astype(float)
    spaces = spaces._replace(constant=np.nextafter(-exact, -np.inf))
    blended, (boxes, possible) = blend(spaces), remainder(spaces)
    for row, point in enumerate(points):
        assert holds(spaces.take(row), point)
        assert holds(blended.take(row), point)
        assert possible[row]
        assert boxes[row].contains(point).all()
        kept += (boxes.upper[row] - boxes.lower[row] < 1.9).any()
    assert kept > 5


def test_a_blend_refutes_two_rows_whenever_a_linear_program_does():
    spaces, refuted = random_spaces(np.random.default_rng(0), 200, 2, 3), 0
    for row, least in enumerate(blend(spaces).least):
        found = linprog(np.zeros(3), spaces.slopes[row], -spaces.constant[row], bounds=(-1, 1))
        assert (least > 0) == (found.status == 2)
        refuted += least > 0 > spaces.least[row].max()
    assert refuted > 3


def exact_share(constant, slopes):
    lengths = [2 * abs(Fraction(slope)) for slope in slopes if slope]
    spare = sum(lengths) / 2 - Fraction(constant)
    if not lengths:
        return float(spare >= 0)
    corners = product((0, 1), repeat=len(lengths))
    volume = sum((-1) ** sum(c) * max(spare - np.dot(c, lengths), 0) ** len(lengths) for c in corners)
    return volume / (factorial(len(lengths)) * prod(lengths))


@pytest.mark.parametrize("axes", [1, 2, 4, 7])
def test_the_share_is_never_too_small_and_with_few_axes_is_close(axes):
    rng = np.random.default_rng(axes)
    spaces = random_spaces(rng, 150, 1, axes).take((slice(None), 0))
    spaces = spaces._replace(slopes=spaces.slopes * 10.0 ** -rng.choice([0, 0, 0, 2, 9], (150, axes)))
    truths = [exact_share(*space) for space in zip(*spaces, strict=True)]
    shares = share_above(spaces)
    assert all(Fraction(share) >= truth for share, truth in zip(shares, truths, strict=True))
    assert axes > 4 or (shares - np.array(truths, dtype=float)).max() < 0.01


def test_a_half_space_that_overflows_rules_nothing_out():
    spaces = HalfSpaces.of(np.array([[np.inf, np.nan, 1.0]]), np.array([[[1.0], [1.0], [np.inf]]]))
    boxes, possible = remainder(spaces)
    assert (possible[0], boxes.lower[0, 0], boxes.upper[0, 0]) == (True, -1, 1)
