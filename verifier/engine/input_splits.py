"""Where to cut a box in two."""

from dataclasses import dataclass

import numpy as np

from domains.interval import Interval
from domains.rounding import Array

NO_AXIS = -1

MOST_COORDINATES = 1 << 22
"""The most boxes times inputs that an analysis keeps, which bounds its memory."""

_BULK = 7  # standard deviations: beyond that a normal law has a mass of about 1e-12


@dataclass(frozen=True, eq=False)
class Splitter:
    """`centre` and `reach` say where the law's bulk lies, which is all there is to go by on an unbounded axis."""

    centre: Array
    reach: Array

    @classmethod
    def around(cls, points: Array) -> "Splitter":
        with np.errstate(all="ignore"):
            spread = np.nan_to_num(_BULK * points.std(axis=0), posinf=0)
        return cls(np.median(points, axis=0), np.where(spread > 0, spread, 1.0))

    def axes(self, boxes: Interval, blame: Array, allowed: Array) -> Array:
        """For each box, the allowed axis that is most to blame, or NO_AXIS."""
        with np.errstate(all="ignore"):
            cuts = self._cuts(boxes)
            allowed = allowed & (boxes.lower < cuts) & (cuts < boxes.upper)
            ends = boxes.rearranged(lambda end: np.arctan((end - self.centre) / self.reach))
        widths = ends.upper - ends.lower
        blamed = np.isfinite(boxes.magnitude).all(axis=1) & (blame > 0).any(axis=1)
        scores = np.where(allowed, np.where(np.expand_dims(blamed, 1), blame, widths), -1)
        useful = np.where(blamed, scores.max(axis=1) > 0, allowed.any(axis=1))
        return np.where(useful, scores.argmax(axis=1), NO_AXIS)

    def children(self, records: Array) -> Array:
        """The records that are yet to be assessed, and the halves of the others."""
        fresh = ~records["assessed"]
        return (
            np.concatenate([records[fresh], self.halves(records[~fresh])])
            if fresh.any()
            else self.halves(records)
        )

    def halves(self, records: Array) -> Array:
        """Two records in a row for each one, cut on its `axis`. Their closed boxes cover its box."""
        rows, axes = np.arange(len(records)), records["axis"]
        with np.errstate(all="ignore"):
            cuts = self._cuts(box_of(records))[rows, axes]
        children = np.repeat(records, 2)
        children["upper"][2 * rows, axes] = children["lower"][2 * rows + 1, axes] = cuts
        return children

    def _cuts(self, boxes: Interval) -> Array:
        """The middle of a bounded side. An unbounded one is cut where the bulk ends, then ever further out."""
        above = self.centre + np.maximum(self.reach, 2 * (boxes.lower - self.centre))
        below = self.centre - np.maximum(self.reach, 2 * (self.centre - boxes.upper))
        middle = boxes.lower / 2 + boxes.upper / 2
        return np.where(np.isinf(boxes.upper), above, np.where(np.isinf(boxes.lower), below, middle))


def box_records(boxes: Interval, part: Array, **fields: type | tuple[type, int]) -> Array:
    """A structured array of boxes that are not yet assessed, with zeros in some more fields."""
    side = (float, boxes.lower.shape[1:])
    common = {"lower": side, "upper": side, "part": int, "assessed": bool, "axis": int, "undecided": int}
    records = np.zeros(len(boxes), dtype=list((common | fields).items()))
    records["lower"], records["upper"], records["part"] = boxes.lower, boxes.upper, part
    return records


def box_of(records: Array) -> Interval:
    return Interval(records["lower"], records["upper"])
