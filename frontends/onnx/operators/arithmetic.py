"""Elementwise arithmetic with broadcasting, where an operand depends on the input. `folding` handles constants."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from frontends.ir import Array
from frontends.onnx.algebra import (
    at_least,
    at_most,
    divide,
    hinge,
    largest,
    least,
    multiply,
    plus,
    power,
    staircase,
)
from frontends.onnx.branches import Comparison, choose
from frontends.onnx.operators.gates import gated_product
from frontends.onnx.operators.probabilities import is_their_sum
from frontends.onnx.operators.table import operator
from frontends.onnx.tensors import Tensor, Variable, finite


@operator("Add", "Sum", takes_masks=True)
def add(*terms: Tensor) -> Variable:
    """A term may be -infinity, as in an attention mask."""
    masks = [x.masked if isinstance(x, Variable) else np.asarray(x == -np.inf) for x in terms]
    parts = (
        x.unmasked() if isinstance(x, Variable) else np.where(mask, 0, x)
        for x, mask in zip(terms, masks, strict=True)
    )
    return reduce(Variable.masking, masks, plus(*parts))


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
    for x, gate in ((a, b), (b, a)):
        if (
            isinstance(gate, Comparison)
            and isinstance(x, Variable)
            and (x is gate.larger or x is gate.smaller)
        ):
            return choose(gate, x, np.zeros(()))  # such as x * (x > 0)
    variables, constants = _sorted((a, b))
    return multiply(variables[0], constants[0]) if constants else gated_product(*variables)


@operator("Div")
def over(a: Tensor, b: Tensor) -> Variable:
    if isinstance(b, Variable):
        return a if isinstance(a, Variable) and is_their_sum(b, a) else times(a, power(b, -1))
    assert isinstance(a, Variable)
    return divide(a, finite(b))


@operator("Mod")
def remainder(a: Tensor, b: Tensor, *, fmod: int = 0) -> Variable:
    """The result has the sign of a with `fmod`, and otherwise that of b."""
    ratio = over(a, b)
    whole = staircase(hinge(ratio, 0) if fmod else ratio, "floor")
    if fmod:
        whole = subtract(whole, staircase(hinge(ratio, -1, 0), "floor"))
    return subtract(a, times(whole, b))


@operator("Max")
def maximum(*terms: Tensor) -> Variable:
    variables, constants = _sorted(terms)
    return reduce(at_least, constants, largest(variables))


@operator("Min")
def minimum(*terms: Tensor) -> Variable:
    variables, constants = _sorted(terms)
    return reduce(at_most, constants, least(variables))


def _sorted(terms: Sequence[Tensor]) -> tuple[list[Variable], list[Array]]:
    variables = [term for term in terms if isinstance(term, Variable)]
    return variables, [term for term in terms if not isinstance(term, Variable)]
