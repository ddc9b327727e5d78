"""Carries a runtime's rounding errors through a folded network, for `--arithmetic deployed`.

Each neuron's sum has an error of its own, which the magnitudes of its terms on the box bound. A ReLU that is on passes
that error to later layers, so it gets a noise symbol, and a neuron's *drift* is a linear function of those symbols.
Their signs let errors cancel as values do. An unstable ReLU needs no symbol: its variable is the rounded value itself.
"""

from domains.rounding import TINY, Array
from verifier.engine.kernels.compiler import compiled
from verifier.engine.kernels.folding import (
    OFF,
    ON,
    SIZE,
    UPPER,
    VALUE_ERROR,
    VALUE_SIZE,
    State,
)
from verifier.engine.kernels.layers import LARGEST

# Columns of `Drift.neurons`, and rows of `Drift.errors`.
_MAGNITUDE, _TOTAL = range(2)
_OWN, _WHOLE, _OF_FLOAT64 = range(3)


@compiled
def note_inputs(inputs: int, state: State) -> None:
    for i in range(inputs):
        state.drift.neurons[i, _MAGNITUDE] = state.symbols[1 + i, SIZE]


@compiled
def add_drift(
    weights: Array, sizes: Array, noise: Array, layer: Array, used: int, slack: float, state: State
) -> int:
    """Add each neuron's drift to the error of its form, with `used` symbols so far. Return the multiply-adds used.

    The error is infinite if a source is above LARGEST, since `noise` rules out overflow only up to there.
    """
    start, first, sources, _ = layer
    rows, sums, errors, neurons, slots = state.drift
    width, work = sums.shape[1], 0
    for i in range(width):
        errors[_OWN, i], errors[_WHOLE, i] = noise[start + sources, i] + TINY, 0.0
    for symbol in range(used):
        for i in range(width):
            sums[symbol, i] = 0.0
    for neuron in range(first, first + sources):
        kind, row = state.symbol_of[neuron], start + neuron - first
        if kind == OFF:
            continue
        magnitude = neurons[neuron, _MAGNITUDE] if neurons[neuron, _MAGNITUDE] <= LARGEST else float("inf")
        # The products below are rounded, by at most `slack` times the sum of their magnitudes.
        inherited = slack * neurons[neuron, _TOTAL] if kind == ON else 0.0
        for i in range(width):
            errors[_OWN, i] += noise[row, i] * magnitude + sizes[row, i] * inherited
        if kind == ON:
            slot = slots[neuron]
            work += slot + 1
            for symbol in range(slot + 1):
                coefficient = rows[slot, symbol]
                for i in range(width):
                    sums[symbol, i] += coefficient * weights[row, i]
    for symbol in range(used):
        for i in range(width):
            errors[_WHOLE, i] += abs(sums[symbol, i])
    for i in range(width):
        errors[_OWN, i] *= 1 + slack
        errors[_WHOLE, i] = (1 + slack) * (errors[_WHOLE, i] + errors[_OWN, i])
        errors[_OF_FLOAT64, i] = (1 + slack) * state.ranges[VALUE_ERROR, i]
        state.ranges[VALUE_ERROR, i] += errors[_WHOLE, i]
    return int(width * (work + 2 * used + 2 * sources)) // 2


@compiled
def keep_drift(width: int, first: int, used: int, slack: float, state: State) -> int:
    """Record the drifts of a layer whose ReLUs have been applied, from neuron `first`. Return the symbols used."""
    rows, sums, errors, neurons, slots = state.drift
    slot = used
    for i in range(width):
        neuron = first + i
        neurons[neuron, _MAGNITUDE] = state.ranges[UPPER, i]
        if state.symbol_of[neuron] != ON:
            continue
        # The symbols now stand for the drift, so the form's error is that of float64 alone.
        state.errors[neuron, 0] = errors[_OF_FLOAT64, i] + slack * state.ranges[VALUE_SIZE, i]
        slots[neuron], neurons[neuron, _TOTAL] = slot, errors[_WHOLE, i]
        for symbol in range(slot):
            rows[slot, symbol] = sums[symbol, i] if symbol < used else 0.0
        rows[slot, slot] = errors[_OWN, i]
        slot += 1
    return slot
