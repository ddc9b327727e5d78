"""Maxima, averages and norms over sliding windows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import prod

import numpy as np

from frontends.ir import Array, Axis
from frontends.ir.windows import window_places
from frontends.onnx.algebra import divide, max_last, sum_last
from frontends.onnx.limits import UnsupportedError, check_table
from frontends.onnx.operators.reductions import norm_last
from frontends.onnx.operators.table import operator
from frontends.onnx.operators.windows import Numbers, checked, spatial_axes
from frontends.onnx.tensors import ZERO, Variable


@operator("MaxPool", takes_integers=True)
def max_pool(
    x: Variable,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Numbers = None,
    pads: Numbers = None,
    storage_order: int = 0,  # concerns only the second output, which is outside the IR
    strides: Numbers = None,
) -> Variable:
    axes = spatial_axes(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil=bool(ceil_mode))
    table = window_places(checked(axes))
    inside = table.max(axis=0)
    if np.any(inside < 0):
        raise UnsupportedError("a window that holds only padding")
    # Padding must not affect a maximum, so it is replaced by a real entry of the same window.
    return max_last(_windows(x, np.where(table < 0, inside, table), axes)).typed(x.dtype)


@operator("AveragePool")
def average_pool(
    x: Variable,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Variable:
    axes = spatial_axes(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil=bool(ceil_mode))
    total = sum_last(_windows(x, window_places(checked(axes)), axes))
    counts = [_counts(axis, with_padding=bool(count_include_pad)) for axis in axes]
    return divide(total, reduce(np.multiply.outer, counts))


@operator("LpPool")
def lp_pool(
    x: Variable,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Numbers = None,
    p: int = 2,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Variable:
    axes = spatial_axes(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil=bool(ceil_mode))
    return norm_last(_windows(x, window_places(checked(axes)), axes), p)


def _counts(axis: Axis, *, with_padding: bool) -> Array:
    """Return how many entries each window along the axis averages. An overhang due to ceil_mode is not counted."""
    padded = replace(axis, extent=axis.before + axis.extent + axis.after, before=0, after=0)
    counts: Array = (window_places([padded if with_padding else axis]) >= 0).sum(axis=0)
    return counts[: axis.positions]


def _windows(x: Variable, table: Array, axes: Sequence[Axis]) -> Variable:
    """Return a view of x with the shape (images, channels, *positions, window entries)."""
    planes = x.places.reshape(prod(x.shape[:2]), -1)
    check_table(len(planes) * table.size)
    padded = np.pad(planes, ((0, 0), (0, 1)), constant_values=ZERO)
    return x.view(padded[:, table.T].reshape(*x.shape[:2], *(axis.positions for axis in axes), len(table)))
