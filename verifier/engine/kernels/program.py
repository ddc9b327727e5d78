"""Runs a straight-line program of sums and maxima in float64, on many input rows at once, one in each SIMD lane.

Each *slot* of its memory stores one number for every lane, so a convolution or a pool reads its inputs in place. Slot 0
is always 0. Where a number overflows the result means nothing, so use it only under a finite error bound.
"""

import numpy as np

from domains.rounding import Array
from verifier.engine.kernels.compiler import compiled
from verifier.engine.kernels.lanes import (
    DOUBLE_LANES,
    WIDE_REGISTERS,
    Lanes,
    aligned,
    every_double,
    is_all_zero,
    load,
    maximum,
    multiply_add,
    store,
    where_negative,
)

_FILTERS, _ROWS, _LARGEST, _BEND = range(4)
_TOGETHER = 8 if WIDE_REGISTERS else 2  # filters at a time: with more, their sums no longer fit in registers
_TERMS = 128  # terms of a sum at a time, few enough that their slots stay in the L1 cache
_MOST_GROUPS = 8
_WORTH_SKIPPING = 24  # from this many filters on, it pays to look for terms that ReLUs have set to 0

_Sums = tuple[Lanes, Lanes]


class Program:
    """A program under construction. Each method appends a step that computes memory slots `targets` from `sources`.

    A sum starts from `bias`, or if that is None from its target's current value, and is then clamped below at `floor`.
    """

    def __init__(self, inputs: int) -> None:
        self.slots = 1 + inputs
        """The number of memory slots in use. Slot 0 holds zero, and the inputs follow it."""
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
        """Append a step that sets slot `targets[p, f]` to the sum over j of `weights[f, j]` * slot `sources[p, j]`."""
        spare = len(weights) % 2
        targets = np.hstack([targets, np.tile(self.fresh(spare), (len(targets), 1))])
        pairs = np.pad(weights, ((0, spare), (0, 0))).reshape(-1, 2, weights.shape[1]).swapaxes(1, 2)
        bias = None if bias is None else np.pad(bias, ((0, 0), (0, spare)))
        *earlier, last = np.array_split(np.arange(weights.shape[1]), -(-weights.shape[1] // _TERMS))
        for terms in earlier:
            self._add(_FILTERS, targets, sources[:, terms], -np.inf, pairs[:, terms], bias)
            bias = None
        self._add(_FILTERS, targets, sources[:, last], floor, pairs[:, last], bias)

    def rows(self, targets: Array, sources: Array, weights: Array, bias: Array | None, floor: float) -> None:
        """Append a step that sets slot `targets[p]` to the sum over j of `weights[p, j]` * slot `sources[p, j]`."""
        self._add(_ROWS, targets[:, None], sources, floor, weights, bias)

    def largest(self, targets: Array, sources: Array) -> None:
        self._add(_LARGEST, targets[:, None], sources, -np.inf, np.zeros(0), None)

    def bend(self, targets: Array, sources: Array, knot: Array, below: Array, above: Array) -> None:
        """Append a two-piece linear activation, which has slope `below` up to `knot` and slope `above` beyond it."""
        table = np.column_stack([-knot, below, knot * (1 - below), above, knot * (1 - above)])
        self._add(_BEND, targets[:, None], sources[:, None], -np.inf, table, None)

    def finish(self, outputs: Array) -> None:
        places, numbers = np.concatenate(self._places), np.concatenate(self._numbers)
        steps = np.array(self._steps, dtype=np.int64).reshape(-1, 7)
        self._code = steps, places, numbers, np.array(outputs)
        self._places, self._numbers = [], []
        self._groups = int(np.clip(len(numbers) // (2 * self.slots * DOUBLE_LANES), 1, _MOST_GROUPS))

    def __call__(self, rows: Array) -> Array:
        """Run the program on a batch, once `finish` has been called. Threads can share it."""
        outputs = np.empty((len(rows), len(self._code[-1])))
        memories = aligned(self._groups * self.slots * DOUBLE_LANES, np.float64).reshape(self._groups, -1)
        _run(*self._code, np.require(rows, np.float64, ["C", "W"]), memories, outputs)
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
    steps: Array, places: Array, numbers: Array, results: Array, rows: Array, memories: Array, outputs: Array
) -> None:
    """Run the program on `rows`, into `outputs`. Each step runs on several SIMD vectors, to reuse cached weights."""
    memories[:, :DOUBLE_LANES] = 0
    for first in range(0, len(rows), len(memories) * DOUBLE_LANES):
        groups = min(len(memories), -(-(len(rows) - first) // DOUBLE_LANES))
        for group in range(groups):
            _read(rows[first + group * DOUBLE_LANES :], memories[group])
        for step in range(len(steps)):
            kind, place, number, count, terms, width, biased = steps[step]
            for group in range(groups):
                if kind == _FILTERS:
                    _filters(places[place:], numbers[number:], count, terms, width, biased, memories[group])
                else:
                    _entries(kind, places[place:], numbers[number:], count, terms, biased, memories[group])
        for row in range(min(groups * DOUBLE_LANES, len(rows) - first)):
            group, lane = divmod(row, DOUBLE_LANES)
            for i in range(len(results)):
                outputs[first + row, i] = memories[group, results[i] * DOUBLE_LANES + lane]


@compiled
def _read(rows: Array, memory: Array) -> None:
    """Copy one input row into each SIMD lane of `memory`. If there are too few rows, the last one is repeated."""
    for start in range(0, rows.shape[1], _TERMS):
        for lane in range(DOUBLE_LANES):
            row = rows[min(lane, len(rows) - 1), start : start + _TERMS]
            for i in range(len(row)):
                memory[np.uintp((1 + start + i) * DOUBLE_LANES + lane)] = row[i]


@compiled
def _filters(
    places: Array, numbers: Array, count: int, terms: int, width: int, biased: int, memory: Array
) -> None:
    """Run a dense or convolution step, up to eight filters at a time: two each in the accumulators a, b, c and d."""
    floor, live, alive = every_double(numbers[0]), np.arange(terms), terms
    for position in range(count):
        sources = position * (terms + width)
        if width >= _WORTH_SKIPPING:
            alive = _list_live(places[sources : sources + terms], memory, live)
        for f in range(0, width, _TOGETHER):
            target, bias = sources + terms + f, (1 + width * (terms + position) + f) * biased
            left = min(width - f, _TOGETHER)
            a = _begun(places, target, numbers, bias, 0, memory)
            b = _begun(places, target, numbers, bias, 2, memory) if left > 2 else a
            c = _begun(places, target, numbers, bias, 4, memory) if left > 4 else a
            d = _begun(places, target, numbers, bias, 6, memory) if left > 6 else a
            for j in live[:alive]:
                # Unsigned places spare the test for a negative index.
                lanes, weight = load(memory, places[np.uintp(sources + j)]), 1 + f * terms + 2 * j
                a = _added(a, numbers, weight, lanes)
                b = _added(b, numbers, weight + 2 * terms, lanes) if left > 2 else b
                c = _added(c, numbers, weight + 4 * terms, lanes) if left > 4 else c
                d = _added(d, numbers, weight + 6 * terms, lanes) if left > 6 else d
            _keep(a, floor, places, target, memory)
            if left > 2:
                _keep(b, floor, places, target + 2, memory)
            if left > 4:
                _keep(c, floor, places, target + 4, memory)
            if left > 6:
                _keep(d, floor, places, target + 6, memory)


@compiled
def _list_live(sources: Array, memory: Array, live: Array) -> int:
    """Write to `live` the indices of the `sources` that are nonzero in any SIMD lane, and return how many there are."""
    alive = 0
    for j in range(len(sources)):
        live[alive] = j
        alive += not is_all_zero(load(memory, sources[j]))
    return alive


@compiled
def _begun(places: Array, target: int, numbers: Array, bias: int, offset: int, memory: Array) -> _Sums:
    """Initialise two accumulators: from the biases at index `bias`, or if `bias` is 0 from their slots in `memory`."""
    if bias:
        return every_double(numbers[bias + offset]), every_double(numbers[bias + offset + 1])
    return load(memory, places[target + offset]), load(memory, places[target + offset + 1])


@compiled
def _added(sums: _Sums, numbers: Array, weight: int, lanes: Lanes) -> _Sums:
    first, second = every_double(numbers[np.uintp(weight)]), every_double(numbers[np.uintp(weight + 1)])
    return multiply_add(first, lanes, sums[0]), multiply_add(second, lanes, sums[1])


@compiled
def _keep(sums: _Sums, floor: Lanes, places: Array, target: int, memory: Array) -> None:
    store(memory, places[target], maximum(floor, sums[0]))
    store(memory, places[target + 1], maximum(floor, sums[1]))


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
