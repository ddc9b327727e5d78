"""Operators that keep every entry, and change only the shape or the order."""

from collections.abc import Sequence
from math import prod

import numpy as np

from frontends.ir import Array
from frontends.onnx.operators.table import operator, require
from frontends.onnx.tensors import Tensor, integers, move


@operator("Shape", takes_constants=True)
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], dtype=np.int64)


@operator("Size", takes_constants=True)
def size_of(x: Tensor) -> Array:
    return np.array(x.size, dtype=np.int64)


@operator("Reshape", takes_constants=True)
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    asked = integers(shape, "shape")
    target = [x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(asked)]
    return move(x, lambda entries: entries.reshape(target))


@operator("Flatten", takes_constants=True)
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return move(x, lambda entries: entries.reshape(prod(x.shape[:axis]), prod(x.shape[axis:])))


@operator("Squeeze", takes_constants=True)
def squeeze(x: Tensor, axes_input: Tensor | None = None, *, axes: Sequence[int] = ()) -> Tensor:
    chosen = tuple(integers(axes if axes_input is None else axes_input, "list of axes"))
    return move(x, lambda entries: entries.squeeze(chosen or None))


@operator("Unsqueeze", takes_constants=True)
def unsqueeze(x: Tensor, axes_input: Tensor | None = None, *, axes: Sequence[int] = ()) -> Tensor:
    chosen = integers(axes if axes_input is None else axes_input, "list of axes")
    return move(x, lambda entries: np.expand_dims(entries, chosen))


@operator("Transpose", takes_constants=True)
def transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return move(x, lambda entries: entries.transpose(perm))


@operator("DepthToSpace", takes_constants=True)
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    require("mode", mode, "DCR", "CRD")
    images, _, height, width = x.shape
    depth = (blocksize, blocksize, -1) if mode == "DCR" else (-1, blocksize, blocksize)
    order = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    split, joined = (images, *depth, height, width), (images, -1, height * blocksize, width * blocksize)
    return move(x, lambda entries: entries.reshape(split).transpose(order).reshape(joined))


@operator("SpaceToDepth", takes_constants=True)
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    require("mode", mode, "DCR", "CRD")
    images, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    split, joined = (images, channels, rows, blocksize, columns, blocksize), (images, -1, rows, columns)
    return move(x, lambda entries: entries.reshape(split).transpose(order).reshape(joined))
