"""*Folds* a network on a box: writes each neuron as an affine function (*form*) of the inputs and unstable ReLUs.

Each form carries two bounds on its rounding error: one for its value, and one for its difference between two points.
Each rounded sum increases both by `slack` times the sum of its terms' magnitudes. That is valid for any order of
summation and with fused multiply-adds, which are the only changes that the compiler may make.
"""

from typing import NamedTuple

import numpy as np

from domains.rounding import TINY, Array, gamma
from verifier.engine.kernels.compiler import HUGE, compiled
from verifier.engine.kernels.layers import Layer

VECTOR = 8  # rows are padded to a multiple of this


class Packed(NamedTuple):
    """All layers stacked in padded arrays for compiled code. Each layer's rows are its weights, then its bias."""

    weights: Array
    sizes: Array
    layout: Array  # (layer, 4): its first row, its first source, and how many sources and neurons it has
    slack: float
    noise: Array  # like `sizes`, for a runtime's rounding. It has no rows for the real function.
    twins: Array  # (layer, neuron): as `Layer.twins`, or -1

    @classmethod
    def of(cls, layers: list[Layer], inputs: int) -> "Packed":
        width = -(-max(len(layer.bias) for layer in layers) // VECTOR) * VECTOR

        def stacked(parts: list[Array]) -> Array:
            return np.vstack([np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts])

        starts = np.cumsum([0, *(len(layer.weights) + 1 for layer in layers[:-1])])
        shapes = [(layer.first, len(layer.weights), len(layer.bias)) for layer in layers]
        neurons = inputs + sum(len(layer.bias) for layer in layers[:-1])
        noise = [layer.noise for layer in layers if layer.noise is not None]
        twins = np.full((len(layers), width), -1, np.int64)
        for row, layer in zip(twins, layers, strict=True):
            row[: len(layer.bias)] = -1 if layer.twins is None else layer.twins
        return cls(
            stacked([np.vstack([layer.weights, layer.bias]) for layer in layers]),
            stacked([np.vstack([layer.sizes, layer.bias_sizes]) for layer in layers]),
            np.column_stack([starts, shapes]).astype(np.int64),
            max(layer.slack for layer in layers) + gamma(4 * neurons + 16),
            stacked(noise) if noise else np.zeros((0, width)),
            twins,
        )

    def scratch(self, inputs: int, most_unstable: int) -> "State":
        relus, width = int(self.layout[:-1, 3].sum()), self.weights.shape[1]
        neurons, symbols = inputs + relus, 1 + inputs + min(relus, most_unstable)
        drifting = relus if len(self.noise) else 0
        return State(
            forms=np.empty((neurons, symbols)),
            errors=np.empty((neurons, 2)),
            symbol_of=np.empty(neurons, dtype=np.int64),
            terms=np.empty(neurons, dtype=np.int64),
            spans=np.empty((neurons, 2)),
            symbols=np.empty((symbols, 11)),
            arguments=np.empty((symbols, symbols)),
            steps=np.empty((symbols, symbols)),
            sums=np.empty((symbols, width)),
            ranges=np.empty((10, width)),
            open_=np.empty(width, dtype=np.int64),
            active=np.empty(neurons + 3, dtype=np.int64),
            sides=np.empty((symbols + 2, 2 * width)),
            pulls=np.empty((symbols, inputs)),
            influence=np.empty(inputs),
            drift=Drift(
                rows=np.empty((drifting, drifting)),
                sums=np.empty((drifting, width)),
                errors=np.empty((3, width)),
                neurons=np.empty((neurons, 2)),
                slots=np.empty(neurons, dtype=np.int64),
            ),
        )


class Drift(NamedTuple):
    """Scratch arrays for `drift.py`, which has a noise symbol for the rounding error of each ReLU that is on."""

    rows: Array  # (symbol, symbol): the drift of the neuron that each symbol belongs to
    sums: Array  # (symbol, neuron of this layer): the drift that the layer inherits
    errors: (
        Array  # (3, neuron of this layer): its own error, its whole drift, and its form's error in float64
    )
    neurons: Array  # (neuron, 2): bounds on its magnitude and on its drift
    slots: Array  # the symbol of each neuron that is on


class State(NamedTuple):
    """Scratch arrays for bounding one box. They hold each neuron as an affine function of inputs and unstable ReLUs."""

    forms: Array  # (neuron, symbol): the form of each active neuron
    errors: Array  # (neuron, 2): its errors in value and difference, with the slack for its next use
    symbol_of: Array  # the neuron's own symbol, or OFF, or ON
    terms: Array  # how many symbols its form has
    spans: Array  # (neuron, 2): the range of each ReLU's argument
    symbols: Array  # (symbol, column): see the column names below
    arguments: Array  # (symbol, symbol): the form of an unstable ReLU's argument
    steps: Array  # (symbol, symbol): the zonotope of each symbol's difference
    sums: Array  # (symbol, neuron of this layer): the layer's forms
    ranges: Array  # (row, neuron of this layer): see the row names below
    open_: Array  # this layer's neurons that may be unstable
    active: Array  # this layer's active sources
    sides: Array  # (symbol, 2 * neuron of `open_`): each form and its negation, during back-substitution
    pulls: Array  # (symbol, input): each input's share in the range of an unstable ReLU's argument
    influence: Array  # (input): the sum of `pulls` over the unstable ReLUs
    drift: Drift


OFF, ON, UNSTABLE = -1, 0, 1
# Columns of `symbols`: its range, the size of it and of its difference, and for a ReLU its linear bounds.
MIDDLE, SPREAD, SIZE, STEP_SIZE, UPPER_SLOPE, LOWER_SLOPE, LOW, HIGH, GAP, ERROR, STEP_ERROR = range(11)
# Rows of `ranges`.
LOWER, UPPER, VALUE_SIZE, DIFFERENCE_SIZE, VALUE_ERROR, DIFFERENCE_ERROR, CENTRE, REACH = range(8)
TWIN_LOWER, TWIN_UPPER = 8, 9  # the range of the twin's argument, which is 0 for a plain ReLU


@compiled
def name_inputs(centre: Array, reach: Array, scales: Array, slack: float, state: State) -> int:
    """Set up the variables of the affine functions in `state`: number 0 is the constant 1, and 1 + i is input i.

    Return the number of variables, or -1 if an input's magnitude or scale is not below HUGE.
    """
    symbols = state.symbols
    symbols[0, MIDDLE], symbols[0, SPREAD], symbols[0, SIZE], symbols[0, STEP_SIZE] = 1.0, 0.0, 1.0, 0.0
    for i in range(len(centre)):
        size = abs(centre[i]) + reach[i]
        if not (size < HUGE and scales[i] < HUGE):
            return -1
        name_symbol(i, 1 + i, centre[i], reach[i], size, scales[i], slack, state)
    return 1 + len(centre)


@compiled
def name_symbol(
    neuron: int,
    symbol: int,
    middle: float,
    spread: float,
    size: float,
    step: float,
    slack: float,
    state: State,
) -> None:
    """Make a neuron's exact value variable number `symbol` of the affine functions, free of earlier rounding errors."""
    symbols = state.symbols
    symbols[symbol, MIDDLE], symbols[symbol, SPREAD] = middle, spread
    symbols[symbol, SIZE], symbols[symbol, STEP_SIZE] = size, step
    state.symbol_of[neuron] = symbol
    state.errors[neuron, 0], state.errors[neuron, 1] = slack * size + TINY, slack * step + TINY


@compiled
def fold_layer(
    weights: Array,
    sizes: Array,
    start: int,
    first: int,
    sources: int,
    count: int,
    slack: float,
    state: State,
) -> int:
    """Write a layer's neurons as affine functions of the inputs and unstable ReLUs. Return the multiply-adds used.

    The coefficients go in `state.sums`, and bounds on their rounding errors in `state.ranges`.
    """
    sums, ranges, forms, active = state.sums, state.ranges, state.forms, state.active
    width, bias = sums.shape[1], start + sources
    for symbol in range(1, count):
        for i in range(width):
            sums[symbol, i] = 0.0
    for i in range(width):
        sums[0, i] = weights[bias, i]
        ranges[VALUE_ERROR, i], ranges[DIFFERENCE_ERROR, i] = slack * sizes[bias, i] + TINY, TINY
    live = 0
    for neuron in range(first, first + sources):
        symbol, row = state.symbol_of[neuron], start + neuron - first
        if symbol == OFF:
            continue
        in_value, in_difference = state.errors[neuron, 0], state.errors[neuron, 1]
        for i in range(width):
            ranges[VALUE_ERROR, i] += sizes[row, i] * in_value
            ranges[DIFFERENCE_ERROR, i] += sizes[row, i] * in_difference
        if symbol == ON:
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
def bound_forms(width: int, count: int, slack: float, state: State) -> bool:
    """Bound a layer's affine functions by interval arithmetic, into `state.ranges`. False if a number is too large."""
    sums, ranges, symbols = state.sums, state.ranges, state.symbols
    for i in range(sums.shape[1]):
        ranges[CENTRE, i] = ranges[REACH, i] = ranges[VALUE_SIZE, i] = ranges[DIFFERENCE_SIZE, i] = 0.0
    for symbol in range(count):
        middle, spread = symbols[symbol, MIDDLE], symbols[symbol, SPREAD]
        size, step = symbols[symbol, SIZE], symbols[symbol, STEP_SIZE]
        for i in range(sums.shape[1]):
            coefficient = sums[symbol, i]
            ranges[CENTRE, i] += coefficient * middle
            ranges[REACH, i] += abs(coefficient) * spread
            ranges[VALUE_SIZE, i] += abs(coefficient) * size
            ranges[DIFFERENCE_SIZE, i] += abs(coefficient) * step
    total = 0.0
    for i in range(width):
        ranges[VALUE_ERROR, i] *= 1 + slack
        ranges[DIFFERENCE_ERROR, i] *= 1 + slack
        reach = ranges[REACH, i] + (1 + slack) * ranges[VALUE_ERROR, i] + slack * ranges[VALUE_SIZE, i]
        ranges[LOWER, i], ranges[UPPER, i] = ranges[CENTRE, i] - reach, ranges[CENTRE, i] + reach
        total += reach + ranges[VALUE_SIZE, i] + ranges[DIFFERENCE_SIZE, i] + ranges[DIFFERENCE_ERROR, i]
    return bool(total < HUGE)


@compiled
def keep_on(i: int, neuron: int, count: int, slack: float, state: State) -> None:
    """Record that ReLU i of this layer is on throughout the box, so that its output equals its affine argument."""
    ranges = state.ranges
    state.symbol_of[neuron], state.terms[neuron] = ON, count
    state.errors[neuron, 0] = ranges[VALUE_ERROR, i] + slack * ranges[VALUE_SIZE, i]
    state.errors[neuron, 1] = ranges[DIFFERENCE_ERROR, i] + slack * ranges[DIFFERENCE_SIZE, i]
    for symbol in range(count):
        state.forms[neuron, symbol] = state.sums[symbol, i]


@compiled
def phase_of(low: float, high: float, twin_low: float, twin_high: float) -> int:
    """Return OFF or ON if a ReLU and its twin are both so throughout the box, and else UNSTABLE.

    It takes numbers, since passing the scratch arrays for each neuron would take longer than the rest of the kernel.
    """
    if twin_high <= 0 and high <= -twin_high:
        return OFF
    return ON if twin_low >= 0 and low >= -twin_low else UNSTABLE
