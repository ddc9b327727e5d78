"""Rewrites a graph, exactly, so that ReLU is its only piecewise-linear node. The result is called *rectified*."""

from math import prod
from typing import Any, get_args

import numpy as np

from frontends.ir import (
    INPUT,
    Affine,
    Array,
    Builder,
    Curved,
    Diagonal,
    Gather,
    Graph,
    Hinge,
    Linear,
    Maximum,
    Rounding,
    Scale,
    Shape,
    Step,
)

_MOST_MEMBERS = 16  # the bounds on a window take work as the square of this


def rectified(graph: Graph) -> Graph | None:
    """Return the same function built from Affine, Scale and ReLU nodes, or None if it is not piecewise linear."""
    return with_relus(graph) if graph.is_piecewise_linear else None


def with_relus(graph: Graph) -> Graph:
    """Return the same function with every Hinge and Maximum expressed by ReLUs. Curved nodes stay."""
    return _rewritten(graph, 0)


def with_windows(graph: Graph) -> Graph:
    """As `with_relus`, but a Maximum of small windows stays, and takes in a ReLU just before or after it.

    It then reads a tensor of its own, which stacks the first member of every window, then the second, and so on.
    """
    return _rewritten(graph, _MOST_MEMBERS)


def _rewritten(graph: Graph, most_members: int) -> Graph:
    builder, shapes = Builder(graph.input_shape), {step.node: step.shape for step in graph.steps}

    # For each maximum that stays, the value that it reads, and where.
    windows: dict[int, tuple[int, Array]] = {}

    def stacked(source: int, groups: Array, shape: Shape, *, with_zero: bool) -> int:
        members = np.pad(groups, ((0, 0), (0, int(with_zero))), constant_values=-1).T
        stack = 1, len(members) * prod(shape[:2]), *shape[2:]
        value = builder.add(
            Affine((Gather.of(members.ravel()),), np.zeros(members.size)), source, shape=stack
        )
        value = builder.add(Maximum(np.arange(members.size).reshape(members.shape).T), value, shape=shape)
        windows[value] = source, members.T
        return value

    def relu(source: int) -> int:
        return builder.add(Hinge.relu(builder.size(source)), source)

    def combination(bias: Array, *terms: tuple[Array, int]) -> int:
        kept = [term for term in terms if term[0].any()] or terms[:1]
        return builder.add(Affine(tuple(Diagonal(w) for w, _ in kept), bias), *(value for _, value in kept))

    def hinge(node: Hinge, source: int) -> int:
        if node.is_relu:
            if source in windows:
                return stacked(*windows[source], builder.shape(source), with_zero=True)
            return relu(source)
        # Start from the piece that holds 0, so that a far knot never enters a sum while its ReLU is off.
        upward = node.knot >= 0
        near, sign = np.where(upward, node.below, node.above), np.where(upward, 1.0, -1.0)
        bend = relu(combination(-sign * node.knot, (sign, source)))
        total = combination(node.knot * (1 - near), (near, source), (node.above, bend), (-node.below, bend))
        is_valley = (node.below <= 0).all() and (node.above >= 0).all()
        return builder.limited(total, node.knot.min() if is_valley else -np.inf, np.inf)

    def maximum(node: Maximum, source: int) -> int:
        """Express max pooling by ReLUs, taking in one window entry at a time with max(a, b) = a + relu(b - a)."""
        if node.groups.shape[1] <= most_members:
            match builder.steps[source - 1] if source != INPUT else None:
                case Step(Hinge(), (argument,)):
                    return stacked(argument, node.groups, shapes[node], with_zero=True)
            return stacked(source, node.groups, shapes[node], with_zero=False)
        zero, one = np.zeros(node.size), np.ones(node.size)
        best = builder.add(Affine((Gather.of(node.groups[:, 0]),), zero), source, shape=shapes[node])
        for column in node.groups.T[1:]:
            excess = relu(builder.add(Affine((Gather.of(column), Diagonal(-one)), zero), source, best))
            best = combination(zero, (one, best), (one, excess))
        return best

    kept: dict[type, Any] = dict.fromkeys(
        (Affine, Scale, Rounding, *get_args(Curved)), builder.copying(graph)
    )
    return builder.graph(graph.forward(INPUT, kept | {Hinge: hinge, Maximum: maximum}))


def as_maximum(graph: Graph, value: int) -> tuple[int, Linear, int] | None:
    """Recognise a maximum that `with_relus` rewrote as a + relu(L(x) - a), for a linear operator L.

    Return (a, L, x), with a and x as numbers of the graph's values, or None if value number `value` has another form.
    """

    def terms(number: int, weight: int) -> tuple[int, Linear, int] | None:
        """If graph value `number` is L(x) + weight * y for a linear operator L, return (x, L, y), else None."""
        match graph.steps[number - 1] if number != INPUT else None:
            case Step(Affine((first, Diagonal(weights)), bias), (x, y)):
                return (x, first, y) if (weights == weight).all() and not bias.any() else None
        return None

    if (total := terms(value, 1)) is None or total[2] == INPUT:
        return None
    (a, identity, _), relu = total, graph.steps[total[2] - 1]
    is_relu = isinstance(relu.node, Hinge) and relu.node.is_relu
    if not (is_relu and isinstance(identity, Diagonal) and (identity.weights == 1).all()):
        return None
    gap = terms(relu.sources[0], -1)
    return (a, gap[1], gap[0]) if gap is not None and gap[2] == a else None


def relu_count(graph: Graph) -> int:
    return sum(step.node.size for step in graph.steps if isinstance(step.node, Hinge))
