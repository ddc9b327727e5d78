"""A piecewise-linear model in rational numbers: at points, and as an affine map on each of its linear regions.

A *form* is a constant and a coefficient for each input.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import inf
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from frontends.ir import Affine, Array, Diagonal, Graph, Hinge, Scale, Step
from verifier.checker.rounding import rational

_MOST_OPERATIONS = 2_000_000

Box = tuple[Array, Array]
"""Lower ends and upper ends, in floats that may be infinite."""


class Row(NamedTuple):
    """The inputs at which the form is at least 0, or above 0 if `strict`."""

    form: Array
    strict: bool


class Case(NamedTuple):
    """The inputs of a box at which the first few undecided neurons have given signs."""

    rows: list[Row]
    outputs: Array | None
    """A form in each column. None if more neurons are undecided."""


class _OutOfSignsError(Exception):
    pass


def rational_graph(graph: Graph) -> Graph | None:
    """None if the graph is curved, has square roots, or is too large for such slow arithmetic."""
    if graph.operations > _MOST_OPERATIONS:
        return None
    steps = []
    for step in graph.steps:
        match node := step.node:
            case Affine(operators, bias):
                node = Affine(tuple(operator.map(rational) for operator in operators), rational(bias))
            case Scale(numerator, denominator, variance=None):
                factor = Diagonal(rational(numerator) / rational(denominator))
                node = Affine((factor,), rational(np.zeros(node.size)))
            case Hinge(knot, below, above):
                node = Hinge(rational(knot), rational(below), rational(above))
            case _:
                return None
        steps.append(Step(node, step.sources, step.shape))
    return Graph(graph.input_shape, tuple(steps))


def evaluate(graph: Graph, points: Array) -> Array:
    return graph.forward(rational(points), {Affine: Affine.__call__, Hinge: Hinge.__call__})


def case_of(graph: Graph, box: Box, signs: str, *, open_: bool) -> Case:
    """Neurons are met in the graph's order. Each that takes both signs on the box uses up one of `signs`.

    "+" is above the knot, and "-" is the rest. If `open_`, that leaves out the knot too.
    """
    rows: list[Row] = []

    def affine(node: Affine, *sources: Array) -> Array:
        total: Array = np.sum(
            [op(source) for op, source in zip(node.operators, sources, strict=True)], axis=0
        )
        total[0] += node.bias
        return total

    def is_above(form: Array) -> bool:
        if largest(form, box) <= 0 or largest(-form, box) <= 0:
            return bool(largest(form, box) > 0)
        if len(rows) == len(signs):
            raise _OutOfSignsError
        plus = signs[len(rows)] == "+"
        rows.append(Row(form, True) if plus else Row(-form, open_))
        return plus

    def hinge(node: Hinge, source: Array) -> Array:
        shifted = source.copy()
        shifted[0] -= node.knot
        result: Array = shifted * np.where(list(map(is_above, shifted.T)), node.above, node.below)
        result[0] += node.knot
        return result

    inputs = rational(np.eye(1 + graph.input_size)[:, 1:])
    with suppress(_OutOfSignsError):
        return Case(rows, graph.forward(inputs, {Affine: affine, Hinge: hinge}))
    return Case(rows, None)


def largest(form: Array, box: Box) -> Any:
    """The form's maximum on the box, or infinity."""
    terms = [(a, high if a > 0 else low) for a, low, high in zip(form[1:], *box, strict=True) if a]
    return (
        inf if any(abs(end) == inf for _, end in terms) else form[0] + sum(a * mpq(end) for a, end in terms)
    )


def shows_empty(multipliers: Sequence[Any], rows: Sequence[Row], box: Box) -> bool:
    """Farkas: where all the rows hold, a sum of them with non-negative multipliers holds too."""
    if not rows or len(multipliers) != len(rows) or min(multipliers) < 0:
        return False
    most = largest(np.array(multipliers, object) @ np.array([row.form for row in rows]), box)
    strict = any(factor > 0 and row.strict for factor, row in zip(multipliers, rows, strict=True))
    return bool(most < 0 or (most == 0 and strict))


def leaves(is_leaf: Callable[[str], bool]) -> Iterator[str]:
    """The signs at the leaves of a full binary tree, so that their cases cover the box. It may have no end."""
    stack = [""]
    while stack:
        if is_leaf(signs := stack.pop()):
            yield signs
        else:
            stack += [signs + "+", signs + "-"]
