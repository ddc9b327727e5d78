"""Linear operators on flat vectors. Their weights are stored constants, never rounded products of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from frontends.stopping import checkpoint

Array = NDArray[Any]
"""float64, or objects where the arithmetic is exact."""

_SCRATCH = 1 << 18  # elements in a temporary array: about the size of a core's cache
_PRODUCTS, _EXACT_PRODUCTS = 1 << 31, 1 << 18  # multiply-adds between checkpoints: a fraction of a second


@dataclass(frozen=True, eq=False)
class Linear(ABC):
    """A linear map. Each output is a sum of at most `fan_in` products of one weight and one input."""

    weights: Array

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of outputs."""

    @property
    @abstractmethod
    def fan_in(self) -> int:
        """The most products in one output."""

    @abstractmethod
    def __call__(self, batch: Array) -> Array:
        """Map each row of a (rows, inputs) array to a row of a new (rows, size) array."""

    @abstractmethod
    def transposed(self, batch: Array, inputs: int) -> Array:
        """Map a (rows, size) array of floats back to (rows, inputs), by the transpose."""

    def map(self, change: Callable[[Array], Array]) -> Self:
        """The same wiring with other weights, such as their absolute values."""
        return replace(self, weights=change(self.weights))

    @cached_property
    def absolute(self) -> Self:
        return self.map(np.abs)


@dataclass(frozen=True, eq=False)
class Diagonal(Linear):
    """y[i] = weights[i] x[i]."""

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def fan_in(self) -> int:
        return 1

    def __call__(self, batch: Array) -> Array:
        product: Array = batch * self.weights
        return product

    def transposed(self, batch: Array, inputs: int) -> Array:
        return self(batch)


@dataclass(frozen=True, eq=False)
class Dense(Linear):
    """An (outputs, inputs) matrix, applied to each of `blocks` consecutive stretches of the vector."""

    blocks: int = 1

    @property
    def size(self) -> int:
        return len(self.weights) * self.blocks

    @property
    def fan_in(self) -> int:
        return int(self.weights.shape[1])

    def __call__(self, batch: Array) -> Array:
        return _product(batch.reshape(-1, self.fan_in), self.weights.T).reshape(len(batch), self.size)

    def transposed(self, batch: Array, inputs: int) -> Array:
        return _product(batch.reshape(-1, len(self.weights)), self.weights).reshape(len(batch), inputs)


@dataclass(frozen=True, eq=False)
class Gather(Linear):
    """y[i] = sum over j of weights[i, j] x[indices[i, j]]: reordering, slicing, padding and sums."""

    indices: NDArray[np.intp]

    @classmethod
    def of(cls, indices: NDArray[np.intp]) -> Self:
        """Pick one entry for each output, or sum one row of entries. The index -1 stands for a zero."""
        table = indices.reshape(len(indices), -1)
        return cls((table >= 0).astype(np.float64), np.maximum(table, 0))

    @property
    def size(self) -> int:
        return len(self.indices)

    @property
    def fan_in(self) -> int:
        return int(self.indices.shape[1])

    def __call__(self, batch: Array) -> Array:
        def apply(rows: Array) -> Array:
            total: Array = (np.take(rows, self.indices.T, axis=1) * self.weights.T).sum(axis=1)
            return total

        return _in_slices(apply, batch, self.indices.size)

    def transposed(self, batch: Array, inputs: int) -> Array:
        def apply(rows: Array) -> Array:
            return scattered(rows[:, :, None] * self.weights, self.indices, inputs)

        return _in_slices(apply, batch, self.indices.size)


@dataclass(frozen=True, eq=False)
class Convolution(Linear):
    """Cross-correlation of one (channels, *extent) tensor with (filters, channels / groups, *window) weights.

    `windows` is a (window entries, output positions) table of places in one flattened channel, as
    `sliding_windows` makes it; -1 is zero padding.
    """

    windows: NDArray[np.intp]
    groups: int = 1

    @property
    def size(self) -> int:
        return len(self.weights) * int(self.windows.shape[1])

    @property
    def fan_in(self) -> int:
        return prod(self.weights.shape[1:])

    def __call__(self, batch: Array) -> Array:
        channels = self.weights.shape[1] * self.groups
        filters = self.weights.reshape(self.groups, -1, self.fan_in)

        def apply(rows: Array) -> Array:
            padded = np.zeros((len(rows), channels, rows.shape[1] // channels + 1), dtype=rows.dtype)
            padded[:, :, :-1] = rows.reshape(len(rows), channels, rows.shape[1] // channels)
            patches = np.take(padded, self.windows, axis=2, mode="wrap")
            patches = patches.reshape(len(rows), self.groups, self.fan_in, patches.shape[3])
            product: Array = _exact_product(filters, patches) if rows.dtype == object else filters @ patches
            return product.reshape(len(rows), self.size)

        return _in_slices(apply, batch, channels * self.windows.size)

    def transposed(self, batch: Array, inputs: int) -> Array:
        channels = self.weights.shape[1] * self.groups
        filters = self.weights.reshape(self.groups, -1, self.fan_in).swapaxes(1, 2)

        def apply(rows: Array) -> Array:
            patches = filters @ rows.reshape(len(rows), self.groups, -1, self.windows.shape[1])
            padded = scattered(
                patches.reshape(-1, *self.windows.shape), self.windows + 1, inputs // channels + 1
            )
            return padded[:, 1:].reshape(len(rows), inputs)

        return _in_slices(apply, batch, channels * self.windows.size)


def scattered(values: Array, places: NDArray[np.intp], size: int) -> Array:
    """For each row of values, `size` sums: every value is added at its place, to which `places` broadcasts."""
    starts = size * np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    return np.bincount((starts + places).ravel(), values.ravel(), len(values) * size).reshape(-1, size)


def sliding_windows(
    extent: tuple[int, ...],
    window: tuple[int, ...],
    positions: tuple[int, ...],
    *,
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    before: tuple[int, ...],
) -> NDArray[np.intp]:
    """For each entry of a window at each output position, its place in the flattened extent, or -1.

    On each axis, entry j at position p reads place p * stride + j * dilation - before.
    """
    rank = len(extent)
    grid = np.indices((*window, *positions), sparse=True)
    place = np.zeros((*window, *positions), dtype=np.intp)
    inside = np.ones(place.shape, dtype=bool)
    for axis in range(rank):
        along = grid[rank + axis] * strides[axis] + grid[axis] * dilations[axis] - before[axis]
        inside &= (along >= 0) & (along < extent[axis])
        place = place * extent[axis] + along
    return np.where(inside, place, -1).reshape(prod(window), prod(positions))


def _in_slices(apply: Callable[[Array], Array], batch: Array, scratch_per_row: int) -> Array:
    return _by_rows(apply, batch, _SCRATCH // scratch_per_row)


def _product(rows: Array, matrix: Array) -> Array:
    if matrix.dtype == object:
        return _by_rows(
            lambda some: _exact_product(some, matrix), rows, _EXACT_PRODUCTS // max(matrix.size, 1)
        )
    return _by_rows(lambda some: some @ matrix, rows, _PRODUCTS // max(matrix.size, 1))


def _exact_product(left: Array, right: Array) -> Array:
    """`left @ right`, a few columns at a time, since even one row of rationals may take seconds."""
    columns = np.moveaxis(right, -1, 0)

    def apply(some: Array) -> Array:
        return np.moveaxis(left @ np.moveaxis(some, 0, -1), -1, 0)

    return np.moveaxis(_by_rows(apply, columns, _EXACT_PRODUCTS // max(left.size, 1)), 0, -1)


def _by_rows(apply: Callable[[Array], Array], batch: Array, most: int) -> Array:
    """At most so many rows at a time, or else one."""
    step = max(1, most)
    if len(batch) <= step:
        return apply(batch)
    parts = []
    for start in range(0, len(batch), step):
        checkpoint()
        parts.append(apply(batch[start : start + step]))
    return np.concatenate(parts)
