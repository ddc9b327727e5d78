"""Elementary functions: powers, exponentials, logarithms and waves, and rounding to whole numbers."""

from functools import partial

import numpy as np

from frontends.onnx.algebra import multiply, power, shift, smooth, staircase
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.operators.arithmetic import over, subtract, times
from frontends.onnx.operators.table import operator
from frontends.onnx.tensors import Tensor, Variable, assemble, builder_of, finite, lift, spread

_MOST_EXPONENTS = 64  # each takes a node


def _smooth(function: str, x: Variable) -> Variable:
    return smooth(x, function)


for _name in ("Atan", "Cos", "Erf", "Exp", "Log", "Sin"):
    operator(_name)(partial(_smooth, _name.lower()))


@operator("Tan")
def tangent(x: Variable) -> Variable:
    return over(smooth(x, "sin"), smooth(x, "cos"))


@operator("Sinh")
def hyperbolic_sine(x: Variable) -> Variable:
    return multiply(subtract(smooth(x, "exp"), smooth(multiply(x, -1), "exp")), 0.5)


@operator("Cosh")
def hyperbolic_cosine(x: Variable) -> Variable:
    return multiply(shift(smooth(x, "exp"), smooth(multiply(x, -1), "exp")), 0.5)


@operator("Atanh")
def inverse_hyperbolic_tangent(x: Variable) -> Variable:
    return multiply(subtract(smooth(shift(x, 1), "log"), smooth(shift(multiply(x, -1), 1), "log")), 0.5)


@operator("Sqrt")
def root(x: Variable) -> Variable:
    return power(x, 0.5)


@operator("Reciprocal")
def reciprocal(x: Variable) -> Variable:
    return power(x, -1)


@operator("Pow")
def raised(base: Tensor, exponent: Tensor) -> Variable:
    """An exponent that depends on the input goes through the logarithm, so that the base must be positive."""
    if isinstance(base, Variable) and not isinstance(exponent, Variable):
        shape = np.broadcast_shapes(base.shape, exponent.shape)
        exponents, places = spread(finite(exponent), shape), spread(base.places, shape)
        distinct, which = np.unique(exponents, return_inverse=True)
        if len(distinct) == 1:
            return power(base.view(places), distinct.item())
        if len(distinct) > _MOST_EXPONENTS:
            raise UnsupportedError(f"over {_MOST_EXPONENTS} different exponents")
        parts = [power(base.view(places[exponents == each]), each) for each in distinct.tolist()]
        ranks = np.argsort(np.argsort(which, axis=None, kind="stable")).reshape(shape)
        return lift(base.builder, assemble(parts, lambda arrays: np.concatenate(arrays)[ranks]))
    return smooth(times(smooth(lift(builder_of(base, exponent), base), "log"), exponent), "exp")


@operator("Floor")
def floor(x: Variable) -> Variable:
    return staircase(x, "floor")


@operator("Ceil")
def ceil(x: Variable) -> Variable:
    return multiply(staircase(multiply(x, -1), "floor"), -1)


@operator("Round")
def nearest(x: Variable) -> Variable:
    return staircase(x, "round")


@operator("Sign")
def sign(x: Variable) -> Variable:
    return shift(staircase(x, "step"), multiply(staircase(multiply(x, -1), "step"), -1))
