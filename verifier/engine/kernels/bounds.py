"""Compiled bounds on a dense ReLU network's outputs and slope. `layers.py` has the plain NumPy versions."""

import numpy as np

from domains.norms import Norm
from domains.rounding import TINY, Array, down, gamma
from verifier.engine.kernels.compiler import HUGE, NORMS, compiled
from verifier.engine.kernels.folding import (
    DIFFERENCE_ERROR,
    DIFFERENCE_SIZE,
    ERROR,
    GAP,
    LOWER,
    SPREAD,
    STEP_ERROR,
    UPPER,
    VALUE_ERROR,
    VALUE_SIZE,
    Packed,
    State,
)
from verifier.engine.kernels.layers import Differences, Layer, OutputBounds
from verifier.engine.kernels.propagation import VALUES_ONLY, difference, propagate
from verifier.engine.kernels.substitution import substitute
from verifier.engine.kernels.vertices import Folds

_MOST_UNSTABLE = 1024


class Kernel:
    """Bounds one network on many boxes, each given as `centre +- reach`. Threads can share it."""

    def __init__(self, layers: list[Layer], inputs: int) -> None:
        self._outputs, self._network = len(layers[-1].bias), Packed.of(layers, inputs)

    def lower_bounds(self, centres: Array, reaches: Array) -> tuple[OutputBounds, int]:
        """Return CROWN's linear lower bounds on each box, and about how many multiply-adds they took."""
        (boxes, inputs), sides = centres.shape, 2 * self._outputs
        lowest, least = np.full((2, boxes, sides), -np.inf)
        slopes, influence = np.zeros((2, boxes, sides, inputs))
        found = OutputBounds(lowest, slopes, least, np.zeros(boxes, dtype=np.int64), influence)
        work = _lower_bounds(*self._arguments(centres, reaches, np.zeros(inputs), VALUES_ONLY), found)
        # The kernel bounds each form at its lowest corner, and each slope has been rounded once.
        with np.errstate(all="ignore"):
            constant = down(lowest + (np.abs(slopes).sum(axis=2) * (1 - gamma(inputs + 4)) - TINY))
        return found._replace(constant=constant, least=np.maximum(least, lowest)), int(work)

    def differences(
        self, centres: Array, reaches: Array, scales: Array, norm: Norm, few: int = 0
    ) -> tuple[Differences, Folds, int]:
        """Bound f(x') - f(x) for x and x' in each box. Return the bounds, reduced networks, and the multiply-adds used.

        A box gets a reduced network, in which only its unstable ReLUs remain, if it has from 1 to `few` of them.
        """
        (boxes, inputs), outputs = centres.shape, self._outputs
        matrix, radius = np.zeros((boxes, outputs, inputs)), np.full((boxes, outputs), np.inf)
        found = Differences(matrix, radius, np.zeros(boxes, dtype=np.int64), np.zeros((boxes, inputs)))
        rows = few + outputs if few else 0
        folds = Folds(found.unstable, np.empty((boxes, rows, 1 + inputs + few)), np.empty((boxes, rows, 2)))
        work = _differences(*self._arguments(centres, reaches, scales, NORMS[norm]), found, folds)
        return found, folds, int(work)

    def _arguments(
        self, centres: Array, reaches: Array, scales: Array, norm: int
    ) -> tuple[Packed, Array, Array, Array, int, State]:
        centres, reaches, scales = (np.array(each, float, order="C") for each in (centres, reaches, scales))
        return (
            self._network,
            centres,
            reaches,
            scales,
            norm,
            self._network.scratch(len(scales), _MOST_UNSTABLE),
        )


@compiled
def _lower_bounds(
    network: Packed,
    centres: Array,
    reaches: Array,
    scales: Array,
    norm: int,
    state: State,
    found: OutputBounds,
) -> int:
    lowest, slopes, least, unstable, influence = found
    inputs, width, work = centres.shape[1], network.layout[-1, 3], 0
    for box in range(len(centres)):
        count, used = propagate(network, centres[box], reaches[box], scales, norm, state)
        unstable[box] = count - 1 - inputs if count > 0 else _MOST_UNSTABLE + 1
        work += used
        if count > 0:
            for i in range(width):
                state.open_[i] = i
            work += substitute(width, count, inputs, network.slack, state)
            _write_lower_bounds(width, count, state, lowest[box], slopes[box], least[box], influence[box])
    return work


@compiled
def _write_lower_bounds(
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
            gap = abs(sides[symbol, lane]) * symbols[symbol, GAP]
            for axis in range(inputs):
                influence[side, axis] += gap * state.pulls[symbol, axis]


@compiled
def _differences(
    network: Packed,
    centres: Array,
    reaches: Array,
    scales: Array,
    norm: int,
    state: State,
    found: Differences,
    folds: Folds,
) -> int:
    matrix, radius, unstable, influence = found
    inputs, slack, work = len(scales), network.slack, 0
    for box in range(len(centres)):
        count, used = propagate(network, centres[box], reaches[box], scales, norm, state)
        unstable[box] = count - 1 - inputs if count > 0 else _MOST_UNSTABLE + 1
        work += used + max(count, 0) ** 3 // 4
        for axis in range(inputs):
            influence[box, axis] = state.influence[axis]
        if count > 0:
            _write_differences(count, inputs, slack, state, matrix[box], radius[box])
        if 1 + inputs < count <= folds.forms.shape[2]:
            _write_fold(radius.shape[1], count, inputs, slack, state, folds.forms[box], folds.errors[box])
    return work


@compiled
def _write_differences(
    count: int, inputs: int, slack: float, state: State, matrix: Array, radius: Array
) -> None:
    for i in range(len(radius)):
        noise = difference(i, count, inputs, 0, state)  # the constant's row of `steps` is spare
        error = state.ranges[DIFFERENCE_ERROR, i] + slack * state.ranges[DIFFERENCE_SIZE, i]
        radius[i] = (1 + slack) * (noise + error)
        for symbol in range(inputs):
            matrix[i, symbol] = state.steps[0, 1 + symbol]


@compiled
def _write_fold(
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
