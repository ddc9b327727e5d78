"""A fast float32 check of input pairs sampled in a small box. It proves that most meet a max-norm Lipschitz bound.

Few ReLUs change sign within a small box, so the stable ones are merged into the linear layers, in float64. Only a
neuron whose bounds allow both signs, an *open* one, is evaluated at the sampled points, with an a-priori error bound.
Its range over those points is tight, so most open neurons turn out stable too.

A pair is given as 16-bit integers a and b for each input. Its midpoint is `centre + (a + u) half / 2^15`, and half of
x' - x is `(b + v) reach / 2^15`. The proof covers all u and v in [0, 1], so only unproved pairs need more random bits.
"""

from typing import NamedTuple

import numpy as np

from domains.rounding import TINY, Array
from verifier.engine.kernels.compiler import compiled
from verifier.engine.kernels.folding import (
    LOWER,
    OFF,
    UPPER,
    VALUE_ERROR,
    VALUE_SIZE,
    Packed,
    State,
    bound_forms,
    fold_layer,
    keep_on,
    name_inputs,
    name_symbol,
)
from verifier.engine.kernels.lanes import (
    LANES,
    PART,
    WIDE_REGISTERS,
    aligned,
    distance,
    every,
    load,
    load_integers,
    maximum,
    multiply_add,
    store,
    widen,
)
from verifier.engine.kernels.layers import Layer

GRID = 2.0**15

_MOST_UNSTABLE = 256
_AT_ONCE = 4 if WIDE_REGISTERS else 2  # neurons, whose sums must all stay in registers
_UNIT = 2.0**-24  # of float32
# Within these, float32 neither overflows nor loses more than _SMALL to underflow.
_LARGE, _SMALL = 1e15, 1e-20


class Screen:
    """Filters out pairs that certainly meet the Lipschitz bound. Threads can share it.

    For each input, `reach` is half the largest |x' - x|, and `allowed` is the output change allowed at that distance.
    """

    def __init__(self, layers: list[Layer], reach: Array, allowed: Array) -> None:
        self._packed, self._reach = Packed.of(layers, len(reach)), np.array(reach, dtype=np.float64)
        self._allowed = np.minimum(allowed, _LARGE) / GRID * (1 - 16 * _UNIT)

    def __call__(
        self, centres: Array, halves: Array, blocks: Array, integers: Array
    ) -> tuple[Array, int, int]:
        """Return a mask of the pairs that may break the Lipschitz bound, and the float64 and float32 multiply-adds.

        The pairs come in blocks of one SIMD vector each, and box i has `blocks[i]` blocks. The mask has shape (block,
        lane). `integers` has shape (block, input, 2, lane), and encodes each pair's midpoint and x' - x in 16 bits.
        """
        inputs, width = len(self._reach), self._packed.weights.shape[1]
        state = self._packed.scratch(inputs, _MOST_UNSTABLE)
        rows = (len(state.symbols) + width + 3) | 1  # an odd stride spreads the blocks over the cache
        points = _Points(
            values=aligned(2 * int(blocks.max(initial=0)) * rows * LANES, np.float32),
            places=np.arange(rows) * LANES,
            noise=np.empty((rows, 2)),
            coefficients=np.zeros((width + 3, len(state.symbols)), dtype=np.float32),
            extremes=aligned((width + 4) * 2 * PART, np.float32),
            errors=np.empty(width),
        )
        margins = np.zeros(len(integers) * LANES, dtype=np.float32)
        batches = np.array(centres, order="C"), np.array(halves, order="C"), np.array(blocks, dtype=np.int64)
        pairs = (integers.reshape(-1), self._reach, self._allowed)
        folding, evaluating = _screen_batches(*self._packed[:4], *batches, *pairs, state, points, margins)
        return ~(margins > 0).reshape(-1, LANES), int(folding), int(evaluating)


class _Points(NamedTuple):
    """Scratch arrays for the input pairs of one box. `values` holds x, then x', for each SIMD vector of pairs."""

    values: Array
    places: Array  # the offset in a segment of each symbol's lanes, and then of each open neuron's
    noise: Array  # (symbol, 2): how far its lanes are from the truth, and their size; an input's are less its centre
    coefficients: Array  # (open neuron, symbol)
    extremes: Array  # for each open neuron, as `widen` keeps them
    errors: Array  # the error bound of each open neuron's evaluation


@compiled
def _screen_batches(
    weights: Array,
    sizes: Array,
    layout: Array,
    slack: float,
    centres: Array,
    halves: Array,
    blocks: Array,
    integers: Array,
    reach: Array,
    allowed: Array,
    state: State,
    points: _Points,
    margins: Array,
) -> tuple[int, int]:
    """Fill `margins` with a number for each input pair. A positive one proves that it meets the Lipschitz bound."""
    inputs, done, folding, evaluating = len(reach), 0, 0, 0
    for batch in range(len(centres)):
        centre, length = centres[batch], blocks[batch]
        bits = integers[done * 2 * inputs * LANES :]
        spread = (halves[batch] + reach) * (1 + slack)
        count, neurons = name_inputs(centre, spread, reach, slack, state), inputs
        if count > 0 and spread.max() < _LARGE:  # a batch that cannot be bounded keeps its margins of 0
            _place(halves[batch], reach, bits, length, points)
            for layer in range(len(layout)):
                start, first, sources, width = layout[layer]
                last = layer == len(layout) - 1
                folding += fold_layer(weights, sizes, start, first, sources, count, slack, state)
                opened = _open(centre, width, count, last, slack, state, points)
                if opened < 0:
                    break
                _evaluate(opened, count, 2 * length, -np.inf if last else 0.0, points)
                evaluating += 2 * length * LANES * (opened + opened % 2) * (count + 4)
                if last:
                    _compare(width, count, allowed, bits, length, points, margins[done * LANES :])
                    break
                count = _rectify(width, opened, count, neurons, slack, state, points)
                neurons += width
                if count < 0:
                    break
        done += length
    return folding, evaluating


@compiled
def _place(half: Array, reach: Array, bits: Array, blocks: int, points: _Points) -> None:
    """Decode the pairs from their 16-bit integers into `points`, as float32 offsets from the centre of their box."""
    values, places, inputs = points.values, points.places, len(reach)
    stretch = len(places) * LANES
    for i in range(len(places)):
        places[i] = i * LANES
    for i in range(inputs):
        size = (half[i] + reach[i]) * (1 + 8 * _UNIT)
        points.noise[1 + i, 0], points.noise[1 + i, 1] = size * (0.5 / GRID + 8 * _UNIT) + _SMALL, size
    for block in range(blocks):
        for i in range(inputs):
            along, apart = half[i] / GRID, reach[i] / GRID
            a, b = (
                load_integers(bits, (block * inputs + i) * 2 * LANES),
                load_integers(bits, ((block * inputs + i) * 2 + 1) * LANES),
            )
            for end in range(2):
                step = apart if end else -apart
                middle = multiply_add(a, every(along), every((along + step) / 2))
                store(
                    values, (2 * block + end) * stretch + places[1 + i], multiply_add(b, every(step), middle)
                )


@compiled
def _open(
    centre: Array, width: int, count: int, last: bool, slack: float, state: State, points: _Points
) -> int:
    """List the neurons to evaluate at every point: the outputs, or the ReLUs whose bounds allow both signs.

    Their coefficients and error bounds go in `points`. Returns their number, or -1 if a value is too large to bound.
    """
    if not bound_forms(width, count, slack, state):
        return -1
    sums, ranges, noise, opened = state.sums, state.ranges, points.noise, 0
    for i in range(width):
        if last or ranges[LOWER, i] < 0 < ranges[UPPER, i]:
            constant, inherited, size = sums[0, i], 0.0, 0.0
            for symbol in range(1, count):
                coefficient = sums[symbol, i]
                constant += coefficient * centre[symbol - 1] if symbol <= len(centre) else 0.0
                inherited += abs(coefficient) * noise[symbol, 0]
                size += abs(coefficient) * noise[symbol, 1]
                points.coefficients[opened, symbol] = coefficient
            points.coefficients[opened, 0] = constant
            if not inherited + size + abs(constant) < _LARGE:
                return -1
            rounding = 1.01 * (count + 1) * _UNIT * (size + abs(constant)) + count * _SMALL
            folding = ranges[VALUE_ERROR, i] + slack * ranges[VALUE_SIZE, i]
            points.errors[opened] = (1 + slack) * (inherited + rounding + folding)
            state.open_[opened] = i
            opened += 1
    points.coefficients[opened : opened + 3, :count] = 0  # they are evaluated several at a time
    return opened


@compiled
def _evaluate(opened: int, count: int, stretches: int, floor: float, points: _Points) -> None:
    """Evaluate the first `opened` neurons listed in `points` at each point. Store max(value, `floor`) and min/max."""
    values, places, _, coefficients, extremes, _ = points
    for o in range(opened + _AT_ONCE):
        for lane in range(PART):
            extremes[2 * PART * o + lane], extremes[2 * PART * o + PART + lane] = np.inf, -np.inf
    for stretch in range(stretches):
        base = stretch * len(places) * LANES
        for o in range(0, opened, _AT_ONCE):
            # Unsigned, which spares the test for a negative index.
            a, b, c, d = np.uintp(o), np.uintp(o + 1), np.uintp(o + 2), np.uintp(o + 3)
            first, second = every(coefficients[a, 0]), every(coefficients[b, 0])
            third, fourth = every(coefficients[c, 0]), every(coefficients[d, 0])
            for symbol in range(np.uintp(1), np.uintp(count)):
                lanes = load(values, base + places[symbol])
                first = multiply_add(every(coefficients[a, symbol]), lanes, first)
                second = multiply_add(every(coefficients[b, symbol]), lanes, second)
                third = multiply_add(every(coefficients[c, symbol]), lanes, third)
                fourth = multiply_add(every(coefficients[d, symbol]), lanes, fourth)
            widen(extremes, 2 * PART * o, first)
            widen(extremes, 2 * PART * (o + 1), second)
            store(values, base + places[count + o], maximum(first, every(floor)))
            store(values, base + places[count + o + 1], maximum(second, every(floor)))
            if _AT_ONCE == 4:  # otherwise the compiler drops these two sums
                widen(extremes, 2 * PART * (o + 2), third)
                widen(extremes, 2 * PART * (o + 3), fourth)
                store(values, base + places[count + o + 2], maximum(third, every(floor)))
                store(values, base + places[count + o + 3], maximum(fourth, every(floor)))


@compiled
def _rectify(
    width: int, opened: int, count: int, neurons: int, slack: float, state: State, points: _Points
) -> int:
    """Apply a layer's ReLUs, adding a variable for each unstable one. Return the variable count, or -1 if too many."""
    places, extremes, fresh, o = points.places, points.extremes, count, -1
    for i in range(width):
        low, high = state.ranges[LOWER, i], state.ranges[UPPER, i]
        if o + 1 < opened and state.open_[o + 1] == i:
            o += 1
            low, high = np.inf, -np.inf
            for lane in range(2 * PART * o, 2 * PART * o + PART):
                low, high = min(low, extremes[lane]), max(high, extremes[lane + PART])
            low, high = low - points.errors[o], high + points.errors[o]
        if high <= 0:
            state.symbol_of[neurons + i] = OFF
        elif low >= 0:
            keep_on(i, neurons + i, count, slack, state)
        else:
            half = 0.5 * (1 + slack) * high + TINY
            if fresh == len(state.symbols) or not half < _LARGE:
                return -1
            name_symbol(neurons + i, fresh, half, half, 2 * half, 0.0, slack, state)
            points.noise[fresh, 0], points.noise[fresh, 1] = points.errors[o], 2 * half
            places[fresh], places[count + o] = places[count + o], places[fresh]
            fresh += 1
    return fresh


@compiled
def _compare(
    outputs: int, count: int, allowed: Array, bits: Array, blocks: int, points: _Points, margins: Array
) -> None:
    """Fill `margins` with each input pair's Lipschitz allowance minus an upper bound on |f(x') - f(x)|."""
    values, places, inputs = points.values, points.places, len(allowed)
    stretch = len(places) * LANES
    error = 2 * (1 + 16 * _UNIT) * points.errors[:outputs].max()
    for block in range(blocks):
        room = jump = every(0)
        for i in range(inputs):
            b = load_integers(bits, ((block * inputs + i) * 2 + 1) * LANES)
            least = maximum(b, multiply_add(b, every(-1), every(-1)))  # of |b + v|
            room = maximum(room, multiply_add(least, every(allowed[i]), every(0)))
        for output in range(outputs):
            place = 2 * block * stretch + places[count + output]
            jump = maximum(jump, distance(load(values, place), load(values, place + stretch)))
        used = multiply_add(jump, every(1), every(error))
        store(margins, block * LANES, multiply_add(used, every(-1), room))
