"""Interval bounds on a node's result, for a batch of ranges of its sources. A bound that is NaN proves nothing."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from frontends.ir import (
    Affine,
    Array,
    Forest,
    Hinge,
    Maximum,
    Product,
    Scale,
    Smooth,
    Softmax,
    Staircase,
    Step,
)
from frontends.ir.smooth import ALLOWANCE
from verifier.checker import forests, points
from verifier.checker.graphs import as_affine
from verifier.checker.points import Ends, centred
from verifier.checker.rounding import TINY, above, gamma


def image(step: Step, *sources: Ends) -> Ends:
    lower, upper = _RULES[type(step.node)](step.node, *sources)
    return np.maximum(lower, step.limits[0]), np.minimum(upper, step.limits[1])


def meet(first: Ends, second: Ends) -> Ends:
    return np.fmax(first[0], second[0]), np.fmin(first[1], second[1])


def softmax_range(node: Softmax, source: Ends) -> Ends:
    """Bounds each output: it is least where its own argument is least, and all the others are greatest."""

    def logarithm(side: int) -> Array:
        own, others = source[side > 0].reshape(-1, node.width, 1), source[side < 0].reshape(-1, 1, node.width)
        gaps = np.where(np.eye(node.width, dtype=bool), 0.0, others - own)
        value = -np.logaddexp.reduce(gaps, axis=2).reshape(source[0].shape)
        return np.asarray(value + side * ALLOWANCE * node.width * (1 + np.abs(value)))

    low, high = logarithm(-1), logarithm(1)
    return (low, high) if node.log else (np.exp(low) - TINY, np.exp(high) + TINY)


def _affine(node: Affine, *sources: Ends) -> Ends:
    found = points.affine(node, *(centred(*each) for each in sources))
    # Rounding must not take a sum of squares below 0, where its root would be undefined.
    rises = _are_nonnegative(*sources) & all((operator.weights >= 0).all() for operator in node.operators)
    return np.maximum(found.lower, np.where(rises, node.bias, -np.inf)), found.upper


def _affine_or_copy(node: Affine, *sources: Ends) -> Ends:
    """A copy keeps its source's exact range."""
    lower, upper = _affine(node, *sources)
    lower[:, node.constants] = upper[:, node.constants] = node.bias[node.constants]
    for (outputs, entries, signs), source in zip(node.copies, sources, strict=False):
        low, high = (end[:, entries] for end in source)
        lower[:, outputs], upper[:, outputs] = np.where(signs > 0, [low, high], [-high, -low])
    return lower, upper


def _are_nonnegative(*sources: Ends) -> Array:
    """Returns a column that marks the rows in which no entry of any source can be below 0."""
    return np.asarray(np.all([(lower >= 0).all(axis=1) for lower, _ in sources], axis=0))[:, None]


def _hinge(node: Hinge, source: Ends) -> Ends:
    heights = node(np.array([source[0], node.knot.clip(*source), source[1]]))
    # A product with a slope of 0, 1 or -1 is exact.
    is_exact = np.isin([node.below, node.above], (-1, 0, 1)).all(axis=0)
    margin = np.where(is_exact, 0, gamma(0) * np.abs(heights) + TINY)
    return (heights - margin).min(axis=0), (heights + margin).max(axis=0)


def _product(node: Product, left: Ends, right: Ends) -> Ends:
    """Each term of a matrix product is least and greatest at corners of its two factors' ranges."""
    first = [end.reshape(-1, node.blocks, node.rows, node.inner, 1) for end in left]
    second = [end.reshape(-1, node.blocks, 1, node.inner, node.columns) for end in right]
    lower, upper = np.zeros((2, len(left[0]), node.size))
    for term in range(node.inner):
        corners = [(a[:, :, :, term] * b[:, :, :, term]).reshape(lower.shape) for a in first for b in second]
        lower += reduce(np.minimum, corners)
        upper += reduce(np.maximum, corners)
    sizes = node(*(np.maximum(-low, high) for low, high in (left, right)))
    margin = above(gamma(node.inner) * sizes)
    return np.maximum(lower - margin, np.where(_are_nonnegative(left, right), 0, -np.inf)), upper + margin


_RULES: dict[type, Callable[..., Ends]] = {
    Affine: _affine_or_copy,
    Scale: lambda node, source: _affine(as_affine(node), source),
    Hinge: _hinge,
    Maximum: lambda node, source: (node(source[0]), node(source[1])),
    Smooth: lambda node, source: points.value_range(node, *source),
    Staircase: lambda node, source: points.value_range(node, *source),
    Product: _product,
    Softmax: softmax_range,
    Forest: lambda node, source: forests.reached(node, *source)[:2],
}
