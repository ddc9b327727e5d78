"""The probabilities that proofs rest on, against arithmetic of 50 digits."""

from itertools import combinations, product

import mpmath
import numpy as np
import pytest
from mpmath import mpf
from scipy import stats

from verifier.checker.marginals import Marginal
from verifier.probability.distributions import marginals
from verifier.probability.distributions.marginals import KNOWN_FAMILIES, marginal
from verifier.probability.distributions.scipy_laws import categorical, scipy_laws

MOST = marginals._MILD
SHAPES = [1 / MOST, 0.03, 1, 2.5, 90, MOST]
CHANCES = [1 / MOST, 0.3, 1 - 1e-12, 1]
TAILS = np.array([1e-15, 1e-11, 1e-7, 1e-3, 0.2, 0.5])


@pytest.fixture(autouse=True)
def _fifty_digits():
    with mpmath.workdps(50), np.errstate(all="ignore"):
        yield


def _series(ratio):
    term, total, count = mpf(1), mpf(1), 0
    while term > total * 1e-45:
        term, count = term * ratio(count), count + 1
        total += term
    return total


def _beta(x, a, b):
    if x > 0.5:
        return 1 - _beta(1 - x, b, a)
    return x**a * (1 - x) ** b / a / mpmath.beta(a, b) * _series(lambda n: (a + b + n) * x / (a + 1 + n))


CDFS = {
    "beta": (_beta, list(product(SHAPES, SHAPES))),
    "expon": (lambda x: -mpmath.expm1(-x), [()]),
    "gamma": (
        lambda x, a: x**a * mpmath.exp(-x) / mpmath.gamma(a + 1) * _series(lambda n: x / (a + 1 + n)),
        list(zip(SHAPES)),
    ),
    "laplace": (lambda x: mpmath.exp(x) / 2 if x < 0 else 1 - mpmath.exp(-x) / 2, [()]),
    "logistic": (lambda x: 1 / (1 + mpmath.exp(-x)), [()]),
    "lognorm": (lambda x, s: mpmath.ncdf(mpmath.log(x) / s), list(zip(SHAPES))),
    "norm": (mpmath.ncdf, [()]),
    "triang": (
        lambda x, c: x * x / c if x < c else 1 - (1 - x) ** 2 / (1 - c),
        list(zip([0, 1 / MOST, 0.5, 0.99, 1 - 1.01 / MOST, 1])),
    ),
    "uniform": (lambda x: x, [()]),
    "weibull_min": (lambda x, c: -mpmath.expm1(-min(x**c, 999)), list(zip(SHAPES))),
}
PMFS = {
    "bernoulli": (lambda k, p: p if k else 1 - p, list(zip([0, *CHANCES]))),
    "binom": (
        lambda k, n, p: mpmath.binomial(n, k) * p**k * (1 - p) ** (n - k),
        list(product([1, 40, MOST], CHANCES)),
    ),
    "geom": (lambda k, p: p * (1 - p) ** (k - 1), list(zip([0.01, *CHANCES[1:]]))),
    "poisson": (lambda k, mu: mu**k * mpmath.exp(-mu) / mpmath.factorial(k), list(zip(SHAPES))),
    "randint": (lambda k, low, high: 1 / (high - low), [(0, 1), (-3, 4), (10**9, 10**9 + 3000)]),
}


def of(law, low=-np.inf, high=np.inf):
    return marginal(scipy_laws(law), low, high)


def assert_encloses(found, points, levels):
    """Each interval between two of the points has the probability that the exact cumulative `levels` give."""
    assert found.certain
    first, last = np.array(list(combinations(range(len(points)), 2))).T
    masses = found.mass(points[first], points[last])
    for i, j, lower, upper in zip(first, last, masses.lower, masses.upper, strict=True):
        assert lower <= min(levels[j] - levels[i], 1) <= upper
    assert (masses.upper - masses.lower).max() < 1e-4


def test_every_family_is_tested_here():
    assert {*CDFS, *PMFS, "categorical"} == KNOWN_FAMILIES


@pytest.mark.slow
@pytest.mark.parametrize("name", CDFS)
def test_scipy_is_as_accurate_as_claimed(name):
    cdf, choices = CDFS[name]
    for shapes in choices:
        law = scipy_laws(getattr(stats, name)(*shapes))
        assert marginals._is_tested(law)
        points = np.unique([*law.ppf(TAILS), *law.isf(TAILS), 1e-300, 1e-10, 1 - 1e-10])
        for x in points[(law.low < points) & (points < law.high)]:
            exact = cdf(mpf(x), *map(mpf, shapes))
            for found, share in ((law.cdf(x), exact), (law.sf(x), 1 - exact)):
                assert abs(float(found) - share) <= marginals._ERROR * share + marginals._floor(law), (
                    shapes,
                    x,
                )


@pytest.mark.slow
@pytest.mark.parametrize("name", CDFS)
@pytest.mark.parametrize("kept", [(1e-12, 1 - 1e-12), (0.2, 0.21), (0.9, 0.9999)])
def test_the_mass_of_a_shifted_and_truncated_density(name, kept):
    cdf, shapes = CDFS[name][0], {"beta": (2, 3), "triang": (0.999,)}.get(name, [1.5] * len(CDFS[name][1][0]))
    law = getattr(stats, name)(*shapes, loc=0.1, scale=0.3)
    points = law.ppf(np.interp([0, 1e-9, 0.01, 0.5, 0.7, 1 - 1e-9, 1], [0, 1], kept))
    levels = [cdf((mpf(x) - 0.1) / 0.3, *map(mpf, shapes)) for x in points]
    assert_encloses(
        of(law, points[0], points[-1]), points, [each / (levels[-1] - levels[0]) for each in levels]
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", PMFS)
def test_the_masses_of_whole_numbers(name):
    pmf, choices = PMFS[name]
    for shapes in choices:
        found = of(getattr(stats, name)(*shapes))
        levels = np.cumsum([mpf(0), *(pmf(int(k), *map(mpf, shapes)) for k in found.values)])
        assert abs(levels[-1] - 1) < 1e-25
        places = np.unique(np.linspace(0, len(found.values), 30).astype(int))
        assert_encloses(found, np.append(found.values[0] - 1, found.values)[places] + 0.5, levels[places])


@pytest.mark.parametrize("peak", [0.5, 0.99, 1 - 1 / MOST, 1 - 1e-8, 1 - 1e-12])
def test_the_checker_encloses_the_mass_past_the_peak_of_a_triangle(peak):
    starts = 1 - (1 - peak) * np.geomspace(1e-3, 1, 50)
    least, _, most = Marginal({"law": "triang", "c": peak}, -np.inf, np.inf).masses(starts, np.ones(50))
    for start, lower, upper in zip(starts, least, most, strict=True):
        assert lower <= 1 - CDFS["triang"][0](mpf(start), mpf(peak)) <= upper


def test_the_masses_of_categories():
    found = marginal(categorical({"b": 0.1, "c": 0.2, "a": 0.7}, ("a", "b", "c")), -np.inf, np.inf)
    assert_encloses(found, np.arange(4) - 0.5, [0, mpf("0.7"), mpf("0.8"), 1])


@pytest.mark.parametrize(
    ("law", "bounds"),
    [
        (stats.t(3), ()),
        (stats.gamma(2 * MOST), ()),
        (stats.triang(1 - 1e-9), ()),
        (stats.norm(), (4, 5)),
        (stats.poisson(3), (30, 40)),
        (stats.norm(1e10, 1), (1e10, 1e10 + 1)),
        (stats.beta(2, 0.5, loc=0.7, scale=0.1), ()),
    ],
    ids=["family", "shape", "peak", "tail", "tail of counts", "rounded bounds", "rounded pole"],
)
def test_no_proof_rests_on_other_laws(law, bounds):
    assert not of(law, *bounds).certain
