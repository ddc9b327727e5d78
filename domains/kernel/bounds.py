"""The relational zonotope's hot path, compiled. `layers.differences` states what it computes."""

import numpy as np

from domains.kernel.compiler import HUGE, NORMS, compiled
from domains.kernel.folding import (
    DIFFERENCE_ERROR,
    DIFFERENCE_SIZE,
    ERROR,
    LOW,
    LOWER,
    LOWER_SLOPE,
    MIDDLE,
    OFF,
    SPREAD,
    STEP_ERROR,
    STEP_SIZE,
    UPPER,
    UPPER_SLOPE,
    VALUE_ERROR,
    VALUE_SIZE,
    VECTOR,
    Packed,
    State,
    bound_forms,
    fold_layer,
    keep_on,
    name_inputs,
    name_symbol,
)
from domains.kernel.vertices import Folds
from domains.layers import Differences, Layer
from domains.norms import Norm
from domains.rounding import TINY, Array

MOST_UNDECIDED = 1024


class Kernel:
    """Bounds the differences of fixed layers on many boxes. It holds no lock, so threads can share it."""

    def __init__(self, layers: list[Layer], scales: Array, norm: Norm) -> None:
        self._scales = np.array(scales, dtype=np.float64)
        self._norm = NORMS[norm]
        self._outputs = len(layers[-1].bias)
        self._packed = Packed.of(layers, len(scales))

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
        state = self._packed.scratch(inputs, MOST_UNDECIDED)
        arrays = (np.array(centres, order="C"), np.array(reaches, order="C"), self._scales)
        net = (*self._packed, self._norm)
        return found, folds, int(_bound_boxes(*net, *arrays, state, *found, folds.forms, folds.errors))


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
    state: State,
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
        count, neurons = name_inputs(centres[box], reaches[box], scales, slack, state), inputs
        for layer in range(len(layout)):
            if count < 0:
                break
            start, first, sources, width = layout[layer]
            work += fold_layer(weights, sizes, start, first, sources, count, slack, state)
            if not bound_forms(width, count, slack, state):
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
def _tighten(width: int, count: int, inputs: int, slack: float, state: State, blame: Array) -> int:
    """Narrow the ranges that hold 0 by back-substitution, and blame the inputs for those that still do."""
    ranges, symbols, sides, open_ = state.ranges, state.symbols, state.sides, state.open_
    opened = 0
    for i in range(width):
        if ranges[LOWER, i] < 0 < ranges[UPPER, i]:
            open_[opened] = i
            opened += 1
    work, extra = _substitute(opened, count, inputs, slack, state), count
    for o in range(opened):
        i, above, below = open_[o], sides[extra, 2 * o], sides[extra, 2 * o + 1]
        if -HUGE < above < ranges[UPPER, i]:
            ranges[UPPER, i] = above
        if -HUGE < below < -ranges[LOWER, i]:
            ranges[LOWER, i] = -below
        if ranges[LOWER, i] < 0 < ranges[UPPER, i]:
            total = TINY
            for s in range(1, 1 + inputs):
                total += (abs(sides[s, 2 * o]) + abs(sides[s, 2 * o + 1])) * symbols[s, SPREAD]
            for s in range(1, 1 + inputs):
                blame[s - 1] += (abs(sides[s, 2 * o]) + abs(sides[s, 2 * o + 1])) * symbols[s, SPREAD] / total
    return work


@compiled
def _substitute(opened: int, count: int, inputs: int, slack: float, state: State) -> int:
    """Bound each open form and its negation from above, by replacing each ReLU with a linear bound.

    The lanes of `sides` then hold forms in the inputs, and row `count` their greatest values on the box.
    """
    ranges, symbols, sides, open_ = state.ranges, state.symbols, state.sides, state.open_
    lanes, extra, factor = 2 * opened, count, count + 1  # two spare rows of `sides`
    for o in range(opened):
        i = open_[o]
        for symbol in range(count):
            sides[symbol, 2 * o], sides[symbol, 2 * o + 1] = state.sums[symbol, i], -state.sums[symbol, i]
        error = ranges[VALUE_ERROR, i] + slack * ranges[VALUE_SIZE, i]
        sides[extra, 2 * o] = sides[extra, 2 * o + 1] = error
    for symbol in range(count - 1, inputs, -1):
        upper, lower = symbols[symbol, UPPER_SLOPE], symbols[symbol, LOWER_SLOPE]
        depth, error = -symbols[symbol, LOW], symbols[symbol, ERROR]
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
        middle, spread = symbols[symbol, MIDDLE], symbols[symbol, SPREAD]
        for lane in range(lanes):
            sides[extra, lane] += sides[symbol, lane] * middle + abs(sides[symbol, lane]) * spread
    return (lanes + VECTOR) * (count - inputs) * (count + inputs) // 2


@compiled
def _rectify(width: int, count: int, neurons: int, inputs: int, slack: float, norm: int, state: State) -> int:
    """Apply the ReLUs. Returns the new number of symbols, or -1 if there is no room for them."""
    sums, ranges, symbols, steps = state.sums, state.ranges, state.symbols, state.steps
    fresh = count
    for i in range(width):
        neuron, low, high = neurons + i, ranges[LOWER, i], ranges[UPPER, i]
        in_value = ranges[VALUE_ERROR, i] + slack * ranges[VALUE_SIZE, i]
        in_difference = ranges[DIFFERENCE_ERROR, i] + slack * ranges[DIFFERENCE_SIZE, i]
        if high <= 0:
            state.symbol_of[neuron] = OFF
        elif low >= 0:
            keep_on(i, neuron, count, slack, state)
        elif fresh == len(symbols):
            return -1
        else:
            for symbol in range(fresh):
                state.arguments[fresh, symbol] = sums[symbol, i] if symbol < count else 0.0
            # Any slope at or above high / (high - low) bounds the ReLU from above.
            symbols[fresh, UPPER_SLOPE] = (1 + slack) * high / (high - low) + TINY
            symbols[fresh, LOWER_SLOPE] = 1.0 if high > -low else 0.0
            symbols[fresh, LOW], symbols[fresh, ERROR] = low, in_value - slack * low
            symbols[fresh, STEP_ERROR] = in_difference
            noise = _difference(i, count, inputs, fresh, state) + in_difference
            on_ball, on_box = _dual_length(steps[fresh], inputs, norm)
            for symbol in range(1, fresh):
                steps[fresh, symbol] *= 0.5
            steps[fresh, fresh] = 0.5 * (1 + slack) * (on_ball + noise + in_difference)
            step_size = (1 + slack) * (on_box + noise + in_difference)
            half = 0.5 * high + TINY
            name_symbol(neuron, fresh, half, half, 2 * half, step_size, slack, state)
            fresh += 1
    return fresh


@compiled
def _difference(i: int, count: int, inputs: int, row: int, state: State) -> float:
    """Write the zonotope of neuron i's difference to `steps[row]`, and return the size of its noise."""
    sums, steps = state.sums, state.steps
    for symbol in range(1, 1 + inputs):
        steps[row, symbol] = sums[symbol, i] * state.symbols[symbol, STEP_SIZE]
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
def _outputs(count: int, inputs: int, slack: float, state: State, matrix: Array, radius: Array) -> None:
    for i in range(len(radius)):
        noise = _difference(i, count, inputs, 0, state)  # the constant's row of `steps` is spare
        error = state.ranges[DIFFERENCE_ERROR, i] + slack * state.ranges[DIFFERENCE_SIZE, i]
        radius[i] = (1 + slack) * (noise + error)
        for symbol in range(inputs):
            matrix[i, symbol] = state.steps[0, 1 + symbol]


@compiled
def _fold(
    outputs: int, count: int, inputs: int, slack: float, state: State, forms: Array, errors: Array
) -> None:
    cases, ranges = count - 1 - inputs, state.ranges
    for row in range(cases):
        own = 1 + inputs + row
        for symbol in range(own):
            forms[row, symbol] = state.arguments[own, symbol]
        errors[row, 0], errors[row, 1] = state.symbols[own, ERROR], state.symbols[own, STEP_ERROR]
    for i in range(outputs):
        for symbol in range(count):
            forms[cases + i, symbol] = state.sums[symbol, i]
        errors[cases + i, 0] = ranges[VALUE_ERROR, i] + slack * ranges[VALUE_SIZE, i]
        errors[cases + i, 1] = ranges[DIFFERENCE_ERROR, i] + slack * ranges[DIFFERENCE_SIZE, i]
