"""Evaluates the model at many points, each value with a bound on its error. Overflow ends in an error of NaN or inf."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from frontends.ir import (
    Affine,
    Array,
    Forest,
    Graph,
    Hinge,
    Maximum,
    Product,
    Scale,
    Smooth,
    Softmax,
    Staircase,
)
from frontends.ir.smooth import ALLOWANCE
from verifier.checker import forests
from verifier.checker.graphs import as_affine
from verifier.checker.rounding import TINY, above, gamma

Ends = tuple[Array, Array]
"""Lower and upper bounds. Where a function may be undefined, at least one of them is not finite."""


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

    @property
    def ends(self) -> Ends:
        """The lower and upper bounds, which are the value itself where it has no error."""
        is_exact = self.error == 0
        return np.where(is_exact, self.value, self.lower), np.where(is_exact, self.value, self.upper)


def evaluate(graph: Graph, points: Near) -> Near:
    return graph.forward(points, _RULES)


def centred(lower: Array, upper: Array) -> Near:
    middle = lower / 2 + upper / 2
    return Near(middle, above(np.maximum(upper - middle, middle - lower)))


def value_range(node: Smooth | Staircase, lower: Array, upper: Array) -> Ends:
    if isinstance(node, Staircase):
        return node(lower), node(upper)
    function = node.definition
    least, most = _extremes(
        function.value, function.scale, lower, upper, *function.within(function.turns, lower, upper)
    )
    return np.maximum(least, 0) if function.is_nonnegative else least, most


def slope_range(node: Smooth | Staircase, lower: Array, upper: Array) -> Ends:
    """Encloses the slope of every chord within each interval. Across a jump it has no upper bound."""
    if isinstance(node, Staircase):
        return np.zeros(lower.shape), np.where(node(upper) - node(lower) == 0, 0, np.inf)
    function = node.definition
    return _extremes(
        function.slope, function.scale, lower, upper, *function.within(function.slope_turns, lower, upper)
    )


def _extremes(function: Callable[[Array], Array], scale: float, *places: Array) -> Ends:
    """Bounds a function by its values at the ends and turning points. A pole is one of them, and its NaN spreads.

    Half of the margin is for the function's own error. The other half leaves room for a few more roundings.
    """
    values = function(np.array(places))
    least, most = values.min(axis=0), values.max(axis=0)
    return least - 2 * ALLOWANCE * (scale + np.abs(least)), most + 2 * ALLOWANCE * (scale + np.abs(most))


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


def _affine_or_copy(node: Affine, *sources: Near) -> Near:
    """A copy adds no error. That matters where a whole number meets a tree's threshold that equals it."""
    found = affine(node, *sources)
    found.error[:, node.constants] = 0
    for (outputs, entries, _), source in zip(node.copies, sources, strict=False):
        found.error[:, outputs] = source.error[:, entries]
    return Near(found.value, np.where(np.isfinite(found.value), found.error, np.nan))


def _forest(node: Forest, source: Near) -> Near:
    least, most, _ = forests.reached(node, *source.ends)
    return Near(least, (most - least) * (1 + gamma(0)))


def _hinge(node: Hinge, source: Near) -> Near:
    """Evaluates a ReLU-like node. The input's error is multiplied by the steepest slope within that error's range."""
    if node.is_relu:
        return Near(node(source.value), source.error * (source.value >= -source.error))
    below = np.abs(node.below) * ~(source.value - source.error > node.knot)
    beyond = np.abs(node.above) * ~(source.value + source.error < node.knot)
    value = node(source.value)
    return Near(value, above(np.maximum(below, beyond) * source.error + gamma(0) * np.abs(value)))


def _curve(node: Smooth | Staircase, source: Near) -> Near:
    (least, most), value = value_range(node, *source.ends), node(source.value)
    return Near(value, np.maximum(most - value, value - least) * (1 + gamma(0)))


def _product(node: Product, left: Near, right: Near) -> Near:
    """With the errors e and f, (a + e) (b + f) - a b is a f + e (b + f). Rounding adds a share of |a| |b|."""
    a, b, share = np.abs(left.value), np.abs(right.value), gamma(node.inner)
    sizes = node(a, right.error / share + b) + node(left.error / share, b + right.error)
    return Near(node(left.value, right.value), share * above(sizes, node.inner))


_RULES: dict[type, Callable[..., Near]] = {
    Affine: _affine_or_copy,
    Scale: lambda node, source: affine(as_affine(node), source),
    Hinge: _hinge,
    Maximum: lambda node, source: Near(node(source.value), node(source.error)),
    Smooth: _curve,
    Staircase: _curve,
    Product: _product,
    Softmax: softmax,
    Forest: _forest,
}
