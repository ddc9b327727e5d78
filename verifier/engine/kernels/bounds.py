"""Bounds f(x') - f(x) on boxes by a zonotope, in compiled code. `layers.differences` is the plain NumPy version."""

import numpy as np

from domains.norms import Norm
from domains.rounding import TINY, Array
from verifier.engine.kernels.compiler import NORMS, compiled
from verifier.engine.kernels.folding import (
    DIFFERENCE_ERROR,
    DIFFERENCE_SIZE,
    ERROR,
    LOWER,
    OFF,
    STEP_ERROR,
    STEP_SIZE,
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
from verifier.engine.kernels.layers import Differences, Layer
from verifier.engine.kernels.substitution import relax, tighten
from verifier.engine.kernels.vertices import Folds

MOST_UNSTABLE = 1024


class Kernel:
    """Bounds f(x') - f(x) for x and x' in each of many boxes, for one network. Threads can share it."""

    def __init__(self, layers: list[Layer], scales: Array, norm: Norm) -> None:
        self._scales = np.array(scales, dtype=np.float64)
        self._norm = NORMS[norm]
        self._outputs = len(layers[-1].bias)
        self._packed = Packed.of(layers, len(scales))

    def __call__(self, centres: Array, reaches: Array, few: int = 0) -> tuple[Differences, Folds, int]:
        """Return bounds on f(x') - f(x) in each box `centre +- reach`, reduced networks, and the multiply-adds used.

        A box gets a reduced network, in which only its unstable ReLUs remain, if it has from 1 to `few` of them.
        """
        (boxes, inputs), outputs = centres.shape, self._outputs
        found = Differences(
            np.zeros((boxes, outputs, inputs)),
            np.full((boxes, outputs), np.inf),
            np.zeros(boxes, dtype=np.int64),
            np.zeros((boxes, inputs)),
        )
        rows = few + outputs if few else 0
        folds = Folds(found.unstable, np.empty((boxes, rows, 1 + inputs + few)), np.empty((boxes, rows, 2)))
        state = self._packed.scratch(inputs, MOST_UNSTABLE)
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
    unstable: Array,
    influence: Array,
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
                work += tighten(width, count, inputs, slack, state)
                known, count = count, _rectify(width, count, neurons, inputs, slack, norm, state)
                for symbol in range(known, count if count > 0 else len(state.pulls)):
                    for i in range(inputs):
                        influence[box, i] += state.pulls[symbol, i]
                neurons += width
            else:
                _outputs(count, inputs, slack, state, matrix[box], radius[box])
                if 1 + inputs < count <= folds.shape[2]:
                    _fold(width, count, inputs, slack, state, folds[box], fold_errors[box])
        unstable[box] = count - 1 - inputs if count > 0 else MOST_UNSTABLE + 1
        work += max(count, 0) ** 3 // 4
    return work


@compiled
def _rectify(width: int, count: int, neurons: int, inputs: int, slack: float, norm: int, state: State) -> int:
    """Apply a layer's ReLUs, adding a variable for each unstable one. Return the variable count, or -1 if too many."""
    ranges, symbols, steps = state.ranges, state.symbols, state.steps
    fresh = count
    for i in range(width):
        neuron, low, high = neurons + i, ranges[LOWER, i], ranges[UPPER, i]
        in_difference = ranges[DIFFERENCE_ERROR, i] + slack * ranges[DIFFERENCE_SIZE, i]
        if high <= 0:
            state.symbol_of[neuron] = OFF
        elif low >= 0:
            keep_on(i, neuron, count, slack, state)
        elif fresh == len(symbols):
            return -1
        else:
            relax(i, fresh, count, slack, state)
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
    """Write the zonotope of neuron i's change between two points to `state.steps[row]`. Return its noise radius."""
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
    """Return the maxima of dot(`step[1 : 1 + inputs]`, e) for e in the unit ball of `norm`, and for e in [-1, 1]^n."""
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
