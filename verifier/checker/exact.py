"""Evaluates a piecewise-linear model in exact rationals: at points, and as an affine map on each linear region.

Decision trees count as piecewise linear here, and each of their tests has a sign as a ReLU does.

A *form* is an affine function of the inputs, stored as its constant and then a coefficient for each input.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import inf
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from frontends.ir import Affine, Array, Curved, Diagonal, Forest, Graph, Hinge, Maximum, Scale, Step
from verifier.checker.rounding import rational

_MOST_OPERATIONS = 2_000_000

Box = tuple[Array, Array]
"""Lower ends and upper ends, in floats that may be infinite."""


class Row(NamedTuple):
    """A linear constraint on the inputs: the affine `form` is at least 0, or above 0 if `strict`."""

    form: Array
    strict: bool


class Case(NamedTuple):
    """The part of a box on which the first few unstable ReLUs have given signs, as linear constraints."""

    rows: list[Row]
    outputs: Array | None
    """The model's outputs in this case, an affine form in each column. None if some unstable ReLU has no sign yet."""


class _OutOfSignsError(Exception):
    pass


def rational_graph(graph: Graph) -> Graph | None:
    """Converts a graph to rationals. Returns None if it has curved nodes or square roots, or is too large."""
    nodes = (step.node for step in graph.steps if not isinstance(step.node, Forest))
    if graph.operations > _MOST_OPERATIONS or any(isinstance(node, Curved) for node in nodes):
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
            case Forest():
                node = node.map(rational)
            case Scale():
                return None
        steps.append(Step(node, step.sources, step.shape))
    return Graph(graph.input_shape, tuple(steps))


def evaluate(graph: Graph, points: Array) -> Array:
    def forest(node: Forest, source: Array) -> Array:
        return np.array(
            [_leaves(node, row, lambda gap, is_strict: gap >= 0 if is_strict else gap > 0) for row in source]
        )

    rules: dict[type, Any] = {kind: kind.__call__ for kind in (Affine, Hinge, Maximum)}
    return graph.forward(rational(points), rules | {Forest: forest})


def _leaves(node: Forest, arguments: Array, fails: Callable[[Any, bool], bool], one: Any = 1) -> Array:
    """Returns the values of the leaves that the trees reach. `fails` takes an argument less its test's threshold."""
    places = list(range(node.trees))
    for tree, place in enumerate(places):
        while not node.is_leaf[place]:
            gap = arguments[node.features[place]] - one * node.thresholds[place]
            places[tree] = place = node.children[place, int(fails(gap, node.strict[place]))]
    return np.asarray(node.values[places].ravel())


def case_of(graph: Graph, box: Box, signs: str, *, open_: bool) -> Case:
    """Returns the part of the box on which the unstable ReLUs, in the graph's order, have the given `signs`.

    "+" means strictly above the ReLU's breakpoint. "-" means at or below it, or strictly below if `open_`.
    """
    rows: list[Row] = []

    def affine(node: Affine, *sources: Array) -> Array:
        terms = [operator(source) for operator, source in zip(node.operators, sources, strict=True)]
        total: Array = np.sum(terms, axis=0)
        total[0] += node.bias
        return total

    def is_above(form: Array) -> bool:
        if largest(form, box) <= 0 or largest(-form, box) <= 0:
            return bool(largest(form, box) > 0)
        return has_plus(form)

    def has_plus(form: Array) -> bool:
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

    def exceeds(form: Array) -> bool:
        """Whether a form is above 0. A tree jumps there, so unlike in `is_above` a face of the box matters."""
        if largest(form, box) <= 0 or largest(-form, box) < 0:
            return bool(largest(form, box) > 0)
        if (key := tuple(form)) not in tests:  # many trees share a threshold
            tests[key] = has_plus(form)
        return tests[key]

    def forest(node: Forest, source: Array) -> Array:
        assert not open_
        found = _leaves(
            node, source.T, lambda gap, is_strict: not exceeds(-gap) if is_strict else exceeds(gap), unit[0]
        )
        return np.asarray(np.outer(unit[0], found))

    unit, tests = rational(np.eye(1 + graph.input_size)), dict[tuple[Any, ...], bool]()
    with suppress(_OutOfSignsError):
        return Case(rows, graph.forward(unit[:, 1:], {Affine: affine, Hinge: hinge, Forest: forest}))
    return Case(rows, None)


def largest(form: Array, box: Box) -> Any:
    """Returns the maximum on the box of the affine function form[0] + form[1:] . x, which may be infinity."""
    terms = [(a, high if a > 0 else low) for a, low, high in zip(form[1:], *box, strict=True) if a]
    unbounded = any(abs(end) == inf for _, end in terms)
    return inf if unbounded else form[0] + sum(a * mpq(end) for a, end in terms)


def shows_empty(multipliers: Sequence[Any], rows: Sequence[Row], box: Box) -> bool:
    """Checks a Farkas certificate: that the constraints `rows`, summed with `multipliers`, hold nowhere on the box."""
    if not rows or len(multipliers) != len(rows) or min(multipliers) < 0:
        return False
    most = largest(np.array(multipliers, object) @ np.array([row.form for row in rows]), box)
    strict = any(factor > 0 and row.strict for factor, row in zip(multipliers, rows, strict=True))
    return bool(most < 0 or (most == 0 and strict))


def leaves(is_leaf: Callable[[str], bool]) -> Iterator[str]:
    """Yields the leaves of a binary tree of ReLU signs, as strings of "+" and "-". `is_leaf` says where it stops."""
    stack = [""]
    while stack:
        if is_leaf(signs := stack.pop()):
            yield signs
        else:
            stack += [signs + "+", signs + "-"]
