"""Softmax and LogSoftmax. Entries that a mask has set to -infinity are left out of a Softmax."""

from math import prod

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from frontends.ir import Array, Softmax
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.operators.table import operator
from frontends.onnx.tensors import ZERO, Variable, assemble, lift


@operator("Softmax", since=13, takes_masks=True)
def softmax(x: Variable, *, axis: int = -1) -> Variable:
    return _along(x, axis, log=False)


@operator("LogSoftmax", since=13)
def log_softmax(x: Variable, *, axis: int = -1) -> Variable:
    return _along(x, axis, log=True)


@operator("Softmax", takes_masks=True)
def flattened_softmax(x: Variable, *, axis: int = 1) -> Variable:
    return _from(x, axis, log=False)


@operator("LogSoftmax")
def flattened_log_softmax(x: Variable, *, axis: int = 1) -> Variable:
    return _from(x, axis, log=True)


def softmax_rows(x: Variable, *, may_be_empty: bool = False) -> Variable:
    """Apply a Softmax along the last axis. With `may_be_empty`, a row that is all masked gives zeros."""
    if not x.masked.any():
        return _from(x, -1, log=False)
    kept = ~x.masked.reshape(-1, x.shape[-1])
    widths = kept.sum(axis=1, keepdims=True)
    if not (widths.any() if may_be_empty else widths.all()):
        raise UnsupportedError("a row that is all -infinity")
    # A node's groups are all of one width, so each width that the mask leaves takes a node.
    groups = {
        width: (kept & (widths == width)).reshape(x.shape) for width in np.unique(widths[widths > 0]).tolist()
    }
    parts = [_from(x.view(x.places[at].reshape(-1, width)), -1, log=False) for width, at in groups.items()]

    def arrange(arrays: list[Array]) -> Array:
        whole = arrays[0].copy()
        for at, part in zip(groups.values(), arrays[1:], strict=True):
            whole[at] = part.ravel()
        return whole

    return lift(x.builder, assemble([parts[0].view(np.full(x.shape, ZERO)), *parts], arrange))


def _along(x: Variable, axis: int, *, log: bool) -> Variable:
    result = _from(x.view(np.moveaxis(x.places, axis, -1)), -1, log=log)
    return result.view(np.moveaxis(result.places, -1, axis))


def _from(x: Variable, axis: int, *, log: bool) -> Variable:
    """Apply one Softmax over `axis` and all later axes together."""
    width = prod(x.shape[normalize_axis_index(axis, x.ndim) :])
    if x.masked.any():
        shares = softmax_rows(x.view(x.places.reshape(-1, width)))
        return shares.view(shares.places.reshape(x.shape))
    return x.flat.then(Softmax(x.size, width, log), x.shape)
