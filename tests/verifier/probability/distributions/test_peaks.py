"""Close pairs crowd into a narrow peak, however little mass it has."""

import numpy as np
import pytest
from scipy import stats

import verifier
from tests.models import spike
from tests.verifier.probability.distributions.subjects import LEVEL, accepted, closeness


class Peaked(stats.rv_continuous):
    """Uniform on [0, 1] but for flat peaks, of which only its functions tell."""

    def __init__(self, places=(), masses=(), width=1.0, **options):
        super().__init__(**options | {"a": 0, "b": 1})
        self.places, self.masses, self.width = np.array(places), np.array(masses), width
        self._knots = np.unique([0, 1, *self.places, *(self.places + width)])

    def _updated_ctor_param(self):
        return {"places": self.places, "masses": self.masses, "width": self.width}

    def _pdf(self, x):
        inside = (self.places <= x[..., None]) & (x[..., None] <= self.places + self.width)
        return 1 - self.masses.sum() + inside @ self.masses / self.width

    def _cdf(self, x):
        passed = ((x[..., None] - self.places) / self.width).clip(0, 1)
        return (1 - self.masses.sum()) * x + passed @ self.masses

    def _ppf(self, q):
        return np.interp(q, self._cdf(self._knots), self._knots)


def check_share(inputs, close, places, reach, expected):
    """The pairs whose first input starts within reach of a place."""
    x, _ = accepted(inputs._pair_law(close).draw_anywhere(20_000, np.random.default_rng(0)))
    hits = int((np.abs(x[:, :1] - places) <= reach).any(axis=1).sum())
    assert len(x) > 1000
    assert stats.binomtest(hits, len(x), expected).pvalue > LEVEL


@pytest.mark.parametrize("seed", range(9))
def test_peaks_get_their_share_of_close_pairs(seed):
    rng = np.random.default_rng(seed)
    delta = 10 ** rng.uniform(-10, -6)
    width = delta * 10 ** rng.uniform(-3, -1)
    places = np.append(rng.uniform(0.1, 0.9, rng.integers(1, 6)), [0, 1 - width][: seed % 3])
    masses = np.sqrt(delta) * rng.uniform(0.1, 1, len(places))
    inputs = verifier.Independent(Peaked(places, masses, width)())
    within = (masses**2).sum()
    check_share(inputs, closeness(1, delta), places, 2 * delta, within / (within + 2 * delta))


def test_a_smooth_peak_is_found_within_bounds():
    mass, delta = 1e-4, 1e-8
    parts = [stats.Normal(mu=0, sigma=1), stats.Normal(mu=0.7, sigma=1e-10)]
    inputs = verifier.Independent(stats.Mixture(parts, weights=[1 - mass, mass]), bounds=(0, np.inf))
    elsewhere = 2 * delta / (4 * np.sqrt(np.pi))
    check_share(inputs, closeness(1, delta), 0.7, 2 * delta, mass**2 / (mass**2 + elsewhere))


@pytest.mark.parametrize("norm", ["inf", "1"])
def test_a_peak_is_found_in_a_fixed_input(norm):
    inputs = verifier.Independent([Peaked([0.3], [2e-5], 1e-9)(), stats.expon(), stats.expon()])
    check_share(inputs, closeness(3, 0.1, norm, fixed=[0]), 0.3, 1e-9, 0.4 / 1.4)


def test_a_histogram_peak_is_found_where_a_gap_makes_up_for_its_mass():
    edges = np.array([0, 0.3, 0.3 + 1e-10, 0.3001, 1])
    law = stats.rv_histogram(([0.3, 1e-4, 0, 0.6999], edges), density=False)(loc=5, scale=2)
    check_share(verifier.Independent(law), closeness(1, 1e-8), 5.6, 2e-8, 0.5)


def test_a_model_that_is_steep_only_on_a_peak_is_violated():
    inputs = verifier.Independent(Peaked([0.625], [3e-5], 1e-9)())
    result = verifier.verify(spike([0.625], 1e-6, 5), eps=1e-3, k=1, delta=1e-8, inputs=inputs, timeout=20)
    assert result.verdict == "violated"
    assert result.probability.lower <= 9e-10 / (9e-10 + 2e-8) <= result.probability.upper
