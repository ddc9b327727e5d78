"""Evaluates the model at many points, each value with a bound on its error. Overflow ends in an error of NaN or inf."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from frontends.ir import Affine, Array, Graph, Hinge, Maximum, Scale, Smooth, Softmax
from frontends.ir.smooth import ALLOWANCE
from verifier.checker.graphs import as_affine
from verifier.checker.rounding import TINY, above, gamma


class Near(NamedTuple):
    """Computed values with bounds on their error: the true ones are within `error` of `value`."""

    value: Array
    error: Array

    @property
    def lower(self) -> Array:
        bound: Array = np.nextafter(self.value - self.error, -np.inf)
        return bound

    @property
    def upper(self) -> Array:
        bound: Array = np.nextafter(self.value + self.error, np.inf)
        return bound


def evaluate(graph: Graph, points: Near) -> Near:
    return graph.forward(points, _RULES)


def slope_range(node: Smooth, lower: Array, upper: Array) -> Near:
    """Encloses the activation's derivative on each interval, from its values at the ends and its turning points."""
    function = node.definition
    turns = function.within(function.slope_turns, lower, upper)
    slopes = function.slope(np.array([lower, upper, *turns]))
    least, most = slopes.min(axis=0), slopes.max(axis=0)
    return Near((least + most) / 2, (most - least) / 2 + 2 * ALLOWANCE * (1 + np.abs(slopes).max(axis=0)))


def softmax(node: Softmax, source: Near) -> Near:
    """Evaluates softmax with an error bound: if no argument moves by over e, no log-probability moves by over 2 e."""
    moved = group_maxima(node, 2 * source.error + ALLOWANCE * (node.width + np.abs(source.value)))
    value = node(source.value)
    return Near(value, above(moved if node.log else np.minimum((value + TINY) * np.expm1(moved), 1)))


def group_maxima(node: Softmax, values: Array) -> Array:
    """Replaces each entry by the largest in its softmax group."""
    return np.repeat(values.reshape(-1, node.width).max(axis=1), node.width).reshape(values.shape)


def affine(node: Affine, *sources: Near) -> Near:
    """Evaluates an affine node with a bound on its error. If any partial sum overflows, so does the bound."""
    share, sizes = gamma(node.fan_in), np.abs(node.bias)
    for operator, source in zip(node.operators, sources, strict=True):
        sizes = sizes + operator.absolute(source.error / share + np.abs(source.value))
    return Near(node(*(source.value for source in sources)), share * above(sizes, node.fan_in))


def _hinge(node: Hinge, source: Near) -> Near:
    """Evaluates a ReLU-like node. The input's error is multiplied by the steepest slope within that error's range."""
    if node.is_relu:
        return Near(node(source.value), source.error * (source.value >= -source.error))
    below = np.abs(node.below) * ~(source.value - source.error > node.knot)
    beyond = np.abs(node.above) * ~(source.value + source.error < node.knot)
    value = node(source.value)
    return Near(value, above(np.maximum(below, beyond) * source.error + gamma(0) * np.abs(value)))


def _smooth(node: Smooth, source: Near) -> Near:
    slope, value = slope_range(node, source.lower, source.upper), node(source.value)
    steepest = np.abs(slope.value) + slope.error
    return Near(value, above(steepest * source.error + 2 * ALLOWANCE * (1 + np.abs(value))))


_RULES: dict[type, Callable[..., Near]] = {
    Affine: affine,
    Scale: lambda node, source: affine(as_affine(node), source),
    Hinge: _hinge,
    Maximum: lambda node, source: Near(node(source.value), node(source.error)),
    Smooth: _smooth,
    Softmax: softmax,
}
