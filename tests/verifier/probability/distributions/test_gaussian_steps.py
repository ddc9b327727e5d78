"""Every envelope of a normal step is right, whether or not it would be the one chosen."""

import numpy as np
import pytest
from scipy import stats

from tests.verifier.probability.distributions.subjects import COV, LEVEL, NORMS, agreement, closeness
from verifier.probability.distributions.gaussian_steps import envelopes

COUNT = 30_000


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that a few coordinates span several blocks."""
    monkeypatch.setattr("verifier.probability.distributions.gaussian_steps._BLOCK", 2)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("cov", [COV / 2, np.array([0.05, 0.5, 2.0])], ids=["correlated", "independent"])
def test_mass_and_draws_match_plain_rejection(cov, norm):
    rng, mean = np.random.default_rng(0), np.array([0.2, -0.1, 0.3])
    plain = rng.multivariate_normal(mean, np.diag(cov) if cov.ndim == 1 else cov, 3 * COUNT)
    plain = plain[np.linalg.norm(plain, float(norm), axis=1) <= 1]
    chance = stats.binomtest(len(plain), 3 * COUNT).proportion_ci(1 - LEVEL)
    for envelope in envelopes(mean, cov, norm):
        steps, kept = envelope.propose(COUNT, rng)
        rate = stats.binomtest(int(kept.sum()), COUNT).proportion_ci(1 - LEVEL)
        assert chance.low / rate.high <= np.exp(envelope.log_mass) <= chance.high / rate.low
        assert agreement((0 * steps[kept], steps[kept]), (0 * plain, plain), closeness(3, 1.0, norm)) > LEVEL
