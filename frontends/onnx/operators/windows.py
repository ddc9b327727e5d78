"""Turns the strides, dilations and padding of a convolution or a pool into the IR's description of each axis."""

from collections.abc import Sequence
from math import prod

from frontends.ir import Axis
from frontends.onnx.limits import UnsupportedError, check_table
from frontends.onnx.operators.table import require

Numbers = Sequence[int] | None


def spatial_axes(
    extent: Sequence[int],
    window: Sequence[int],
    strides: Numbers,
    dilations: Numbers,
    pads: Numbers,
    auto_pad: str,
    *,
    ceil: bool = False,
) -> list[Axis]:
    require("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if auto_pad != "NOTSET" and any(pads or ()):
        raise UnsupportedError("both pads and auto_pad")
    rank = len(extent)
    pads, ones = pads or [0] * 2 * rank, [1] * rank
    axes = []
    for size, span, stride, dilation, before, after in zip(
        extent, window, strides or ones, dilations or ones, pads[:rank], pads[rank:], strict=True
    ):
        if auto_pad.startswith("SAME"):
            total = (size - 1) // stride * stride + (span - 1) * dilation + 1 - size
            before, after = share_padding(max(total, 0), auto_pad)
        axes.append(Axis(size, span, stride, dilation, before, after, ceil))
    return axes


def share_padding(total: int, auto_pad: str) -> tuple[int, int]:
    """Split the total padding into (before, after). If it is odd, SAME_UPPER puts the extra entry at the end."""
    half = total // 2
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


def checked(axes: Sequence[Axis]) -> tuple[Axis, ...]:
    """Return `axes` unchanged. Raise if a window is larger than its input, or the im2col table would be too large."""
    if any(axis.positions < 1 for axis in axes):
        raise UnsupportedError("a window larger than its input")
    check_table(prod(axis.window * axis.positions for axis in axes))
    return tuple(axes)
