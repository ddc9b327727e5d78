"""Which neuron to cut a piece at. Any choice is sound."""

from collections.abc import Mapping

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import Affine, Gather, Graph, Hinge, Maximum, Scale, Smooth
from frontends.ir.smooth import FUNCTIONS
from verifier.engine.gradients import Pull, swept_back
from verifier.engine.ibp import slope_range
from verifier.engine.zonotopes import Twin

_CURVED = 32.0  # beyond it every smooth activation is all but straight


def most_to_blame(
    graph: Graph, arguments: Mapping[int, Twin], batch: int
) -> list[tuple[int, int, float] | None]:
    """For each piece, the step, entry and level of the activation whose open slope can move the outputs most.

    `arguments` has the argument of each step that is not affine. None where every activation is linear.
    """
    gains = _gains(graph, arguments, batch)
    cuts: list[tuple[int, int, float] | None] = [None] * batch
    worst = np.zeros(batch)
    for number, (value, difference) in arguments.items():
        node, box = graph.steps[number].node, value.bounds
        if not isinstance(node, Hinge | Smooth) or number + 1 not in gains:
            continue
        slopes = slope_range(node, box)
        blame = np.nan_to_num((slopes.upper - slopes.lower) * difference.bounds.magnitude * gains[number + 1])
        # Of equals the earliest is best, since a cut there is a true hyperplane.
        for row in np.flatnonzero(blame.max(axis=1) > 1.01 * worst):
            entry = int(blame[row].argmax())
            level = float(node.knot[entry]) if isinstance(node, Hinge) else _halfway(node, box[row, entry])
            if box.lower[row, entry] < level < box.upper[row, entry]:
                worst[row], cuts[row] = blame[row, entry], (number, entry, level)
    return cuts


def _gains(graph: Graph, arguments: Mapping[int, Twin], batch: int) -> dict[int, Array]:
    """About the most that each value can move the outputs, by the sizes of the weights and slopes.

    A second sweep keeps the weights' signs and gives each open slope a random size. It finds the values whose
    terms cancel, which move nothing.
    """
    sizes, rng = [graph.input_size, *(step.node.size for step in graph.steps)], np.random.default_rng(0)

    def pull(number: int, signed: bool) -> Pull:
        node, inputs = graph.steps[number].node, [sizes[source] for source in graph.steps[number].sources]
        if isinstance(node, Affine):
            operators = [op if signed else op.absolute for op in node.operators]
            return lambda gain: [op.transposed(gain, n) for op, n in zip(operators, inputs, strict=True)]
        factor = rng.uniform(0.5, 1, inputs[0]) if signed else np.ones(inputs[0])
        if isinstance(node, Maximum):
            return lambda gain: [Gather.of(node.groups).transposed(gain, inputs[0]) * factor]
        if isinstance(node, Scale):
            factor = node.factor
        elif isinstance(node, Hinge | Smooth):
            slopes = slope_range(node, arguments[number].value.bounds)
            factor = np.where(slopes.lower == slopes.upper, slopes.lower, slopes.magnitude * factor)
        return lambda gain: [gain * (factor if signed else np.abs(factor))]

    outputs = rng.uniform(0.9, 1, (batch, sizes[-1]))
    most, net = (
        swept_back(graph, [pull(n, signed) for n in range(len(graph.steps))], {len(graph.steps): outputs})
        for signed in (False, True)
    )
    return {number: gain * (np.abs(net[number]) > 1e-12 * gain) for number, gain in most.items()}


def _halfway(node: Smooth, side: Interval) -> float:
    """Where the slope is about halfway through its range."""
    first, last = np.clip([side.lower, side.upper], -_CURVED, _CURVED)
    places = np.linspace(first, last, 65)
    slopes = FUNCTIONS[node.function].slope(places)
    return float(places[1 + np.abs(slopes[1:-1] - (slopes.min() + slopes.max()) / 2).argmin()])
