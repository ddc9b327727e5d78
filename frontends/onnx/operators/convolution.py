"""Conv and ConvTranspose. Both become a `Convolution` of the IR, and are never expanded to a matrix."""

from collections.abc import Sequence

import numpy as np

from frontends.ir import Array, Axis, Convolution
from frontends.onnx.algebra import shift
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.operators.table import operator, require
from frontends.onnx.operators.windows import Numbers, checked, share_padding, spatial_axes
from frontends.onnx.tensors import Tensor, Variable, finite, move


@operator("Conv")
def conv(
    x: Variable,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers = None,
    group: int = 1,
    kernel_shape: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Variable:
    filters = _filters(weights, kernel_shape)
    axes = spatial_axes(x.shape[2:], filters.shape[2:], strides, dilations, pads, auto_pad)
    return _convolve(x, filters, bias, axes, group)


@operator("ConvTranspose")
def conv_transpose(
    x: Variable,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers = None,
    group: int = 1,
    kernel_shape: Numbers = None,
    output_padding: Numbers = None,
    output_shape: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Variable:
    """Translate ConvTranspose as a convolution with the flipped kernel, over the input spread out with zeros."""
    require("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    filters = _filters(weights, kernel_shape)
    extent, window = x.shape[2:], filters.shape[2:]
    given = spatial_axes(extent, window, strides, dilations, pads, "NOTSET" if output_shape else auto_pad)
    axes = []
    for number, axis in enumerate(given):
        stretched = (axis.extent - 1) * axis.stride + 1
        extra = output_padding[number] if output_padding else 0
        full = stretched + axis.reach - 1 + extra
        before, after = axis.before, axis.after
        if output_shape:
            before, after = share_padding(max(full - output_shape[number - len(given)], 0), auto_pad)
            after = full - before - output_shape[number - len(given)]
        elif auto_pad.startswith("SAME"):
            before, after = share_padding(max(full - axis.extent * axis.stride, 0), auto_pad)
        margin = axis.reach - 1
        before, after = margin - before, margin - after + extra
        axes.append(Axis(axis.extent, axis.window, 1, axis.dilation, before, after, spacing=axis.stride))

    by_group = filters.reshape(group, len(filters) // group, -1, *window).swapaxes(1, 2)
    mirrored = np.flip(by_group.reshape(-1, len(filters) // group, *window), tuple(range(2, filters.ndim)))
    return _convolve(x, mirrored, bias, axes, group)


def _filters(weights: Tensor, kernel_shape: Numbers) -> Array:
    filters = finite(weights)
    if kernel_shape and tuple(kernel_shape) != filters.shape[2:]:
        raise UnsupportedError("kernel_shape does not fit the weights")
    return filters


def _convolve(
    x: Variable, filters: Array, bias: Tensor | None, axes: Sequence[Axis], groups: int
) -> Variable:
    images, channels = x.shape[:2]
    if channels != filters.shape[1] * groups:
        raise UnsupportedError("its shapes do not fit")
    # If one example holds several images, each is treated as further groups of channels.
    convolution = Convolution(np.concatenate([filters] * images), checked(axes), groups * images)
    result = x.flat.through(convolution, (images, len(filters), *(axis.positions for axis in axes)))
    return result if bias is None else shift(result, move(bias, lambda b: b.reshape(-1, *[1] * len(axes))))
