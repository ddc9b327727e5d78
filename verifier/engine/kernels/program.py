"""Runs a straight-line program in float64, on many input rows at once, one in each SIMD lane.

Each *slot* of its memory stores one number for every lane, so a convolution or a pool reads its inputs in place. Slot 0
is always 0. Where a number overflows the result means nothing, so use it only under a finite error bound.
"""

from typing import Any, NamedTuple

import numpy as np

from domains.rounding import TINY, Array
from verifier.engine.kernels.batches import STREAMS
from verifier.engine.kernels.box_draws import BoxDraws, draw_lanes
from verifier.engine.kernels.compiler import compiled
from verifier.engine.kernels.lanes import (
    DOUBLE_LANES,
    WIDE_REGISTERS,
    Lanes,
    aligned,
    distance,
    every_double,
    is_all_zero,
    load,
    maximum,
    multiply_add,
    store,
    where_negative,
)
from verifier.engine.kernels.logistic import logistic

_FILTERS, _ROWS, _LARGEST, _BEND, _SQUASH, _PRODUCTS, _SQUASH_WEIGHTS, _PRODUCT_WEIGHTS = range(8)
_TOGETHER = 8 if WIDE_REGISTERS else 2  # filters at a time: with more, their sums no longer fit in registers
_TERMS = 192  # terms of a sum at a time, few enough that their slots stay in the L1 cache
_MOST_GROUPS = 8
_WORTH_SKIPPING = (
    24  # filters plus needed filters, from which it pays to look for terms that ReLUs have set to 0
)

_Sums = tuple[Lanes, Lanes]
_Pair = tuple[Any, Any]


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
        *earlier, last = np.array_split(np.arange(weights.shape[1]), -(-weights.shape[1] // _TERMS))
        for terms in earlier:
            self._add(_FILTERS, targets, sources[:, terms], -np.inf, weights[:, terms], bias)
            bias = None
        self._add(_FILTERS, targets, sources[:, last], floor, weights[:, last], bias)

    def rows(self, targets: Array, sources: Array, weights: Array, bias: Array | None, floor: float) -> None:
        """Append a step that sets slot `targets[p]` to the sum over j of `weights[p, j]` * slot `sources[p, j]`."""
        self._add(_ROWS, targets[:, None], sources, floor, weights, bias)

    def largest(self, targets: Array, sources: Array) -> None:
        self._add(_LARGEST, targets[:, None], sources, -np.inf, np.zeros(0), None)

    def bend(self, targets: Array, sources: Array, knot: Array, below: Array, above: Array) -> None:
        """Append a two-piece linear activation, which has slope `below` up to `knot` and slope `above` beyond it."""
        table = np.column_stack([-knot, below, knot * (1 - below), above, knot * (1 - above)])
        self._add(_BEND, targets[:, None], sources[:, None], -np.inf, table, None)

    def squash(self, targets: Array, sources: Array, stretch: float, offset: float) -> None:
        """Append the activation `stretch` * logistic(`stretch` * t) + `offset`."""
        self._add(_SQUASH, targets[:, None], sources[:, None], -np.inf, np.array([stretch, offset]), None)

    def products(self, targets: Array, left: Array, right: Array) -> None:
        """Append a step that sets slot `targets[p]` to the sum over j of slot `left[p, j]` * slot `right[p, j]`."""
        self._add(_PRODUCTS, targets[:, None], np.hstack([left, right]), -np.inf, np.zeros(0), None)

    def squash_weights(
        self, targets: Array, results: Array, weights: Array, terms: tuple[float, ...]
    ) -> None:
        """Append `RunningErrors`' rule for an activation, given its results and the weights of its arguments."""
        self._add(
            _SQUASH_WEIGHTS,
            targets[:, None],
            np.column_stack([results, weights]),
            -np.inf,
            np.array(terms),
            None,
        )

    def product_weights(self, targets: Array, factors: list[Array], unit: float) -> None:
        """Append its rule for `products`. `factors` holds the left and the right slots, and then their weights'."""
        self._add(_PRODUCT_WEIGHTS, targets[:, None], np.hstack(factors), -np.inf, np.array([unit]), None)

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
    memories[:, :DOUBLE_LANES], needed = 0, np.ones((len(memories), 0), np.bool_)
    for first in range(0, len(rows), len(memories) * DOUBLE_LANES):
        groups = min(len(memories), -(-(len(rows) - first) // DOUBLE_LANES))
        for group in range(groups):
            _read(rows[first + group * DOUBLE_LANES :], memories[group])
        _execute(code, memories[:groups], needed)
        for row in range(min(groups * DOUBLE_LANES, len(rows) - first)):
            group, lane = divmod(row, DOUBLE_LANES)
            for i in range(len(code.results)):
                outputs[first + row, i] = memories[group, code.results[i] * DOUBLE_LANES + lane]


@compiled
def _run_draws(
    code: _Code, draws: BoxDraws, needed: Array, memories: Array, outputs: Array, lengths: Array
) -> int:
    state, chosen, work = draws.state.copy(), draws.chosen, 0
    memories[:, :DOUBLE_LANES], by_any_lane = 0, np.zeros((len(memories), needed.shape[1]), np.bool_)
    for first in range(0, len(chosen), len(memories) * DOUBLE_LANES):
        groups = min(len(memories), -(-(len(chosen) - first) // DOUBLE_LANES))
        for group in range(groups):
            own = first + group * DOUBLE_LANES
            draw_lanes(draws, state, own, memories[group, DOUBLE_LANES:], lengths)
            _join(needed, chosen[own : own + DOUBLE_LANES], by_any_lane[group])
        work += _execute(code, memories[:groups], by_any_lane)
        for group in range(groups):
            for i in range(len(code.results)):
                value = load(memories[group], code.results[i] * DOUBLE_LANES)
                store(outputs[i], first + group * DOUBLE_LANES, value)
    return work


@compiled
def _join(masks: Array, chosen: Array, union: Array) -> None:
    union[:] = False
    for n in range(len(chosen)):
        if n == 0 or chosen[n] != chosen[n - 1]:
            mask = masks[chosen[n]]
            for i in range(len(mask)):
                union[i] |= mask[i]


@compiled
def _execute(code: _Code, memories: Array, needed: Array) -> int:
    """Run each step on all the memories, to reuse cached weights. Return the number of SIMD multiply-adds.

    A sum is set to 0 without being computed if `needed[memory]` is not empty, and is false at its slot.
    """
    work, widest = 0, code.steps[:, 5].max()
    lists = np.empty((3, max(_TERMS, widest + 1)), np.uint32)
    for step in range(len(code.steps)):
        kind, place, number, count, terms, width, biased = code.steps[step]
        places, numbers = code.places[place:], code.numbers[number:]
        for group in range(len(memories)):
            if kind == _FILTERS:
                work += _filters(
                    places, numbers, count, terms, width, biased, memories[group], needed[group], lists
                )
            else:
                _entries(kind, places, numbers, count, terms, biased, memories[group])
                work += count * terms
    return work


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
    places: Array,
    numbers: Array,
    count: int,
    terms: int,
    width: int,
    biased: int,
    memory: Array,
    needed: Array,
    lists: Array,
) -> int:
    """Run a dense or convolution step, up to eight filters at a time: two each in the accumulators a, b, c and d.

    Return the number of SIMD multiply-adds. `lists` is scratch space for the indices of terms and filters.
    """
    every_term, live, filters = lists[0], lists[1], lists[2]
    floor, wanted, work = every_double(numbers[0]), width, 0
    for j in range(terms):
        every_term[j] = j
    for f in range(width + 1):  # an odd filter out is paired with itself
        filters[f] = min(f, width - 1)
    for position in range(count):
        sources = position * (terms + width)
        targets, bias, used = sources + terms, (1 + width * (terms + position)) * biased, every_term[:terms]
        if len(needed):
            wanted = _list_needed(places[targets : targets + width], needed, memory, filters)
        if width + wanted >= _WORTH_SKIPPING:
            used = live[: _list_live(places[sources : sources + terms], memory, live)]
        work += wanted * len(used)
        for f in range(0, wanted, _TOGETHER):
            left = min(wanted - f, _TOGETHER)
            fa = _pair(filters, f)
            fb = _pair(filters, f + 2) if left > 2 else fa
            fc = _pair(filters, f + 4) if left > 4 else fa
            fd = _pair(filters, f + 6) if left > 6 else fa
            a = _begun(places, targets, numbers, bias, fa, memory)
            b = _begun(places, targets, numbers, bias, fb, memory) if left > 2 else a
            c = _begun(places, targets, numbers, bias, fc, memory) if left > 4 else a
            d = _begun(places, targets, numbers, bias, fd, memory) if left > 6 else a
            for j in used:
                # Unsigned places spare the test for a negative index.
                lanes = load(memory, places[np.uintp(sources + j)])
                a = _added(a, numbers, fa, terms, j, lanes)
                b = _added(b, numbers, fb, terms, j, lanes) if left > 2 else b
                c = _added(c, numbers, fc, terms, j, lanes) if left > 4 else c
                d = _added(d, numbers, fd, terms, j, lanes) if left > 6 else d
            _keep(a, floor, places, targets, fa, memory)
            if left > 2:
                _keep(b, floor, places, targets, fb, memory)
            if left > 4:
                _keep(c, floor, places, targets, fc, memory)
            if left > 6:
                _keep(d, floor, places, targets, fd, memory)
    return work


@compiled
def _list_needed(targets: Array, needed: Array, memory: Array, filters: Array) -> int:
    """Write to `filters` the indices of the `targets` that are needed, and return their count. Set the others to 0."""
    wanted = 0
    for f in range(len(targets)):
        if needed[targets[f] // DOUBLE_LANES]:
            filters[wanted] = filters[wanted + 1] = f
            wanted += 1
        else:
            store(memory, targets[f], every_double(0))
    return wanted


@compiled
def _list_live(sources: Array, memory: Array, live: Array) -> int:
    """Write to `live` the indices of the `sources` that are nonzero in any SIMD lane, and return how many there are."""
    alive = 0
    for j in range(len(sources)):
        live[alive] = j
        alive += not is_all_zero(load(memory, sources[j]))
    return alive


@compiled
def _pair(filters: Array, f: int) -> _Pair:
    return np.intp(filters[np.uintp(f)]), np.intp(filters[np.uintp(f + 1)])


@compiled
def _begun(places: Array, targets: int, numbers: Array, bias: int, pair: _Pair, memory: Array) -> _Sums:
    """Initialise two filters' accumulators: from the biases at index `bias`, or if that is 0 from their slots."""
    if bias:
        return every_double(numbers[np.uintp(bias + pair[0])]), every_double(
            numbers[np.uintp(bias + pair[1])]
        )
    return load(memory, places[np.uintp(targets + pair[0])]), load(
        memory, places[np.uintp(targets + pair[1])]
    )


@compiled
def _added(sums: _Sums, numbers: Array, pair: _Pair, terms: int, j: int, lanes: Lanes) -> _Sums:
    first = every_double(numbers[np.uintp(1 + pair[0] * terms + j)])
    second = every_double(numbers[np.uintp(1 + pair[1] * terms + j)])
    return multiply_add(first, lanes, sums[0]), multiply_add(second, lanes, sums[1])


@compiled
def _keep(sums: _Sums, floor: Lanes, places: Array, targets: int, pair: _Pair, memory: Array) -> None:
    store(memory, places[np.uintp(targets + pair[0])], maximum(floor, sums[0]))
    store(memory, places[np.uintp(targets + pair[1])], maximum(floor, sums[1]))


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
        elif kind == _SQUASH:
            stretch = every_double(numbers[1])
            value = logistic(multiply_add(stretch, value, every_double(0)))
            value = multiply_add(stretch, value, every_double(numbers[2]))
        elif kind == _PRODUCTS:
            value = every_double(0)
            for j in range(sources, sources + terms // 2):
                value = multiply_add(load(memory, places[j]), load(memory, places[j + terms // 2]), value)
        elif kind == _SQUASH_WEIGHTS:
            weight = load(memory, places[sources + 1])
            slope = multiply_add(every_double(numbers[3]), value, every_double(numbers[2]))
            slope = multiply_add(
                slope, value, multiply_add(every_double(numbers[4]), weight, every_double(numbers[1]))
            )
            value = multiply_add(slope, weight, every_double(numbers[5]))
        elif kind == _PRODUCT_WEIGHTS:
            value, inner, zero = every_double(TINY), terms // 4, every_double(0)
            for j in range(sources, sources + inner):
                left, right = (
                    distance(load(memory, places[j]), zero),
                    distance(load(memory, places[j + inner]), zero),
                )
                weight = load(memory, places[j + 3 * inner])
                right = multiply_add(every_double(numbers[1]), weight, right)
                value = multiply_add(
                    left, weight, multiply_add(load(memory, places[j + 2 * inner]), right, value)
                )
        else:
            at = 1 + 5 * position
            side = multiply_add(every_double(1), value, every_double(numbers[at]))
            below = multiply_add(every_double(numbers[at + 1]), value, every_double(numbers[at + 2]))
            above = multiply_add(every_double(numbers[at + 3]), value, every_double(numbers[at + 4]))
            value = where_negative(side, below, above)
        store(memory, target, maximum(floor, value))
