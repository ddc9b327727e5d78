"""Which neuron to cut a piece at. Any choice is sound."""

from collections.abc import Mapping

import numpy as np

from domains.interval import Interval
from frontends.ir import Affine, Graph, Hinge, Maximum, Scale, Smooth
from frontends.ir.linear import scattered
from frontends.ir.smooth import FUNCTIONS
from verifier.robustness.forward import Twin
from verifier.robustness.intervals import slope_range
from verifier.robustness.rare.gradients import Pull, swept_back

_CURVED = 32.0  # beyond it every smooth activation is all but straight


def most_to_blame(
    graph: Graph, arguments: Mapping[int, Twin], batch: int
) -> list[tuple[int, int, float] | None]:
    """For each piece, the step, entry and level of the activation whose open slope can move the outputs most.

    `arguments` has the argument of each step that is not affine. None where every activation is linear.
    """
    sizes = [graph.input_size, *(step.node.size for step in graph.steps)]

    def pull(number: int) -> Pull:
        node, inputs = graph.steps[number].node, [sizes[source] for source in graph.steps[number].sources]
        if isinstance(node, Affine):
            return lambda gain: [
                op.absolute.transposed(gain, n) for op, n in zip(node.operators, inputs, strict=True)
            ]
        if isinstance(node, Maximum):
            return lambda gain: [
                scattered(gain[:, :, None].repeat(node.groups.shape[1], 2), node.groups, inputs[0])
            ]
        if isinstance(node, Hinge | Smooth):
            return lambda gain: [gain * slope_range(node, arguments[number].value.bounds).magnitude]
        return lambda gain: [np.abs(node(gain)) if isinstance(node, Scale) else gain]

    gains = swept_back(
        graph, [pull(number) for number in range(len(graph.steps))], np.ones((batch, sizes[-1]))
    )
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


def _halfway(node: Smooth, side: Interval) -> float:
    """Where the slope is about halfway through its range."""
    places = np.linspace(*np.clip([side.lower, side.upper], -_CURVED, _CURVED), 65)
    slopes = FUNCTIONS[node.function].slope(places)
    return float(places[1 + np.abs(slopes[1:-1] - (slopes.min() + slopes.max()) / 2).argmin()])
