"""The tables of pairs, against sets of tuples."""

from itertools import combinations, product

import numpy as np
import pytest

from tests.verifier.coverage import plain
from verifier.coverage import scores, subset, tables
from verifier.coverage.subset import Subset
from verifier.coverage.tables import Tables
from verifier.coverage.wiring import Wiring

BRANCHED = Wiring((5, 70, 1, 3), ((0, 1), (0, 3), (1, 2), (1, 3)))


def random_states(rng, wiring, rows):
    return rng.random((rows, wiring.neurons)) < rng.choice([0, 0.05, 0.5, 0.9, 1], wiring.neurons)


def as_set(found):
    return {tuple(each) for table in found.masks for each in found.combinations(table, 10**9).tolist()}


def shown_by(wiring, states):
    pairs = set()
    for a, b in wiring.links:
        first, second = (range(wiring.neurons)[wiring.spans[layer]] for layer in (a, b))
        pairs |= {*combinations(first, 2), *product(first, second)}
    return {
        (i + wiring.neurons * row[i], j + wiring.neurons * row[j])
        for row in states.tolist()
        for i, j in pairs
    }


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_CELLS", 1)


@pytest.mark.parametrize("seed", range(6))
def test_tables_and_scores_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    states = random_states(rng, BRANCHED, 1 + 6 * seed)
    found = Tables.empty(BRANCHED)
    for part in np.array_split(states, 3):
        found.add(part)
    assert as_set(found) == shown_by(BRANCHED, states)
    assert len(found) == len(as_set(found))
    covered = sum(scores.covered(found, link) for link in BRANCHED.links)
    expected = plain.scores_of([states[:, span] for span in BRANCHED.spans], BRANCHED.links)
    assert (BRANCHED.triplets, covered, scores.coverage(found)) == expected


def test_the_operations_are_those_of_sets():
    rng = np.random.default_rng(0)
    first, second = (Tables.of(BRANCHED, random_states(rng, BRANCHED, 3)) for _ in range(2))
    everything = as_set(~Tables.empty(BRANCHED))
    assert len(everything) == 4 * sum(map(BRANCHED.pairs_of, BRANCHED.memberships))
    assert as_set(first | second) == as_set(first) | as_set(second)
    assert as_set(first & second) == as_set(first) & as_set(second)
    assert as_set(first - second) == as_set(first) - as_set(second)
    assert as_set(~first) == everything - as_set(first)
    listed = sorted(everything)
    assert first.holds(np.array(listed)).tolist() == list(map(as_set(first).__contains__, listed))


def test_a_literal_brings_in_all_its_combinations():
    everything, found = as_set(~Tables.empty(BRANCHED)), Tables.empty(BRANCHED)
    on, pair = BRANCHED.neurons + 7, (1, BRANCHED.neurons + 3)
    found.insert(np.array([(on, on), (2, 2), pair]))
    assert as_set(found) == {each for each in everything if on in each or 2 in each} | {pair}
    assert np.flatnonzero(found.singles).tolist() == [2, on]


@pytest.mark.parametrize("room", [1 << 24, 2000])
def test_a_subset_shows_all_that_the_whole_does(monkeypatch, room):
    monkeypatch.setattr(subset, "_MOST_STATES", room)
    monkeypatch.setattr(subset, "_MOST_INCIDENCES", room)
    states = random_states(np.random.default_rng(1), BRANCHED, 2000)
    chosen = Subset(BRANCHED, Tables.empty(BRANCHED))
    for part in np.array_split(states, 7):
        chosen.add(part)
    rows = chosen.rows()
    assert not Tables.of(BRANCHED, states) - Tables.of(BRANCHED, states[rows])
    assert len(set(rows.tolist())) == len(rows) < 200


def test_a_subset_is_least_where_that_is_plain():
    wiring = Wiring((2, 1), ((0, 1),))
    states = np.array(list(product([False, True], repeat=3)) * 5)
    chosen = Subset(wiring, Tables.empty(wiring))
    chosen.add(states)
    assert len(chosen.rows()) == 4  # an orthogonal array
