"""The kinds of step in a compiled `Program`, each run on one memory of SIMD slots."""

from typing import Any

import numpy as np

from domains.rounding import TINY, Array
from verifier.engine.kernels.compiler import borrowing
from verifier.engine.kernels.lanes import (
    DOUBLE_LANES,
    WIDE_REGISTERS,
    Lanes,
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

FILTERS, ROWS, LARGEST, BEND, SQUASH, PRODUCTS, SQUASH_WEIGHTS, PRODUCT_WEIGHTS = range(8)
_TOGETHER = 8 if WIDE_REGISTERS else 2  # filters at a time: with more, their sums no longer fit in registers
TERMS = 192  # terms of a sum at a time, few enough that their slots stay in the L1 cache
# Filters plus needed filters, from which it pays to look for terms that ReLUs have set to 0.
_WORTH_SKIPPING = 24

_Sums = tuple[Lanes, Lanes]
_Pair = tuple[Any, Any]


@borrowing
def run_filters(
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


@borrowing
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


@borrowing
def _list_live(sources: Array, memory: Array, live: Array) -> int:
    """Write to `live` the indices of the `sources` that are nonzero in any SIMD lane, and return how many there are."""
    alive = 0
    for j in range(len(sources)):
        live[alive] = j
        alive += not is_all_zero(load(memory, sources[j]))
    return alive


@borrowing
def _pair(filters: Array, f: int) -> _Pair:
    return np.intp(filters[np.uintp(f)]), np.intp(filters[np.uintp(f + 1)])


@borrowing
def _begun(places: Array, targets: int, numbers: Array, bias: int, pair: _Pair, memory: Array) -> _Sums:
    """Initialise two filters' accumulators: from the biases at index `bias`, or if that is 0 from their slots."""
    if bias:
        return every_double(numbers[np.uintp(bias + pair[0])]), every_double(
            numbers[np.uintp(bias + pair[1])]
        )
    return load(memory, places[np.uintp(targets + pair[0])]), load(
        memory, places[np.uintp(targets + pair[1])]
    )


@borrowing
def _added(sums: _Sums, numbers: Array, pair: _Pair, terms: int, j: int, lanes: Lanes) -> _Sums:
    first = every_double(numbers[np.uintp(1 + pair[0] * terms + j)])
    second = every_double(numbers[np.uintp(1 + pair[1] * terms + j)])
    return multiply_add(first, lanes, sums[0]), multiply_add(second, lanes, sums[1])


@borrowing
def _keep(sums: _Sums, floor: Lanes, places: Array, targets: int, pair: _Pair, memory: Array) -> None:
    store(memory, places[np.uintp(targets + pair[0])], maximum(floor, sums[0]))
    store(memory, places[np.uintp(targets + pair[1])], maximum(floor, sums[1]))


@borrowing
def run_entries(
    kind: int, places: Array, numbers: Array, count: int, terms: int, biased: int, memory: Array
) -> None:
    """Run a step whose targets each have their own sources. Each row of its `places` has those, and then the target."""
    rows = places[: count * (terms + 1)]
    if kind == ROWS:
        _sums(rows, terms, numbers, count * terms * biased, memory)
    elif kind == LARGEST:
        _maxima(rows, terms, memory)
    elif kind == BEND:
        _bends(rows, numbers, memory)
    elif kind == SQUASH:
        _squashes(rows, numbers, memory)
    elif kind == PRODUCTS:
        _products(rows, terms // 2, memory)
    elif kind == SQUASH_WEIGHTS:
        _squash_weights(rows, numbers, memory)
    else:
        _product_weights(rows, terms // 4, numbers[1], memory)


@borrowing
def _read(rows: Array, at: int, memory: Array) -> Lanes:
    return load(memory, rows[np.uintp(at)])


@borrowing
def _write(rows: Array, at: int, memory: Array, value: Lanes) -> None:
    store(memory, rows[np.uintp(at)], value)


@borrowing
def _number(numbers: Array, at: int) -> Lanes:
    return every_double(numbers[np.uintp(at)])


@borrowing
def _sums(rows: Array, terms: int, numbers: Array, biases: int, memory: Array) -> None:
    """The biases follow the first `biases` weights. If that is 0, each sum starts from its target."""
    floor = _number(numbers, 0)
    for row in range(len(rows) // (terms + 1)):
        at = row * (terms + 1)
        total = _number(numbers, 1 + biases + row) if biases else _read(rows, at + terms, memory)
        for j in range(terms):
            total = multiply_add(_number(numbers, 1 + row * terms + j), _read(rows, at + j, memory), total)
        _write(rows, at + terms, memory, maximum(floor, total))


@borrowing
def _maxima(rows: Array, terms: int, memory: Array) -> None:
    for at in range(0, len(rows), terms + 1):
        largest = _read(rows, at, memory)
        for j in range(1, terms):
            largest = maximum(largest, _read(rows, at + j, memory))
        _write(rows, at + terms, memory, largest)


@borrowing
def _bends(rows: Array, numbers: Array, memory: Array) -> None:
    for row in range(len(rows) // 2):
        at, t = 1 + 5 * row, _read(rows, 2 * row, memory)
        side = multiply_add(every_double(1), t, _number(numbers, at))
        below = multiply_add(_number(numbers, at + 1), t, _number(numbers, at + 2))
        above = multiply_add(_number(numbers, at + 3), t, _number(numbers, at + 4))
        _write(rows, 2 * row + 1, memory, where_negative(side, below, above))


@borrowing
def _squashes(rows: Array, numbers: Array, memory: Array) -> None:
    stretch, offset = _number(numbers, 1), _number(numbers, 2)
    for at in range(0, len(rows), 2):
        share = logistic(multiply_add(stretch, _read(rows, at, memory), every_double(0)))
        _write(rows, at + 1, memory, multiply_add(stretch, share, offset))


@borrowing
def _products(rows: Array, inner: int, memory: Array) -> None:
    for at in range(0, len(rows), 2 * inner + 1):
        total = every_double(0)
        for j in range(at, at + inner):
            total = multiply_add(_read(rows, j, memory), _read(rows, j + inner, memory), total)
        _write(rows, at + 2 * inner, memory, total)


@borrowing
def _squash_weights(rows: Array, numbers: Array, memory: Array) -> None:
    a, b, c = _number(numbers, 1), _number(numbers, 2), _number(numbers, 3)
    d, e = _number(numbers, 4), _number(numbers, 5)
    for at in range(0, len(rows), 3):
        y, weight = _read(rows, at, memory), _read(rows, at + 1, memory)
        slope = multiply_add(multiply_add(c, y, b), y, multiply_add(d, weight, a))
        _write(rows, at + 2, memory, multiply_add(slope, weight, e))


@borrowing
def _product_weights(rows: Array, inner: int, unit: float, memory: Array) -> None:
    zero = every_double(0)
    for at in range(0, len(rows), 4 * inner + 1):
        total = every_double(TINY)
        for j in range(at, at + inner):
            left, right = (
                distance(_read(rows, j, memory), zero),
                distance(_read(rows, j + inner, memory), zero),
            )
            weight = _read(rows, j + 3 * inner, memory)
            right = multiply_add(every_double(unit), weight, right)
            total = multiply_add(left, weight, multiply_add(_read(rows, j + 2 * inner, memory), right, total))
        _write(rows, at + 4 * inner, memory, total)
