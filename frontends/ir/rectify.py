"""Rewrites a graph, exactly, so that ReLU is its only piecewise-linear node. The result is called *rectified*."""

from typing import Any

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
    Linear,
    Maximum,
    Scale,
    Smooth,
    Softmax,
    Step,
)


def rectified(graph: Graph) -> Graph | None:
    """Return the same function built from Affine, Scale and ReLU nodes, or None if it is not piecewise linear."""
    return with_relus(graph) if graph.is_piecewise_linear else None


def with_relus(graph: Graph) -> Graph:
    """Return the same function with every Hinge and Maximum expressed by ReLUs. Smooth and Softmax nodes stay."""
    builder, shapes = Builder(graph.input_shape), {step.node: step.shape for step in graph.steps}

    def relu(source: int) -> int:
        return builder.add(Hinge.relu(builder.size(source)), source)

    def combination(bias: Array, *terms: tuple[Array, int]) -> int:
        kept = [term for term in terms if term[0].any()] or terms[:1]
        return builder.add(Affine(tuple(Diagonal(w) for w, _ in kept), bias), *(value for _, value in kept))

    def hinge(node: Hinge, source: int) -> int:
        if node.is_relu:
            return relu(source)
        # Start from the piece that holds 0, so that a far knot never enters a sum while its ReLU is off.
        upward = node.knot >= 0
        near, sign = np.where(upward, node.below, node.above), np.where(upward, 1.0, -1.0)
        bend = relu(combination(-sign * node.knot, (sign, source)))
        return combination(node.knot * (1 - near), (near, source), (node.above, bend), (-node.below, bend))

    def maximum(node: Maximum, source: int) -> int:
        """Express max pooling by ReLUs, taking in one window entry at a time with max(a, b) = a + relu(b - a)."""
        zero, one = np.zeros(node.size), np.ones(node.size)
        best = builder.add(Affine((Gather.of(node.groups[:, 0]),), zero), source, shape=shapes[node])
        for column in node.groups.T[1:]:
            excess = relu(builder.add(Affine((Gather.of(column), Diagonal(-one)), zero), source, best))
            best = combination(zero, (one, best), (one, excess))
        return best

    kept: dict[type, Any] = dict.fromkeys((Affine, Scale, Smooth, Softmax), builder.copying(graph))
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
