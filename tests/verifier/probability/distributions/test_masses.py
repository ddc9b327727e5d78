"""Masses that a proof may rest on contain the true value, with no slack, and are close to it."""

from fractions import Fraction
from itertools import pairwise

import mpmath
import numpy as np
import pytest

from domains.interval import Interval
from tests.verifier.probability.distributions.subjects import closeness
from verifier.probability.distributions import Data, Normal, Uniform
from verifier.probability.distributions.law import Cells


def cells(lower, upper, part=0):
    box = Interval(np.array(lower, float, ndmin=2), np.array(upper, float, ndmin=2))
    return Cells(box, np.full(len(box), part))


def sides(rng, low, high, count=150):
    """Intervals of every width, many of them against an end."""
    span = high - low
    width = span * 10 ** rng.uniform(-13, 0, count)
    gap = (span - width) * rng.choice([0, 1, 1], count) * 10 ** rng.uniform(-rng.choice([0.3, 12], count), 0)
    start = np.where(rng.random(count) < 0.5, low + gap, high - gap - width).clip(low, high)
    return start, np.minimum(np.maximum(start + width, np.nextafter(start, np.inf)), high)


def trapezoid_area(a, b, low, high, top):
    def height(m):
        return min(top, m - low, high - m)

    corners = sorted({a, b, *(c for c in (low + top, high - top, (low + high) / 2) if a < c < b)})
    return sum((q - p) * (height(p) + height(q)) / 2 for p, q in pairwise(corners))


@pytest.mark.parametrize(("low", "high"), [(0.0, 1.0), (-0.3, 0.7), (1000.1, 1000.4)])
@pytest.mark.parametrize("delta", [1e-7, 0.01, 0.29, 5.0])
def test_uniform_masses_contain_the_exact_rational(low, high, delta):
    starts, ends = sides(np.random.default_rng(0), low, high)
    mass = (
        Uniform(low, high)
        ._pair_law(closeness(1, delta, units=1.1))
        .mass(cells(starts[:, None], ends[:, None]))
    )
    low, high, top = Fraction(low), Fraction(high), Fraction(delta) * Fraction(1.1) / 2
    for a, b, lower, upper in zip(starts, ends, mass.lower, mass.upper, strict=True):
        exact = trapezoid_area(Fraction(a), Fraction(b), low, high, top) / trapezoid_area(
            low, high, low, high, top
        )
        assert Fraction(lower) <= exact <= Fraction(upper)
        assert upper <= lower * (1 + 1e-12)


@pytest.mark.parametrize("delta", [0.01, 0.4, 3.0])
def test_the_uniform_envelope_covers_every_step(delta):
    starts, ends = sides(np.random.default_rng(1), -0.3, 0.7)
    law = Uniform(-0.3, 0.7)._pair_law(closeness(2, delta, "2"))
    mass = law.mass(cells([[a, -0.3] for a in starts], [[b, 0.7] for b in ends]))
    low, high, longest = Fraction(-0.3), Fraction(0.7), min(Fraction(delta), Fraction(999_999, 10**6)) / 2
    for a, b, upper in zip(map(Fraction, starts), map(Fraction, ends), mass.upper, strict=True):
        for half in (0, min(a - low, longest), min(high - b, longest), longest / 2, longest):
            share = (min(b, high - half) - max(a, low + half)) / (high - low - 2 * half)
            assert share <= Fraction(upper)


def test_normal_masses_contain_the_true_value_in_far_tails_and_slivers():
    rng, mean, std = np.random.default_rng(2), 0.3, 1.7
    starts = mean + std * rng.uniform(-30, 30, 600) * rng.choice([1, 0.1, 1e-6], 600)
    ends = starts + 10 ** rng.uniform(-12, 1.5, 600)
    starts[:30], ends[30:60] = -np.inf, np.inf
    mass = Normal(mean, std)._pair_law(closeness(1, 0.1)).mass(cells(starts[:, None], ends[:, None]))
    with mpmath.workdps(60):
        for a, b, lower, upper in zip(starts, ends, mass.lower, mass.upper, strict=True):
            near, far = sorted((mpmath.mpf(end) - mean) / std * (1 if a > mean else -1) for end in (a, b))
            exact = (mpmath.erfc(near) - mpmath.erfc(far)) / 2
            assert mpmath.mpf(lower) <= exact <= mpmath.mpf(upper)
            assert upper <= lower * (1 + 1e-6) + 3e-300


@pytest.mark.parametrize("distribution", [Uniform(-100, 100), Normal(0, 1), Normal(0, cov=np.eye(400) + 0.5)])
def test_underflow_never_makes_a_mass_zero(distribution):
    law = distribution._pair_law(closeness(400, 0.01))
    mass = law.mass(cells(np.full(400, 60.0), np.full(400, 60.001)))
    assert mass.lower[0] == 0 < mass.upper[0] < 1e-100


@pytest.mark.parametrize(
    "distribution",
    [Uniform([0, 2], [1, 2]), Normal([0, 2], [1, 0]), Data([[0.5, 2]], bounds=([0, 2], [1, 2]))],
)
def test_cells_without_volume_have_no_mass_and_yield_nothing(distribution):
    law = distribution._pair_law(closeness(2, 0.1))
    some = cells([[0.5, 2], [0.4, 3], [0.4, 2]], [[0.5, 2], [0.6, 4], [0.6, 2]])
    assert (law.mass(some).upper > 0).tolist() == [False, False, True]
    assert law.draw(some, np.random.default_rng(0)).accepted.tolist() == [False, False, True]


def test_data_masses_contain_the_exact_rational():
    row, delta = 0.03, 0.1
    law = Data([[0.5], [row], [0.9]], bounds=(0, 1))._pair_law(closeness(1, delta, units=0.7))
    starts, ends = sides(np.random.default_rng(3), 0.0, law.roots().box.upper[1, 0])
    mass = law.mass(cells(starts[:, None], ends[:, None], part=1))
    top = Fraction(row) + Fraction(delta) * Fraction(0.7)
    for a, b, lower, upper in zip(starts, ends, mass.lower, mass.upper, strict=True):
        assert Fraction(lower) <= max(min(Fraction(b), top) - Fraction(a), 0) / top / 3 <= Fraction(upper)


def test_a_box_within_a_round_ball_has_its_share_of_the_volume():
    law = Data([[0.0, 0.0, 0.0]])._pair_law(closeness(3, 2.0, "2"))
    mass = law.mass(cells([[0, 0, 0], [1.5, 1.5, 0]], [[0.5, 0.5, 1], [2, 2, 1]]))
    assert mass.lower[0] <= 0.25 / (4 * mpmath.pi * 8 / 3) <= mass.upper[0] <= mass.lower[0] * (1 + 1e-9)
    assert mass.upper[1] == 0


def test_correlated_envelopes_tighten_as_cells_shrink():
    cov = np.array([[1, 0.9], [0.9, 1]])
    law, corner = Normal(0, cov=2 * cov)._pair_law(closeness(2, 0.1)), np.array([3.0, 1.0])
    density = np.exp(-corner @ np.linalg.solve(cov, corner) / 2) / (2 * np.pi * np.sqrt(np.linalg.det(cov)))
    assert law.mass(cells(corner, corner + 1e-6)).upper[0] == pytest.approx(density * 1e-12, rel=1e-3, abs=0)
    assert law.mass(cells([-np.inf, 6], [np.inf, np.inf])).upper[0] == pytest.approx(
        9.8659e-10, rel=1e-3, abs=0
    )
