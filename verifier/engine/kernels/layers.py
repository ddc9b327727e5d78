"""The inputs and results of the compiled bounding kernels, and plain NumPy versions of those kernels.

On a box, most ReLUs keep one sign and are linear. Multiplying those out leaves each neuron as an affine function of the
inputs and the outputs z of the few unstable ReLUs. That one function serves twice:

- The neuron's range comes from substituting, last to first, a linear bound for each z.
- The difference between two points of the box obeys the same function without its constant. An unstable ReLU
  multiplies a difference t by some slope in [0, 1], which is t/2 plus a new noise symbol of size max|t|/2.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from domains.norms import DUAL, Norm, length
from domains.rounding import Array

LARGEST = 2.0**40
"""The bound on the inputs and the ReLUs' outputs, up to which a layer's `noise` is valid."""


@dataclass(frozen=True, eq=False)
class Layer:
    """A dense layer, `h[first : first + len(weights)] @ weights + bias`. h is the inputs, then all ReLUs' outputs.

    The true weights lie within `slack * sizes` of `weights`, and neither exceeds `sizes` in magnitude. The same holds
    for the bias and `bias_sizes`.
    """

    first: int
    weights: Array
    sizes: Array
    bias: Array
    bias_sizes: Array
    slack: float
    noise: Array | None = None
    """A runtime's rounding adds at most `|h[first : first + len(weights)]| @ noise[:-1] + noise[-1]` to the sums."""
    twins: Array | None = None
    """If given, a sum d gives not relu(d) but relu(a + d) - relu(a), where a is the argument of this entry of h."""


class Differences(NamedTuple):
    """Bounds on how the outputs change: for x and x' in box b, f(x') - f(x) is `matrix[b] @ e +- radius[b] |e|`.

    Here e = (x' - x) / scales. An infinite radius means that nothing is known.
    """

    matrix: Array
    radius: Array
    unstable: Array
    influence: Array
    """The (box, input) branching score: how much each input's width does to keep ReLUs unstable."""


class OutputBounds(NamedTuple):
    """Linear lower bounds: on box b, (outputs, -outputs) >= `constant[b] + slopes[b] @ e`, and >= `least[b]`.

    Here e = (x - centre) / reach. A constant that is not finite means that nothing is known.
    """

    constant: Array
    slopes: Array
    least: Array
    unstable: Array
    influence: Array
    """The (box, bound, input) branching score: how much each input's width does to loosen each lower bound."""

    def or_better(self, other: "OutputBounds") -> "OutputBounds":
        """Take each linear bound from `other` if it is higher there at the centre of the box."""
        theirs = other.constant > self.constant
        return OutputBounds(
            np.where(theirs, other.constant, self.constant),
            np.where(theirs[..., None], other.slopes, self.slopes),
            np.maximum(self.least, other.least),
            self.unstable,
            np.where(theirs[..., None], other.influence, self.influence),
        )


def differences(layers: list[Layer], centre: Array, reach: Array, scales: Array, norm: Norm) -> Differences:
    """Bound f(x') - f(x) on one box as the compiled kernel does, ignoring rounding. Each hidden layer has ReLUs."""
    inputs, folded = len(centre), _Folded(layers, centre, reach)
    steps = np.zeros((folded.width, folded.width))  # the difference of each symbol, over (unused, e, noise)
    steps[1 : 1 + inputs, 1 : 1 + inputs] = np.diag(scales)
    for symbol, relu in enumerate(folded.unstable, 1 + inputs):
        step = relu.argument @ steps
        steps[symbol] = step / 2
        largest = length(step[1 : 1 + inputs], DUAL[norm]) + np.abs(step[1 + inputs :]).sum()
        steps[symbol, symbol] = largest / 2
    output = folded.outputs @ steps
    noise = np.abs(output[:, 1 + inputs :]).sum(axis=1)
    influence = sum((relu.pull for relu in folded.unstable), np.zeros(inputs))
    return Differences(output[:, 1 : 1 + inputs], noise, np.array(len(folded.unstable)), influence)


def lower_bounds(layers: list[Layer], centre: Array, reach: Array) -> OutputBounds:
    """Compute the linear lower bounds that the compiled kernel gives for one box, ignoring rounding."""
    inputs, folded = len(centre), _Folded(layers, centre, reach)
    sides = np.vstack([folded.outputs, -folded.outputs])
    uppers, influence = map(np.array, zip(*(folded.substituted(-side) for side in sides), strict=True))
    least = [-folded.highest(-side, upper) for side, upper in zip(sides, uppers, strict=True)]
    slopes = -uppers[:, 1 : 1 + inputs] * reach
    unstable = np.array(len(folded.unstable))
    return OutputBounds(-uppers @ folded.middle, slopes, np.array(least), unstable, influence)


class _UnstableRelu(NamedTuple):
    argument: Array
    low: float
    high: float
    pull: Array
    has_twin: bool = False


class _Folded:
    """A network on one box, with each neuron an affine function of the inputs and the unstable ReLUs' outputs."""

    def __init__(self, layers: list[Layer], centre: Array, reach: Array) -> None:
        self._inputs = inputs = len(centre)
        self.width = 1 + inputs + sum(len(layer.bias) for layer in layers[:-1])
        self._forms = list(np.eye(self.width)[1 : 1 + inputs])
        self.middle, self._spread = np.zeros((2, self.width))
        self.middle[: 1 + inputs], self._spread[1 : 1 + inputs] = (1, *centre), reach
        self.unstable: list[_UnstableRelu] = []
        spans = [(0.0, 0.0)] * inputs
        for layer in layers[:-1]:
            ranges = [
                (form, self.substituted(-form)[0], self.substituted(form)[0]) for form in self._affine(layer)
            ]
            has_twin = layer.twins is not None
            for place, (form, below, above) in enumerate(ranges):
                low, high = -self.highest(-form, below), self.highest(form, above)
                bottom, top = (0.0, 0.0) if layer.twins is None else spans[layer.twins[place]]
                spans.append((low, high))
                if (is_off := max(top, top + high) <= 0) or min(bottom, bottom + low) >= 0:
                    self._forms.append(form * (not is_off))
                    continue
                symbol, low, high = 1 + inputs + len(self.unstable), min(low, 0.0), max(high, 1e-300)
                pull = (np.abs(below) + np.abs(above))[1 : 1 + inputs] * reach
                self.unstable.append(_UnstableRelu(form, low, high, pull / (pull.sum() or 1), has_twin))
                self._forms.append(np.eye(self.width)[symbol])
                self.middle[symbol], self._spread[symbol] = (
                    (high + has_twin * low) / 2,
                    (high - has_twin * low) / 2,
                )
        self.outputs = self._affine(layers[-1])

    def substituted(self, form: Array) -> tuple[Array, Array]:
        """Back-substitute `form` to a linear upper bound in the inputs. Also return each input's branching score."""
        form, influence = form.copy(), np.zeros(self._inputs)
        for symbol, relu in reversed(list(enumerate(self.unstable, 1 + self._inputs))):
            argument, low, high, pull, has_twin = relu
            weight, form[symbol] = form[symbol], 0
            influence += abs(weight) * (max(high, -low) if has_twin else high * -low / (high - low)) * pull
            if weight > 0:  # relu(s) <= (s - low) high / (high - low)
                form += weight * high / (high - low) * (argument - low * np.eye(self.width)[0])
            elif has_twin:  # the change >= min(s, 0) >= (s - high) low / (low - high)
                form += weight * low / (low - high) * (argument - high * np.eye(self.width)[0])
            elif high > -low:  # relu(s) >= s, or else relu(s) >= 0
                form += weight * argument
        return form, influence

    def highest(self, *candidates: Array) -> float:
        return min(float(form @ self.middle + np.abs(form) @ self._spread) for form in candidates)

    def _affine(self, layer: Layer) -> Array:
        sums: Array = layer.weights.T @ np.array(self._forms[layer.first : layer.first + len(layer.weights)])
        sums[:, 0] += layer.bias
        return sums
