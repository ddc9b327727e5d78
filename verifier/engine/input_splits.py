"""The brancher for branch and bound on inputs: it chooses where to cut a box in two."""

from dataclasses import dataclass

import numpy as np

from domains.interval import Interval
from domains.rounding import Array

NO_AXIS = -1

MOST_COORDINATES = 1 << 22
"""A cap on (number of boxes) x (number of inputs) that an analysis keeps, which bounds its memory."""

_BULK = 7  # standard deviations: beyond that a normal law has a mass of about 1e-12


@dataclass(frozen=True, eq=False)
class Splitter:
    """Bisects boxes. An unbounded axis is first cut at `centre` +- `reach`, between which nearly all inputs lie."""

    centre: Array
    reach: Array

    @classmethod
    def around(cls, points: Array) -> "Splitter":
        with np.errstate(all="ignore"):
            spread = np.nan_to_num(_BULK * points.std(axis=0), posinf=0)
        return cls(np.median(points, axis=0), np.where(spread > 0, spread, 1.0))

    def axes(self, boxes: Interval, influence: Array, allowed: Array) -> Array:
        """Choose each box's `allowed` axis to split: by `influence`, or else by width. NO_AXIS if no split can help."""
        with np.errstate(all="ignore"):
            cuts = self._cuts(boxes)
            allowed = allowed & (boxes.lower < cuts) & (cuts < boxes.upper)
            ends = boxes.rearranged(lambda end: np.arctan((end - self.centre) / self.reach))
        widths = ends.upper - ends.lower
        has_influence = np.isfinite(boxes.magnitude).all(axis=1) & (influence > 0).any(axis=1)
        scores = np.where(allowed, np.where(np.expand_dims(has_influence, 1), influence, widths), -1)
        useful = np.where(has_influence, scores.max(axis=1) > 0, allowed.any(axis=1))
        return np.where(useful, scores.argmax(axis=1), NO_AXIS)

    def halves(self, records: Array) -> Array:
        """Bisect each box on the axis in its `axis` field. Box i gives the closed halves at rows 2i and 2i + 1."""
        rows, axes = np.arange(len(records)), records["axis"]
        with np.errstate(all="ignore"):
            cuts = self._cuts(box_of(records))[rows, axes]
        children = np.repeat(records, 2)
        children["upper"][2 * rows, axes] = children["lower"][2 * rows + 1, axes] = cuts
        return children

    def _cuts(self, boxes: Interval) -> Array:
        """Return where to cut each axis: at its middle or, if it is unbounded, ever further out from `centre`."""
        above = self.centre + np.maximum(self.reach, 2 * (boxes.lower - self.centre))
        below = self.centre - np.maximum(self.reach, 2 * (self.centre - boxes.upper))
        middle = boxes.lower / 2 + boxes.upper / 2
        return np.where(np.isinf(boxes.upper), above, np.where(np.isinf(boxes.lower), below, middle))


def box_records(boxes: Interval, part: Array, **fields: type | tuple[type, int]) -> Array:
    """Return the boxes as a structured array of new branch-and-bound subproblems, with extra `fields` set to zero."""
    side = (float, boxes.lower.shape[1:])
    common = {"lower": side, "upper": side, "part": int, "bounded": bool, "axis": int, "unstable": int}
    records = np.zeros(len(boxes), dtype=list((common | fields).items()))
    records["lower"], records["upper"], records["part"] = boxes.lower, boxes.upper, part
    return records


def box_of(records: Array) -> Interval:
    return Interval(records["lower"], records["upper"])
