"""Linear lower bounds on a network's outputs, compiled. `layers.lower_bounds` is the plain NumPy version."""

import numpy as np

from domains.rounding import TINY, Array, down, gamma
from verifier.engine.kernels.bounds import MOST_UNSTABLE
from verifier.engine.kernels.compiler import HUGE, compiled
from verifier.engine.kernels.folding import (
    LOW,
    LOWER,
    OFF,
    SPREAD,
    UPPER,
    UPPER_SLOPE,
    Packed,
    State,
    bound_forms,
    fold_layer,
    keep_on,
    name_inputs,
    name_symbol,
)
from verifier.engine.kernels.layers import Layer, OutputBounds
from verifier.engine.kernels.substitution import relax, substitute, tighten


class ValueKernel:
    """Computes CROWN's bounds on the outputs of one network, on many boxes. Threads can share it."""

    def __init__(self, layers: list[Layer], inputs: int) -> None:
        self._outputs = len(layers[-1].bias)
        self._packed = Packed.of(layers, inputs)

    def __call__(self, centres: Array, reaches: Array) -> tuple[OutputBounds, int]:
        """Return linear lower bounds on each box `centre +- reach`, and about how many multiply-adds they took."""
        (boxes, inputs), sides = centres.shape, 2 * self._outputs
        lowest, least = np.full((2, boxes, sides), -np.inf)
        slopes, influence = np.zeros((2, boxes, sides, inputs))
        unstable = np.zeros(boxes, dtype=np.int64)
        state = self._packed.scratch(inputs, MOST_UNSTABLE)
        arrays = np.array(centres, order="C"), np.array(reaches, order="C")
        work = _bound_values(*self._packed, *arrays, state, lowest, slopes, least, unstable, influence)
        # The kernel bounds each form at its lowest corner, and each slope has been rounded once.
        with np.errstate(all="ignore"):
            constant = down(lowest + (np.abs(slopes).sum(axis=2) * (1 - gamma(inputs + 4)) - TINY))
        return OutputBounds(constant, slopes, np.maximum(least, lowest), unstable, influence), int(work)


@compiled
def _bound_values(
    weights: Array,
    sizes: Array,
    layout: Array,
    slack: float,
    centres: Array,
    reaches: Array,
    state: State,
    lowest: Array,
    slopes: Array,
    least: Array,
    unstable: Array,
    influence: Array,
) -> int:
    inputs, work = centres.shape[1], 0
    still = np.zeros(inputs)
    for box in range(len(centres)):
        count, neurons = name_inputs(centres[box], reaches[box], still, slack, state), inputs
        for layer in range(len(layout)):
            if count < 0:
                break
            start, first, sources, width = layout[layer]
            work += fold_layer(weights, sizes, start, first, sources, count, slack, state)
            if not bound_forms(width, count, slack, state):
                count = -1
            elif layer < len(layout) - 1:
                work += tighten(width, count, inputs, slack, state)
                count = _rectify(width, count, neurons, slack, state)
                neurons += width
            else:
                for i in range(width):
                    state.open_[i] = i
                work += substitute(width, count, inputs, slack, state)
                _outputs(width, count, state, lowest[box], slopes[box], least[box], influence[box])
        unstable[box] = count - 1 - inputs if count > 0 else MOST_UNSTABLE + 1
    return work


@compiled
def _rectify(width: int, count: int, neurons: int, slack: float, state: State) -> int:
    """Apply a layer's ReLUs, adding a variable for each unstable one. Return the variable count, or -1 if too many."""
    fresh = count
    for i in range(width):
        if state.ranges[UPPER, i] <= 0:
            state.symbol_of[neurons + i] = OFF
        elif state.ranges[LOWER, i] >= 0:
            keep_on(i, neurons + i, count, slack, state)
        elif fresh == len(state.symbols):
            return -1
        else:
            relax(i, fresh, count, slack, state)
            half = 0.5 * state.ranges[UPPER, i] + TINY
            name_symbol(neurons + i, fresh, half, half, 2 * half, 0.0, slack, state)
            fresh += 1
    return fresh


@compiled
def _outputs(
    width: int, count: int, state: State, lowest: Array, slopes: Array, least: Array, influence: Array
) -> None:
    """Write linear lower bounds on the outputs and their negations, by negating the upper bounds in `state.sides`."""
    sides, symbols, inputs = state.sides, state.symbols, slopes.shape[1]
    for side in range(2 * width):
        i = side % width
        lane = 2 * i + (side < width)
        least[side] = state.ranges[LOWER, i] if side < width else -state.ranges[UPPER, i]
        if not abs(sides[count, lane]) < HUGE:
            continue
        lowest[side] = -sides[count, lane]
        for axis in range(inputs):
            slopes[side, axis] = -sides[1 + axis, lane] * symbols[1 + axis, SPREAD]
        for symbol in range(1 + inputs, count):
            gap = abs(sides[symbol, lane]) * symbols[symbol, UPPER_SLOPE] * -symbols[symbol, LOW]
            for axis in range(inputs):
                influence[side, axis] += gap * state.pulls[symbol, axis]
