"""Test-suite reduction by greedy set cover: picks a few inputs that have the same triplet coverage as all of them."""

from contextlib import suppress

import numpy as np

from frontends.ir import Array
from frontends.stopping import StoppedError, checkpoint
from verifier.coverage.tables import Tables, combinations_at, counts_of, literals_of
from verifier.coverage.wiring import Wiring

_MOST_INCIDENCES = 1 << 25  # combinations times inputs, in one round
_MOST_STATES = 1 << 24


class Subset:
    """Picks, from a stream of inputs, a small subset that produces the same on/off combinations of neuron pairs."""

    def __init__(self, wiring: Wiring, known: Tables) -> None:
        """The `known` combinations are already covered, so no input is kept for their sake."""
        self._wanted = ~known
        self._states, self._rows = np.zeros((0, wiring.neurons), bool), np.zeros(0, int)
        self._count, self._most = 0, _MOST_STATES // wiring.neurons

    def add(self, states: Array) -> None:
        self._states = np.concatenate([self._states, states])
        self._rows = np.concatenate([self._rows, self._count + np.arange(len(states))])
        self._count += len(states)
        if len(self._rows) > self._most:
            with suppress(StoppedError):  # keep these inputs; the caller's next checkpoint raises again
                self._thin()
            self._most = max(self._most, 2 * len(self._rows))

    def rows(self) -> Array:
        """Return the row numbers of the chosen inputs, in ascending order."""
        while self._thin():
            pass
        return self._rows

    def _thin(self) -> bool:
        kept = cover(self._states, self._wanted)
        shrinks = len(kept) < len(self._rows)
        self._states, self._rows = self._states[kept], self._rows[kept]
        return shrinks


def cover(states: Array, wanted: Tables) -> Array:
    """Return the indices of a few rows of `states` that contain every `wanted` on/off combination that any row has."""
    wanted, chosen = wanted & Tables.of(wanted.wiring, states), [np.zeros(0, int)]
    shown = np.ascontiguousarray(literals_of(states).T)
    while wanted:
        first, second = _rarest(states, wanted).T
        chosen.append(_greedy(shown[first] & shown[second]))
        wanted -= Tables.of(wanted.wiring, states[chosen[-1]])
    return np.sort(np.concatenate(chosen))


def _rarest(states: Array, wanted: Tables) -> Array:
    """Return the `wanted` on/off combinations that occur in the fewest rows of `states`, breaking ties at random."""
    most, generator = max(256, _MOST_INCIDENCES // len(states)), np.random.default_rng(0)
    found, rarity = np.zeros((0, 2), int), np.zeros(0)
    for table, (rows, columns), of_bit in counts_of(wanted.wiring, states):
        checkpoint()
        for bit, counts in enumerate(of_bit):
            rare = counts < rarity.max() if len(rarity) == most else True
            at = np.nonzero((wanted.masks[table][rows, columns] & 1 << bit > 0) & rare)
            more = combinations_at(wanted.wiring, table, rows.start + at[0], columns.start + at[1], bit)
            found = np.vstack([found, more])
            rarity = np.append(rarity, counts[at] + generator.random(len(more)))
            if len(found) > most:
                kept = np.argpartition(rarity, most)[:most]
                found, rarity = found[kept], rarity[kept]
    return found if len(found) else np.flatnonzero(wanted.singles)[:most, None].repeat(2, axis=1)


def _greedy(shows: Array) -> Array:
    """Greedy set cover: pick columns of `shows` until each row has a True in one. Rows with few Trues weigh more."""
    counts = shows.sum(axis=1)
    chosen = np.unique(shows[counts == 1].argmax(axis=1)).tolist()
    left = ~shows[:, chosen].any(axis=1)
    shows, weights = shows[left], 1 + 2**20 // counts[left]
    gains, left = np.einsum("c,ci->i", weights, shows), np.ones(len(shows), bool)
    while left.any():
        chosen.append(int(gains.argmax()))
        newly = left & shows[:, chosen[-1]]
        gains -= np.einsum("c,ci->i", weights[newly], shows[newly])
        left &= ~newly
    return np.array(chosen, int)
