"""Runs a straight-line program in float64, on many input rows at once, one in each SIMD lane.

Each *slot* of its memory stores one number for every lane, so a convolution or a pool reads its inputs in place. Slot 0
is always 0. Where a number overflows the result means nothing, so use it only under a finite error bound.
"""

from typing import NamedTuple

import numpy as np

from domains.rounding import Array
from verifier.engine.kernels.batches import STREAMS
from verifier.engine.kernels.box_draws import BoxDraws, draw_lanes
from verifier.engine.kernels.compiler import borrowing, compiled
from verifier.engine.kernels.lanes import (
    DOUBLE_LANES,
    aligned,
    load,
    store,
)
from verifier.engine.kernels.steps import (
    BEND,
    FILTERS,
    LARGEST,
    PRODUCT_WEIGHTS,
    PRODUCTS,
    ROWS,
    SQUASH,
    SQUASH_WEIGHTS,
    TERMS,
    run_entries,
    run_filters,
)

_MOST_GROUPS = 8


class _Code(NamedTuple):
    steps: Array
    places: Array
    numbers: Array
    results: Array


class Program:
    """A program under construction. Each method appends a step that computes memory slots `targets` from `sources`.

    A sum starts from `bias`, or if that is None from its target's current value, and is then clamped below at `floor`.
    """

    def __init__(self, inputs: int) -> None:
        self.slots = self._first = 1 + inputs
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
        *earlier, last = np.array_split(np.arange(weights.shape[1]), -(-weights.shape[1] // TERMS))
        for terms in earlier:
            self._add(FILTERS, targets, sources[:, terms], -np.inf, weights[:, terms], bias)
            bias = None
        self._add(FILTERS, targets, sources[:, last], floor, weights[:, last], bias)

    def rows(self, targets: Array, sources: Array, weights: Array, bias: Array | None, floor: float) -> None:
        """Append a step that sets slot `targets[p]` to the sum over j of `weights[p, j]` * slot `sources[p, j]`."""
        self._add(ROWS, targets[:, None], sources, floor, weights, bias)

    def largest(self, targets: Array, sources: Array) -> None:
        self._add(LARGEST, targets[:, None], sources, -np.inf, np.zeros(0), None)

    def bend(self, targets: Array, sources: Array, knot: Array, below: Array, above: Array) -> None:
        """Append a two-piece linear activation, which has slope `below` up to `knot` and slope `above` beyond it."""
        table = np.column_stack([-knot, below, knot * (1 - below), above, knot * (1 - above)])
        self._add(BEND, targets[:, None], sources[:, None], -np.inf, table, None)

    def squash(self, targets: Array, sources: Array, stretch: float, offset: float) -> None:
        """Append the activation `stretch` * logistic(`stretch` * t) + `offset`."""
        self._add(SQUASH, targets[:, None], sources[:, None], -np.inf, np.array([stretch, offset]), None)

    def products(self, targets: Array, left: Array, right: Array) -> None:
        """Append a step that sets slot `targets[p]` to the sum over j of slot `left[p, j]` * slot `right[p, j]`."""
        self._add(PRODUCTS, targets[:, None], np.hstack([left, right]), -np.inf, np.zeros(0), None)

    def squash_weights(
        self, targets: Array, results: Array, weights: Array, terms: tuple[float, ...]
    ) -> None:
        """Append `RunningErrors`' rule for an activation, given its results and the weights of its arguments."""
        self._add(
            SQUASH_WEIGHTS,
            targets[:, None],
            np.column_stack([results, weights]),
            -np.inf,
            np.array(terms),
            None,
        )

    def product_weights(self, targets: Array, factors: list[Array], unit: float) -> None:
        """Append its rule for `products`. `factors` holds the left and the right slots, and then their weights'."""
        self._add(PRODUCT_WEIGHTS, targets[:, None], np.hstack(factors), -np.inf, np.array([unit]), None)

    def recycle(self, kept: Array) -> Array:
        """Reuse each slot once it has been read for the last time, so that a deep program stays in the CPU's cache.

        Return the new numbers of the slots `kept`, which stay intact. Slots then no longer name neurons.
        """
        slots = [places // DOUBLE_LANES for places in self._places[1:]]
        last, names = np.zeros(self.slots, int), np.full(self.slots, -1)
        for step, own in enumerate(slots):
            last[own] = step
        last[0] = last[kept] = len(slots)
        names[: self._first], self.slots = np.arange(self._first), self._first
        free: list[int] = []
        for step, own in enumerate(map(np.unique, slots)):
            new = own[names[own] < 0]
            free[:0] = self.fresh(max(0, len(new) - len(free))).tolist()
            names[new], free[len(free) - len(new) :] = free[len(free) - len(new) :], []
            self._places[1 + step] = (DOUBLE_LANES * names[slots[step]]).astype(np.uint32)
            free += names[own[last[own] == step]].tolist()
        return np.asarray(names[kept])

    def finish(self, outputs: Array) -> None:
        places, numbers = np.concatenate(self._places), np.concatenate(self._numbers)
        steps = np.array(self._steps, dtype=np.int64).reshape(-1, 7)
        self._code = _Code(steps, places, numbers, np.array(outputs))
        self._places, self._numbers = [], []
        self._groups = int(np.clip(len(numbers) // (2 * self.slots * DOUBLE_LANES), 1, _MOST_GROUPS))

    def __call__(self, rows: Array) -> Array:
        """Run the program on a batch, once `finish` has been called. Threads can share it."""
        outputs = np.empty((len(rows), len(self._code.results)))
        _run(self._code, np.require(rows, np.float64, ["C", "W"]), self._memories(self._groups), outputs)
        return outputs

    def on_draws(self, draws: BoxDraws, needed: Array) -> tuple[Array, Array, int]:
        """Run the program on random points. Return the outputs, the lengths of `draw_lanes`, and the multiply-adds.

        A sum may be replaced by 0 on box b if `needed[b, slot]` is false. With no columns, every slot is needed.
        """
        count = len(draws.chosen)
        room = -(-count // DOUBLE_LANES) * DOUBLE_LANES
        outputs, lengths = np.empty((len(self._code.results), room)), np.empty(room)
        memories = self._memories(1 if needed.size else self._groups)
        work = _run_draws(self._code, draws, np.ascontiguousarray(needed), memories, outputs, lengths)
        return outputs[:, :count].T, lengths[:count], DOUBLE_LANES * int(work)

    def _memories(self, groups: int) -> Array:
        return aligned(groups * (self.slots * DOUBLE_LANES + STREAMS), np.float64).reshape(groups, -1)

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
def _run(code: _Code, rows: Array, memories: Array, outputs: Array) -> None:
    memories[:, :DOUBLE_LANES], needed, lists = 0, np.ones((len(memories), 0), np.bool_), _lists(code)
    for first in range(0, len(rows), len(memories) * DOUBLE_LANES):
        groups = min(len(memories), -(-(len(rows) - first) // DOUBLE_LANES))
        for group in range(groups):
            _read(rows[first + group * DOUBLE_LANES :], memories[group])
        _execute(code, memories[:groups], needed, lists)
        for row in range(min(groups * DOUBLE_LANES, len(rows) - first)):
            group, lane = divmod(row, DOUBLE_LANES)
            for i in range(len(code.results)):
                outputs[first + row, i] = memories[group, code.results[i] * DOUBLE_LANES + lane]


@compiled
def _run_draws(
    code: _Code, draws: BoxDraws, needed: Array, memories: Array, outputs: Array, lengths: Array
) -> int:
    state, chosen, work, lists = draws.state.copy(), draws.chosen, 0, _lists(code)
    memories[:, :DOUBLE_LANES], by_any_lane = 0, np.zeros((len(memories), needed.shape[1]), np.bool_)
    for first in range(0, len(chosen), len(memories) * DOUBLE_LANES):
        groups = min(len(memories), -(-(len(chosen) - first) // DOUBLE_LANES))
        for group in range(groups):
            own = first + group * DOUBLE_LANES
            draw_lanes(draws, state, own, memories[group, DOUBLE_LANES:], lengths)
            _join(needed, chosen[own : own + DOUBLE_LANES], by_any_lane[group])
        work += _execute(code, memories[:groups], by_any_lane, lists)
        for group in range(groups):
            for i in range(len(code.results)):
                value = load(memories[group], code.results[i] * DOUBLE_LANES)
                store(outputs[i], first + group * DOUBLE_LANES, value)
    return work


@compiled
def _lists(code: _Code) -> Array:
    """Allocate the scratch space of `run_filters`."""
    longest = TERMS
    for step in range(len(code.steps)):
        longest = max(longest, code.steps[step, 5] + 1)
    return np.empty((3, longest), np.uint32)


@compiled
def _join(masks: Array, chosen: Array, union: Array) -> None:
    union[:] = False
    for n in range(len(chosen)):
        if n == 0 or chosen[n] != chosen[n - 1]:
            mask = masks[chosen[n]]
            for i in range(len(mask)):
                union[i] |= mask[i]


@borrowing
def _execute(code: _Code, memories: Array, needed: Array, lists: Array) -> int:
    """Run each step on all the memories, to reuse cached weights. Return the number of SIMD multiply-adds.

    A sum is set to 0 without being computed if `needed[memory]` is not empty, and is false at its slot.
    """
    work = 0
    for step in range(len(code.steps)):
        kind, place, number, count, terms, width, biased = code.steps[step]
        places, numbers = code.places[place:], code.numbers[number:]
        for group in range(len(memories)):
            if kind == FILTERS:
                work += run_filters(
                    places, numbers, count, terms, width, biased, memories[group], needed[group], lists
                )
            else:
                run_entries(kind, places, numbers, count, terms, biased, memories[group])
                work += count * terms
    return work


@compiled
def _read(rows: Array, memory: Array) -> None:
    """Copy one input row into each SIMD lane of `memory`. If there are too few rows, the last one is repeated."""
    for start in range(0, rows.shape[1], TERMS):
        for lane in range(DOUBLE_LANES):
            row = rows[min(lane, len(rows) - 1), start : start + TERMS]
            for i in range(len(row)):
                memory[np.uintp((1 + start + i) * DOUBLE_LANES + lane)] = row[i]
