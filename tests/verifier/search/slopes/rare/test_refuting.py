"""Learned proposals: their weights are right, and their lower bound fails no more often than it may."""

import numpy as np
import pytest
from scipy import stats

import verifier
from tests.models import chain
from tests.verifier.search.slopes.rare.questions import (
    NORMS,
    assert_same_mean,
    awkward,
    finished,
    orthonormal,
    pair_law,
    question,
    ramps,
)
from verifier.probability.betting import Bets
from verifier.probability.confidence import Tally
from verifier.probability.proposals import Block, Component, Proposal
from verifier.search.rare.learning import Learner
from verifier.search.rare.weighing import weighed_draws
from verifier.search.replica import replica_of
from verifier.search.settings import Settings
from verifier.search.slopes.rare.guide import RatioGuide
from verifier.search.slopes.violation_check import RatioCheck

ROWS = np.array([[0, 1, 0.5, 0.02, 0.9, 0.3], [0.4, 0, 0, 1, 0.5, 0.6]])


def distribution(kind):
    if kind.endswith("rows"):
        return verifier.Data(ROWS, bounds=(0, 1) if kind == "cut rows" else None)
    return awkward(kind)


def learned_proposal(asked, temperature, rng):
    latent = asked.law.latent()
    learner = Learner(
        asked, latent, RatioGuide(replica_of(asked, Settings(0.99, 0, 1, "sampling")), rng), rng
    )
    component = finished(
        learner.learn(finished(learner.nearest(temperature))[0], temperature, 1e-30)
    ).component
    return latent, Proposal([component, component.mirrored(latent.step)], np.ones(2), asked.law.parts)


@pytest.mark.parametrize("kind", ["normal", "correlated", "uniform", "rows", "cut rows"])
@pytest.mark.parametrize("norm", NORMS)
def test_weighted_draws_from_any_proposal_follow_the_law(kind, norm):
    rng = np.random.default_rng(0)
    law = pair_law(distribution(kind), 6, norm, 0.3, units=np.linspace(1, 0.7, 6), fixed=[2])
    latent, plain = law.latent(), law.draw_anywhere(40_000, rng)
    places = [p for p in (latent.middle, latent.step, slice(latent.size - 1, latent.size)) if p.stop]
    components = [
        Component(
            part % law.parts,
            tuple(
                Block(
                    p,
                    rng.normal(size=p.stop - p.start) / 4,
                    0.9,
                    1.1,
                    np.linspace(0.9, 1.1, p.stop - p.start),
                )
                for p in places
            ),
        )
        for part in range(3)
    ]
    proposal = Proposal(components, np.array([1.0, 2, 3]), law.parts)
    z, part = proposal.draw(40_000, rng)
    image = latent(z, part)
    weights = (
        np.exp(image.log_weight + proposal.log_weight(z, part)) * latent.recount(part, rng) * image.accepted
    )
    steps = (image.x_prime - image.x) / law.closeness.units
    assert np.linalg.norm(steps[weights > 0], float(norm), axis=1).max() <= 0.3 + 1e-12
    assert law.admits(image.x, image.x_prime)[weights > 0].all()
    middle = plain.x.mean(axis=0)
    for event in (
        lambda x, d: np.isfinite(x[:, 0]),
        lambda x, d: (x - middle)[:, :4].sum(axis=1) > 0,
        lambda x, d: d[:, 0] + d[:, 3] > 0.1,
        lambda x, d: np.abs(d[:, 4]) > 0.08,
    ):
        weighted, true = (event(pairs.x, pairs.x_prime - pairs.x) for pairs in (image, plain))
        assert_same_mean(weights * weighted, true, at_least=1.0 if kind.endswith("rows") else 0.9)


@pytest.mark.parametrize("spread", [0.0, 1.0, 3.0])
def test_the_bets_fail_no_more_often_than_alpha(spread):
    """Each run looks after every batch, and changes its proposal twice."""
    runs, alpha, p, failures, useful = 150, 0.3, 1e-9, 0, 0
    for seed in range(runs):
        rng, bets = np.random.default_rng(seed), Bets(alpha)
        for rate in (0.02, 0.5, 0.1):
            bets.next_round()
            for _ in range(3):
                logs = np.log(p / rate) + spread * rng.normal(size=40) - spread**2 / 2
                bets.add(np.where(rng.random(40) < rate, logs, -np.inf))
        failures, useful = failures + (bets.lower > p), useful + (bets.lower > p / 100)
    assert stats.binomtest(failures, runs, alpha, alternative="greater").pvalue > 0.01
    assert useful > runs / 2


def test_the_bound_from_a_learned_proposal_is_calibrated_and_close():
    """For a linear map in the 2-norm, the squared cosine of the step has a beta law."""
    size, k = 60, 0.7
    p = stats.beta.sf(k**2, 1 / 2, (size - 1) / 2)
    linear = chain((orthonormal(1, size), [0]), dtype=np.float64)
    asked = question(linear, verifier.Data(np.zeros((1, size))), norm="2", k=k)
    latent, proposal = learned_proposal(asked, 0.0, np.random.default_rng(0))
    bounds = []
    for seed in range(60):
        rng, bets = np.random.default_rng(seed), Bets(0.2)
        bets.next_round()
        for _ in range(4):
            bets.add(weighed_draws(RatioCheck(asked), latent, proposal, 128, rng)[0])
        bounds.append(bets.lower)
    assert stats.binomtest(int((np.array(bounds) > p).sum()), 60, 0.1, alternative="greater").pvalue > 0.01
    assert np.median(bounds) > p / 3


@pytest.mark.parametrize("inputs", [verifier.Normal(0, 1), verifier.Uniform(-1.2, 1.2)])
def test_learning_crosses_a_plateau(inputs):
    rng, normal = np.random.default_rng(0), np.full((1, 64), 1 / 8)
    p = (
        stats.norm.sf(4 * np.sqrt(2))
        if isinstance(inputs, verifier.Normal)
        else stats.irwinhall(64).sf(32 + 32 / 2.4)
    )
    asked = question(ramps(normal, 4), inputs, delta=1e-4)
    logs, _ = weighed_draws(RatioCheck(asked), *learned_proposal(asked, 0.05, rng), 4000, rng)
    assert np.exp(logs).mean() == pytest.approx(p, rel=0.25)


def test_a_lent_share_of_alpha_comes_out_of_the_lower_bound_alone():
    whole, lending = Tally(0.1), Tally(0.1, lent=0.04)
    smaller = Tally(0.02)
    for tally in (whole, lending, smaller):
        tally.add(1.0, 1000, 50, 50)
    assert lending.upper() == whole.upper()
    assert lending.lower() == pytest.approx(smaller.lower())


@pytest.mark.slow
def test_a_rare_direction_around_data_rows_is_refuted_alike_on_any_number_of_threads():
    """In the max norm one entry of the step is the longest, and given that the others are uniform."""
    size, k = 200, 48.0
    sums = stats.norm(0, np.sqrt((size - 1) / 3))
    p = sums.sf(k - 1) + sums.sf(k + 1)  # the true tails are a little lighter
    model, rows = chain((np.ones((1, size)), [0])), verifier.Data(np.random.default_rng(0).random((5, size)))
    results = [
        verifier.verify(model, inputs=rows, k=k, delta=0.01, eps=p / 5, workers=workers) for workers in (1, 3)
    ]
    assert (results[0].verdict, results[0].evidence) == ("violated", "statistical")
    assert results[0].probability.lower <= p
    assert results[0].probability == results[1].probability
