"""Runs data through a network in batches, on all cores."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from frontends.ir import Array
from verifier.coverage import scores
from verifier.coverage.criteria import Reference
from verifier.coverage.neurons import Neurons, Reading
from verifier.coverage.results import Growth
from verifier.coverage.tally import Tally
from verifier.engine.workers import Workers

_BATCHES_AT_ONCE = 16
_CHUNK_VALUES, _CHUNK_ROWS = 1 << 20, 4096
_WAITING_STATES = 1 << 23
_FIRST_ROWS, _GROWTH = 2, 1.6


def readings(neurons: Neurons, batches: Iterable[Array], source: str, workers: Workers) -> Iterator[Reading]:
    """Yield the neurons' activations for a few batches at a time. Refuse a row on which a layer overflows."""
    batches, held, done = iter(batches), [], 0
    enough = min(_CHUNK_VALUES // neurons.wiring.neurons, _CHUNK_ROWS)
    at_once = min(max(enough // neurons.batch_rows, 2), _BATCHES_AT_ONCE)
    while some := list(islice(batches, at_once)):
        for reading in workers.map(neurons.read, some):
            neurons.require_finite(reading, source, done)
            done += len(reading.levels)
            held.append(reading)
            if sum(len(each.levels) for each in held) >= enough:
                yield _drained(held)
    if held:
        yield _drained(held)


def _drained(parts: list[Reading]) -> Reading:
    joined = Reading(*map(np.concatenate, zip(*parts, strict=True)))
    parts.clear()
    return joined


def reference_of(chunks: Iterable[Reading], sha256: Callable[[], str]) -> Reference:
    rows, total, least, most = 0, np.zeros(1), np.full(1, np.inf), np.full(1, -np.inf)
    lowest, highest = least, most
    for levels, values, _ in chunks:
        rows, total = rows + len(levels), total + levels.sum(axis=0)
        least, most = np.minimum(least, values.min(axis=0)), np.maximum(most, values.max(axis=0))
        lowest, highest = np.minimum(lowest, levels.min(axis=0)), np.maximum(highest, levels.max(axis=0))
    # Rounding may put the mean of a constant neuron below its value, and the neuron would then be on.
    return Reference(sha256(), least, most, np.clip(total / rows, lowest, highest))


class Tallier:
    """Adds inputs to a running coverage measurement, and records the coverage at geometrically growing row counts.

    On/off states are buffered until there are enough to be worth a pass over all neuron pairs. The callback `also` then
    receives them too.
    """

    def __init__(self, tally: Tally, also: Callable[[Array], None] | None) -> None:
        self._tally, self._also, self.rows, self._next = tally, also, 0, _FIRST_ROWS
        self._growth = [Growth(0, scores.coverage(tally.tables))]
        self._waiting: list[Array] = []

    def add(self, states: Array, values: Array) -> None:
        self._tally.add_marks(self._tally.marks_of(values))
        self._waiting.append(states)
        if sum(each.size for each in self._waiting) >= _WAITING_STATES:
            self._count()

    def finish(self) -> tuple[Growth, ...]:
        self._count()
        last = Growth(self.rows, scores.coverage(self._tally.tables))
        return (*(each for each in self._growth if each.rows < self.rows), last)

    def _count(self) -> None:
        if not self._waiting:
            return
        states, self._waiting = np.concatenate(self._waiting), []
        if self._also is not None:
            self._also(states)
        while len(states):
            now, states = np.split(states, [self._next - self.rows])
            self._tally.tables.add(now)
            self.rows += len(now)
            if self.rows == self._next:
                self._growth.append(Growth(self.rows, scores.coverage(self._tally.tables)))
                self._next = round(self.rows * _GROWTH)
