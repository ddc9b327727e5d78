"""Quantization to integers, as the standard defines it on real numbers: scale, round a half to even, and saturate."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from frontends.ir import INPUT, Affine, Array, Diagonal, Gather, Hinge, Maximum, Staircase
from frontends.onnx.algebra import at_least, at_most, divide, matrix_product, multiply, shift, staircase
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.operators.convolution import conv
from frontends.onnx.operators.table import operator
from frontends.onnx.tensors import REAL, Tensor, Variable, constant, finite

_RANGES = {f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (2, 4, 8, 16)}
_RANGES |= {f"uint{bits}": (0, 2**bits - 1) for bits in (2, 4, 8, 16)}
_CONVOLUTION_ATTRIBUTES = {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}


def by_axis(parameter: Tensor, shape: Sequence[int], axis: int, block_size: int = 0) -> Array:
    """Shape a scale or a zero point, given for a tensor, an axis or blocks along it, to broadcast to `shape`."""
    values = finite(constant(parameter, "scale or zero point").astype(np.float64))
    if values.size == 1:
        return values.reshape(())
    if block_size:
        return np.take(values, np.arange(shape[axis]) // block_size, axis)
    return values.reshape([-1 if number == axis % len(shape) else 1 for number in range(len(shape))])


def integer_type(zero: Tensor | None, output_dtype: int) -> tuple[np.dtype[Any], int, int]:
    """Return the type that a QuantizeLinear gives, with its least and its greatest number."""
    dtype = helper.tensor_dtype_to_np_dtype(output_dtype or TensorProto.UINT8) if zero is None else zero.dtype
    if dtype.name not in _RANGES:
        raise UnsupportedError(f"to {dtype.name}")
    return dtype, *_RANGES[dtype.name]


@operator("QuantizeLinear")
def quantize(
    x: Variable,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,  # that of the division, which is exact here
    saturate: int = 1,  # concerns only 8-bit floats
) -> Variable:
    (dtype, least, most), width = integer_type(zero, output_dtype), by_axis(scale, x.shape, axis, block_size)
    steps = divide(x, width)
    # Exporters quantize again after a pool or a reshape. Rounding would change nothing there, but would loosen bounds.
    if not (width.size == 1 and _are_multiples(x, Fraction(width.item()))):
        steps = staircase(steps, "round")
    offset = 0 if zero is None else by_axis(zero, x.shape, axis, block_size)
    return shift(at_most(at_least(steps, least - offset), most - offset), offset).typed(dtype)


@operator("DequantizeLinear", takes_integers=True)
def dequantize(
    x: Variable,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Variable:
    offset = 0 if zero is None else by_axis(zero, x.shape, axis, block_size)
    return multiply(shift(x.typed(REAL), -offset), by_axis(scale, x.shape, axis, block_size))


@operator("QLinearMatMul", takes_integers=True)
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Variable:
    sums = matrix_product(_centred(a, a_zero, -2), _centred(b, b_zero, -1))
    real = multiply(multiply(sums, by_axis(a_scale, sums.shape, -2)), by_axis(b_scale, sums.shape, -1))
    return quantize(real, scale, zero, axis=-2)


@operator("QLinearConv", takes_integers=True)
def quantized_conv(
    x: Variable,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **options: Any,
) -> Variable:
    if unknown := options.keys() - _CONVOLUTION_ATTRIBUTES:
        raise UnsupportedError(f"attribute {', '.join(sorted(unknown))}")
    sums = conv(dequantize(x, np.ones(()), x_zero), _centred(w, w_zero, 0), bias, **options)
    return quantize(multiply(multiply(sums, finite(x_scale)), by_axis(w_scale, sums.shape, 1)), scale, zero)


def _centred(x: Tensor, zero: Tensor, axis: int) -> Tensor:
    if x.dtype.name not in _RANGES:
        raise UnsupportedError(f"of {x.dtype.name}")
    offset = by_axis(zero, x.shape, axis)
    return shift(x.typed(REAL), -offset) if isinstance(x, Variable) else finite(x) - offset


def _are_multiples(x: Variable, unit: Fraction) -> bool:
    """Whether each entry of x is plainly a whole multiple of `unit`, because it comes from an earlier rounding."""

    def divides(numbers: Array) -> bool:
        return all(Fraction(each) % unit == 0 for each in np.unique(numbers).tolist())

    value = x.value
    while value != INPUT:
        step = x.builder.steps[value - 1]
        match step.node:
            case Staircase():
                return 1 % unit == 0
            case Affine((Diagonal(weights) | Gather(weights),), bias) if divides(bias):
                factors = np.unique(weights[weights != 0])
                if len(factors) != 1:
                    return False
                unit /= Fraction(factors.item())
            case Hinge(knot, below, above) if divides(knot) and np.isin([below, above], (0, 1)).all():
                pass
            case Maximum():
                pass
            case _:
                return False
        value = step.sources[0]
    return False
