"""The building blocks of the ONNX operators: operations that add nodes to the IR without rounding a constant."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from frontends.ir import (
    INPUT,
    Affine,
    Array,
    Builder,
    Dense,
    Diagonal,
    Gather,
    Hinge,
    Maximum,
    Product,
    Scale,
    Smooth,
    Staircase,
)
from frontends.ir.definedness import doubtful, is_positive
from frontends.onnx.exact import exact_quotient, exact_sum
from frontends.onnx.limits import UnsupportedError, check_size, check_table
from frontends.onnx.tensors import REAL, ZERO, Tensor, Variable, assemble, finite, lift, spread


def shift(x: Variable, offset: ArrayLike | Variable) -> Variable:
    """Return x + offset, with broadcasting."""
    if isinstance(offset, Variable):
        return _add_variables(x, offset)
    if not np.any(offset):
        return _broadcast_with(x, np.shape(offset))
    return x.entrywise(lambda bias: Affine((Diagonal(np.ones(len(bias))),), bias), offset)


def multiply(x: Variable, factor: ArrayLike) -> Variable:
    if np.all(np.equal(factor, 1)):
        return _broadcast_with(x, np.shape(factor))
    return x.entrywise(lambda weights: Affine((Diagonal(weights),), np.zeros(len(weights))), factor)


def divide(x: Variable, divisor: ArrayLike) -> Variable:
    if not np.all(divisor):
        raise UnsupportedError("division by zero")
    reciprocal = exact_quotient(np.ones(()), finite(divisor))
    return x.entrywise(Scale, 1, divisor) if reciprocal is None else multiply(x, reciprocal)


def hinge(x: Variable, below: ArrayLike, above: ArrayLike = 1) -> Variable:
    """Return `below` * x where x is negative, and `above` * x elsewhere."""
    return x.entrywise(Hinge, 0, below, above)


def at_least(x: Variable, bound: Array | float) -> Variable:
    absent = np.isneginf(bound)
    if np.all(absent):
        return _broadcast_with(x, np.shape(bound))
    return x.entrywise(Hinge, np.where(absent, 0, bound), absent, 1)


def at_most(x: Variable, bound: Array | float) -> Variable:
    absent = np.isposinf(bound)
    if np.all(absent):
        return _broadcast_with(x, np.shape(bound))
    return x.entrywise(Hinge, np.where(absent, 0, bound), 1, absent)


def smooth(x: Variable, function: str) -> Variable:
    return x.entrywise(lambda: Smooth(function, x.size))


def staircase(x: Variable, function: Literal["floor", "round", "step"]) -> Variable:
    return x.entrywise(lambda: Staircase(function, x.size))


def truncated(x: Variable) -> Variable:
    """Return x rounded toward 0, as a cast to int64 does."""
    if x.dtype != REAL:
        return x
    above, below = (staircase(hinge(multiply(x, sign), 0), "floor") for sign in (1, -1))
    return plus(above, negated(below)).typed(np.int64)


def is_positive_gap(gap: Variable, a: Tensor, b: Tensor) -> Variable:
    """Return 1 where a difference between a and b is above 0, and else 0.

    Between whole numbers the test is made at 1/2, so that bounds with a little slack still decide it where they tie.
    """
    are_whole = a.dtype.kind in "biu" and b.dtype.kind in "biu"
    return staircase(shift(gap, -0.5) if are_whole else gap, "step")


def power(x: Variable, exponent: float) -> Variable:
    if exponent in (0, 1):
        return x if exponent else lift(x.builder, np.ones(x.shape))
    if exponent == -1 and x.value != INPUT and x.is_permutation:
        step = x.builder.steps[x.value - 1]
        if (
            isinstance(step.node, Smooth) and step.node.exponent == 0.5
        ):  # one node leaves one gap in the bounds
            return power(Variable(x.builder, step.sources[0], x.places), -0.5)
    if exact_sum(np.array(exponent), np.array(-1.0)) is None:  # the derivative needs exponent - 1
        return smooth(multiply(smooth(x, "log"), exponent), "exp")
    return x.entrywise(lambda: Smooth("power", x.size, float(exponent)))


def product(a: Variable, b: Variable) -> Variable:
    """Return a * b, with broadcasting."""
    for x, factor in ((a, b), (b, a)):
        if (scaled := _scaled_by_root(x, factor)) is not None:
            return scaled
    a, b = _broadcast_with(a, b.shape), _broadcast_with(b, a.shape)
    are_aligned = np.array_equal(a.places, b.places)
    if are_aligned and a.value == b.value:
        return power(a, 2)
    if are_aligned and a.is_permutation and b.is_permutation:
        whole = Variable.of(a.builder, Product(a.size), [a.value, b.value], a.builder.shape(a.value))
        return whole.view(a.places)
    return Variable.of(a.builder, Product(a.size), [a.flat.value, b.flat.value], a.shape)


def plus(*terms: Tensor) -> Variable:
    """Return the sum of tensors, at least one of which depends on the input."""
    first, *others = sorted(terms, key=lambda term: not isinstance(term, Variable))
    assert isinstance(first, Variable)
    return reduce(shift, others, first)


def negated(x: Tensor) -> Tensor:
    return multiply(x, -1) if isinstance(x, Variable) else -x.astype(np.float64)


def nonzero(size: Variable) -> Variable:
    """Return a tensor that is never negative with 1 in place of 0, so that it can divide a tensor that is 0 there."""
    if is_positive(size.builder.graph(size.value)) and not np.any(size.places == ZERO):
        return size
    return plus(size, negated(staircase(size, "step")), np.ones(()))


def require_defined(x: Variable, reason: str, *, given: Variable | None = None) -> None:
    """Refuse a tensor that may be NaN for a real input. Any NaN that would reach `given` too is allowed."""
    own, allowed = (len(doubtful(x.builder.graph(each.value))) if each else 0 for each in (x, given))
    if own and given is not None:
        both = Builder(x.builder.input_shape, x.builder.steps)
        sums = tuple(Gather.of(np.zeros(1, np.intp)) for _ in range(2))
        own = len(doubtful(both.graph(both.add(Affine(sums, np.zeros(1)), x.value, given.value))))
    if own > allowed:
        raise UnsupportedError(reason)


def sum_last(x: Variable) -> Variable:
    return x.through(Gather.of(_rows(x)), x.shape[:-1])


def max_last(x: Variable) -> Variable:
    x = x.flat if np.any(x.places == ZERO) else x
    return x.then(Maximum(_rows(x)), x.shape[:-1])


def largest(variables: Sequence[Variable]) -> Variable:
    """Return the elementwise maximum, with broadcasting."""
    if len(variables) == 1:
        return variables[0]
    check_size((*np.broadcast_shapes(*(x.shape for x in variables)), len(variables)))
    stacked = assemble(variables, lambda arrays: np.stack(np.broadcast_arrays(*arrays), axis=-1))
    return max_last(lift(variables[0].builder, stacked))


def least(variables: Sequence[Variable]) -> Variable:
    return multiply(largest([multiply(x, -1) for x in variables]), -1) if len(variables) > 1 else variables[0]


def matrix_product(a: Tensor, b: Tensor) -> Variable:
    """Return a @ b as NumPy defines it. At most one of the two factors may be constant."""
    if isinstance(a, Variable):
        return _times_variable(a, b) if isinstance(b, Variable) else _times_matrix(a, finite(b))
    if not isinstance(b, Variable):
        raise UnsupportedError("both factors are constant")
    # A B = (B^T A^T)^T, which puts the constant on the right.
    result = _times_matrix(b.view(transposed(b.places)), transposed(finite(a)))
    return result.view(transposed(result.places)) if min(a.ndim, b.ndim) > 1 else result


def transposed(array: Array) -> Array:
    """Swap the last two axes, if there are two."""
    return array if array.ndim == 1 else np.swapaxes(array, -1, -2)


def _scaled_by_root(x: Variable, factor: Variable) -> Variable | None:
    """Return x * factor as an affine node, if the factor is the reciprocal or square root of a constant, or both."""
    steps, value, exponent = factor.builder.steps, factor.value, 1.0
    while (
        value != INPUT
        and isinstance(node := steps[value - 1].node, Smooth)
        and node.exponent in (-1, 0.5, -0.5)
    ):
        value, exponent = steps[value - 1].sources[0], exponent * node.exponent
    if value == INPUT or exponent not in (-1, 0.5, -0.5) or np.any(factor.places == ZERO):
        return None
    node = steps[value - 1].node
    if not isinstance(node, Affine) or steps[value - 1].sources != (INPUT,):
        return None
    if node.operators[0].weights.any() or np.any(node.bias <= 0):
        return None
    base = node.bias[factor.places]
    return divide(x, base) if exponent == -1 else x.entrywise(Scale, base if exponent > 0 else 1, 1, base)


def _times_matrix(x: Variable, matrix: Array) -> Variable:
    inner = x.shape[-1]
    if inner != matrix.shape[-min(2, matrix.ndim)]:
        raise UnsupportedError("its shapes do not fit")
    if matrix.ndim == 1:
        result = _times_matrix(x, matrix[:, None])
        return result.view(result.places[..., 0])
    shape = (*np.broadcast_shapes(x.shape[:-2], matrix.shape[:-2]), *x.shape[-2:-1], matrix.shape[-1])
    check_size(shape)
    if prod(matrix.shape[:-2]) == 1:
        weights = np.ascontiguousarray(matrix.reshape(matrix.shape[-2:]).T)
        return x.flat.through(Dense(weights, blocks=x.size // inner), shape)
    # A stack of matrices: each output sums its own row of x, weighted by its own column.
    check_table(prod(shape) * inner)
    rows, columns = np.broadcast_arrays(
        np.atleast_2d(x.places)[..., None, :], transposed(matrix)[..., None, :, :]
    )
    picks = Gather.of(rows.reshape(-1, inner))
    return x.through(picks.map(lambda present: present * columns.reshape(-1, inner)), shape)


def _times_variable(a: Variable, b: Variable) -> Variable:
    left, right = np.atleast_2d(a.places), b.places[:, None] if b.ndim == 1 else b.places
    (rows, inner), columns = left.shape[-2:], right.shape[-1]
    if inner != right.shape[-2]:
        raise UnsupportedError("its shapes do not fit")
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    check_table(prod(stack) * rows * inner * columns)
    factors = [
        x.view(spread(places, (*stack, *places.shape[-2:]))).flat for x, places in ((a, left), (b, right))
    ]
    shape = (*stack, *[rows] * (a.ndim > 1), *[columns] * (b.ndim > 1))
    node = Product(prod(stack), rows, inner, columns)
    return Variable.of(a.builder, node, [x.value for x in factors], shape)


def _add_variables(a: Variable, b: Variable) -> Variable:
    a, b = _broadcast_with(a, b.shape), _broadcast_with(b, a.shape)
    if a.is_permutation and b.is_permutation and np.array_equal(a.places, b.places):
        same = Diagonal(np.ones(a.size))
        node = Affine((same, same), np.zeros(a.size))
        return Variable.of(a.builder, node, [a.value, b.value], a.builder.shape(a.value)).view(a.places)
    node = Affine((a.selection(), b.selection()), np.zeros(a.size))
    return Variable.of(a.builder, node, [a.value, b.value], a.shape)


def _broadcast_with(x: Variable, shape: Sequence[int]) -> Variable:
    joint = np.broadcast_shapes(x.shape, shape)
    return x if joint == x.shape else x.view(spread(x.places, joint))


def _rows(x: Variable) -> Array:
    if x.size == 0:
        raise UnsupportedError("an empty tensor")
    if x.masked.any():
        raise UnsupportedError("an infinite constant")
    return np.ascontiguousarray(x.places.reshape(-1, x.shape[-1]))
