"""A worker's replica is of the very question that the client has."""

import numpy as np
import pytest

import verifier
from tests.models import random_model
from tests.verifier.probability.distributions.subjects import SUBJECTS, setting
from verifier.properties.labels.decision import Decision
from verifier.properties.labels.question import Labels
from verifier.search.settings import Settings

pytest.importorskip("distributed")

from verifier.cluster import packing, worker_side
from verifier.cluster.edition import edition

SETTINGS = Settings(confidence=0.99, seed=0, workers=1, method="sampling")


def question_of(name):
    network = verifier.load(random_model(np.random.default_rng(0), [3, 8, 2]))
    return Labels(network, setting(name, "inf", "units"), 0.1, Decision.parse("argmax", 2))


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_replica_has_the_same_law(name):
    question = question_of(name)
    replica = packing.unpacked_question(packing.packed_question(question, SETTINGS))
    ours, theirs = (q.law.draw_anywhere(64, np.random.default_rng(1)) for q in (question, replica.question))
    assert ours.accepted.any()
    np.testing.assert_array_equal(ours.accepted, theirs.accepted)
    np.testing.assert_array_equal(ours.x_prime[ours.accepted], theirs.x_prime[theirs.accepted])


def test_a_replica_keeps_the_label_that_the_client_chose():
    question = question_of("normal")
    vars(question)["_reference"] = chosen = np.array([0.25, 0.5, 0.75])  # as another processor might have
    replica = packing.unpacked_question(packing.packed_question(question, SETTINGS))
    np.testing.assert_array_equal(replica.question.origin(-1), chosen)


def test_a_worker_of_another_edition_takes_no_question():
    packed = packing.packed_question(question_of("normal"), SETTINGS)
    with pytest.raises(RuntimeError, match=r"it has probverify .* and the client 0\.0"):
        worker_side.receive("0.0", packed)
    assert worker_side.is_ready(worker_side.receive(edition(), packed))
