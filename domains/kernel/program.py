"""Runs a straight-line program of sums and maxima in float64, on many rows side by side.

Each *slot* of its memory holds one number for every lane, so a convolution or a pool reads its inputs in place.
Slot 0 is always 0. Where a number overflows the result means nothing, so use it only under a finite error bound.
"""

import numpy as np

from domains.kernel.compiler import compiled
from domains.kernel.lanes import (
    DOUBLE_LANES,
    aligned,
    every_double,
    load,
    maximum,
    multiply_add,
    store,
    where_negative,
)
from domains.rounding import Array

_FILTERS, _ROWS, _LARGEST, _BEND = range(4)
_TOGETHER = 2  # filters at a time: with more, their sums no longer fit in registers


class Program:
    """Built by its methods, each of which writes the slots `targets` from the slots `sources`.

    A sum starts from `bias`, or if that is None from what its target holds, and is then raised to `floor`.
    """

    def __init__(self, inputs: int) -> None:
        self.slots = 1 + inputs
        """The inputs follow slot 0."""
        self._steps: list[list[int]] = []
        self._places: list[Array] = [np.zeros(0, dtype=np.uint32)]
        self._numbers: list[Array] = [np.zeros(0)]
        self._used = np.zeros(2, dtype=int)

    def fresh(self, size: int) -> Array:
        self.slots += size
        return np.arange(self.slots - size, self.slots)

    def filters(
        self, targets: Array, sources: Array, weights: Array, bias: Array | None, floor: float
    ) -> None:
        """`targets[p, f]` gets the sum over j of `weights[f, j] * sources[p, j]`."""
        spare = -len(weights) % _TOGETHER
        targets = np.hstack([targets, np.tile(self.fresh(spare), (len(targets), 1))])
        table = np.pad(weights, ((0, spare), (0, 0))).reshape(-1, _TOGETHER, weights.shape[1]).swapaxes(1, 2)
        self._add(
            _FILTERS,
            targets,
            sources,
            floor,
            table,
            None if bias is None else np.pad(bias, ((0, 0), (0, spare))),
        )

    def rows(self, targets: Array, sources: Array, weights: Array, bias: Array | None, floor: float) -> None:
        """`targets[p]` gets the sum over j of `weights[p, j] * sources[p, j]`."""
        self._add(_ROWS, targets[:, None], sources, floor, weights, bias)

    def largest(self, targets: Array, sources: Array) -> None:
        self._add(_LARGEST, targets[:, None], sources, -np.inf, np.zeros(0), None)

    def bend(self, targets: Array, sources: Array, knot: Array, below: Array, above: Array) -> None:
        """slope * source + knot * (1 - slope), with the slope `below` or `above` the knot."""
        table = np.column_stack([-knot, below, knot * (1 - below), above, knot * (1 - above)])
        self._add(_BEND, targets[:, None], sources[:, None], -np.inf, table, None)

    def finish(self, outputs: Array) -> None:
        places, numbers = np.concatenate(self._places), np.concatenate(self._numbers)
        self._code = (
            np.array(self._steps, dtype=np.int64).reshape(-1, 7),
            places,
            numbers,
            np.array(outputs),
        )
        self._places, self._numbers = [], []

    def __call__(self, rows: Array) -> Array:
        """The outputs of a finished program. Threads can share it."""
        outputs = np.empty((len(rows), len(self._code[-1])))
        memory = aligned(self.slots * DOUBLE_LANES, np.float64)
        _run(*self._code, np.require(rows, np.float64, ["C", "W"]), memory, outputs)
        return outputs

    def _add(
        self, kind: int, targets: Array, sources: Array, floor: float, weights: Array, bias: Array | None
    ) -> None:
        places = (DOUBLE_LANES * np.hstack([sources, targets])).astype(np.uint32).ravel()
        numbers = np.concatenate([[floor], weights.ravel(), [] if bias is None else bias.ravel()])
        self._steps.append([kind, *self._used, *sources.shape, targets.shape[1], bias is not None])
        self._places.append(places)
        self._numbers.append(numbers)
        self._used += len(places), len(numbers)


@compiled
def _run(
    steps: Array, places: Array, numbers: Array, results: Array, rows: Array, memory: Array, outputs: Array
) -> None:
    memory[:DOUBLE_LANES] = 0
    for first in range(0, len(rows), DOUBLE_LANES):
        for lane in range(DOUBLE_LANES):
            row = min(first + lane, len(rows) - 1)
            for i in range(rows.shape[1]):
                memory[(1 + i) * DOUBLE_LANES + lane] = rows[row, i]
        for step in range(len(steps)):
            kind, place, number, count, terms, width, biased = steps[step]
            if kind == _FILTERS:
                _filters(places[place:], numbers[number:], count, terms, width, biased, memory)
            else:
                _entries(kind, places[place:], numbers[number:], count, terms, biased, memory)
        for lane in range(min(DOUBLE_LANES, len(rows) - first)):
            for i in range(len(results)):
                outputs[first + lane, i] = memory[results[i] * DOUBLE_LANES + lane]


@compiled
def _filters(
    places: Array, numbers: Array, count: int, terms: int, width: int, biased: int, memory: Array
) -> None:
    floor = every_double(numbers[0])
    for position in range(count):
        sources = position * (terms + width)
        for f in range(0, width, _TOGETHER):
            target, bias = sources + terms + f, 1 + width * (terms + position) + f
            if biased:
                a = every_double(numbers[bias])
                b = every_double(numbers[bias + 1])
            else:
                a = load(memory, places[target])
                b = load(memory, places[target + 1])
            for j in range(terms):
                # Unsigned places spare the test for a negative index.
                lanes, weight = load(memory, places[np.uintp(sources + j)]), 1 + f * terms + _TOGETHER * j
                a = multiply_add(every_double(numbers[np.uintp(weight)]), lanes, a)
                b = multiply_add(every_double(numbers[np.uintp(weight + 1)]), lanes, b)
            store(memory, places[target], maximum(floor, a))
            store(memory, places[target + 1], maximum(floor, b))


@compiled
def _entries(
    kind: int, places: Array, numbers: Array, count: int, terms: int, biased: int, memory: Array
) -> None:
    floor = every_double(numbers[0])
    for position in range(count):
        sources = position * (terms + 1)
        target, value = places[sources + terms], load(memory, places[sources])
        if kind == _ROWS:
            value = every_double(numbers[1 + count * terms + position]) if biased else load(memory, target)
            for j in range(terms):
                weight = every_double(numbers[1 + position * terms + j])
                value = multiply_add(weight, load(memory, places[sources + j]), value)
        elif kind == _LARGEST:
            for j in range(1, terms):
                value = maximum(value, load(memory, places[sources + j]))
        else:
            at = 1 + 5 * position
            side = multiply_add(every_double(1), value, every_double(numbers[at]))
            below = multiply_add(every_double(numbers[at + 1]), value, every_double(numbers[at + 2]))
            above = multiply_add(every_double(numbers[at + 3]), value, every_double(numbers[at + 4]))
            value = where_negative(side, below, above)
        store(memory, target, maximum(floor, value))
