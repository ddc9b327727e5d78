"""Exact rewrites of the model's graph, so that the checker has few kinds of node to evaluate and bound."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any, get_args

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
    Node,
    Scale,
    Smooth,
    Softmax,
)
from frontends.ir.graph import EVALUATION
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

    return _rewritten(graph, builder, {Hinge: hinge, Maximum: maximum})


def with_plain_relus(graph: Graph) -> Graph:
    """Rewrites every other Hinge as its left piece, plus the change in slope times relu(x - knot)."""
    builder = Builder(graph.input_shape)

    def hinge(node: Hinge, source: int) -> int:
        if node.is_relu:
            return builder.add(node, source)
        shifted = builder.add(Affine((Diagonal(np.ones(node.size)),), -node.knot), source)
        bend = builder.add(Hinge.relu(node.size), shifted)
        slopes = tuple(map(Diagonal, (node.below, node.above, -node.below)))
        return builder.add(Affine(slopes, node.knot * (1 - node.below)), source, bend, bend)

    return _rewritten(graph, builder, {Hinge: hinge})


def without_softmax(graph: Graph, typical: Array) -> Graph:
    """Rewrites softmax(x) as exp(d - log(sum(exp(d)))), where d is x less any one number for each group.

    That number is the mean of x, weighted by the softmax at the input `typical`. Near there the sum is then constant to
    first order, so its logarithm is bounded closely.
    """
    steps = {step.node: step for step in graph.steps if isinstance(step.node, Softmax)}
    if not steps:
        return graph
    builder, values = Builder(graph.input_shape), list(graph.values(typical[None], EVALUATION))

    def softmax(node: Softmax, source: int) -> int:
        groups, zero = np.arange(node.size).reshape(-1, node.width), np.zeros(node.size)
        shares = np.nan_to_num(Softmax(node.size, node.width)(values[steps[node].sources[0]]))
        each = Diagonal(np.ones(node.size)), Gather.of(groups.ravel() // node.width).map(np.negative)
        means = builder.add(Affine((Gather(shares[0, groups], groups),), zero[: len(groups)]), source)
        gaps = builder.add(Affine(each, zero), source, means)
        powers = builder.add(Smooth("exp", node.size), gaps)
        total = builder.add(Affine((Gather.of(groups),), zero[: len(groups)]), powers)
        logs = builder.add(Affine(each, zero), gaps, builder.add(Smooth("log", len(groups)), total))
        logs = builder.limited(logs, -np.inf, 0)
        return logs if node.log else builder.add(Smooth("exp", node.size), logs)

    return _rewritten(graph, builder, {Softmax: softmax})


def _rewritten(graph: Graph, builder: Builder, rules: dict[type, Any]) -> Graph:
    return builder.graph(graph.forward(INPUT, dict.fromkeys(get_args(Node), builder.add) | rules))


def fed(graph: Graph, reads: Array, size: int) -> Graph:
    """Returns the graph on a longer or reordered input, of which its own input i is entry `reads[i]`."""
    if np.array_equal(reads, range(size)):
        return graph
    builder = Builder((size,))
    start = builder.add(Affine((Gather.of(reads),), np.zeros(len(reads))), INPUT, shape=graph.input_shape)
    return builder.graph(graph.forward(start, dict.fromkeys(get_args(Node), builder.copying(graph))))


def side_by_side(graphs: Sequence[Graph]) -> Graph:
    """Returns the product of graphs that take the same input. Its outputs are those of each in turn."""
    builder, starts = Builder(graphs[0].input_shape), np.cumsum([0, *(each.output_size for each in graphs)])
    ends = [each.forward(INPUT, dict.fromkeys(get_args(Node), builder.copying(each))) for each in graphs]
    places = np.arange(starts[-1]) - starts[:, None]
    picks = tuple(Gather.of(np.where(places[n + 1] < 0, places[n], -1)) for n in range(len(graphs)))
    return builder.graph(builder.add(Affine(picks, np.zeros(starts[-1])), *ends))


def are_equal(first: Any, second: Any) -> bool:
    """Whether two graphs, or parts of them, differ in nothing but the names of their steps."""
    if type(first) is not type(second):
        return False
    if is_dataclass(first):
        names = [field.name for field in fields(first) if field.name != "name"]
        return all(are_equal(getattr(first, name), getattr(second, name)) for name in names)
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(are_equal, first, second))
    return bool(np.array_equal(first, second))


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
