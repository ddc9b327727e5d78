"""Exact rewrites of the model's graph, so that the checker has few kinds of node to evaluate and bound."""

import numpy as np

from frontends.ir import (
    INPUT,
    Affine,
    Array,
    Builder,
    Diagonal,
    Gather,
    Graph,
    Hinge,
    Maximum,
    Scale,
    Smooth,
    Softmax,
)
from verifier.checker.outcomes import UndecidedError

SMALLEST_FACTOR = 1e-150


def without_maxima(graph: Graph) -> Graph:
    """Rewrites every Maximum node with ReLUs, by max(a, b) = a + relu(b - a)."""
    return with_pools(graph, 0)


def with_pools(graph: Graph, most_members: int = 16) -> Graph:
    """As `without_maxima`, but keeps small windows. Each gets a copy of its members, and 0 for a ReLU next to it."""
    builder = Builder(graph.input_shape)
    pooled: dict[int, tuple[int, Array]] = {}
    rectified: dict[int, int] = {}

    def pool(source: int, groups: Array, zeros: int) -> int:
        members = np.hstack([groups, np.full((len(groups), zeros), -1)])
        copies = builder.add(Affine((Gather.of(members.ravel()),), np.zeros(members.size)), source)
        value = builder.add(Maximum(np.arange(members.size).reshape(members.shape)), copies)
        pooled[value] = source, members
        return value

    def hinge(node: Hinge, source: int) -> int:
        if node.is_relu and source in pooled:
            return pool(*pooled[source], 1)
        value = builder.add(node, source)
        rectified.update({value: source} if node.is_relu else {})
        return value

    def maximum(node: Maximum, source: int) -> int:
        if node.groups.shape[1] <= most_members:
            return pool(rectified.get(source, source), node.groups, int(source in rectified))
        zero, one = np.zeros(node.size), Diagonal(np.ones(node.size))
        best = builder.add(Affine((Gather.of(node.groups[:, 0]),), zero), source)
        for column in node.groups.T[1:]:
            excess = builder.add(Affine((Gather.of(column), one.map(np.negative)), zero), source, best)
            best = builder.add(Affine((one, one), zero), best, builder.add(Hinge.relu(node.size), excess))
        return best

    kept = dict.fromkeys((Affine, Scale, Smooth, Softmax), builder.add)
    return builder.graph(graph.forward(INPUT, {**kept, Hinge: hinge, Maximum: maximum}))


def without_last(graph: Graph) -> Graph:
    return graph.up_to(graph.steps[-1].sources[0])


def as_affine(node: Scale) -> Affine:
    """Converts a Scale node to an Affine one. Each weight is rounded at most four times, which `gamma` allows for."""
    parts: Array = np.abs([node.factor, node.denominator])[:, node.numerator != 0]
    if not ((parts >= SMALLEST_FACTOR) & (parts <= 1 / SMALLEST_FACTOR)).all():
        raise UndecidedError(
            "The model scales by a factor too near the ends of float64 to bound its rounding."
        )
    return Affine((Diagonal(node.factor),), np.zeros(node.size))
