"""The interval domain's rules: for each node, the range of its values and of its slopes on a batch of boxes."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from domains.interval import Interval
from domains.rounding import TINY, Array, gamma
from frontends.ir import Affine, Graph, Hinge, Maximum, Scale, Smooth, Softmax
from frontends.ir.smooth import ALLOWANCE, FUNCTIONS


def enclose(graph: Graph, boxes: Interval) -> Interval:
    """The range of the outputs on each box."""
    parts = [graph.interpret(boxes[some], VALUES) for some in graph.blocks(len(boxes))]
    return Interval(
        np.concatenate([part.lower for part in parts]), np.concatenate([part.upper for part in parts])
    )


def slope_range(node: Scale | Hinge | Smooth, box: Interval) -> Interval:
    """For each entry, the range of (f(b) - f(a)) / (b - a) over a and b in the box."""
    if isinstance(node, Scale):
        return Interval.around(node.factor, gamma(4) * np.abs(node.factor) + TINY)
    if isinstance(node, Smooth):
        function = FUNCTIONS[node.function]
        return box.through(function.slope, function.slope_turns, ALLOWANCE)
    first = np.where(box.lower < node.knot, node.below, node.above)
    last = np.where(box.upper > node.knot, node.above, first)
    return Interval(np.minimum(first, last), np.maximum(first, last))


def probabilities(width: int, box: Interval) -> Interval:
    """The range of the softmax over each stretch of `width` entries."""
    return _log_odds(width, box).through(FUNCTIONS["sigmoid"].value, (), ALLOWANCE).meet(_UNIT)


_UNIT = Interval(np.array(0.0), np.array(1.0))


def _affine(node: Affine, *boxes: Interval) -> Interval:
    images = (box.image(operator) for operator, box in zip(node.operators, boxes, strict=True))
    return reduce(Interval.__add__, images, Interval.point(node.bias))


def _hinge(node: Hinge, box: Interval) -> Interval:
    def piece(slope: Array, part: Interval) -> Interval:
        intercept = node.knot * (1 - slope)
        line = part * Interval.point(slope)
        return line.where(intercept == 0, Interval.point(intercept))  # an intercept comes only with slope 0

    below = piece(node.below, box.rearranged(lambda end: np.minimum(end, node.knot)))
    above = piece(node.above, box.rearranged(lambda end: np.maximum(end, node.knot)))
    return below.where(box.upper <= node.knot, above.where(box.lower >= node.knot, below.join(above)))


def _smooth(node: Smooth, box: Interval) -> Interval:
    function = FUNCTIONS[node.function]
    return box.through(function.value, function.turns, ALLOWANCE)


def _softmax(node: Softmax, box: Interval) -> Interval:
    if not node.log:
        return probabilities(node.width, box)
    return -(-_log_odds(node.width, box)).through(FUNCTIONS["softplus"].value, (), ALLOWANCE)


def _log_odds(width: int, box: Interval) -> Interval:
    """The range of x[i] - log(sum of exp(x[j]) over the other j), whose sigmoid is the softmax."""

    def others(values: Array) -> Array:
        groups = np.pad(values.reshape(-1, width), ((0, 0), (1, 1)), constant_values=-np.inf)
        before = np.logaddexp.accumulate(groups[:, :-2], axis=1)
        after = np.logaddexp.accumulate(groups[:, :1:-1], axis=1)[:, ::-1]
        total: Array = np.logaddexp(before, after)
        return total.reshape(values.shape)

    # Each of the `width` steps errs by a few roundings of 1 + |result|, and none is amplified by a later one.
    return box - box.through(others, (), gamma(16 * width))


VALUES: dict[type, Callable[..., Interval]] = {
    Affine: _affine,
    Scale: lambda node, box: box * slope_range(node, box),
    Hinge: _hinge,
    Maximum: lambda node, box: box.rearranged(node),
    Smooth: _smooth,
    Softmax: _softmax,
}
