"""Represents a model's example inputs, whichever kind of file they came from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frontends.errors import InputError

MAX_VALUES = 1 << 28
"""The most values that are held in memory at once, which take 2 GiB in float64."""

_BATCH_VALUES = 1 << 20

Shape = tuple[int, ...]
Categories = tuple[tuple[int, ...], ...]
"""The indices of the one-hot inputs of each categorical column."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Examples in memory, one in each row. The values are finite, and flattened in the order of the model's input."""

    rows: NDArray[np.float64]
    source: str
    sha256: str
    notes: tuple[str, ...]
    """How the file was understood, for the user to check."""
    names: tuple[str, ...] | None = None
    categories: Categories = ()
    as_bytes: bool = False
    """Whether the values were stored as uint8, as pixels are."""

    @property
    def one_hot(self) -> tuple[int, ...]:
        return tuple(place for group in self.categories for place in group)


@dataclass(frozen=True)
class Form:
    """How a file stores examples. To get the model's order, reshape them to (rows, *view) and transpose by `axes`."""

    dtype: np.dtype[Any]
    shape: Shape
    """The shape of one stored example."""
    view: Shape
    axes: Shape | None = None

    def flat(self, stored: NDArray[Any]) -> NDArray[Any]:
        examples = stored.reshape(-1, *self.view)
        ordered = examples.transpose(self.axes) if self.axes else examples
        return ordered.reshape(len(examples), prod(self.view))

    def stored(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Convert flat rows in the model's order back to the stored shape and type."""
        if self.axes:
            turned = (self.view[axis - 1] for axis in self.axes[1:])
            rows = rows.reshape(-1, *turned).transpose(np.argsort(self.axes))
        return np.ascontiguousarray(rows.reshape(len(rows), *self.shape), dtype=self.dtype)


@dataclass(frozen=True, eq=False)
class Examples:
    """A data set that is read as it is needed, and so has no limit on its size."""

    source: str
    count: int
    form: Form
    notes: tuple[str, ...]
    read: Callable[[int], Iterator[NDArray[Any]]]
    """Reads from the start in batches of the given size. Rows are flat, in the model's order and the stored type."""
    sha256: Callable[[], str]
    labels: Callable[[], NDArray[Any]] | None = None
    """Reads the labels that come with the examples, as numbers or as text."""
    names: tuple[str, ...] | None = None
    categories: Categories = ()
    table: NDArray[np.float64] | None = None
    """The rows of a table, which are in memory already."""
    part: str = ""
    """Names the array or columns that were read, if the file that `sha256` identifies holds more."""

    def batches(self, size: int, most: int | None = None) -> Iterator[NDArray[np.float64]]:
        """Yield the first `most` rows (by default all) in float64 batches, and refuse a value that is not finite."""
        start = 0
        for batch in self.read(size):
            with np.errstate(over="ignore"):
                rows = batch[: None if most is None else most - start].astype(np.float64)
            if batch.dtype.kind == "f":
                _check_finite(rows, self.source, start)
            yield rows
            if (start := start + len(rows)) == most:
                return

    def whole(self, most: int | None = None) -> NDArray[np.float64]:
        count, size = min(self.count, most or self.count), prod(self.form.view)
        check_size(count * size, self.source)
        rows, step = np.empty((count, size)), 1 + _BATCH_VALUES // size
        for number, batch in enumerate(self.batches(step, count)):
            rows[number * step : (number + 1) * step] = batch
        return rows


def _check_finite(rows: NDArray[np.float64], name: str, start: int) -> None:
    finite = np.isfinite(rows)
    if not finite.all():
        row, position = divmod(int(finite.argmin()), rows.shape[1])
        raise InputError(
            f"{name}: input {position} of row {start + row} is {rows[row, position]}; correct it or delete the row"
        )


def check_size(values: int, source: str) -> None:
    if values > MAX_VALUES:
        raise InputError(f"{source} holds more than the limit of {MAX_VALUES:,} values; use fewer rows")


def squeezed(shape: Shape) -> Shape:
    """Return the shape without axes of length 1, which do not affect the order of entries."""
    return tuple(length for length in shape if length != 1)
