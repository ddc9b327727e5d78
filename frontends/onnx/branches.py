"""Comparisons, and the choice between two tensors by a condition that depends on the input.

A condition is a tensor of 0 and 1. Multiplying the branches by it is always right, but gives loose bounds and no
Lipschitz constant. So where the branches are functions of the very tensor that is compared, they are joined at the
threshold instead, and only a real jump between them needs the condition.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from frontends.ir import INPUT, Affine, Array, Diagonal, Hinge, Node, Product, Scale, Smooth, Staircase, Step
from frontends.onnx.algebra import (
    at_least,
    at_most,
    hinge,
    is_positive_gap,
    largest,
    least,
    matrix_product,
    multiply,
    negated,
    plus,
    product,
    require_defined,
    shift,
    staircase,
)
from frontends.onnx.exact import exact_product, exact_quotient, exact_sum
from frontends.onnx.limits import UnsupportedError, check_size
from frontends.onnx.tensors import REAL, Tensor, Variable, assemble, finite, lift, move, spread

_LONGEST_BRANCH = 32  # steps between the compared tensor and a branch that is followed
# A difference with a larger constant would lose the other term's digits when it is evaluated.
_MODERATE = 2.0**20
_WHOLE_AT = {"log": 1, "exp": 0, "cos": 0, "sin": 0, "tanh": 0, "erf": 0, "elu": 0, "silu": 0, "gelu": 0}
"""For some smooth functions, an argument at which the value is a whole number, and is computed exactly."""


@dataclass(frozen=True, eq=False)
class Comparison(Variable):
    """The condition `larger` > `smaller` or, if `is_negated`, its opposite."""

    larger: Tensor = field(kw_only=True)
    smaller: Tensor = field(kw_only=True)
    is_negated: bool = field(default=False, kw_only=True)


def greater(a: Tensor, b: Tensor) -> Tensor:
    """Return the condition a > b."""
    for bound, other, sign in ((b, a, 1), (a, b, -1)):
        if isinstance(other, Variable) and not isinstance(bound, Variable) and np.isinf(bound).all():
            require_defined(other, "its input may be undefined")
            return spread(sign * bound < 0, np.broadcast_shapes(a.shape, b.shape))
    exact = [x if isinstance(x, Variable) else finite(x) for x in (a, b)]
    step = is_positive_gap(plus(exact[0], negated(exact[1])), a, b)
    return Comparison(step.builder, step.value, step.places, np.dtype(bool), larger=a, smaller=b)


def opposite(condition: Tensor) -> Tensor:
    if not isinstance(condition, Variable):
        return np.asarray(~condition)
    flipped = shift(multiply(condition, -1), 1).typed(bool)
    if not isinstance(condition, Comparison):
        return flipped
    return replace(condition, value=flipped.value, places=flipped.places, is_negated=not condition.is_negated)


def choose(condition: Variable, a: Tensor, b: Tensor) -> Variable:
    """Return a where the condition holds, and b elsewhere, with broadcasting."""
    shape = np.broadcast_shapes(condition.shape, a.shape, b.shape)
    check_size(shape)
    a, b = (x if isinstance(x, Variable) else finite(x) for x in (a, b))
    if isinstance(condition, Comparison) and condition.shape == shape:
        joined = _joined(condition, *((b, a) if condition.is_negated else (a, b)))
        if joined is not None:
            return joined.typed(REAL)
    for branch in (a, b):
        if isinstance(branch, Variable):
            require_defined(branch, "a branch may be undefined where it is not chosen", given=condition)
    chosen = _blended(condition.typed(REAL), a, b).typed(REAL)
    return chosen if chosen.shape == shape else chosen.view(spread(chosen.places, shape))


def _blended(condition: Variable, a: Tensor, b: Tensor) -> Variable:
    """Return condition * a + (1 - condition) * b."""

    def times(weight: Variable, x: Tensor) -> Variable:
        return product(weight, x) if isinstance(x, Variable) else multiply(weight, x)

    constants = [x for x in (a, b) if not isinstance(x, Variable)]
    if any(map(_is_huge, constants)):
        # Unlike 1 - condition, a second step has bounds of exactly 0, which a huge factor cannot widen.
        return plus(times(condition, a), times(staircase(shift(multiply(condition, -1), 0.5), "step"), b))
    if not isinstance(b, Variable) and not b.any():
        return times(condition, a)
    otherwise = shift(multiply(condition, -1), 1)
    if constants:
        return plus(times(condition, a), times(otherwise, b))

    def pairs(first: Tensor, second: Tensor, axis: int) -> Tensor:
        return assemble(
            [first, second], lambda both: np.expand_dims(np.stack(np.broadcast_arrays(*both), -1), axis)
        )

    total = matrix_product(pairs(condition, otherwise, -2), pairs(a, b, -1))
    return total.view(total.places[..., 0, 0])


def _joined(condition: Comparison, if_larger: Tensor, otherwise: Tensor) -> Variable | None:
    """Return the choice without a product of tensors, or None if the branches do not allow that."""
    larger, smaller = condition.larger, condition.smaller
    if isinstance(larger, Variable) and isinstance(smaller, Variable):
        if {id(if_larger), id(otherwise)} != {id(larger), id(smaller)}:
            return None
        return (largest if if_larger is larger else least)([larger, smaller])
    x, threshold = (larger, smaller) if isinstance(larger, Variable) else (smaller, larger)
    assert isinstance(x, Variable)
    constants = [each for each in (if_larger, otherwise) if not isinstance(each, Variable)]
    if x.shape != condition.shape or len(constants) == 2 or _is_huge(threshold):
        return None
    root = x if x.is_permutation else x.flat
    branches = [_Branch.of(root, root if each is x else each) for each in (if_larger, otherwise)]
    if branches[0] is None or branches[1] is None:
        return None
    own, other, knot = branches[0], branches[1], spread(finite(threshold), x.shape)
    above, below = (own, other) if x is larger else (other, own)
    is_larger = condition.typed(REAL)
    is_larger = shift(multiply(is_larger, -1), 1) if condition.is_negated else is_larger
    own_height, other_height = own.exactly(knot), other.exactly(knot)
    if own_height is None or other_height is None:
        if any(map(_is_huge, constants)):
            return None
        at_knot = own.at(knot), other.at(knot)
        for height in at_knot:
            if isinstance(height, Variable):
                _require_finite(height)
        # Each side reads x only up to the knot, and so adds its height at the knot on the other side.
        sides = above.at(at_least(root, knot)), below.at(at_most(root, knot))
        jump = plus(at_knot[0], negated(at_knot[1]))
        return plus(*sides, negated(at_knot[0]), product(is_larger, jump))
    slopes = below.slope(), above.slope()
    if slopes[0] is not None and slopes[1] is not None:
        rise = hinge(shift(root, -knot), slopes[0], slopes[1])
    else:
        ends = (above, at_least(root, knot)), (below, at_most(root, knot))
        rises = [(each.at(end), own_height if each is own else other_height) for each, end in ends]
        rise = plus(*(shift(side, -height) for side, height in rises if isinstance(side, Variable)))
    is_continuous = np.array_equal(own_height, other_height)
    return plus(rise, own_height if is_continuous else _blended(is_larger, own_height, other_height))


def _is_huge(constant: Tensor) -> bool:
    return bool(np.abs(finite(constant)).max() > _MODERATE)


def _require_finite(height: Variable) -> None:
    if not np.isfinite((graph := height.builder.graph(height.value))(np.zeros((1, graph.input_size)))).all():
        raise UnsupportedError("a branch is undefined at the threshold")


@dataclass(frozen=True)
class _Branch:
    """A tensor whose every entry is a function of the entry of `root` at the same place, or a constant."""

    root: Variable
    end: Tensor

    @classmethod
    def of(cls, root: Variable, end: Tensor) -> "_Branch | None":
        if not isinstance(end, Variable):
            return cls(root, spread(end, root.shape))
        branch = cls(root, end)
        is_aligned = np.array_equal(end.places, root.places)
        fits = is_aligned and branch._fold(True, lambda *_: True) is not None
        return branch if fits else None

    def at(self, argument: Tensor) -> Tensor:
        """Return the branch's value with `argument` in place of the root, by new nodes of the IR."""
        if not isinstance(self.end, Variable):
            return self.end
        builder = self.root.builder
        start = lift(builder, move(argument, self._in_order_of_root)).flat.value
        return Variable(builder, self._fold(start, builder.add), self.root.places)

    def exactly(self, argument: Array) -> Array | None:
        """Return the branch's value at a constant, or None if float64 may not hold it."""
        if not isinstance(self.end, Variable):
            return self.end
        result = self._fold(self._in_order_of_root(argument), _exactly)
        return None if result is None else np.asarray(result[self.root.places])

    def slope(self) -> Array | None:
        """Return the branch's slope if it is affine, and float64 holds that slope."""
        if not isinstance(self.end, Variable):
            return np.zeros(self.root.shape)

        def linear_part(node: Node, *sources: Array) -> Array | None:
            if isinstance(node, Affine):
                return _exactly(replace(node, bias=np.zeros(node.size)), *sources)
            return _exactly(node, *sources) if isinstance(node, Scale) else None

        result = self._fold(np.ones(self.root.size), linear_part)
        return None if result is None else np.asarray(result[self.root.places])

    def _in_order_of_root(self, entries: Array) -> Array:
        return np.asarray(entries.ravel()[np.argsort(self.root.places, axis=None)])

    def _undoing(self, value: int) -> list[Node]:
        """If the root is a scaled and shifted copy of step number `value`, return the nodes that lead back to it."""
        match self.root.builder.steps[self.root.value - 1] if self.root.value != INPUT else None:
            case Step(Affine((Diagonal(weights),), bias), sources) if sources == (value,) and weights.all():
                ones = np.ones(len(bias))
                return [Affine((Diagonal(ones),), -bias), Scale(ones, weights)]
        return []

    def _fold(self, start: Any, apply: Callable[..., Any]) -> Any:
        """Carry `start` from the root to the end by `apply(node, *sources)`. A step that mixes entries gives None."""
        assert isinstance(self.end, Variable)
        steps = self.root.builder.steps

        results = {self.root.value: start}

        def result(value: int, depth: int) -> Any:
            if value not in results and (undone := self._undoing(value)):
                results[value] = reduce(lambda x, node: None if x is None else apply(node, x), undone, start)
            elif value not in results and value != INPUT and depth < _LONGEST_BRANCH:
                step, results[value] = steps[value - 1], None
                if _is_entrywise(step.node) and step.node.size == self.root.size:
                    sources = [result(source, depth + 1) for source in step.sources]
                    if all(each is not None for each in sources):
                        results[value] = apply(step.node, *sources)
            return results.get(value)

        return result(self.end.value, 0)


def _is_entrywise(node: Node) -> bool:
    if isinstance(node, Affine):
        return all(isinstance(operator, Diagonal) for operator in node.operators)
    if isinstance(node, Smooth):
        return not node.is_guard
    if isinstance(node, Product):
        return node.rows == node.inner == node.columns == 1
    return isinstance(node, Scale | Hinge | Staircase)


def _exactly(node: Node, *sources: Array) -> Array | None:
    """Evaluate an entrywise node on one example, or return None if the result may be rounded."""
    x = sources[0]
    match node:
        case Affine(operators, bias):
            total: Array | None = bias
            for operator, source in zip(operators, sources, strict=True):
                term = exact_product(operator.weights, source)
                total = None if term is None or total is None else exact_sum(total, term)
            return total
        case Scale(numerator, denominator, None):
            top = exact_product(numerator, x)
            return None if top is None else exact_quotient(top, denominator)
        case Hinge():
            return None if exact_product(node.slope(x), x) is None else node(x)
        case Product() | Smooth(exponent=2):
            return exact_product(x, sources[-1])
        case Smooth(function, _, exponent):
            is_plain = (
                np.isin(x, (1, 0) if exponent > 0 else 1)
                if exponent
                else x == _WHOLE_AT.get(function, np.nan)
            )
            return node(x) if is_plain.all() else None
    return None
