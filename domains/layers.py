"""The problem that the compiled zonotope kernel solves, and its plain NumPy twin.

On a box, most ReLUs keep one sign and are linear. Folding those away leaves each neuron as an affine form in
the inputs and the outputs z of the few *undecided* ReLUs. That one form serves twice:

- The neuron's range comes from substituting, last to first, a linear bound for each z.
- The difference between two points of the box obeys the same form without its constant. An undecided ReLU
  multiplies a difference t by some slope in [0, 1], which is t/2 plus a new noise symbol of size max|t|/2.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from domains.norms import DUAL, Norm, length
from domains.rounding import Array


@dataclass(frozen=True, eq=False)
class Layer:
    """`h[first : first + len(weights)] @ weights + bias`, where h lists the inputs, then each ReLU so far.

    The true weights lie within `slack * sizes` of `weights`, and neither exceeds `sizes` in magnitude. The same
    holds for the bias and `bias_sizes`.
    """

    first: int
    weights: Array
    sizes: Array
    bias: Array
    bias_sizes: Array
    slack: float


class Differences(NamedTuple):
    """For any two points of box b a step d apart, the outputs differ by `matrix[b] @ e +- radius[b] |e|`.

    Here e = d / scales. An infinite radius means that nothing is known.
    """

    matrix: Array
    radius: Array
    undecided: Array
    blame: Array
    """For each box and input, how much the input's width does to keep ReLUs undecided."""


def differences(layers: list[Layer], centre: Array, reach: Array, scales: Array, norm: Norm) -> Differences:
    """What the kernel computes for one box, without its terms for rounding. A ReLU follows all but the last."""
    inputs = len(centre)
    width = 1 + inputs + sum(len(layer.bias) for layer in layers[:-1])
    forms = list(np.eye(width)[1 : 1 + inputs])  # over (1, inputs, z)
    steps = np.zeros((width, width))  # the difference of each symbol, over (unused, e, noise)
    steps[1 : 1 + inputs, 1 : 1 + inputs] = np.diag(scales)
    middle, spread = np.zeros(width), np.zeros(width)
    middle[: 1 + inputs], spread[1 : 1 + inputs] = (1, *centre), reach
    undecided: list[tuple[Array, float, float]] = []
    blame = np.zeros(inputs)

    def affine(layer: Layer) -> Array:
        sums: Array = layer.weights.T @ np.array(forms[layer.first : layer.first + len(layer.weights)])
        sums[:, 0] += layer.bias
        return sums

    def in_inputs(form: Array) -> Array:
        """A form over the inputs alone that is nowhere smaller."""
        form = form.copy()
        for number, (argument, low, high) in reversed(list(enumerate(undecided))):
            weight, form[1 + inputs + number] = form[1 + inputs + number], 0
            if weight > 0:  # relu(s) <= (s - low) high / (high - low)
                form += weight * high / (high - low) * (argument - low * np.eye(width)[0])
            elif high > -low:  # relu(s) >= s, or else relu(s) >= 0
                form += weight * argument
        return form

    def highest(*candidates: Array) -> float:
        return min(float(form @ middle + np.abs(form) @ spread) for form in candidates)

    for layer in layers[:-1]:
        ranges = [(form, in_inputs(-form), in_inputs(form)) for form in affine(layer)]
        for form, below, above in ranges:
            low, high = -highest(-form, below), highest(form, above)
            if high <= 0 or low >= 0:
                forms.append(form * (high > 0))
                continue
            symbol = 1 + inputs + len(undecided)
            undecided.append((form, low, high))
            forms.append(np.eye(width)[symbol])
            middle[symbol] = spread[symbol] = high / 2
            step = form @ steps
            steps[symbol] = step / 2
            largest = length(step[1 : 1 + inputs], DUAL[norm]) + np.abs(step[1 + inputs :]).sum()
            steps[symbol, symbol] = largest / 2
            pull = (np.abs(below) + np.abs(above))[1 : 1 + inputs] * reach
            blame += pull / pull.sum() if pull.any() else 0
    output = affine(layers[-1]) @ steps
    noise = np.abs(output[:, 1 + inputs :]).sum(axis=1)
    return Differences(output[:, 1 : 1 + inputs], noise, np.array(len(undecided)), blame)
