"""The cells (disjoint boxes) in which violating pairs may still lie, and their probability mass."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from domains.interval import Interval
from domains.rounding import Array, down, gamma, up
from verifier.engine.input_splits import MOST_COORDINATES, NO_AXIS, box_of, box_records
from verifier.probability.distributions.law import Cells, PairLaw, Pairs


class Draws(Protocol):
    """A sampler whose draws are accepted violations with probability Z p / `mass`. Z is the law's normaliser."""

    @property
    def mass(self) -> float: ...

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Pairs, Array]:
        """Draw `count` pairs. Return them, and a mask of those that may count toward a lower bound on p."""


@dataclass(frozen=True, eq=False)
class Strata:
    """Draws pairs from a set of cells, picking each cell in proportion to its mass."""

    law: PairLaw
    mass: float
    records: Array | None = None
    """The cells to draw from, or None to draw from the whole distribution."""

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Pairs, Array]:
        """Draw `count` pairs. Return them, and a mask of those that may count toward a lower bound on p.

        Cells are picked by the upper ends of their masses, which overstates p a little. Keeping each pair with the
        ratio of the two ends understates it instead.
        """
        if self.records is None:
            return self.law.draw_anywhere(count, rng), np.ones(count, dtype=bool)
        places = np.searchsorted(self._cumulative, rng.random(count) * self._cumulative[-1], side="right")
        picked = self.records[np.minimum(places, len(self.records) - 1)]
        pairs = self.law.draw(cells_of(picked), rng)
        return pairs, rng.random(count) * picked["mass"] <= picked["least_mass"]

    @property
    def boxes(self) -> Interval:
        """The cells as boxes. The distribution must have a single part."""
        return self.law.support[None] if self.records is None else box_of(self.records)

    @cached_property
    def _cumulative(self) -> Array:
        assert self.records is not None
        return np.cumsum(self.records["mass"])


class Partition:
    """Cells that overlap only in their faces, and together hold every violating pair."""

    def __init__(self, law: PairLaw) -> None:
        self._law = law
        self._records: Array | None = None
        self.confines: Interval | None = None
        """Boxes known to contain the anchor of every violating pair, once `confine` has been called."""
        self.mass = law.total
        """An upper bound on the mass of violating pairs: Z p, where Z is the distribution's normaliser."""
        self.certain = 0.0
        """A lower bound on the mass of violating pairs."""
        self.strata: Draws = Strata(law, law.total)
        self.neglected = 0.0
        """The largest mass of violating pairs that any strata used so far may have left out."""
        self._rival = np.inf

    @property
    def fits_memory(self) -> bool:
        return self._law.parts * len(self._law.moving) <= MOST_COORDINATES

    @property
    def doubt(self) -> float:
        """The gap between the upper and the lower bound on the violating mass. It is never 0."""
        return max(self.mass - self.certain, _LEAST)

    @property
    def is_empty(self) -> bool:
        return self._records is not None and not len(self._records)

    @property
    def records(self) -> Array:
        if self._records is None:
            roots = self._law.roots()
            records = box_records(roots.box, roots.part, **_FIELDS)
            self.apportion(records, None)
            self._records = self.weighed(records)
        return self._records

    def clear(self) -> None:
        """Remove every cell, once it is proved that no pair violates."""
        self._set(box_records(self._law.support[None][:0], np.zeros(0), **_FIELDS))

    def confine(self, boxes: Interval) -> None:
        """Shrink the cells, now and later, given that the anchor of every violating pair lies in these boxes."""
        self.confines = boxes
        self._set(self.weighed(self.records.copy()))

    def offer(self, strata: Draws | None, neglected: float, handicap: float = 1.0) -> None:
        """Offer other strata (None if empty) that hold all violating pairs but for a mass of `neglected`.

        They are sampled while their mass times `handicap` is below that of the cells. The law must be normalised.
        """
        self.mass = min(self.mass, float(up(neglected + (strata.mass if strata else 0))))
        cells = self.strata.mass if isinstance(self.strata, Strata) else self._rival
        if strata and handicap * strata.mass < cells:
            self.strata, self._rival, self.neglected = strata, handicap * strata.mass, neglected

    def heaviest(self, count: int, eligible: Array) -> Array:
        """Return the indices of the `count` eligible cells whose violating mass is least certain."""
        places = np.flatnonzero(eligible)
        if count >= len(places):
            return places
        doubts = self.records["most"][places] - self.records["least"][places]
        return np.sort(places[np.argpartition(-doubts, count)[:count]])

    def replace(self, places: Array, weighed: Array) -> None:
        """Replace the cells at `places` with `weighed`: cells with masses that hold all their violating pairs."""
        self._set(np.concatenate([np.delete(self.records, places), weighed]))

    def narrowed(self, records: Array, boxes: Interval) -> Array:
        """Shrink each cell to the bounding box of its overlap with `boxes`, and drop those that meet none."""
        cells = box_of(records)
        hull = Interval(np.full(cells.lower.shape, np.inf), np.full(cells.lower.shape, -np.inf))
        touched = np.zeros(len(records), dtype=bool)
        for i in range(len(boxes)):
            common = cells.meet(boxes[i])
            meets = (common.lower <= common.upper).all(axis=1)
            hull, touched = hull.join(common).where(np.expand_dims(meets, 1), hull), touched | meets
        return self.clipped(records[touched], hull[touched])

    def clipped(self, records: Array, boxes: Interval) -> Array:
        """Intersect each cell with its own row of `boxes`, on the axes along which cells may be cut."""
        cells, narrow = box_of(records), records.copy()
        boxes = cells.meet(boxes).where(self._law.divisible, cells)
        narrow["lower"], narrow["upper"] = boxes.lower, boxes.upper
        # A face has no mass, and is all that a neighbour of a box shares with it.
        return narrow[((boxes.lower < boxes.upper) | ~self._law.divisible).all(axis=1)]

    @property
    def refinable(self) -> Array:
        """A mask of the cells that are not yet bounded, or that can be split within the limit on memory."""
        records = self.records
        room = records["lower"].size < MOST_COORDINATES
        eligible: Array = ~records["bounded"] | ((records["axis"] != NO_AXIS) & room)
        return eligible

    def apportion(self, records: Array, share: Interval | None) -> None:
        """Record bounds on each cell's violating mass, from the fraction `share` if it is known. Thread-safe."""
        if share is None:
            records["least"], records["most"] = 0.0, np.inf
        else:
            mass = self._law.mass(cells_of(records))
            records["least"] = down(mass.lower * share.lower).clip(min=0)
            records["most"] = up(mass.upper * share.upper)

    def weighed(self, records: Array) -> Array:
        """Fill in the probability mass of each cell, and drop the cells that have none. Thread-safe."""
        if self.confines is not None:
            records = self.narrowed(records, self.confines)
        if len(records):
            mass = self._law.mass(cells_of(records))
            if not (mass.upper >= 0).all():
                raise RuntimeError("a cell's mass is not a number")
            records["least_mass"], records["mass"] = mass.lower, mass.upper
            records["most"] = np.minimum(records["most"], mass.upper)
        return records[records["mass"] > 0]

    def _set(self, records: Array) -> None:
        slack = gamma(len(records))
        total, most = (float(records[name].sum()) * (1 + slack) for name in ("mass", "most"))
        self._records, self.mass = records, min(self.mass, most)
        self.certain = max(self.certain, float(records["least"].sum()) * (1 - slack))
        # Otherwise the whole law is as good, and quicker to draw from.
        if 0 < total < min(0.9 * self._law.total, self._rival):
            self.strata = Strata(self._law, total, records)


class HeaviestFirst:
    """A partition as the frontier of branch and bound. The cells with the most mass in doubt go first."""

    def __init__(self, partition: Partition) -> None:
        self._partition, self._selected = partition, np.zeros(0, int)

    def select(self, count: int) -> Array:
        self._selected = self._partition.heaviest(count, self._partition.refinable)
        return np.asarray(self._partition.records[self._selected])

    def replace(self, children: Array) -> None:
        self._partition.replace(self._selected, children)


_LEAST = 5e-324
_FIELDS = dict.fromkeys(("mass", "least_mass", "most", "least", "tried"), float)
"""A cell's fields: upper and lower bounds on its mass and its violating mass, and its last exact analysis's budget."""


def cells_of(records: Array) -> Cells:
    return Cells(box_of(records), records["part"])
