"""Elementwise arithmetic with broadcasting, where an operand depends on the input. `folding` handles constants."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from frontends.ir import Array
from frontends.onnx.algebra import at_least, at_most, divide, max_last, multiply, power, shift
from frontends.onnx.limits import check_size
from frontends.onnx.operators.gates import gated_product
from frontends.onnx.operators.table import operator
from frontends.onnx.tensors import Tensor, Variable, assemble, finite, lift


@operator("Add", "Sum")
def add(*terms: Tensor) -> Variable:
    variables, constants = _sorted(terms)
    total = reduce(shift, variables)
    for offset in constants:
        total = shift(total, offset)
    return total


@operator("Mean")
def mean(*terms: Tensor) -> Variable:
    return divide(add(*terms), len(terms))


@operator("Neg")
def negate(x: Variable) -> Variable:
    return multiply(x, -1)


@operator("Sub")
def subtract(a: Tensor, b: Tensor) -> Variable:
    return add(a, negate(b) if isinstance(b, Variable) else -b)


@operator("Mul")
def times(a: Tensor, b: Tensor) -> Variable:
    variables, constants = _sorted((a, b))
    return multiply(variables[0], constants[0]) if constants else gated_product(*variables)


@operator("Div")
def over(a: Tensor, b: Tensor) -> Variable:
    if isinstance(b, Variable):
        return times(a, power(b, -1))
    assert isinstance(a, Variable)
    return divide(a, finite(b))


@operator("Max")
def maximum(*terms: Tensor) -> Variable:
    variables, constants = _sorted(terms)
    return reduce(at_least, constants, _largest(variables))


@operator("Min")
def minimum(*terms: Tensor) -> Variable:
    variables, constants = _sorted(terms)
    least = negate(_largest([negate(x) for x in variables])) if len(variables) > 1 else variables[0]
    return reduce(at_most, constants, least)


def _largest(variables: Sequence[Variable]) -> Variable:
    if len(variables) == 1:
        return variables[0]
    check_size((*np.broadcast_shapes(*(x.shape for x in variables)), len(variables)))
    stacked = assemble(variables, lambda arrays: np.stack(np.broadcast_arrays(*arrays), axis=-1))
    return max_last(lift(variables[0].builder, stacked))


def _sorted(terms: Sequence[Tensor]) -> tuple[list[Variable], list[Array]]:
    variables = [term for term in terms if isinstance(term, Variable)]
    return variables, [term for term in terms if not isinstance(term, Variable)]
