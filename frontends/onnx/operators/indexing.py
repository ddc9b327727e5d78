"""Operators that pick, repeat, join or pad entries, at places that do not depend on the input."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from frontends.ir import Array
from frontends.onnx.limits import MOST_STEPS, UnsupportedError, check_size
from frontends.onnx.operators import arithmetic
from frontends.onnx.operators.table import operator, require
from frontends.onnx.tensors import Tensor, Variable, assemble, constant, integers, move, spread

_COMBINATIONS: dict[str, Callable[[Tensor, Tensor], Variable]] = {
    "add": arithmetic.add,
    "mul": arithmetic.times,
    "max": arithmetic.maximum,
    "min": arithmetic.minimum,
}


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


@operator("GatherElements", takes_constants=True)
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return move(x, lambda entries: entries[_along(indices, axis)])


@operator("GatherND", takes_constants=True)
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    check_size((*indices.shape[:-1], *x.shape[batch_dims + indices.shape[-1] :]))
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return move(x, lambda entries: entries[(*batches, *_tuples(indices))])


@operator("ScatterElements", "Scatter", takes_constants=True)
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return _scattered(x, _along(indices, axis), updates, reduction)


@operator("ScatterND", takes_constants=True)
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return _scattered(x, _tuples(indices), updates, reduction)


def _along(indices: Tensor, axis: int) -> tuple[Array, ...]:
    """Return the NumPy index that picks `indices` along one axis, and keeps each entry's place on the others."""
    index = list(np.indices(indices.shape, sparse=True))
    index[axis] = constant(indices, "index")
    return tuple(index)


def _tuples(indices: Tensor) -> tuple[Array, ...]:
    return tuple(np.moveaxis(constant(indices, "index"), -1, 0))


def _scattered(x: Tensor, index: tuple[Array, ...], updates: Tensor, reduction: str) -> Tensor:
    require("reduction", reduction, "none", *_COMBINATIONS)
    targets = np.arange(x.size).reshape(x.shape)[index].ravel()
    if reduction == "none" and len(np.unique(targets)) < len(targets):
        raise UnsupportedError("an entry that is written twice, in an order that the standard leaves open")
    if reduction != "none" and not all(each.dtype.kind == "f" for each in (x, updates)):
        raise UnsupportedError("of whole numbers")
    # Each round takes the first of the remaining updates of every entry.
    waiting = np.arange(len(targets))
    for _ in range(MOST_STEPS):
        if not waiting.size:
            return x
        firsts = np.unique(targets[waiting], return_index=True)[1]
        now, waiting = waiting[firsts], np.delete(waiting, firsts)
        new = move(updates, partial(np.take, indices=now))
        if reduction != "none":
            old = move(x, partial(np.take, indices=targets[now]))
            if not any(isinstance(each, Variable) for each in (old, new)):
                raise UnsupportedError(f"reduction = {reduction}, of constants")
            new = _COMBINATIONS[reduction](old, new)
        x = assemble([x, new], partial(_written, targets[now]))
    raise UnsupportedError(f"an entry with {MOST_STEPS:,} updates or more")


def _written(targets: Array, arrays: list[Array]) -> Array:
    whole = arrays[0].astype(np.result_type(*arrays), order="C")
    np.put(whole, targets, arrays[1])
    return whole


@operator("Trilu", takes_constants=True)
def triangle(x: Tensor, diagonal: Tensor | None = None, *, upper: int = 1) -> Tensor:
    offsets = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    first = 0 if diagonal is None else constant(diagonal, "diagonal").item()
    kept = offsets >= first if upper else offsets <= first
    return assemble([x, np.zeros((), x.dtype)], lambda arrays: np.where(kept, *arrays))


@operator("ReverseSequence", takes_constants=True)
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    ends, times = constant(lengths, "length")[:, None], np.arange(x.shape[time_axis])
    index = np.arange(len(ends))[:, None], np.where(times < ends, ends - 1 - times, times)
    return move(x, lambda entries: entries.swapaxes(0, batch_axis)[index].swapaxes(0, batch_axis))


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
