"""Where the windows of a convolution or a pool lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from frontends.ir import Array, sliding_windows
from frontends.onnx.limits import UnsupportedError, check_table
from frontends.onnx.operators.table import require

Numbers = Sequence[int] | None


@dataclass(frozen=True)
class Axis:
    """One spatial axis: its extent, the window on it, and the padding at each end."""

    extent: int
    window: int
    stride: int
    dilation: int
    before: int
    after: int
    ceil: bool = False

    @property
    def reach(self) -> int:
        """The extent that one window spans."""
        return (self.window - 1) * self.dilation + 1

    @property
    def positions(self) -> int:
        room = self.before + self.extent + self.after - self.reach
        if not self.ceil:
            return room // self.stride + 1
        last = -(-room // self.stride)
        # Rounding up never adds a window that would start beyond the input.
        return last + 1 if last * self.stride < self.before + self.extent else last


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
    """The padding before and after. SAME_UPPER puts an odd one at the end."""
    half = total // 2
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


def window_table(axes: Sequence[Axis]) -> Array:
    """The (window entries, positions) table of places in one channel; -1 is padding."""
    if any(axis.positions < 1 for axis in axes):
        raise UnsupportedError("a window larger than its input")
    check_table(prod(axis.window * axis.positions for axis in axes))
    return sliding_windows(
        tuple(axis.extent for axis in axes),
        tuple(axis.window for axis in axes),
        tuple(axis.positions for axis in axes),
        strides=tuple(axis.stride for axis in axes),
        dilations=tuple(axis.dilation for axis in axes),
        before=tuple(axis.before for axis in axes),
    )
