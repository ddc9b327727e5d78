"""Array helpers that let the linear operators run on any library that follows the array API standard.

Constants are kept in NumPy. An operator computes in the library, and on the device, of the batch that it is given.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frontends.stopping import checkpoint

Array = NDArray[Any]
"""An array of floats, or of rationals (with dtype object) where the arithmetic is exact."""

Shape = tuple[int, ...]


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else array.__array_namespace__()  # the call is slow in NumPy


def like(constant: Array, array: Array) -> Array:
    """Move a NumPy constant to the array library and the device of `array`."""
    if isinstance(array, np.ndarray):
        return constant
    moved: Array = namespace(array).asarray(constant, device=array.device)
    return moved


def to_numpy(array: Array) -> Array:
    return array if isinstance(array, np.ndarray) else np.from_dlpack(array, device="cpu")


def columns(batch: Array, places: Array) -> Array:
    """Return `batch[:, places]`, stored column by column so that each index copies one contiguous run of memory."""
    picked: Array = namespace(batch).take(batch.T, like(places, batch), axis=0).T
    return picked


def scattered(values: Array, places: Array, size: int) -> Array:
    """Scatter-add each row of `values` into a row of `size` zeros, at the indices `places` (which broadcast)."""
    terms = to_numpy(values)
    starts = size * np.arange(len(terms)).reshape(-1, *[1] * (terms.ndim - 1))
    sums = np.bincount((starts + places).ravel(), terms.ravel(), len(terms) * size)
    return like(sums.reshape(-1, size).astype(terms.dtype, copy=False), values)


def by_rows(apply: Callable[[Array], Array], batch: Array, most: int) -> Array:
    """Apply a function to blocks of up to `most` rows (at least 1). A stop request can end it between blocks."""
    step, rows = max(1, most), batch.shape[0]
    if rows <= step:
        return apply(batch)
    parts = []
    for start in range(0, rows, step):
        checkpoint()
        parts.append(apply(batch[start : min(start + step, rows), ...]))
    whole: Array = namespace(batch).concat(parts)
    return whole
