"""Importance sampling refutes labels and specifications whose violations are rare, and never overstates them."""

from fractions import Fraction
from math import comb, factorial

import numpy as np
import pytest
from scipy import stats

import verifier
from domains.interval import Interval
from tests.models import chain
from tests.verifier.search.slopes.rare.questions import assert_same_mean, awkward
from verifier.probability.distributions.region import RegionPoints
from verifier.probability.proposals import Block, Component, Proposal

ASK = {"eps": 1e-9, "timeout": 60, "workers": 1}


def sum_above(terms, level):
    """The chance that a sum of so many uniform numbers from [0, 1] is above the level, by Irwin and Hall."""
    room = terms - Fraction(level)
    return float(
        sum((-1) ** k * comb(terms, k) * (room - k) ** terms for k in range(int(room) + 1)) / factorial(terms)
    )


def assert_refuted(result, p):
    assert (result.verdict, result.evidence) == ("violated", "statistical")
    assert 1e-9 < result.probability.lower <= p <= result.probability.upper
    assert result.counterexample.confirmed


def laws():
    boxes = Interval(np.array([[0.0, 1, 5], [1, 1, 5]]), np.array([[1.0, 2, 5], [4, 3, 5]]))
    yield from (awkward(kind)._point_law(6) for kind in ("uniform", "normal", "correlated"))
    yield RegionPoints(boxes)


@pytest.mark.parametrize("law", list(laws()), ids=["uniform", "normal", "correlated", "two boxes"])
def test_weighted_single_inputs_from_any_proposal_follow_the_law(law):
    rng, latent = np.random.default_rng(0), law.latent()
    blocks = [(Block(slice(0, latent.size), rng.normal(size=latent.size) / 4, 0.9, 1.1),) for _ in range(2)]
    proposal = Proposal(
        [Component(n % law.parts, each) for n, each in enumerate(blocks)], np.ones(2), law.parts
    )
    z, part = proposal.draw(40_000, rng)
    image, plain = latent(z, part), law.draw_anywhere(40_000, rng).x
    weights = np.exp(image.log_weight + proposal.log_weight(z, part))
    assert law.admits(image.x, image.x_prime).all()
    for direction in rng.normal(size=(4, plain.shape[1])):
        level = np.quantile(plain @ direction, 0.8)
        assert_same_mean(weights * (image.x @ direction > level), 1.0 * (plain @ direction > level))


@pytest.mark.slow
@pytest.mark.parametrize("decision", ["threshold:0", "argmax", "argmin"])
def test_a_rare_change_of_label_around_one_of_many_rows(decision):
    signs = np.resize([1.0, -1.0], 100)
    rows = np.full((5, 100), 0.5) - np.array([[1], [1], [0], [1], [1]]) * signs / 16
    scores = {"threshold:0": [[1.0]], "argmax": [[0.0], [1.0], [-1.0]], "argmin": [[0.0], [-1.0], [1.0]]}[
        decision
    ]
    model = chain(([signs], [-3.5]), "Relu", (scores, np.zeros(len(scores))))
    result = verifier.verify(
        model, inputs=verifier.Data(rows), property="label", decision=decision, delta=0.125, **ASK
    )
    assert_refuted(result, sum_above(100, 50 + 3.5 * 4) / 5)


@pytest.mark.slow
def test_a_rare_change_of_label_under_normal_noise():
    model, row = chain((np.full((1, 64), 0.125), [-1.25])), verifier.Data(np.zeros((1, 64)), noise="normal")
    result = verifier.verify(model, inputs=row, property="label", decision="threshold:0", delta=0.25, **ASK)
    assert_refuted(result, stats.norm.sf(5))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_many_neurons_that_wake_rarely_add_up(seed):
    model = chain((np.eye(12).repeat(8, axis=1), np.full(12, -7.75)), "Relu", (np.ones((1, 12)), [0.0]))
    row = np.full((1, 96), 0.5)
    result = verifier.verify_local(model, row, decision="threshold:0", delta=0.5, seed=seed, **ASK)
    assert_refuted(result.rows[0], 12 * sum_above(8, 7.75))


@pytest.mark.slow
def test_a_rare_change_of_label_over_a_whole_distribution():
    """The midpoint's output has deviation 1 / sqrt(2), and the labels differ if it is within half a step of 0."""
    model = chain((np.full((1, 64), 0.125), [-3.5]))
    ask = {"property": "label", "decision": "threshold:0", "delta": 0.5}
    result = verifier.verify(model, inputs=verifier.Normal(0, 1), **ask, **ASK)
    steps = (
        stats.truncnorm.rvs(-(8**-0.5), 8**-0.5, scale=2**0.5, size=(20_000, 64), random_state=0).sum(axis=1)
        / 8
    )
    above = stats.norm.sf((3.5 + np.abs(steps) / 2 * np.array([[-1], [1]])) * 2**0.5)
    assert_refuted(result, (above[0] - above[1]).mean())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["uniform", "normal"])
def test_a_rare_unsafe_output(spec, kind):
    model = chain((np.ones((1, 64)), [0.0]))
    if kind == "uniform":
        result, p = verifier.verify_spec(model, spec(64, 1, "(>= Y_0 44)"), **ASK), sum_above(64, 44)
    else:
        path = spec(64, 1, "(>= (+ Y_0 (* 8 X_0)) 62)", box=False)
        result, p = (
            verifier.verify_spec(model, path, inputs=verifier.Normal(0, 1), **ASK),
            stats.norm.sf(62 / 12),
        )
    assert_refuted(result, p)
