"""Operators that pick, repeat, join or pad entries, at places that do not depend on the input."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from frontends.ir import Array
from frontends.onnx.limits import UnsupportedError, check_size
from frontends.onnx.operators.table import operator, require
from frontends.onnx.tensors import Tensor, assemble, constant, integers, move, spread


@operator("Gather", takes_constants=True)
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    chosen, axis = constant(indices, "index"), normalize_axis_index(axis, x.ndim)
    check_size((*x.shape[:axis], *chosen.shape, *x.shape[axis + 1 :]))
    return move(x, lambda entries: np.take(entries, chosen, axis))


@operator("Slice", takes_constants=True)
def slice_by_attributes(
    x: Tensor, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] | None = None
) -> Tensor:
    return slice_by_inputs(x, np.array(starts), np.array(ends), None if axes is None else np.array(axes))


@operator("Slice", since=10, takes_constants=True)
def slice_by_inputs(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    cuts = [slice(None)] * x.ndim
    for axis, start, end, step in zip(
        range(starts.size) if axes is None else integers(axes, "list of axes"),
        integers(starts, "start"),
        integers(ends, "end"),
        [1] * starts.size if steps is None else integers(steps, "step"),
        strict=True,
    ):
        # ONNX clamps a start before the first entry to that entry, even for a negative step. Python does not.
        cuts[axis] = slice(max(start, -x.shape[axis]), end, step)
    return move(x, lambda entries: entries[tuple(cuts)])


@operator("Split", takes_constants=True)
def split_along(
    x: Tensor,
    split_input: Tensor | None = None,
    *,
    axis: int = 0,
    split: Sequence[int] = (),
    num_outputs: int | None = None,
    output_count: int,
) -> list[Tensor]:
    require("num_outputs", num_outputs, None, output_count)
    extent = x.shape[axis]
    sizes = integers(split if split_input is None else split_input, "list of sizes")
    ends = accumulate(sizes or [-(-extent // output_count)] * output_count, initial=0)
    return [gather(x, np.arange(start, min(end, extent)), axis=axis) for start, end in pairwise(ends)]


@operator("Concat", takes_constants=True)
def concat(*parts: Tensor, axis: int) -> Tensor:
    check_size([sum(part.size for part in parts)])
    return assemble(parts, partial(np.concatenate, axis=axis))


@operator("Where", takes_constants=True)
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    mask = constant(condition, "condition")
    check_size(np.broadcast_shapes(mask.shape, a.shape, b.shape))
    return assemble([a, b], lambda arrays: np.where(mask, arrays[0], arrays[1]))


@operator("Expand", takes_constants=True)
def expand(x: Tensor, shape: Tensor) -> Tensor:
    asked = integers(shape, "shape")
    check_size(asked)
    return move(x, lambda entries: spread(entries, np.broadcast_shapes(x.shape, asked)))


@operator("Tile", takes_constants=True)
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    counts = integers(repeats, "count")
    check_size([extent * count for extent, count in zip(x.shape, counts, strict=True)])
    return move(x, lambda entries: np.tile(entries, counts))


@operator("Pad", takes_constants=True)
def pad_by_attributes(
    x: Tensor, *, pads: Sequence[int], mode: str = "constant", value: float = 0.0
) -> Tensor:
    return pad(x, np.array(pads), np.array(value), mode=mode)


@operator("Pad", since=11, takes_constants=True)
def pad(
    x: Tensor,
    pads: Tensor,
    value: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    require("mode", mode, "constant", "reflect", "edge", "wrap")
    amounts = np.array(integers(pads, "padding")).reshape(2, -1).T
    widths = np.zeros((x.ndim, 2), dtype=np.intp)
    widths[slice(None) if axes is None else integers(axes, "list of axes")] = amounts
    # A negative width removes entries, before any are added.
    removed, added = np.maximum(-widths, 0), np.maximum(widths, 0)
    if np.any(removed.sum(axis=1) > x.shape):
        raise UnsupportedError("it removes more entries than there are")
    check_size([extent + int(a) + int(b) for extent, (a, b) in zip(x.shape, widths, strict=True)])
    kept = tuple(slice(first, extent - last) for extent, (first, last) in zip(x.shape, removed, strict=True))
    if mode != "constant":
        return move(x, lambda entries: np.pad(entries[kept], added, mode))  # type: ignore[call-overload]

    def fill(arrays: list[Array]) -> Array:
        return np.pad(arrays[0][kept], added, constant_values=arrays[1].item())

    return assemble([x, np.zeros(()) if value is None else value], fill)
