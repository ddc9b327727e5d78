"""Recognises SiLU and Gelu where an exporter has written them out as x * sigmoid(a x) or x * (1 + erf(a x))."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from frontends.ir import INPUT, Affine, Array, Diagonal, Gather, Scale, Smooth
from frontends.onnx.algebra import divide, multiply, product, smooth
from frontends.onnx.tensors import ZERO, Variable


@dataclass(frozen=True)
class _Line:
    """A tensor expressed as `gain` * `root` + `offset`."""

    root: Variable
    gain: Fraction
    offset: Fraction


def gated_product(a: Variable, b: Variable) -> Variable:
    """Return a * b. One of the form x * sigmoid(k x) or x * normal_cdf(k x) becomes one node, with tighter bounds."""
    for x, gate in ((a, b), (b, a)):
        if (unit := _gated(_trace(x), _trace(gate))) is not None:
            return unit
    return product(a, b)


def _gated(x: _Line, gate: _Line) -> Variable | None:
    if gate.root.value == INPUT:
        return None
    step = gate.root.builder.steps[gate.root.value - 1]
    if not isinstance(step.node, Smooth) or np.any(gate.root.places == ZERO):
        return None
    u = _trace(Variable(gate.root.builder, step.sources[0], gate.root.places))
    aligned = x.root.value == u.root.value and np.array_equal(x.root.places, u.root.places)
    if not aligned or x.offset or u.offset or not u.gain:
        return None
    # With g the step's function, the product is (x.gain / u.gain) u (gate.gain g(u) + gate.offset).
    slope, factor = _floats(u.gain), _floats(gate.gain * x.gain / u.gain)
    if slope is None or factor is None:
        return None
    if step.node.function == "sigmoid" and not gate.offset:
        unit = smooth(divide(multiply(u.root, slope[0]), slope[1]), "silu")
        return divide(multiply(unit, factor[0]), factor[1])
    if step.node.function == "erf" and gate.offset == gate.gain:
        # u (1 + erf(u)) = sqrt(2) gelu(sqrt(2) u), and sqrt(2) = 1 / sqrt(1/2).
        return smooth(u.root.entrywise(Scale, *slope, 0.5), "gelu").entrywise(Scale, *factor, 0.5)
    return None


def _trace(x: Variable) -> _Line:
    """Trace x back through scalar scalings, shifts and copies to a tensor `root`, so that x = gain * root + offset."""
    gain, offset = Fraction(1), Fraction(0)
    while x.value != INPUT and not np.any(x.places == ZERO):
        step, places = x.builder.steps[x.value - 1], x.places
        match step.node:
            case Affine((Diagonal(weights),), bias) if _uniform(weights, bias):
                gain, offset = gain * Fraction(weights[0]), gain * Fraction(bias[0]) + offset
            case Scale(numerator, denominator, None) if _uniform(numerator, denominator):
                gain *= Fraction(numerator[0]) / Fraction(denominator[0])
            case Affine((Gather(weights, indices),), bias) if _is_copy(weights, bias):
                places = indices[places, 0]
            case _:
                break
        x = Variable(x.builder, step.sources[0], np.asarray(places))
    return _Line(x, gain, offset)


def _floats(ratio: Fraction) -> tuple[float, float] | None:
    """Return two floats whose quotient is exactly `ratio`, or None."""
    if ratio == float(ratio):
        return float(ratio), 1.0
    top, bottom = float(ratio.numerator), float(ratio.denominator)
    return (top, bottom) if (top, bottom) == ratio.as_integer_ratio() else None


def _uniform(*arrays: Array) -> bool:
    return all(np.all(array == array[0]) for array in arrays)


def _is_copy(weights: Array, bias: Array) -> bool:
    return weights.shape[1] == 1 and bool(np.all(weights == 1)) and not bias.any()
