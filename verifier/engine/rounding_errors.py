"""Bounds the rounding error of evaluating a graph in float64: for one batch, or in advance for a whole box."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.rounding import TINY, Array, down, gamma, padded, up
from frontends.ir import (
    Affine,
    Forest,
    Graph,
    Hinge,
    Maximum,
    Node,
    Product,
    Rounding,
    Scale,
    Smooth,
    Softmax,
    Staircase,
)
from frontends.ir.smooth import ALLOWANCE
from verifier.engine.elementwise import slope_range
from verifier.engine.forests import reached
from verifier.engine.ibp import VALUES


class Computed(NamedTuple):
    """A batch of computed values, and for each column a bound on its rounding error: inf or NaN after an overflow."""

    values: Array
    error: Array

    @property
    def size(self) -> Array:
        largest: Array = np.maximum(self.values.max(axis=0), -self.values.min(axis=0))
        return largest[None]

    @property
    def hull(self) -> Interval:
        """For each column, an interval that holds every computed and every true value."""
        return Interval.outward(self.values.min(axis=0) - self.error, self.values.max(axis=0) + self.error)


def with_error(graph: Graph, batch: Array) -> Computed:
    def rule(node: Node, *sources: Computed) -> Computed:
        values = node(*(source.values for source in sources))
        return Computed(values, _ERRORS[type(node)](node, Computed(values, sources[0].error), *sources))

    starts = (Computed(batch[some], np.zeros((1, graph.input_size))) for some in graph.blocks(len(batch)))
    rules = dict.fromkeys(_ERRORS, rule)
    with np.errstate(all="ignore"):
        values, errors = zip(*(graph.forward(start, rules) for start in starts), strict=True)
    return Computed(np.concatenate(values), np.max(errors, axis=0))


def error_on(graph: Graph, box: Interval) -> Array:
    """Bound the rounding error of each output for all inputs in the box, using IBP for the sizes of the values."""

    def rule(node: Node, *sources: Computed) -> Computed:
        exact = VALUES[type(node)](node, *(Interval(each.values[:1], each.values[1:]) for each in sources))
        ends = np.vstack([exact.lower, exact.upper])
        error = errors[type(node)](node, Computed(2 * ends, sources[0].error), *sources)
        return Computed(np.vstack([down(exact.lower - error), up(exact.upper + error)]), error)

    errors: dict[type, Callable[..., Array]] = {
        **_ERRORS,
        Staircase: _staircase_anywhere,
        Forest: _forest_anywhere,
    }
    start = Computed(np.array([box.lower, box.upper]), np.zeros((1, graph.input_size)))
    with np.errstate(all="ignore"):
        return graph.forward(start, dict.fromkeys(_ERRORS, rule)).error


def _affine(node: Affine, _: Computed, *sources: Computed) -> Array:
    # Summed at full size before the slack is applied, so that this overflows whenever a partial sum can.
    slack = gamma(node.fan_in)
    size = np.abs(node.bias)[None]
    for operator, source in zip(node.operators, sources, strict=True):
        size += operator.absolute(source.size + source.error / slack)
    error = padded(size, node.fan_in + 4) * slack + TINY
    # A copy is exact, unless a weight of 0 meets a value that has overflowed.
    if np.isfinite(error).all():
        for (outputs, entries, _signs), source in zip(node.copies, sources, strict=False):
            error[:, outputs] = source.error[:, entries]
        error[:, node.constants] = 0
    return error


def _scale(node: Scale, _: Computed, source: Computed) -> Array:
    size = source.size
    return padded((source.error + gamma(5) * size) * np.abs(node.factor) + TINY * (size + source.error), 8)


def _hinge(node: Hinge, _: Computed, source: Computed) -> Array:
    if node.is_relu:  # exact, and where it is off in every row it passes no error on
        return np.where(source.values.max(axis=0) < -source.error, 0.0, source.error)
    steepest = np.maximum(np.abs(node.below), np.abs(node.above))
    return padded(steepest * (source.error + gamma(1) * source.size), 2)


def _smooth(node: Smooth, result: Computed, source: Computed) -> Array:
    own = ALLOWANCE * (node.definition.scale + result.size)
    return padded(slope_range(node, source.hull).magnitude * source.error + own, 2)


def _staircase(node: Staircase, _: Computed, source: Computed) -> Array:
    """The result is exact unless a jump lies within the error of some row."""
    spans = node(up(source.values + source.error)) - node(down(source.values - source.error))
    return np.where(source.error == 0, 0.0, padded(spans.max(axis=0), 1))


def _staircase_anywhere(node: Staircase, _: Computed, source: Computed) -> Array:
    """The same for every value between the two rows of `source`."""
    lower, upper = source.values
    return np.where(
        source.error == 0, 0.0, padded(np.minimum(node(upper) - node(lower), source.error + 1), 2)
    )


def _forest(node: Forest, _: Computed, source: Computed) -> Array:
    """The result is exact unless a threshold lies within the error of some row."""
    if not source.error.any():
        return np.zeros((1, node.size))
    around = Interval.around(source.values, source.error).where(
        source.error != 0, Interval.point(source.values)
    )
    values = reached(node, around).values
    spans = (values.upper - values.lower).max(axis=0, keepdims=True)
    return np.where(spans == 0, 0.0, padded(spans, 1))


def _forest_anywhere(node: Forest, result: Computed, source: Computed) -> Array:
    """The same for every value between the two rows of `source`."""
    return np.where(node.spread(source.error != 0) == 0, 0.0, padded(2 * result.size, 1))


def _product(node: Product, _: Computed, left: Computed, right: Computed) -> Array:
    # Summed at full size before the slack is applied, so that this overflows whenever a partial sum can.
    inherited = node(left.error, right.size + right.error) + node(left.size, right.error)
    return padded(inherited + gamma(node.inner) * node(left.size, right.size), 3 * node.inner + 4)


def _softmax(node: Softmax, result: Computed, source: Computed) -> Array:
    """Bound a softmax's or log-softmax's rounding error. Either moves by at most twice its largest input error."""
    inherited = 2 * np.repeat(source.error.reshape(-1, node.width).max(axis=1), node.width)
    return padded(inherited + (ALLOWANCE + gamma(2 * node.width)) * (1 + result.size), 2)


def _rounding(node: Rounding, _: Computed, source: Computed, *operands: Computed) -> Array:
    """Here the error is the distance to the result of any execution."""
    return padded(source.error + node.radius(*(up(each.size + each.error) for each in operands)), 2)


_ERRORS: dict[type, Callable[..., Array]] = {
    Affine: _affine,
    Scale: _scale,
    Hinge: _hinge,
    Maximum: lambda node, _, source: node(source.error),
    Smooth: _smooth,
    Staircase: _staircase,
    Forest: _forest,
    Product: _product,
    Softmax: _softmax,
    Rounding: _rounding,
}
"""The error bound for each type of node, from the node, its result (for the sizes alone) and its sources."""
