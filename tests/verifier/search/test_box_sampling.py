"""Compiled sampling in boxes measures probabilities that are known in closed form, and clears no violation."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import verifier
from domains.interval import Interval
from tests.models import chain, random_model
from tests.verifier.probability.distributions.subjects import closeness
from verifier.engine.clock import Clock
from verifier.engine.workers import Workers
from verifier.properties.labels.decision import Decision
from verifier.properties.labels.question import Labels
from verifier.properties.lipschitz import Lipschitz
from verifier.properties.specification.question import Unsafe
from verifier.search.box_sampling import RowFacts, Task
from verifier.search.settings import Settings
from verifier.search.state import Means
from verifier.search.targets.clauses import Clause, Row

# Label 1 where the first input is above 0.5. A step of up to 0.1 crosses that with chance 0, 1/20, 1/4 and 1/10.
EDGE = chain((np.eye(1, 20), [-0.25]), "Relu", ([[1.0]], [-0.25]), dtype=np.float64)
ROWS = np.array([[0.1], [0.41], [0.45], [0.58]]) * np.ones(20)


def compiled_state(question, threads=1):
    clock = Clock(float("inf"))
    means = Means(Settings(0.99, 0, threads), Workers(ThreadPoolExecutor(threads), clock), clock, ExitStack())
    state, _ = question.start(means)
    state.sampler.compile()
    return state


def edge_labels():
    law = verifier.Data(ROWS)._pair_law(closeness(20, 0.1))
    return Labels(verifier.load(EDGE), law, 1e-6, Decision.parse("threshold:0", 1))


def sample(state):
    for _ in range(2):
        state.sampler.sample(state.partition.strata, 0.01)
    return state.sampler.violations, state.sampler.samples


@pytest.mark.parametrize("on_file", [False, True])
@pytest.mark.parametrize(("aside", "rate"), [([], 0.1), ([0], 0.4 / 3), ([0, 2], 0.075)])
def test_the_rows_that_are_left_violate_at_their_known_rate(aside, rate, on_file):
    state = compiled_state(replace(edge_labels(), on_file=on_file))
    state.partition.set_aside(np.array(aside, int), 0.0)
    assert stats.binomtest(*sample(state), rate).pvalue > 1e-4
    assert state.sampler.samples > 2000
    assert state.sampler.rates[0] == pytest.approx(rate * (4 - len(aside)) / 4, rel=0.2)
    kept = state.violations.sample()
    np.testing.assert_array_equal(kept.x, ROWS[kept.part])
    assert set(kept.part) == {1, 2, 3} - set(aside)


def test_the_number_of_threads_changes_nothing():
    assert sample(compiled_state(edge_labels(), 1)) == sample(compiled_state(edge_labels(), 3))


def lipschitz(network, law, pairs, y, y_prime):
    units = np.array([0.5, 2, 1])
    steps = np.abs((pairs.x_prime - pairs.x) / law.closeness.units).max(axis=1)
    return Lipschitz(
        network, law, 0.1, np.quantile(np.abs((y_prime - y) / units).max(axis=1) / steps, 0.8), units
    )


def labels(network, law, *_):
    return Labels(network, law, 0.1, Decision.parse("argmax", 3))


def specification(network, law, pairs, y, y_prime):
    def row(coefficients, limit):
        return Row(
            {place: Fraction(c) for place, c in coefficients.items()}, Fraction(limit), Fraction(limit), False
        )

    low, left = np.quantile(y, 0.15, axis=0), {(0, 1): (Fraction(1, 2), True)}
    clauses = [Clause({}, (row({0: 1}, low[0]),)), Clause(left, (row({1: 1}, low[1]), row({4: 1}, 0.5)))]
    return Unsafe(network, law, 0.1, clauses)


@pytest.mark.parametrize("ask", [lipschitz, labels, specification])
def test_the_screen_clears_most_safe_pairs_and_no_violating_one(ask):
    rng = np.random.default_rng(1)
    network = verifier.load(random_model(rng, [6, 40, 30, 3]))
    around = verifier.Data(rng.random((9, 6)), bounds=(0, 1))._pair_law(
        closeness(6, 0.2, units=[1, 2, 1, 0.5, 1, 1])
    )
    law = verifier.Uniform(0, 1)._point_law(6) if ask is specification else around
    pairs = law.draw_anywhere(500, rng)
    state = compiled_state(ask(network, law, pairs, network(pairs.x), network(pairs.x_prime)))
    sampling, task = state.sampler.chunks.in_boxes, Task(np.arange(law.parts), None, np.full(law.parts, 500))
    facts = RowFacts(needed=sampling.needed(state.partition.strata, np.inf, state.workers)[0])

    def violations(screens):
        found = sampling.suspects(task, np.random.default_rng(0), 10_000, facts, screens=screens)
        ((suspects, _),) = found.batches
        return suspects.x_prime[state.check(suspects.x, suspects.x_prime).violates], found.cleared

    (screened, cleared), (every, _) = violations(True), violations(False)
    np.testing.assert_array_equal(screened, every)
    assert len(every) > 20
    assert cleared > 0.75 * (task.counts.sum() - len(every))


def test_a_box_that_was_split_is_sampled_only_where_it_is_left():
    state = compiled_state(edge_labels())
    records = state.partition.records[[2]].copy()
    right = Interval(np.where(np.arange(20) == 0, 0.5, -np.inf), np.full(20, np.inf))
    state.partition.replace(np.arange(4), state.partition.weighed(state.partition.clipped(records, right)))
    violations, samples = sample(state)
    assert violations == samples > 0
    assert state.sampler.rates[0] == pytest.approx(1 / 16)


@pytest.mark.slow
@pytest.mark.parametrize("asked", [{"k": 3.5}, {"property": "label"}], ids=["lipschitz", "label"])
def test_on_a_large_network_the_first_seconds_of_work_include_many_samples(shared, monkeypatch, asked):
    def stop_early(state):
        return state.spent + state.sampler.spent > 3

    monkeypatch.setattr("verifier.search.arithmetic._Replayed.ends", lambda _, state: stop_early(state))
    with np.load(shared / "data/mnist/mnist_test.npz") as arrays:
        rows = verifier.Data(arrays["images"][:100].reshape(100, -1) / 255, bounds=(0, 1))
    result = verifier.verify(shared / "data/mnist/lenet5.onnx", inputs=rows, delta=0.01, eps=1e-9, **asked)
    assert result.probability.upper < 1e-3
