"""The brancher for branch and bound on inputs: it chooses where to cut a box in two."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from verifier.engine.thresholds import Jumps

NO_AXIS = -1

MOST_COORDINATES = 1 << 22
"""A cap on (number of boxes) x (number of inputs) that an analysis keeps, which bounds its memory."""

_BULK = 7  # standard deviations: beyond that a normal law has a mass of about 1e-12


@dataclass(frozen=True, eq=False)
class Splitter:
    """Cuts boxes in two. An unbounded axis is first cut at `centre` +- `reach`, between which nearly all inputs lie."""

    centre: Array
    reach: Array
    values: Mapping[int, Array] = field(default_factory=dict)
    """Some values of each discrete axis, with no other between any two. Such an axis is cut between two of them."""
    jumps: Mapping[int, Jumps] = field(default_factory=dict)
    """Where trees jump on each axis. A cut there leaves a thin third box, in which the jump lies."""

    @classmethod
    def around(cls, points: Array) -> "Splitter":
        with np.errstate(all="ignore"):
            spread = np.nan_to_num(_BULK * points.std(axis=0), posinf=0)
        return cls(np.median(points, axis=0), np.where(spread > 0, spread, 1.0))

    def axes(self, boxes: Interval, influence: Array, allowed: Array) -> Array:
        """Choose each box's `allowed` axis to split: by `influence`, or else by width. NO_AXIS if no split can help."""
        with np.errstate(all="ignore"):
            cuts = self._cuts(boxes)
            allowed = allowed & (cuts.lower < boxes.upper) & (boxes.lower < cuts.upper)
            ends = boxes.rearranged(lambda end: np.arctan((end - self.centre) / self.reach))
        widths = ends.upper - ends.lower
        has_influence = np.isfinite(boxes.magnitude).all(axis=1) & (influence > 0).any(axis=1)
        scores = np.where(allowed, np.where(np.expand_dims(has_influence, 1), influence, widths), -1)
        useful = np.where(has_influence, scores.max(axis=1) > 0, allowed.any(axis=1))
        return np.where(useful, scores.argmax(axis=1), NO_AXIS)

    def halves(self, records: Array, *, measured: bool = True) -> Array:
        """Cut each box on the axis in its `axis` field. Box i gives closed halves at rows 2i and 2i + 1.

        The thin boxes around jumps follow. Unless boxes are `measured`, those that hold nothing new are left out.
        """
        rows, axes = np.arange(len(records)), records["axis"]
        with np.errstate(all="ignore"):
            cuts = self._cuts(box_of(records))[rows, axes]
        children = np.repeat(records, 2)
        children["upper"][2 * rows, axes], children["lower"][2 * rows + 1, axes] = cuts.lower, cuts.upper
        gapped = [axis for axis, each in self.jumps.items() if measured or not each.is_sharp]
        if not gapped:
            return children
        rows = rows[np.isin(axes, gapped) & ~np.isin(axes, list(self.values)) & (cuts.lower < cuts.upper)]
        thin, at = records[rows], (np.arange(len(rows)), axes[rows])
        thin["lower"][at], thin["upper"][at] = cuts.lower[rows], cuts.upper[rows]
        return np.concatenate([children, thin])

    def snapped(self, boxes: Interval) -> Interval:
        """Shrink each box to the values of its discrete axes. One that has none gets a lower end above its upper."""
        boxes = boxes.rearranged(np.copy) if self.values else boxes
        for axis, values in self.values.items():
            lower, upper = boxes.lower[:, axis], boxes.upper[:, axis]
            places = np.searchsorted(values, lower), np.searchsorted(values, upper, "right") - 1
            for ends, place in zip((lower, upper), places, strict=True):
                listed = (values[0] <= ends) & (ends <= values[-1])
                ends[listed] = values[place[listed]]
        return boxes

    def _cuts(self, boxes: Interval) -> Interval:
        """Return where the first half of each axis would end, and the second begin. It is NaN if there is no cut.

        A plain cut is at the middle or, if the axis is unbounded, ever further out from `centre`.
        """
        above = self.centre + np.maximum(self.reach, 2 * (boxes.lower - self.centre))
        below = self.centre - np.maximum(self.reach, 2 * (self.centre - boxes.upper))
        middle = boxes.lower / 2 + boxes.upper / 2
        plain = np.where(np.isinf(boxes.upper), above, np.where(np.isinf(boxes.lower), below, middle))
        cuts = Interval(plain, plain.copy())
        for axis, jumps in self.jumps.items():
            side, places = boxes[:, axis], jumps.places
            first, last = (
                np.searchsorted(places.lower, side.lower),
                np.searchsorted(places.upper, side.upper, "right") - 1,
            )
            chosen = places[((first + last) // 2).clip(0, len(places) - 1)]
            is_thin = (chosen.lower == side.lower) & (chosen.upper == side.upper)
            for ends, end in ((cuts.lower, chosen.lower), (cuts.upper, chosen.upper)):
                ends[:, axis] = np.where(is_thin, np.nan, np.where(first <= last, end, ends[:, axis]))
        for axis, values in self.values.items():
            side = boxes[:, axis]
            first, last = (
                np.searchsorted(values, side.lower),
                np.searchsorted(values, side.upper, "right") - 1,
            )
            second = np.searchsorted(values, cuts.lower[:, axis], "right").clip(first + 1, last)
            for ends, place in ((cuts.lower, second - 1), (cuts.upper, second)):
                ends[:, axis] = np.where(first < last, values.take(place, mode="clip"), np.nan)
        return cuts


def box_records(boxes: Interval, part: Array, **fields: type | tuple[type, int]) -> Array:
    """Return the boxes as a structured array of new branch-and-bound subproblems, with extra `fields` set to zero."""
    side = (float, boxes.lower.shape[1:])
    common = {"lower": side, "upper": side, "part": int, "bounded": bool, "axis": int, "unstable": int}
    records = np.zeros(len(boxes), dtype=list((common | fields).items()))
    records["lower"], records["upper"], records["part"] = boxes.lower, boxes.upper, part
    return records


def box_of(records: Array) -> Interval:
    return Interval(records["lower"], records["upper"])
