"""The objective's parts against finite differences, and against the states that they stand for."""

import numpy as np
import pytest

import verifier
from tests.frontends.onnx.models import weights
from verifier.coverage.neurons import Definition, Neurons
from verifier.coverage.tables import Tables
from verifier.generation import aims
from verifier.generation.gradients import Gradients

DEFINITIONS = [
    Definition(),
    Definition(threshold=0.3),
    Definition(False, False, 0.2),
    Definition(per_position=True),
]


@pytest.mark.parametrize("definition", DEFINITIONS)
def test_margins_have_the_signs_of_the_states_and_their_own_gradient(image_models, definition):
    neurons, points = Neurons(verifier.load(image_models[0]), definition), weights(20, 64).astype(np.float64)
    gradients = Gradients(neurons, neurons.layering.trace(), True, points)
    slope = gradients(points)
    assert np.array_equal(slope.margins > 0, neurons.states(neurons.read(points)))
    of_margins, of_scores, step = (
        weights(*slope.margins.shape),
        weights(20, 3),
        1e-3 * weights(20, 64, seed=1),
    )
    ends = [
        (each.margins * of_margins).sum(1) + (each.scores * of_scores).sum(1)
        for each in map(gradients, (points - step, points + step))
    ]
    predicted = 2 * (slope.gradient(of_margins, of_scores) * step).sum(axis=1)
    assert np.median(np.abs((ends[1] - ends[0]) / predicted - 1)) < 0.02  # some steps cross a kink


@pytest.fixture
def missing(image_models):
    neurons = Neurons(verifier.load(image_models[0]), Definition())
    return ~Tables.of(neurons.wiring, neurons.states(neurons.read(weights(4, 64))))


def wanted(missing, batches=0):
    return aims.Wanted(missing, Tables.empty(missing.wiring), batches)


def test_a_state_that_batch_after_batch_fails_to_show_loses_its_pull(missing):
    margins = np.random.default_rng(1).normal(size=(1, missing.wiring.neurons))
    fresh, tired = (aims.AllMissing(wanted(missing, n), 1, None).weights(margins)[0] for n in (0, 30))
    never_off = np.flatnonzero(missing.singles[: missing.wiring.neurons])
    assert len(never_off)
    assert np.abs(tired[never_off]).sum() < 0.01 * np.abs(fresh[never_off]).sum()


def test_ties_are_two_least_logits_and_no_input_shows_one(image_models):
    neurons = Neurons(verifier.load(image_models[0]), Definition())
    points = weights(500, 64)
    ties = Gradients(neurons, neurons.layering.trace(), False, points).ties
    classes = neurons.wiring.widths[-1]
    assert len(ties) == classes * (classes - 1) * 3 // 2
    assert not ties & Tables.of(neurons.wiring, neurons.states(neurons.read(points)))


def test_the_count_is_of_missing_combinations_and_its_weights_lead_to_more(missing):
    aim, rng = aims.AllMissing(wanted(missing), 50, np.random.default_rng(0)), np.random.default_rng(1)
    margins = rng.normal(size=(50, missing.wiring.neurons)) / 4
    assert (
        not aims.AllMissing(wanted(missing - Tables.of(missing.wiring, margins > 0)), 50, rng)
        .gains(margins > 0)
        .any()
    )
    moved = margins + 0.2 * np.sign(aim.weights(margins))
    assert (aim.gains(moved > 0) > aim.gains(margins > 0)).mean() > 0.9


def test_the_papers_aim_is_a_triplet_with_a_missing_combination(missing):
    signs = aims.OneTriplet(wanted(missing), 30, np.random.default_rng(0)).weights(np.zeros(0))
    for row in signs:
        literals = np.flatnonzero(row) + missing.wiring.neurons * (row[row != 0] > 0)
        assert len(literals) == 3
        assert missing.holds(literals[[[0, 1], [0, 2], [1, 2]]]).any()
