"""Interval bound propagation (IBP): the range of each node's value on a batch of boxes."""

from functools import reduce

import numpy as np

from domains.interval import Interval
from domains.rounding import TINY, Array, gamma
from frontends.ir import (
    Affine,
    Chord,
    Forest,
    Graph,
    Hinge,
    Maximum,
    Product,
    Rounding,
    Rules,
    Scale,
    Smooth,
    Softmax,
    Staircase,
)
from frontends.ir.smooth import ALLOWANCE, FUNCTIONS
from verifier.engine.elementwise import chord_range, image
from verifier.engine.forests import reached


def enclose(graph: Graph, boxes: Interval) -> Interval:
    """Bound the outputs on each box by interval bound propagation."""
    parts = [graph.forward(boxes[some], VALUES) for some in graph.blocks(len(boxes))]
    return Interval(np.concatenate([p.lower for p in parts]), np.concatenate([p.upper for p in parts]))


def factor_range(node: Scale) -> Interval:
    return Interval.around(node.factor, gamma(4) * np.abs(node.factor) + TINY)


def probabilities(width: int, box: Interval) -> Interval:
    """Bound the softmax over each consecutive group of `width` entries."""
    return _log_odds(width, box).through(FUNCTIONS["sigmoid"].value, (), ALLOWANCE).meet(_UNIT)


def product_range(node: Product, left: Interval, right: Interval) -> Interval:
    """Bound a product of two tensors. A term is bounded exactly, unless it is in a sum and both factors span 0."""
    if node.size == node.blocks and node.inner == 1:
        return left * right
    with np.errstate(all="ignore"):
        (a, a_reach), (b, b_reach) = left.centred(), right.centred()
        a_part, b_part = a.clip(-a_reach, a_reach), b.clip(-b_reach, b_reach)
        # Each term's farthest end has the sign of a b, and the magnitude (|a| + a_reach) (|b| + b_reach).
        farthest = node(np.abs(a) + a_reach, np.abs(b) + b_reach)
        radius = farthest - node(np.abs(a), np.abs(b)) - node(np.abs(a_part), np.abs(b_part))
        error = 4 * gamma(node.inner + 4) * farthest + TINY
        return Interval.around(node(a, b) + node(a_part, b_part), radius + error)


_UNIT = Interval(np.array(0.0), np.array(1.0))


def _affine(node: Affine, *boxes: Interval) -> Interval:
    images = (box.image(operator) for operator, box in zip(node.operators, boxes, strict=True))
    found = reduce(Interval.__add__, images, Interval.point(node.bias))
    for (outputs, entries, signs), box in zip(node.copies, boxes, strict=False):
        ends = signs * box.lower[:, entries], signs * box.upper[:, entries]
        found.lower[:, outputs], found.upper[:, outputs] = np.minimum(*ends), np.maximum(*ends)
    found.lower[:, node.constants] = found.upper[:, node.constants] = node.bias[node.constants]
    return found


def _rounding(node: Rounding, box: Interval, *operands: Interval) -> Interval:
    radius = node.radius(*(each.magnitude for each in operands))
    return box + Interval(-radius, radius)


def _softmax(node: Softmax, box: Interval) -> Interval:
    if not node.log:
        return probabilities(node.width, box)
    return -(-_log_odds(node.width, box)).through(FUNCTIONS["softplus"].value, (), ALLOWANCE)


def _log_odds(width: int, box: Interval) -> Interval:
    """Bound the log-odds of each softmax output: x[i] - log(sum of exp(x[j]) over the other j in its group)."""

    def others(values: Array) -> Array:
        groups = np.pad(values.reshape(-1, width), ((0, 0), (1, 1)), constant_values=-np.inf)
        before = np.logaddexp.accumulate(groups[:, :-2], axis=1)
        after = np.logaddexp.accumulate(groups[:, :1:-1], axis=1)[:, ::-1]
        total: Array = np.logaddexp(before, after)
        return total.reshape(values.shape)

    # Each of the `width` steps errs by a few roundings of 1 + |result|, and none is amplified by a later one.
    return box - box.through(others, (), gamma(16 * width))


VALUES: Rules[Interval] = {
    Affine: _affine,
    Scale: lambda node, box: box * factor_range(node),
    Hinge: image,
    Maximum: lambda node, box: box.rearranged(node),
    Smooth: image,
    Staircase: image,
    Forest: lambda node, box: reached(node, box).values,
    Chord: chord_range,
    Product: product_range,
    Softmax: _softmax,
    Rounding: _rounding,
}
