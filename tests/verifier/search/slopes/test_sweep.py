"""Rounds of sorted draws have the law of independent ones."""

from contextlib import contextmanager

import numpy as np
import pytest
from scipy import stats

import verifier
from domains.interval import Interval
from frontends.ir import INPUT, Affine, Builder, Dense, Diagonal, Hinge
from tests.models import chain, random_model
from verifier.engine.clock import Clock
from verifier.engine.input_splits import box_records
from verifier.engine.kernels.lowering import fits_kernel
from verifier.engine.workers import workers
from verifier.probability.distributions.law import Cells, Closeness
from verifier.properties.lipschitz import Lipschitz
from verifier.search import sampler, strategies
from verifier.search.partition import Strata
from verifier.search.slopes.sweep import Sweep


@contextmanager
def sweep_of(model, inputs, k, delta, units, fixed):
    network, closeness = verifier.load(model), Closeness(delta, "inf", np.array(units), np.array(fixed))
    question = Lipschitz(network, inputs._pair_law(closeness), 0.0, k, np.ones(network.output_size))
    with workers(1, Clock(np.inf)) as pool:
        yield question, Sweep(question, pool)


def violating(question, pairs):
    x, x_prime = pairs.x[pairs.accepted], pairs.x_prime[pairs.accepted]
    jump = np.abs(question.evaluate(x_prime) - question.evaluate(x)).max(axis=1)
    return np.hstack([x, x_prime - x])[jump > question.k * np.abs((x_prime - x) / question.units).max(axis=1)]


@pytest.mark.parametrize("delta", [0.01, 0.4])
def test_violations_come_as_often_and_from_the_same_places_as_in_plain_draws(delta):
    rng = np.random.default_rng(1)
    model, inputs = random_model(rng, [4, 12, 6, 2]), verifier.Uniform([0, -1, 0.3, 0], [1, 1, 0.3, 0.5])
    with sweep_of(model, inputs, 6.0, delta, [1.0, 2, 1, 1], [False, False, False, True]) as (
        question,
        sweep,
    ):
        cells = Interval(
            np.array([[0, -1, 0.3, 0], [0.25, 0, 0.3, 0]]), np.array([[0.25, 1, 0.3, 0.5], [1, 1, 0.3, 0.4]])
        )
        strata, draws = Strata(question.law, 1.0, box_records(cells, np.zeros(2, int))), 400_000
        masses, tasks = sweep.masses(strata), list(sweep.tasks(strata, draws, rng))
        assert sum(task.counts.sum() for task in tasks) == draws
        swept = np.vstack([violating(question, sweep.suspects(task, rng)[0]) for task in tasks])

    exact = question.law.mass(Cells(cells, np.zeros(2, int))).upper
    picked = rng.choice(2, draws, p=exact / exact.sum())
    plain = violating(question, question.law.draw(Cells(cells[picked], np.zeros(draws, int)), rng))
    assert 2000 < len(plain) < 0.9 * draws
    assert len(swept) * masses.sum() == pytest.approx(len(plain) * exact.sum(), rel=7 / len(swept) ** 0.5)
    for column in (0, 1, 3, 4, 5):
        assert stats.ks_2samp(swept[:, column], plain[:, column]).pvalue > 1e-6


NARROW = {
    "one float": (0.3, 0.1 + 0.2),
    "three floats": (0.3, 0.3 + 1.7e-16),
    "five floats": (1e6, 1e6 + 6e-10),
    "a subnormal constant": (5e-324, 5e-324),
}


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize(("low", "high"), NARROW.values(), ids=NARROW)
def test_a_side_a_few_floats_wide_loses_no_violation(low, high, fixed):
    rng, inputs, draws = np.random.default_rng(0), verifier.Uniform([0, low], [1, high]), 100_000
    with sweep_of(chain(([[2.0, 0]], [0.0])), inputs, 1.0, 1e-3, [1.0, 1], [False, fixed]) as (
        question,
        sweep,
    ):
        strata = Strata(question.law, 1.0)
        hits = sum(
            len(violating(question, sweep.suspects(t, rng)[0])) for t in sweep.tasks(strata, draws, rng)
        )
        assert hits / draws * sweep.masses(strata).sum() == pytest.approx(1, abs=0.02)
    cells = question.law.roots()[np.zeros(1000, int)]
    assert len(violating(question, question.law.draw(cells, rng))) == 1000


def test_a_round_is_shared_out_although_no_box_can_be_cut():
    model, low = chain(([[1.0, 0]], [-0.9999]), "Relu", ([[2.0]], [0.0])), np.array([[0.99995, 0.3]])
    inputs, rng = verifier.Uniform([0, 0.3], [1, 0.1 + 0.2]), np.random.default_rng(0)
    with sweep_of(model, inputs, 1.0, 1e-4, [1.0, 1], [False, False]) as (question, sweep):
        cells = box_records(Interval(low, np.nextafter(low, 1)), np.zeros(1, int))
        tasks = list(sweep.tasks(Strata(question.law, 1.0, cells), 50_000, rng))
    assert len(tasks) > 1
    assert sum(task.counts.sum() for task in tasks) == 50_000


@pytest.mark.slow
def test_the_bounds_from_rounds_are_calibrated(monkeypatch):
    """A pair violates when its midpoint is past the knee, where the law thins out toward the edge."""
    model, delta, rounds = chain(([[1.0]], [-0.9999]), "Relu", ([[2.0]], [0.0]), dtype=np.float64), 1e-4, []
    p = (1e-4 - delta / 4) / (1 - delta / 2)
    record = Sweep.record
    monkeypatch.setattr(Sweep, "record", lambda *arguments: rounds.append(record(*arguments)))
    monkeypatch.setattr(strategies.Shrinking, "share", lambda _: 0.0)
    monkeypatch.setattr(sampler, "_WORTH_COMPILING", 0.0)
    monkeypatch.setattr("verifier.search.slopes.methods.SAMPLING_ALONE", 0.0)
    network = verifier.load(model)
    found = [
        verifier.verify(network, eps=0.8 * p, k=1, delta=delta, confidence=0.8, seed=seed).probability
        for seed in range(30)
    ]
    assert len(rounds) > 30
    misses = sum(not bounds.lower <= p <= bounds.upper for bounds in found)
    assert stats.binomtest(misses, len(found), 0.2, alternative="greater").pvalue > 1e-6
    assert np.median([bounds.estimate for bounds in found]) == pytest.approx(p, rel=0.06)


def test_no_round_is_planned_where_most_draws_would_miss_the_box():
    model = chain((np.ones((1, 12)), [-6.0]), "Relu", ([[1.0]], [0.0]))
    with sweep_of(model, verifier.Uniform(0, 1), 11.0, 1.0, [1.0] * 12, [False] * 12) as (question, sweep):
        assert sweep.next_round(Strata(question.law, 1.0), 6e6, 1.0, 1e-6) == 0
    with sweep_of(model, verifier.Uniform(0, 1), 11.0, 0.01, [1.0] * 12, [False] * 12) as (question, sweep):
        assert sweep.next_round(Strata(question.law, 1.0), 6e6, 1.0, 1e-6) >= 6e6


@pytest.mark.parametrize(("depth", "fits"), [(1, True), (55, False)])
def test_a_long_residual_path_is_kept_from_the_dense_kernels(depth, fits):
    builder = Builder((10,))

    def bent(source, size):
        linear = Dense(np.ones((size, builder.size(source))))
        return builder.add(Hinge.relu(size), builder.add(Affine((linear,), np.zeros(size)), source))

    wide = bent(INPUT, 1024)
    value = builder.add(Affine((Dense(np.ones((32, 1024))),), np.zeros(32)), wide)
    for _ in range(depth):
        value = builder.add(Affine((Diagonal(np.ones(32)),) * 2, np.zeros(32)), value, bent(value, 32))
    assert fits_kernel(builder.graph(value)) == fits
