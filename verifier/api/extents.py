"""Finds the range of the values in a data set, which reveals data that the user forgot to scale, such as raw pixels."""

from math import inf, prod
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from frontends.data.dataset import Examples, Shape
    from verifier.probability.distributions.columns import Columns

_VALUES_AT_ONCE = 1 << 20
_GREY, _WHITE = 128, 255


class Extent(TypedDict):
    """The range of the values as they are stored, before any scale."""

    rows: int
    low: float
    high: float
    are_raw_pixels: bool


def extent_of_columns(columns: "Columns") -> Extent:
    return _extent(columns.count, float(columns.hull.lower.min()), float(columns.hull.upper.max()), columns)


def extent_of_examples(examples: "Examples", shape: "Shape") -> Extent:
    """Return the data's smallest and largest values, reading it in batches. Only the first is tested for pixels."""
    from verifier.probability.distributions.columns import Columns

    low, high, first = inf, -inf, None
    for rows in examples.batches(1 + _VALUES_AT_ONCE // prod(shape)):
        low, high = min(low, float(rows.min())), max(high, float(rows.max()))
        first = first or Columns.of(rows, examples.names, shape, as_bytes=examples.form.dtype == "uint8")
    assert first is not None
    return _extent(examples.count, low, high, first)


def _extent(rows: int, low: float, high: float, columns: "Columns") -> Extent:
    # Resizing an image leaves shades that are not whole numbers.
    are_shades = columns.are_image and low >= 0 and _GREY < high <= _WHITE
    return Extent(rows=rows, low=low, high=high, are_raw_pixels=columns.are_pixels or are_shades)
