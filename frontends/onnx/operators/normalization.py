"""Normalisation by statistics of the input itself."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from frontends.onnx.algebra import divide, hinge, multiply, nonzero, power, product, shift, sum_last
from frontends.onnx.operators.arithmetic import add, subtract, times
from frontends.onnx.operators.reductions import mean_last, reduced
from frontends.onnx.operators.table import operator, require
from frontends.onnx.tensors import ZERO, Tensor, Variable, move

_EPSILON = 9.999999747378752e-06


@operator("LayerNormalization")
def layer_normalization(
    x: Variable,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = _EPSILON,
    stash_type: int = 1,  # a precision, which the real function does not have
) -> list[Variable]:
    axes = range(normalize_axis_index(axis, x.ndim), x.ndim)
    mean = reduced(x, mean_last, axes)
    centred = subtract(x, mean)
    inverse = _inverse_root(centred, axes, epsilon)
    scaled = times(product(centred, inverse), scale)
    return [scaled if bias is None else add(scaled, bias), mean, inverse]


@operator("RMSNormalization")
def rms_normalization(
    x: Variable, scale: Tensor, *, axis: int = -1, epsilon: float = _EPSILON, stash_type: int = 1
) -> Variable:
    axes = range(normalize_axis_index(axis, x.ndim), x.ndim)
    return times(product(x, _inverse_root(x, axes, epsilon)), scale)


@operator("GroupNormalization")
def group_normalization(
    x: Variable,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = _EPSILON,
    stash_type: int = 1,
) -> Variable:
    """The scale and the bias have an entry for each group before opset 21, and for each channel from then on."""
    groups = x.view(x.places.reshape(x.shape[0], num_groups, -1))
    return by_channel(layer_normalization(groups, np.ones(()), epsilon=epsilon)[0], scale, bias, x.shape)


def by_channel(unit: Variable, scale: Tensor, bias: Tensor, shape: Sequence[int]) -> Variable:
    """Scale and shift each channel or group of a normalised tensor, and give the result this shape."""
    rows = unit.view(unit.places.reshape(shape[0], scale.size, -1))
    result = add(times(rows, move(scale, lambda s: s[:, None])), move(bias, lambda b: b[:, None]))
    return result.view(result.places.reshape(shape))


@operator("InstanceNormalization")
def instance_normalization(
    x: Variable, scale: Tensor, bias: Tensor, *, epsilon: float = _EPSILON
) -> Variable:
    return group_normalization(x, scale, bias, num_groups=x.shape[1], epsilon=epsilon)


@operator("MeanVarianceNormalization")
def mean_variance_normalization(
    x: Variable, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 9.999999717180685e-10
) -> Variable:
    chosen = axes or range(x.ndim)
    centred = subtract(x, reduced(x, mean_last, chosen))
    deviation = power(reduced(power(centred, 2), mean_last, chosen), 0.5)
    return product(centred, power(shift(deviation, epsilon), -1))


@operator("LpNormalization")
def lp_normalization(x: Variable, *, axis: int = -1, p: int = 2) -> Variable:
    """A vector of zeros stays as it is."""
    require("p", p, 1, 2)
    total = reduced(hinge(x, -1) if p == 1 else power(x, 2), sum_last, [axis])
    return product(x, power(nonzero(total), -1 / p))


@operator("LRN")
def local_response_normalization(
    x: Variable, *, size: int, alpha: float = 9.999999747378752e-05, beta: float = 0.75, bias: float = 1.0
) -> Variable:
    squares = power(x, 2)
    margins = [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)]
    padded = np.pad(squares.places, margins, constant_values=ZERO)
    sums = sum_last(squares.view(np.lib.stride_tricks.sliding_window_view(padded, size, axis=1)))
    return product(x, power(shift(divide(multiply(sums, alpha), size), bias), -beta))


def _inverse_root(x: Variable, axes: Sequence[int], epsilon: float) -> Variable:
    """Return 1 / sqrt(mean(x^2) + epsilon). The argument of the root is plainly positive, so it needs no guard."""
    return power(shift(reduced(power(x, 2), mean_last, axes), epsilon), -0.5)
