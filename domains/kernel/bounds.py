"""The relational zonotope's hot path, compiled. `layers.differences` states what it computes.

Rounding is paid for a priori. Beside each neuron's computed form go a bound on its error in value, and one on its
error in difference. Each rounded sum adds to them `slack` times the sum of its terms' magnitudes, which holds for
any order of summation and with fused multiply-adds: the only liberties that the compiler is given.
"""

from typing import NamedTuple

import numpy as np

from domains.kernel.compiler import HUGE, NORMS, compiled
from domains.kernel.vertices import Folds
from domains.layers import Differences, Layer
from domains.norms import Norm
from domains.rounding import TINY, Array, gamma

MOST_UNDECIDED = 1024
_LANES = 8


class Kernel:
    """Bounds the differences of fixed layers on many boxes. It holds no lock, so threads can share it."""

    def __init__(self, layers: list[Layer], scales: Array, norm: Norm) -> None:
        self._scales = np.array(scales, dtype=np.float64)
        self._norm = NORMS[norm]
        self._outputs = len(layers[-1].bias)
        width = -(-max(len(layer.bias) for layer in layers) // _LANES) * _LANES

        def stacked(parts: list[Array]) -> Array:
            return np.vstack([np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts])

        # Each layer's rows are its weights, and then its bias.
        self._weights = stacked([np.vstack([layer.weights, layer.bias]) for layer in layers])
        self._sizes = stacked([np.vstack([layer.sizes, layer.bias_sizes]) for layer in layers])
        starts = np.cumsum([0, *(len(layer.weights) + 1 for layer in layers[:-1])])
        shapes = [(layer.first, len(layer.weights), len(layer.bias)) for layer in layers]
        self._layout = np.column_stack([starts, shapes]).astype(np.int64)
        self._neurons = len(scales) + sum(len(layer.bias) for layer in layers[:-1])
        self._slack = max(layer.slack for layer in layers) + gamma(4 * self._neurons + 16)

    def __call__(self, centres: Array, reaches: Array, few: int = 0) -> tuple[Differences, Folds, int]:
        """The differences on each box `centre +- reach`, and about how many multiply-adds they took.

        For a box with from 1 to `few` undecided ReLUs, the folds hold the network with only those left.
        """
        (boxes, inputs), outputs = centres.shape, self._outputs
        found = Differences(
            np.zeros((boxes, outputs, inputs)),
            np.full((boxes, outputs), np.inf),
            np.zeros(boxes, dtype=np.int64),
            np.zeros((boxes, inputs)),
        )
        rows = few + outputs if few else 0
        folds = Folds(found.undecided, np.empty((boxes, rows, 1 + inputs + few)), np.empty((boxes, rows, 2)))
        symbols = 1 + inputs + min(self._neurons - inputs, MOST_UNDECIDED)
        width = self._weights.shape[1]
        state = _State(
            forms=np.empty((self._neurons, symbols)),
            errors=np.empty((self._neurons, 2)),
            symbol_of=np.empty(self._neurons, dtype=np.int64),
            terms=np.empty(self._neurons, dtype=np.int64),
            symbols=np.empty((symbols, 9)),
            arguments=np.empty((symbols, symbols)),
            steps=np.empty((symbols, symbols)),
            sums=np.empty((symbols, width)),
            ranges=np.empty((8, width)),
            open_=np.empty(width, dtype=np.int64),
            active=np.empty(self._neurons + 3, dtype=np.int64),
            sides=np.empty((symbols + 2, 2 * width)),
        )
        arrays = (np.array(centres, order="C"), np.array(reaches, order="C"), self._scales)
        net = (self._weights, self._sizes, self._layout, self._slack, self._norm)
        return found, folds, int(_bound_boxes(*net, *arrays, state, *found, folds.forms, folds.errors))


class _State(NamedTuple):
    """Scratch space for one box. Symbol 0 is the constant 1, then come the inputs, then the undecided ReLUs."""

    forms: Array  # (neuron, symbol): the form of each active neuron
    errors: Array  # (neuron, 2): its errors in value and difference, with the slack for its next use
    symbol_of: Array  # the neuron's own symbol, or _OFF, or _ON
    terms: Array  # how many symbols its form has
    symbols: Array  # (symbol, column): see the column names below
    arguments: Array  # (symbol, symbol): the form of an undecided ReLU's argument
    steps: Array  # (symbol, symbol): the zonotope of each symbol's difference
    sums: Array  # (symbol, neuron of this layer): the layer's forms
    ranges: Array  # (row, neuron of this layer): see the row names below
    open_: Array  # this layer's neurons whose sign is still open
    active: Array  # this layer's active sources
    sides: Array  # (symbol, 2 * open neuron): each open form and its negation, during back-substitution


_OFF, _ON = -1, 0
# Columns of `symbols`: its range, the size of it and of its difference, and for a ReLU its linear bounds.
_MIDDLE, _SPREAD, _SIZE, _STEP_SIZE, _UPPER_SLOPE, _LOWER_SLOPE, _LOW, _ERROR, _STEP_ERROR = range(9)
# Rows of `ranges`.
_LOWER, _UPPER, _VALUE_SIZE, _DIFFERENCE_SIZE, _VALUE_ERROR, _DIFFERENCE_ERROR, _CENTRE, _REACH = range(8)


@compiled
def _bound_boxes(
    weights: Array,
    sizes: Array,
    layout: Array,
    slack: float,
    norm: int,
    centres: Array,
    reaches: Array,
    scales: Array,
    state: _State,
    matrix: Array,
    radius: Array,
    undecided: Array,
    blame: Array,
    folds: Array,
    fold_errors: Array,
) -> int:
    inputs = len(scales)
    work = 0
    for box in range(len(centres)):
        count, neurons = _start(centres[box], reaches[box], scales, slack, state), inputs
        for layer in range(len(layout)):
            if count < 0:
                break
            start, first, sources, width = layout[layer]
            work += _affine(weights, sizes, start, first, sources, count, slack, state)
            if not _ranges(width, count, slack, state):
                count = -1
            elif layer < len(layout) - 1:
                work += _tighten(width, count, inputs, slack, state, blame[box])
                count = _rectify(width, count, neurons, inputs, slack, norm, state)
                neurons += width
            else:
                _outputs(count, inputs, slack, state, matrix[box], radius[box])
                if 1 + inputs < count <= folds.shape[2]:
                    _fold(width, count, inputs, slack, state, folds[box], fold_errors[box])
        undecided[box] = count - 1 - inputs if count > 0 else MOST_UNDECIDED + 1
        work += max(count, 0) ** 3 // 4
    return work


@compiled
def _start(centre: Array, reach: Array, scales: Array, slack: float, state: _State) -> int:
    """Make the inputs symbols. Returns the number of symbols, or -1 to give up."""
    symbols = state.symbols
    symbols[0, _MIDDLE], symbols[0, _SPREAD], symbols[0, _SIZE], symbols[0, _STEP_SIZE] = 1.0, 0.0, 1.0, 0.0
    for i in range(len(centre)):
        size = abs(centre[i]) + reach[i]
        if not (size < HUGE and scales[i] < HUGE):
            return -1
        _name(i, 1 + i, centre[i], reach[i], size, scales[i], slack, state)
    return 1 + len(centre)


@compiled
def _name(
    neuron: int,
    symbol: int,
    middle: float,
    spread: float,
    size: float,
    step: float,
    slack: float,
    state: _State,
) -> None:
    """Give a neuron a symbol of its own, which stands for its true value and so has no error."""
    symbols = state.symbols
    symbols[symbol, _MIDDLE], symbols[symbol, _SPREAD] = middle, spread
    symbols[symbol, _SIZE], symbols[symbol, _STEP_SIZE] = size, step
    state.symbol_of[neuron] = symbol
    state.errors[neuron, 0], state.errors[neuron, 1] = slack * size + TINY, slack * step + TINY


@compiled
def _affine(
    weights: Array,
    sizes: Array,
    start: int,
    first: int,
    sources: int,
    count: int,
    slack: float,
    state: _State,
) -> int:
    """Fill `sums` with a layer's forms and `ranges` with their errors, skipping the sources that are off."""
    sums, ranges, forms, active = state.sums, state.ranges, state.forms, state.active
    width, bias = sums.shape[1], start + sources
    for symbol in range(1, count):
        for i in range(width):
            sums[symbol, i] = 0.0
    for i in range(width):
        sums[0, i] = weights[bias, i]
        ranges[_VALUE_ERROR, i], ranges[_DIFFERENCE_ERROR, i] = slack * sizes[bias, i] + TINY, TINY
    live = 0
    for neuron in range(first, first + sources):
        symbol, row = state.symbol_of[neuron], start + neuron - first
        if symbol == _OFF:
            continue
        in_value, in_difference = state.errors[neuron, 0], state.errors[neuron, 1]
        for i in range(width):
            ranges[_VALUE_ERROR, i] += sizes[row, i] * in_value
            ranges[_DIFFERENCE_ERROR, i] += sizes[row, i] * in_difference
        if symbol == _ON:
            active[live] = neuron
            live += 1
            for later in range(state.terms[neuron], count):
                forms[neuron, later] = 0.0
        else:
            for i in range(width):
                sums[symbol, i] = weights[row, i]
    # Four sources at a time: one pass over `sums` for four multiply-adds.
    for group in range(0, live, 4):
        a, b = active[group], active[min(group + 1, live - 1)]
        c, d = active[min(group + 2, live - 1)], active[min(group + 3, live - 1)]
        shift = start - first
        for symbol in range(state.terms[d]):
            fa, fb = forms[a, symbol], forms[b, symbol] if b != a else 0.0
            fc, fd = forms[c, symbol] if c != b else 0.0, forms[d, symbol] if d != c else 0.0
            for i in range(width):
                pair = fa * weights[shift + a, i] + fb * weights[shift + b, i]
                sums[symbol, i] += pair + fc * weights[shift + c, i] + fd * weights[shift + d, i]
    return int(width * (count * (live + 8) + 2 * sources))


@compiled
def _ranges(width: int, count: int, slack: float, state: _State) -> bool:
    """Bound each form by the ranges of its symbols. False if any number is too large to trust."""
    sums, ranges, symbols = state.sums, state.ranges, state.symbols
    for i in range(sums.shape[1]):
        ranges[_CENTRE, i] = ranges[_REACH, i] = ranges[_VALUE_SIZE, i] = ranges[_DIFFERENCE_SIZE, i] = 0.0
    for symbol in range(count):
        middle, spread = symbols[symbol, _MIDDLE], symbols[symbol, _SPREAD]
        size, step = symbols[symbol, _SIZE], symbols[symbol, _STEP_SIZE]
        for i in range(sums.shape[1]):
            coefficient = sums[symbol, i]
            ranges[_CENTRE, i] += coefficient * middle
            ranges[_REACH, i] += abs(coefficient) * spread
            ranges[_VALUE_SIZE, i] += abs(coefficient) * size
            ranges[_DIFFERENCE_SIZE, i] += abs(coefficient) * step
    total = 0.0
    for i in range(width):
        ranges[_VALUE_ERROR, i] *= 1 + slack
        ranges[_DIFFERENCE_ERROR, i] *= 1 + slack
        reach = ranges[_REACH, i] + (1 + slack) * ranges[_VALUE_ERROR, i] + slack * ranges[_VALUE_SIZE, i]
        ranges[_LOWER, i], ranges[_UPPER, i] = ranges[_CENTRE, i] - reach, ranges[_CENTRE, i] + reach
        total += reach + ranges[_VALUE_SIZE, i] + ranges[_DIFFERENCE_SIZE, i] + ranges[_DIFFERENCE_ERROR, i]
    return bool(total < HUGE)


@compiled
def _tighten(width: int, count: int, inputs: int, slack: float, state: _State, blame: Array) -> int:
    """Narrow the ranges that hold 0 by back-substitution, and blame the inputs for those that still do."""
    ranges, symbols, sides, open_ = state.ranges, state.symbols, state.sides, state.open_
    opened = 0
    for i in range(width):
        if ranges[_LOWER, i] < 0 < ranges[_UPPER, i]:
            open_[opened] = i
            opened += 1
    work, extra = _substitute(opened, count, inputs, slack, state), count
    for o in range(opened):
        i, above, below = open_[o], sides[extra, 2 * o], sides[extra, 2 * o + 1]
        if -HUGE < above < ranges[_UPPER, i]:
            ranges[_UPPER, i] = above
        if -HUGE < below < -ranges[_LOWER, i]:
            ranges[_LOWER, i] = -below
        if ranges[_LOWER, i] < 0 < ranges[_UPPER, i]:
            total = TINY
            for s in range(1, 1 + inputs):
                total += (abs(sides[s, 2 * o]) + abs(sides[s, 2 * o + 1])) * symbols[s, _SPREAD]
            for s in range(1, 1 + inputs):
                blame[s - 1] += (
                    (abs(sides[s, 2 * o]) + abs(sides[s, 2 * o + 1])) * symbols[s, _SPREAD] / total
                )
    return work


@compiled
def _substitute(opened: int, count: int, inputs: int, slack: float, state: _State) -> int:
    """Bound each open form and its negation from above, by replacing each ReLU with a linear bound.

    The lanes of `sides` then hold forms in the inputs, and row `count` their greatest values on the box.
    """
    ranges, symbols, sides, open_ = state.ranges, state.symbols, state.sides, state.open_
    lanes, extra, factor = 2 * opened, count, count + 1  # two spare rows of `sides`
    for o in range(opened):
        i = open_[o]
        for symbol in range(count):
            sides[symbol, 2 * o], sides[symbol, 2 * o + 1] = state.sums[symbol, i], -state.sums[symbol, i]
        error = ranges[_VALUE_ERROR, i] + slack * ranges[_VALUE_SIZE, i]
        sides[extra, 2 * o] = sides[extra, 2 * o + 1] = error
    for symbol in range(count - 1, inputs, -1):
        upper, lower = symbols[symbol, _UPPER_SLOPE], symbols[symbol, _LOWER_SLOPE]
        depth, error = -symbols[symbol, _LOW], symbols[symbol, _ERROR]
        for lane in range(lanes):
            rising, falling = max(sides[symbol, lane], 0.0) * upper, min(sides[symbol, lane], 0.0) * lower
            sides[factor, lane] = rising + falling
            sides[extra, lane] += rising * depth + (rising - falling) * error
        for earlier in range(symbol):
            coefficient = state.arguments[symbol, earlier]
            if coefficient != 0:
                for lane in range(lanes):
                    sides[earlier, lane] += sides[factor, lane] * coefficient
    for lane in range(lanes):
        sides[extra, lane] = (1 + slack) * sides[extra, lane] + TINY
    for symbol in range(1 + inputs):
        middle, spread = symbols[symbol, _MIDDLE], symbols[symbol, _SPREAD]
        for lane in range(lanes):
            sides[extra, lane] += sides[symbol, lane] * middle + abs(sides[symbol, lane]) * spread
    return (lanes + _LANES) * (count - inputs) * (count + inputs) // 2


@compiled
def _rectify(
    width: int, count: int, neurons: int, inputs: int, slack: float, norm: int, state: _State
) -> int:
    """Apply the ReLUs. Returns the new number of symbols, or -1 if there is no room for them."""
    sums, ranges, symbols, steps = state.sums, state.ranges, state.symbols, state.steps
    fresh = count
    for i in range(width):
        neuron, low, high = neurons + i, ranges[_LOWER, i], ranges[_UPPER, i]
        in_value = ranges[_VALUE_ERROR, i] + slack * ranges[_VALUE_SIZE, i]
        in_difference = ranges[_DIFFERENCE_ERROR, i] + slack * ranges[_DIFFERENCE_SIZE, i]
        if high <= 0:
            state.symbol_of[neuron] = _OFF
        elif low >= 0:
            state.symbol_of[neuron], state.terms[neuron] = _ON, count
            state.errors[neuron, 0], state.errors[neuron, 1] = in_value, in_difference
            for symbol in range(count):
                state.forms[neuron, symbol] = sums[symbol, i]
        elif fresh == len(symbols):
            return -1
        else:
            for symbol in range(fresh):
                state.arguments[fresh, symbol] = sums[symbol, i] if symbol < count else 0.0
            # Any slope at or above high / (high - low) bounds the ReLU from above.
            symbols[fresh, _UPPER_SLOPE] = (1 + slack) * high / (high - low) + TINY
            symbols[fresh, _LOWER_SLOPE] = 1.0 if high > -low else 0.0
            symbols[fresh, _LOW], symbols[fresh, _ERROR] = low, in_value - slack * low
            symbols[fresh, _STEP_ERROR] = in_difference
            noise = _difference(i, count, inputs, fresh, state) + in_difference
            on_ball, on_box = _dual_length(steps[fresh], inputs, norm)
            for symbol in range(1, fresh):
                steps[fresh, symbol] *= 0.5
            steps[fresh, fresh] = 0.5 * (1 + slack) * (on_ball + noise + in_difference)
            step_size = (1 + slack) * (on_box + noise + in_difference)
            half = 0.5 * high + TINY
            _name(neuron, fresh, half, half, 2 * half, step_size, slack, state)
            fresh += 1
    return fresh


@compiled
def _difference(i: int, count: int, inputs: int, row: int, state: _State) -> float:
    """Write the zonotope of neuron i's difference to `steps[row]`, and return the size of its noise."""
    sums, steps = state.sums, state.steps
    for symbol in range(1, 1 + inputs):
        steps[row, symbol] = sums[symbol, i] * state.symbols[symbol, _STEP_SIZE]
    for symbol in range(1 + inputs, max(row, count)):
        steps[row, symbol] = 0.0
    for symbol in range(1 + inputs, count):
        coefficient = sums[symbol, i]
        if coefficient != 0:
            for earlier in range(1, symbol + 1):
                steps[row, earlier] += coefficient * steps[symbol, earlier]
    noise = 0.0
    for symbol in range(1 + inputs, count):
        noise += abs(steps[row, symbol])
    return noise


@compiled
def _dual_length(step: Array, inputs: int, norm: int) -> tuple[float, float]:
    """The largest value of the inputs' part of `step` on the unit ball, and on the box around it."""
    total = largest = 0.0
    squares = TINY * TINY  # covers the squares that underflow
    for symbol in range(1, 1 + inputs):
        total += abs(step[symbol])
        largest = max(largest, abs(step[symbol]))
        squares += step[symbol] * step[symbol]
    return total if norm == 0 else largest if norm == 1 else np.sqrt(squares), total + TINY


@compiled
def _outputs(count: int, inputs: int, slack: float, state: _State, matrix: Array, radius: Array) -> None:
    for i in range(len(radius)):
        noise = _difference(i, count, inputs, 0, state)  # the constant's row of `steps` is spare
        error = state.ranges[_DIFFERENCE_ERROR, i] + slack * state.ranges[_DIFFERENCE_SIZE, i]
        radius[i] = (1 + slack) * (noise + error)
        for symbol in range(inputs):
            matrix[i, symbol] = state.steps[0, 1 + symbol]


@compiled
def _fold(
    outputs: int, count: int, inputs: int, slack: float, state: _State, forms: Array, errors: Array
) -> None:
    cases, ranges = count - 1 - inputs, state.ranges
    for row in range(cases):
        own = 1 + inputs + row
        for symbol in range(own):
            forms[row, symbol] = state.arguments[own, symbol]
        errors[row, 0], errors[row, 1] = state.symbols[own, _ERROR], state.symbols[own, _STEP_ERROR]
    for i in range(outputs):
        for symbol in range(count):
            forms[cases + i, symbol] = state.sums[symbol, i]
        errors[cases + i, 0] = ranges[_VALUE_ERROR, i] + slack * ranges[_VALUE_SIZE, i]
        errors[cases + i, 1] = ranges[_DIFFERENCE_ERROR, i] + slack * ranges[_DIFFERENCE_SIZE, i]
