"""Searches a box for the steepest slope of a dense ReLU network, in the max norm.

The slope is constant on each linear region, and the steepest regions are slivers that random steps jump over. So
half of the search's moves go just across the first facet in some direction, however thin the region behind it.
"""

from collections.abc import Sequence

import numpy as np

from benchmarks.compiling import compiled
from benchmarks.networks import Array, Layer
from benchmarks.questions import Box

_ROUNDS = 5
_TEMPERATURE = 0.03  # a move that loses this share of the slope is taken with chance 1 / e


def steepest(layers: Sequence[Layer], box: Box, starts: int = 4096, seed: int = 0) -> tuple[float, Array]:
    """Return the largest norm of the Jacobian that was found in the box, and a point where it is attained."""
    rng = np.random.default_rng(seed)
    # Some candidates lie on the box's faces, where regions are cut small.
    shares = np.clip(rng.uniform(-0.05, 1.05, (16 * starts, len(box.low))), 0, 1)
    return climb(layers, box, box.low + shares * (box.high - box.low), starts, rng)


def climb(
    layers: Sequence[Layer], box: Box, points: Array, starts: int, rng: np.random.Generator
) -> tuple[float, Array]:
    """Search for the steepest slope from the best `starts` points. Each round keeps a third, for twice the steps."""
    sizes = np.array([len(box.low), *(len(bias) for _, bias in layers)])
    stack = np.zeros((len(layers), sizes.max() + 1, sizes.max()))
    for padded, (weights, bias) in zip(stack, layers, strict=True):
        padded[: len(weights), : len(bias)], padded[-1, : len(bias)] = weights, bias
    slopes = _climb(stack, sizes, box.low, box.high, points, 0, rng)
    for level in range(_ROUNDS):
        # Points in the same linear region have the same slope, so only one of them is kept.
        distinct = np.unique(slopes, return_index=True)[1]
        points = points[distinct[::-1][: max(4, starts // 3**level)]]
        slopes = _climb(stack, sizes, box.low, box.high, points, 40 * 2**level, rng)
    return float(slopes.max()), points[slopes.argmax()]


@compiled
def _slope(stack: Array, sizes: Array, x: Array, forms: Array) -> float:
    """Return the Jacobian's norm at x. Fill `forms[layer, :, neuron]` with each pre-activation's gradient and value."""
    inputs, width = len(x), stack.shape[2]
    passed = np.zeros((inputs + 1, width + 1))
    passed[inputs, width] = 1  # takes the bias into the value
    for i in range(inputs):
        passed[i, i], passed[inputs, i] = 1, x[i]
    for layer in range(len(stack)):
        arguments = passed @ stack[layer]
        for row in range(inputs + 1):
            for j in range(width):
                forms[layer, row, j] = arguments[row, j]
                passed[row, j] = arguments[row, j] * (arguments[inputs, j] > 0)
    return float(np.abs(forms[-1, :inputs, : sizes[-1]]).sum(axis=0).max())


@compiled
def _first_facet(forms: Array, sizes: Array, direction: Array) -> float:
    """Return the step along `direction` at which the first ReLU changes sign, capped at 1."""
    nearest = 1.0
    for layer in range(len(forms) - 1):
        for j in range(sizes[layer + 1]):
            speed = 0.0
            for i in range(len(direction)):
                speed += forms[layer, i, j] * direction[i]
            if speed * forms[layer, -1, j] < 0:
                nearest = min(nearest, -forms[layer, -1, j] / speed)
    return nearest


@compiled
def _climb(
    stack: Array, sizes: Array, low: Array, high: Array, points: Array, steps: int, rng: np.random.Generator
) -> Array:
    """Walk from each point, mostly uphill, replace it by the steepest point visited, and return the slopes."""
    slopes = np.empty(len(points))
    here, there = np.empty((2, len(stack), len(low) + 1, stack.shape[2]))
    for n in range(len(points)):
        x = points[n].copy()
        current = slopes[n] = _slope(stack, sizes, x, here)
        for step in range(steps):
            direction = rng.standard_normal(len(x)) * (high - low)
            if step % 2:
                length = 10 ** rng.uniform(-3, -0.5)
            else:
                # On a face of the box, go along it or inward.
                direction = 1e3 * (np.minimum(np.maximum(x + 1e-3 * direction, low), high) - x)
                length = _first_facet(here, sizes, direction) * 1.001 + 1e-9
            moved = np.minimum(np.maximum(x + length * direction, low), high)
            slope = _slope(stack, sizes, moved, there)
            if slope >= current * rng.random() ** _TEMPERATURE:
                x, current, here, there = moved, slope, there, here
            if slope >= slopes[n]:
                points[n], slopes[n] = moved, slope
    return slopes
