"""Chooses the neuron to split in branch and bound on the network's slope. Any choice is sound."""

from collections.abc import Mapping
from math import prod

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import (
    Affine,
    Forest,
    Gather,
    Graph,
    Hinge,
    Maximum,
    Product,
    Rules,
    Scale,
    Smooth,
    Softmax,
    Staircase,
)
from verifier.engine.elementwise import slope_range
from verifier.engine.zonotopes import Twin

_CURVED = 32.0  # beyond it every smooth activation is all but straight


def best_splits(
    graph: Graph, arguments: Mapping[int, Twin], batch: int
) -> list[tuple[int, int, float] | None]:
    """Choose a split (graph step, neuron, threshold) for each region in the batch, or None if the network is linear.

    The neuron chosen is the one whose range of slopes affects the outputs most. `arguments` holds the pre-activation
    bounds of each nonlinear step.
    """
    gains = _gains(graph, arguments, batch)
    cuts: list[tuple[int, int, float] | None] = [None] * batch
    worst = np.zeros(batch)
    for number, (value, difference) in arguments.items():
        node, box = graph.steps[number].node, value.bounds
        if not isinstance(node, Hinge | Smooth) or number + 1 not in gains:
            continue
        slopes = slope_range(node, box)
        score = np.nan_to_num((slopes.upper - slopes.lower) * difference.bounds.magnitude * gains[number + 1])
        # Of equals the earliest is best, since a cut there is a true hyperplane.
        for row in np.flatnonzero(score.max(axis=1) > 1.01 * worst):
            entry = int(score[row].argmax())
            level = float(node.knot[entry]) if isinstance(node, Hinge) else _halfway(node, box[row, entry])
            if box.lower[row, entry] < level < box.upper[row, entry]:
                worst[row], cuts[row] = score[row, entry], (number, entry, level)
    return cuts


def _gains(graph: Graph, arguments: Mapping[int, Twin], batch: int) -> dict[int, Array]:
    """Estimate the outputs' sensitivity to each neuron, by backpropagating the absolute weights and slopes.

    A second pass, with signed weights and random unstable slopes, finds the neurons whose effects cancel. Those get 0.
    """
    sizes, rng = list(map(prod, graph.shapes)), np.random.default_rng(0)
    ranges = {graph.steps[number].node: argument.value.bounds for number, argument in arguments.items()}
    outputs = rng.uniform(0.9, 1, (batch, sizes[-1]))

    def backward(signed: bool) -> dict[int, Array]:
        def jitter(size: int) -> Array:
            return rng.uniform(0.5, 1, size) if signed else np.ones(size)

        def scaled(gain: Array, factor: Array) -> list[Array]:
            return [gain * (factor if signed else np.abs(factor))]

        def affine(node: Affine, gain: Array, *inputs: int) -> list[Array]:
            operators = (op if signed else op.absolute for op in node.operators)
            return [op.transposed(gain, size) for op, size in zip(operators, inputs, strict=True)]

        def activation(node: Hinge | Smooth, gain: Array, size: int) -> list[Array]:
            slopes = slope_range(node, ranges[node])
            unstable = slopes.magnitude * jitter(size)
            return scaled(gain, np.where(slopes.lower == slopes.upper, slopes.lower, unstable))

        rules: Rules[list[Array]] = {
            Affine: affine,
            Scale: lambda node, gain, _: scaled(gain, node.factor),
            Hinge: activation,
            Smooth: activation,
            Maximum: lambda node, gain, size: [Gather.of(node.groups).transposed(gain, size) * jitter(size)],
            Product: lambda node, gain, left, right: [
                node.to_left(gain, jitter(right)[None]),
                node.to_right(gain, jitter(left)[None]),
            ],
            Forest: lambda node, gain, size: [node.gathered(gain, size) * jitter(size)],
            **dict.fromkeys((Softmax, Staircase), lambda _, gain, size: [gain * jitter(size)]),
        }
        return dict(graph.backward({len(graph.steps): outputs}, rules, sizes))

    most, net = backward(signed=False), backward(signed=True)
    return {number: gain * (np.abs(net[number]) > 1e-12 * gain) for number, gain in most.items()}


def _halfway(node: Smooth, side: Interval) -> float:
    """Return the point of the interval `side` at which the activation's slope is about halfway through its range."""
    first, last = np.clip([side.lower, side.upper], -_CURVED, _CURVED)
    places = np.linspace(first, last, 65)
    slopes = node.slope(places)
    return float(places[1 + np.abs(slopes[1:-1] - (slopes.min() + slopes.max()) / 2).argmin()])
