"""Reports the range of a network's example inputs, and warns of pixels that were not scaled."""

from typing import TypedDict

from frontends.data.messages import counted
from verifier.api import extents


class Extent(TypedDict):
    """The range of the values in a data file, before its `scale` is applied. It is stored with a case's result."""

    rows: int
    low: float
    high: float
    scale: str | None
    lacks_scale: bool
    """Whether the values look like raw pixels although no scale is stated."""


def with_scale(found: extents.Extent, scale: str | None) -> Extent:
    lacks_scale = found["are_raw_pixels"] and scale is None
    return Extent(
        rows=found["rows"], low=found["low"], high=found["high"], scale=scale, lacks_scale=lacks_scale
    )


def in_words(extent: Extent) -> str:
    scaled = f", which are multiplied by {extent['scale']}" * (extent["scale"] is not None)
    values = f"values from {extent['low']:g} to {extent['high']:g}"
    return f"{counted(extent['rows'], 'row')}, with {values}{scaled}"


def doubt(extent: Extent | None) -> str | None:
    """Return a warning if the data looks like unscaled pixels, on which a pass may mean nothing, or else None."""
    if extent is None or not extent["lacks_scale"]:
        return None
    return (
        f"the data looks like raw pixels, from {extent['low']:g} to {extent['high']:g}; set data_scale to "
        '"1/255" if the network takes 0 to 1, or to 1 if it takes them as they are'
    )
