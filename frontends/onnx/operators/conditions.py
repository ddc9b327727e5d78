"""Comparisons, logic and Where. A boolean that depends on the input is a tensor of 0 and 1."""

import numpy as np

from frontends.ir import Array
from frontends.onnx.algebra import hinge, is_positive_gap, negated, plus, require_defined, staircase
from frontends.onnx.branches import choose, greater, opposite
from frontends.onnx.limits import UnsupportedError, check_size
from frontends.onnx.operators.table import operator
from frontends.onnx.tensors import Tensor, Variable, assemble, finite, spread


@operator("Greater", takes_integers=True)
def is_greater(a: Tensor, b: Tensor) -> Tensor:
    return greater(a, b)


@operator("Less", takes_integers=True)
def is_less(a: Tensor, b: Tensor) -> Tensor:
    return greater(b, a)


@operator("GreaterOrEqual", takes_integers=True)
def is_at_least(a: Tensor, b: Tensor) -> Tensor:
    return opposite(greater(b, a))


@operator("LessOrEqual", takes_integers=True)
def is_at_most(a: Tensor, b: Tensor) -> Tensor:
    return opposite(greater(a, b))


@operator("Not", takes_integers=True)
def negation(x: Variable) -> Tensor:
    return opposite(x)


@operator("Xor", takes_integers=True)
def differs(a: Tensor, b: Tensor) -> Tensor:
    for x, other in ((a, b), (b, a)):
        if isinstance(x, Variable) and not isinstance(other, Variable) and np.isinf(other).all():
            return ~spread(is_not_finite(x), np.broadcast_shapes(a.shape, b.shape))
    first, second = (x if isinstance(x, Variable) else finite(x) for x in (a, b))
    return is_positive_gap(hinge(plus(first, negated(second)), -1), a, b).typed(bool)


@operator("Equal", takes_integers=True)
def is_equal(a: Tensor, b: Tensor) -> Tensor:
    return opposite(differs(a, b))


@operator("And", takes_integers=True)
def both(a: Tensor, b: Tensor) -> Tensor:
    return _connected(a, b, decided_by=False)


@operator("Or", takes_integers=True)
def either(a: Tensor, b: Tensor) -> Tensor:
    return _connected(a, b, decided_by=True)


def _connected(a: Tensor, b: Tensor, *, decided_by: bool) -> Tensor:
    """Return the connective whose result is `decided_by` as soon as one of its operands is."""
    for x, other in ((a, b), (b, a)):
        if isinstance(x, Variable) and not isinstance(other, Variable) and np.all(other == decided_by):
            require_defined(x, "its input may be undefined")
            return spread(other, np.broadcast_shapes(a.shape, b.shape))
    return staircase(plus(a, b, np.array(-0.5 if decided_by else -1.5)), "step").typed(bool)


@operator("IsNaN", "IsInf")
def is_not_finite(x: Variable, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    """A real number is neither NaN nor infinite."""
    require_defined(x, "its input may be undefined")
    return np.zeros(x.shape, bool)


@operator("Where", takes_constants=True)
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if not isinstance(condition, Variable):
        check_size(np.broadcast_shapes(condition.shape, a.shape, b.shape))
        return assemble([a, b], lambda arrays: np.where(condition, arrays[0], arrays[1]))
    if a.dtype.kind in "OSU":
        raise UnsupportedError("of texts")
    if any(isinstance(x, Variable) and x.masked.any() for x in (a, b)):
        raise UnsupportedError("an infinite constant")
    return choose(condition, a, b).typed(a.dtype)
