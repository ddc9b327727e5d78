"""Infers from rows of data which columns are 0/1 flags, and whether the values are pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isqrt

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.data.dataset import Dataset, Shape
from frontends.data.pixels import ImageLayout
from verifier.probability.distributions.parameters import blocks

_FEWEST_FLAG_ROWS = 4
"""The fewest rows in which a 0/1 column counts as a flag. In fewer, a quantity may be 0 or 1 by chance."""
_FEWEST_SHADES = 15
"""The smallest range of values (four bits) taken for pixels. Whole numbers in less are likely counts or codes."""
_FEWEST_PIXELS, _SMALLEST_IMAGE = 16, 49
_BRIGHT, _WHITE, _DEEP_WHITE = 240, 255, 65535


@dataclass(frozen=True, eq=False)
class Columns:
    count: int
    hull: Interval
    """The range of each column as the model gets it, after any scale."""
    flags: tuple[int, ...]
    """The named columns that hold 0 and 1, and nothing else."""
    are_pixels: bool
    """Whether the values were stored as whole-number pixel intensities."""
    are_image: bool
    """Whether the columns are laid out like an image, whatever their values."""
    are_alike: bool
    """Whether there are many columns, with no names or only numbered ones."""
    scale_is_stated: bool = False
    one_hot: tuple[int, ...] = ()
    """The inputs that encode categorical columns. They are not among the flags."""

    @classmethod
    def of(cls, rows: Array, names: Sequence[str] | None, shape: Shape, *, as_bytes: bool) -> "Columns":
        """Classify the columns of `rows`. `shape` is that of one example, and `as_bytes` means stored as uint8."""
        hull, size, layout = _hull(rows), rows.shape[1], ImageLayout.of(shape)
        low, high = hull.lower.min(), hull.upper.max()
        # R calls unnamed columns X, X.1, X.2 and so on.
        numbered = names is None or all(any(map(str.isdigit, n)) for n in names[size >= _FEWEST_PIXELS :])
        alike, shaped = numbered and size >= _FEWEST_PIXELS, numbered and layout is not None
        is_square = size >= _SMALLEST_IMAGE and any(isqrt(size // c) ** 2 * c == size for c in (1, 3))
        white = _DEEP_WHITE if is_square else _WHITE
        shades = numbered and low >= 0 and high <= white and (as_bytes or alike or high >= _BRIGHT)
        pixels = bool((shaped or shades) and high - min(low, 0) >= _FEWEST_SHADES and _are_whole(rows))
        image = shaped or (pixels and size >= _SMALLEST_IMAGE)
        may_have_flags = names is not None and not image and len(rows) >= _FEWEST_FLAG_ROWS
        binary = np.flatnonzero((hull.lower == 0) & (hull.upper == 1) & may_have_flags).tolist()
        flags = tuple(column for column in binary if _are_whole(rows[:, column, None]))
        return cls(len(rows), hull, flags, pixels, image, alike)

    @classmethod
    def of_dataset(cls, dataset: Dataset, shape: Shape) -> "Columns":
        found = cls.of(dataset.rows, dataset.names, shape, as_bytes=dataset.as_bytes)
        flags = tuple(sorted(set(found.flags) - set(dataset.one_hot)))
        return replace(found, flags=flags, one_hot=dataset.one_hot)

    def scaled_to(self, rows: Array) -> "Columns":
        """Return a copy that takes its column ranges from the rescaled `rows`, and is marked as scaled by the user."""
        return replace(self, hull=_hull(rows), scale_is_stated=True)


def _hull(rows: Array) -> Interval:
    return Interval(rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64))


def _are_whole(rows: Array) -> bool:
    parts = (rows[block] for block in blocks(*rows.shape))
    return rows.dtype.kind != "f" or all((part == np.rint(part)).all() for part in parts)
