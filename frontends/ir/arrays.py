"""What the linear operators need of an array library: the array API standard, and a scatter, which that lacks.

Constants are kept in NumPy. An operator computes in the library, and on the device, of the batch that it is given.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frontends.stopping import checkpoint

Array = NDArray[Any]
"""Of floats, or of objects where the arithmetic is exact."""

Shape = tuple[int, ...]


def namespace(array: Array) -> Any:
    return array.__array_namespace__()


def like(constant: Array, array: Array) -> Array:
    """A NumPy constant in the library and on the device of another array."""
    moved: Array = namespace(array).asarray(constant, device=array.device)
    return moved


def to_numpy(array: Array) -> Array:
    return array if isinstance(array, np.ndarray) else np.from_dlpack(array, device="cpu")


def columns(batch: Array, places: Array) -> Array:
    """`batch[:, places]`, for a vector of places.

    The result is stored column by column, as a convolution's is, so that each pick copies one run of memory.
    """
    picked: Array = namespace(batch).take(batch.T, like(places, batch), axis=0).T
    return picked


def scattered(values: Array, places: Array, size: int) -> Array:
    """For each row of values, `size` sums: every value is added at its place, to which `places` broadcasts."""
    terms = to_numpy(values)
    starts = size * np.arange(len(terms)).reshape(-1, *[1] * (terms.ndim - 1))
    sums = np.bincount((starts + places).ravel(), terms.ravel(), len(terms) * size)
    return like(sums.reshape(-1, size).astype(terms.dtype, copy=False), values)


def by_rows(apply: Callable[[Array], Array], batch: Array, most: int) -> Array:
    """Apply a function to at most so many rows at a time, or else to one, with a checkpoint before each part."""
    step, rows = max(1, most), batch.shape[0]
    if rows <= step:
        return apply(batch)
    parts = []
    for start in range(0, rows, step):
        checkpoint()
        parts.append(apply(batch[start : min(start + step, rows), ...]))
    whole: Array = namespace(batch).concat(parts)
    return whole
