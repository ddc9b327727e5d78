"""Examples for a model, whichever kind of file they came from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frontends.errors import InputError

MAX_VALUES = 1 << 28
"""2 GiB in float64."""

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Dataset:
    """One example a row, finite and flat in the model's order."""

    rows: NDArray[np.float64]
    source: str
    sha256: str
    notes: tuple[str, ...]
    """How the file was understood, for the user to check."""
    names: tuple[str, ...] | None = None
    one_hot: tuple[int, ...] = ()
    """The inputs that encode categories."""


def check_size(values: int, source: str) -> None:
    if values > MAX_VALUES:
        raise InputError(f"{source} holds more than the limit of {MAX_VALUES:,} values; use fewer rows")


def squeezed(shape: Shape) -> Shape:
    """The shape without axes of length 1, which do not affect the order of entries."""
    return tuple(length for length in shape if length != 1)
