"""One compiled pass through a dense ReLU network, which bounds every neuron on a box.

It can also carry a zonotope of each neuron's change between two points of the box.
"""

import numpy as np

from domains.rounding import TINY, Array
from verifier.engine.kernels.compiler import compiled
from verifier.engine.kernels.drift import add_drift, keep_drift, note_inputs
from verifier.engine.kernels.folding import (
    DIFFERENCE_ERROR,
    DIFFERENCE_SIZE,
    LOWER,
    OFF,
    ON,
    STEP_ERROR,
    STEP_SIZE,
    TWIN_LOWER,
    TWIN_UPPER,
    UPPER,
    Packed,
    State,
    bound_forms,
    fold_layer,
    keep_on,
    name_inputs,
    name_symbol,
    phase_of,
)
from verifier.engine.kernels.substitution import relax, relax_change, tighten

VALUES_ONLY = -1
"""Stands in place of a norm, where the changes between two points are not wanted."""


@compiled
def propagate(
    network: Packed, centre: Array, reach: Array, scales: Array, norm: int, state: State
) -> tuple[int, int]:
    """Write the outputs to `state` as affine functions of the inputs and of the ReLUs that are unstable on a box.

    Return (number of variables, multiply-adds used). The first is -1 if there are too many, or a value is too large.
    """
    weights, sizes, layout, slack, noise, twins = network
    ranges, spans = state.ranges, state.spans
    inputs = neurons = len(centre)
    count, work = name_inputs(centre, reach, scales, slack, state), 0
    state.influence[:] = 0.0
    rounds, drifting = len(noise) > 0, 0
    if rounds:
        note_inputs(inputs, state)
        count = count if norm == VALUES_ONLY else -1  # rounding jumps, so it has no bound on its slope
    for layer in range(len(layout)):
        if count < 0:
            break
        start, first, sources, width = layout[layer]
        work += fold_layer(weights, sizes, start, first, sources, count, slack, state)
        if rounds:
            work += add_drift(weights, sizes, noise, layout[layer], drifting, slack, state)
        if not bound_forms(width, count, slack, state):
            count = -1
        elif layer < len(layout) - 1:
            for i in range(width):
                twin = twins[layer, i]
                ranges[TWIN_LOWER, i] = spans[twin, 0] if twin >= 0 else 0.0
                ranges[TWIN_UPPER, i] = spans[twin, 1] if twin >= 0 else 0.0
            work += tighten(width, count, inputs, slack, state)
            count = _rectify(width, count, neurons, inputs, slack, norm, twins[layer, 0] >= 0, state)
            if rounds and count > 0:
                drifting = keep_drift(width, neurons, drifting, slack, state)
            neurons += width
    return count, work


@compiled
def _rectify(
    width: int, count: int, neurons: int, inputs: int, slack: float, norm: int, has_twins: bool, state: State
) -> int:
    """Apply a layer's ReLUs, adding a variable for each unstable one. Return the variable count, or -1 if too many."""
    ranges, symbols, steps, spans = state.ranges, state.symbols, state.steps, state.spans
    fresh = count
    for i in range(width):
        neuron, low, high = neurons + i, ranges[LOWER, i], ranges[UPPER, i]
        spans[neuron, 0], spans[neuron, 1] = low, high
        phase = phase_of(low, high, ranges[TWIN_LOWER, i], ranges[TWIN_UPPER, i])
        if phase == OFF:
            state.symbol_of[neuron] = OFF
        elif phase == ON:
            keep_on(i, neuron, count, slack, state)
        elif fresh == len(symbols) or (has_twins and norm != VALUES_ONLY):
            return -1
        elif has_twins:
            relax_change(i, fresh, count, slack, state)
            low, high = ranges[LOWER, i], ranges[UPPER, i]
            spread = (1 + slack) * 0.5 * (high - low) + TINY
            name_symbol(neuron, fresh, 0.5 * (low + high), spread, 2 * spread, 0.0, slack, state)
            fresh += 1
        else:
            relax(i, fresh, count, slack, state)
            half, step_size = 0.5 * high + TINY, 0.0
            if norm != VALUES_ONLY:
                in_difference = ranges[DIFFERENCE_ERROR, i] + slack * ranges[DIFFERENCE_SIZE, i]
                symbols[fresh, STEP_ERROR] = in_difference
                noise = difference(i, count, inputs, fresh, state) + in_difference
                on_ball, on_box = _dual_length(steps[fresh], inputs, norm)
                for symbol in range(1, fresh):
                    steps[fresh, symbol] *= 0.5
                steps[fresh, fresh] = 0.5 * (1 + slack) * (on_ball + noise + in_difference)
                step_size = (1 + slack) * (on_box + noise + in_difference)
                for axis in range(inputs):
                    state.influence[axis] += state.pulls[fresh, axis]
            name_symbol(neuron, fresh, half, half, 2 * half, step_size, slack, state)
            fresh += 1
    return fresh


@compiled
def difference(i: int, count: int, inputs: int, row: int, state: State) -> float:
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
