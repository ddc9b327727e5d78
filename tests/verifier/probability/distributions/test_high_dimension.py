"""Where brute force never finds a close pair, the laws are held to closed forms and to each other."""

import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

from tests.verifier.probability.distributions.subjects import LEVEL, NORMS, accepted, closeness, distance
from verifier.probability.distributions import Data, Independent, Mixture, Normal, Uniform

SIZE = 784


def draw(distribution, close, count=400):
    return accepted(distribution._pair_law(close).draw_anywhere(count, np.random.default_rng(5)))


def is_uniform(values):
    return stats.kstest(np.ravel(values), "uniform").pvalue > LEVEL


def log_chi2_cdf(value, size):
    """Up to a constant, and far below where the chance itself underflows."""
    return size / 2 * np.log(value) - value / 2 + np.log(special.hyp1f1(1, size / 2 + 1, value / 2))


@pytest.mark.parametrize("delta", [1e-6, 5.0, 25.0, 39.0, 45.0])
def test_the_length_of_a_normal_step_is_a_cut_chi(delta):
    close = closeness(SIZE, delta, "2")
    x, x_prime = draw(Normal(0, 1), close)
    squares = distance(x, x_prime, close) ** 2 / 2
    assert is_uniform(np.exp(log_chi2_cdf(squares, SIZE) - log_chi2_cdf(delta**2 / 2, SIZE)))
    assert is_uniform(stats.norm.cdf((x + x_prime)[:20] / np.sqrt(2)))


@pytest.mark.parametrize("delta", [1e-6, 1.0, 1e6])
def test_normal_steps_in_the_max_norm_are_cut_one_by_one(delta):
    std = np.geomspace(0.01, 100, SIZE)
    x, x_prime = draw(Normal(0, std), closeness(SIZE, delta), 30)
    assert is_uniform(special.erf(np.abs(x_prime - x) / std / 2) / special.erf(delta / std / 2))


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(
    "distribution",
    [
        Uniform(0, 1),
        Normal(0, np.linspace(1, 3, SIZE)),
        Normal(0, cov=np.eye(SIZE) + 0.5),
        Mixture([1, 2], [Normal(0, 1), Normal(1, 1)]),
        Data(np.tile(np.arange(SIZE) % 2, (2, 1)), bounds=(0, 1)),
    ],
    ids=["uniform", "normal", "correlated", "mixture", "data at a corner"],
)
def test_a_short_step_is_uniform_on_the_ball(distribution, norm):
    close = closeness(SIZE, 1e-5, norm)
    x, x_prime = draw(distribution, close, 200)
    assert len(x) > 150
    assert is_uniform((distance(x, x_prime, close) / close.delta) ** SIZE)


@pytest.mark.parametrize(("norm", "delta"), [("inf", 1.0), ("2", 4.0), ("1", 25.0)])
def test_three_ways_to_draw_one_normal_law_agree(norm, delta):
    close = closeness(60, delta, norm)
    plain = draw(Normal(0, 1), close, 2000)
    twice = draw(Mixture([1, 1], [Normal(0, 1), Normal(0, 1)]), close, 6000)
    general = draw(Independent(stats.norm(), bounds=(-30, 30)), close, 300)
    for other in (twice, general):
        assert len(other[0]) >= 300
        for feature in (lambda x, y: distance(x, y, close), lambda x, y: np.square(x + y).sum(axis=1)):
            assert stats.ks_2samp(feature(*plain), feature(*other)).pvalue > LEVEL


@pytest.mark.parametrize(("norm", "delta"), [("2", 1.0), ("2", 8.0), ("1", 10.0), ("1", 200.0), ("inf", 0.1)])
def test_images_whose_pixels_sit_on_or_near_the_bounds(norm, delta):
    rows = np.random.default_rng(0).choice([0, 0, 0, 1 / 255, 0.5, 253 / 255, 1], (50, SIZE))
    close = closeness(SIZE, delta, norm)
    x, x_prime = draw(Data(rows, bounds=(0, 1)), close, 200)
    assert ((x_prime > 0) & (x_prime < 1)).all()
    # Given the other pixels, one is uniform on what the ball and the bounds leave it.
    steps = np.abs(x_prime - x)
    power = float(norm)
    left = delta if norm == "inf" else (delta**power - (steps[:, 1:] ** power).sum(axis=1)) ** (1 / power)
    low, high = np.maximum(x[:, 0] - left, 0), np.minimum(x[:, 0] + left, 1)
    assert is_uniform((x_prime[:, 0] - low) / (high - low))


@pytest.mark.parametrize("on", [0.002, 0.3])
def test_the_number_of_flags_that_flip(on):
    x, x_prime = draw(Independent(stats.bernoulli(on)), closeness(200, 3.0, "1"), 1000)
    chances = stats.binom(200, 2 * on * (1 - on)).pmf(range(4))
    counts = np.bincount((x != x_prime).sum(axis=1), minlength=4)
    for count, chance in zip(counts.tolist(), chances / chances.sum(), strict=True):
        assert stats.binomtest(count, 1000, chance).pvalue > LEVEL


def test_data_is_not_copied_again_and_again():
    rows = np.random.default_rng(0).random((8000, SIZE), np.float32)
    rows.flags.writeable = False
    tracemalloc.start()
    data = Data(rows, bounds=(0, 1))
    data._record(), data._spread("std", SIZE)
    law = data._pair_law(closeness(SIZE, 0.01))
    admitted = law.admits(*accepted(law.draw_anywhere(50, np.random.default_rng(0))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert admitted.all()
    assert peak < rows.nbytes / 2
