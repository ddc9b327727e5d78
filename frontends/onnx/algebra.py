"""The building blocks of the ONNX operators: operations that add nodes to the IR without rounding a constant."""

from collections.abc import Sequence
from math import prod
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from frontends.ir import (
    Affine,
    Array,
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
from frontends.onnx.exact import exact_quotient, exact_sum
from frontends.onnx.limits import UnsupportedError, check_size, check_table
from frontends.onnx.tensors import ZERO, Tensor, Variable, finite, lift, spread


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


def power(x: Variable, exponent: float) -> Variable:
    if exponent in (0, 1):
        return x if exponent else lift(x.builder, np.ones(x.shape))
    if exact_sum(np.array(exponent), np.array(-1.0)) is None:  # the derivative needs exponent - 1
        return smooth(multiply(smooth(x, "log"), exponent), "exp")
    return x.entrywise(lambda: Smooth("power", x.size, float(exponent)))


def product(a: Variable, b: Variable) -> Variable:
    """Return a * b, with broadcasting."""
    a, b = _broadcast_with(a, b.shape), _broadcast_with(b, a.shape)
    are_aligned = np.array_equal(a.places, b.places)
    if are_aligned and a.value == b.value:
        return power(a, 2)
    if are_aligned and a.is_permutation and b.is_permutation:
        whole = Variable.of(a.builder, Product(a.size), [a.value, b.value], a.builder.shape(a.value))
        return whole.view(a.places)
    return Variable.of(a.builder, Product(a.size), [a.flat.value, b.flat.value], a.shape)


def sum_last(x: Variable) -> Variable:
    return x.through(Gather.of(_rows(x)), x.shape[:-1])


def max_last(x: Variable) -> Variable:
    x = x.flat if np.any(x.places == ZERO) else x
    return x.then(Maximum(_rows(x)), x.shape[:-1])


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
    return np.ascontiguousarray(x.places.reshape(-1, x.shape[-1]))
