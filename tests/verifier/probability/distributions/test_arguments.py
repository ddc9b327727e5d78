"""What the classes accept, and how they refuse the rest."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from frontends.errors import InputError
from tests.verifier.probability.distributions.subjects import LEVEL, accepted, agreement, closeness
from verifier.probability.distributions import (
    Data,
    Independent,
    Mixture,
    Normal,
    Sampler,
    Uniform,
    as_distribution,
    with_source,
)

CLOSE = closeness(2, 0.1)


def square(count, rng):
    return rng.random((count, 2))


class DensityOnly(stats.rv_continuous):
    def _pdf(self, x):
        return 2 * x


REFUSALS = [
    (lambda: Uniform(1, 0), "uniform"),
    (lambda: Uniform(0, np.inf), "uniform.*finite"),
    (lambda: Uniform(np.nan, 1), "uniform.*nan"),
    (lambda: Uniform("0", 1), "uniform.*not numeric"),
    (lambda: Uniform([], []), "uniform.*empty"),
    (lambda: Uniform([0, 0], [1, 1, 1]), "uniform.*input"),
    (lambda: Uniform([0], [1])._pair_law(CLOSE), "uniform.*1 input but the model has 2"),
    (lambda: Uniform(1, 1)._pair_law(CLOSE), "no input can differ"),
    (lambda: Uniform([0, 1], 1)._pair_law(closeness(2, 0.1, fixed=[0])), "no input can differ"),
    (lambda: Uniform(1e9, 2e9)._pair_law(closeness(2, 1e-6)), "float64"),
    (lambda: Uniform(1, 1 + 1e-15)._pair_law(CLOSE), "float64"),
    (lambda: Normal(0), "exactly one"),
    (lambda: Normal(0, 1, cov=np.eye(2)), "exactly one"),
    (lambda: Normal(0, -1), "std of -1"),
    (lambda: Normal(0, cov=[1, 2]), "square"),
    (lambda: Normal(0, cov=[[1, 0.5], [0, 1]]), "symmetric"),
    (lambda: Normal(0, cov=[[1, 2], [2, 1]]), "negative variance"),
    (lambda: Normal(0, cov=[[-1, 0], [0, 1]]), "negative variance"),
    (lambda: Normal(0, cov=[[1, 1], [1, 1]]), "singular"),
    (lambda: Normal(0, cov=np.eye(3))._pair_law(CLOSE), "3 inputs"),
    (lambda: Normal(0, 1)._spread("range", 2), "use std"),
    (lambda: Mixture([1], [Uniform(0, 1)]), "must be Normal"),
    (lambda: Mixture([1], [Normal(0, 1)] * 2), "as many weights"),
    (lambda: Mixture([2, -1], [Normal(0, 1)] * 2), "negative"),
    (lambda: Mixture([1, 1], [Normal([0, 0], 1), Normal([0] * 3, 1)]), "inputs"),
    (lambda: Mixture([1, 1], [Normal(0, 0), Normal(1, 0)]), "one constant"),
    (lambda: Independent([]), "empty"),
    (lambda: Independent("norm"), "not a scipy.stats law"),
    (lambda: Independent(stats.gamma), "not frozen"),
    (lambda: Independent(stats.gamma(-1)), "does not allow"),
    (lambda: Independent(stats.expon(), bounds=(-2, -1)), "no mass"),
    (lambda: Independent(stats.poisson(3), bounds=(0.2, 0.8)), "no mass"),
    (lambda: Independent(stats.zipf(2)), "too many values"),
    (lambda: Independent(DensityOnly(a=0, b=1)), "no formula"),
    (lambda: Independent([stats.expon()] * 2, names=["a"]), "2 laws and 1 names"),
    (lambda: Independent(stats.expon(), names=["a", "a"]), "own name"),
    (lambda: Independent([stats.expon()] * 3)._pair_law(CLOSE), "3 inputs"),
    (lambda: Independent(stats.bernoulli(0.5))._pair_law(CLOSE), "no input can differ"),
    (lambda: Independent(stats.chi2(1))._pair_law(closeness(2, 0.1, fixed=[0])), "pole"),
    (lambda: Independent(stats.cauchy())._spread("std", 2), "no finite std"),
    (lambda: Sampler(3), "cannot be called"),
    (lambda: Sampler(lambda count: None)._pair_law(CLOSE), "raised TypeError"),
    (lambda: Sampler(lambda count, rng: None)._pair_law(CLOSE), "not numeric"),
    (lambda: Sampler(lambda count, rng: rng.random(2))._pair_law(CLOSE), "one row a draw"),
    (lambda: Sampler(lambda count, rng: square(count, rng) * np.nan)._pair_law(CLOSE), "nan"),
    (
        lambda: Sampler(lambda count, rng: square(count, np.random.default_rng(0)))._pair_law(CLOSE),
        "same rows",
    ),
    (lambda: Sampler(lambda count, rng: square(count, rng).round())._pair_law(CLOSE), "differ"),
    (lambda: Sampler(square)._pair_law(closeness(3, 0.1)), "2 inputs"),
    (lambda: Sampler(lambda count, rng: rng.random((count, 50)))._pair_law(closeness(50, 0.1)), "too rare"),
    (lambda: Data([]), "no rows"),
    (lambda: Data([[1, 2], [3]]), "equal length"),
    (lambda: Data([[1, 2], [3, np.nan]]), "row 1 .* input 1"),
    (lambda: Data([[0, 255]], bounds=(0, 1)), "scale the data"),
    (lambda: Data([[0, 1]], bounds=([0] * 3, 1)), "3 inputs"),
    (lambda: Data([[0, 1]], bounds=1), "pair"),
    (lambda: Data([[0, 1, 2]])._pair_law(CLOSE), "3 inputs"),
    (lambda: as_distribution(np.zeros((3, 2))), r"Data\(rows or path\)"),
    (lambda: as_distribution(Uniform), "the class Uniform"),
    (lambda: as_distribution(stats.multivariate_normal), "not frozen"),
]


@pytest.mark.parametrize(("act", "cause"), REFUSALS)
def test_a_refusal_is_one_line_with_a_cause_and_a_remedy(act, cause):
    with pytest.raises(InputError, match=cause) as caught:
        act()
    assert "\n" not in str(caught.value)
    assert "; " in str(caught.value)


def test_distributions_are_immutable_and_keep_their_own_copies():
    low, rows = np.zeros((1, 2, 1)), np.ones((3, 2, 1))
    uniform, data = Uniform(low, 1), Data(rows)
    low += 0.5
    rows += 1
    assert uniform.low.tolist() == [0, 0]
    assert data.rows.tolist() == [[1, 1]] * 3
    with pytest.raises(dataclasses.FrozenInstanceError):
        uniform.low = low
    with pytest.raises(ValueError, match="read-only"):
        uniform.low[0] = 1


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
@pytest.mark.parametrize(
    "distribution",
    [
        Uniform([0, 7, 0], [1, 7, 1]),
        Normal([0, 7, 0], [1, 0, 1]),
        Normal([0, 7, 0], cov=[[1, 0, 0.5], [0, 0, 0], [0.5, 0, 1]]),
        Mixture([1, 1], [Normal([0, 7, 0], [1, 0, 1]), Normal([1, 7, 0], [2, 0, 1])]),
        Independent([stats.expon(), 7, stats.expon()]),
        Independent(stats.expon(), bounds=([0, 7, 0], [9, 7, 9])),
        Data([[0, 7, 0]], bounds=([0, 7, 0], [1, 7, 1])),
    ],
)
def test_a_constant_never_moves(distribution, norm):
    law = distribution._pair_law(closeness(3, 0.1, norm))
    assert law.moving.tolist() == [True, False, True]
    assert not law.divisible[1]
    assert np.unique(
        np.array(accepted(law.draw(law.roots()[[0] * 200], np.random.default_rng(0))))[..., 1]
    ) == [7]
    assert distribution._spread("std", 3)[1] == 1


def test_a_flag_flips_only_when_delta_reaches_it():
    flags = Independent([stats.bernoulli(0.3), stats.uniform()])
    x, x_prime = accepted(flags._pair_law(closeness(2, 0.99)).draw_anywhere(5000, np.random.default_rng(0)))
    assert (x[:, 0] == x_prime[:, 0]).all()
    assert stats.binomtest(int(x[:, 0].sum()), len(x), 0.09 / 0.58).pvalue > LEVEL
    before, after = np.array([[0.0, 0.5], [0.5, 0.5]]), np.array([[1.0, 0.5], [0.5, 0.5]])
    assert flags._pair_law(closeness(2, 1.0)).admits(before, after).tolist() == [True, False]
    assert not flags._pair_law(closeness(2, 1.0, "2")).admits(before, after).any()


def test_a_gap_in_the_support_admits_nothing():
    law = Independent(stats.rv_histogram(([1, 0, 1], [0, 1, 2, 3])))._pair_law(closeness(1, 0.1))
    x = np.array([[0.5], [1.5]])
    assert law.admits(x, x + 0.05).tolist() == [True, False]


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        (stats.norm(1, 2), Normal),
        (stats.norm([1, 2], scale=3), Normal),
        (stats.multivariate_normal([0, 1], [[1, 0.5], [0.5, 1]]), Normal),
        ([stats.uniform(1, 2), stats.uniform()], Uniform),
        ([stats.uniform(), stats.norm()], Independent),
        (stats.gamma([1, 2]), Independent),
        (stats.vonmises(2), Independent),
        (stats.rv_discrete(values=([0.1, 0.5, 3], [0.2, 0.3, 0.5])), Independent),
        (stats.multivariate_t([0, 0], df=4), Sampler),
    ],
)
def test_scipy_objects_keep_their_law(given, kind):
    distribution, rng, close = as_distribution(given), np.random.default_rng(0), closeness(2, 1.0)
    assert type(distribution) is kind
    assert as_distribution(distribution) is distribution
    if isinstance(given, list):
        x, x_prime = np.stack([law.rvs((2, 30_000), random_state=rng) for law in given], axis=-1)
    else:
        x, x_prime = given.rvs(
            size=(2, 30_000, 2) if hasattr(given, "ppf") else (2, 30_000), random_state=rng
        )
    near = np.abs(x - x_prime).max(axis=1) <= 1
    ours = accepted(distribution._pair_law(close).draw_anywhere(3000, rng))
    assert agreement(ours, (x[near], x_prime[near]), close) > LEVEL


def test_random_variables_match_their_classic_twins():
    close, rng = closeness(3, 1.5, "2"), np.random.default_rng(0)
    new = [stats.Uniform(a=1, b=3), stats.exp(stats.Normal()), stats.Binomial(n=5, p=0.3)]
    classic = [stats.uniform(1, 2), stats.lognorm(1), stats.binom(5, 0.3)]
    drawn = [
        accepted(as_distribution(laws)._pair_law(close).draw_anywhere(20_000, rng)) for laws in (new, classic)
    ]
    assert agreement(*drawn, close) > LEVEL
    assert as_distribution(stats.Normal(mu=[1, 2], sigma=3)).std.tolist() == [3, 3]


def test_the_record_names_the_data_and_its_source():
    rows = np.arange(6).reshape(3, 2)
    record = with_source(Data(rows), path="rows.csv", sha256="ab", names=["a", "b"])._record()
    assert record["description"] == "around these 3 rows, from rows.csv"
    assert (record["source"]["sha256"], record["names"]) == ("ab", ["a", "b"])
    assert record["sha256"] == Data(rows.astype(np.float32))._record()["sha256"]
    assert record["sha256"] != Data(rows + 1)._record()["sha256"]


def test_uniform_inputs_need_no_scipy():
    script = (
        "import sys, numpy as np; from verifier.probability.distributions import Uniform, law;"
        "Uniform(0, 1)._pair_law(law.Closeness(0.1, '2', np.ones(3), np.zeros(3, bool)));"
        "sys.exit('scipy.special' in sys.modules or 'scipy.stats' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
