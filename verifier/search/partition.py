"""The *cells*, disjoint boxes in which violating pairs may still lie, and their probabilities (*masses*)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from domains.interval import Interval
from domains.rounding import Array, down, gamma, up
from verifier.engine.input_splits import MOST_COORDINATES, NO_AXIS, box_of, box_records
from verifier.probability.distributions.law import Cells, PairLaw, Pairs


class Draws(Protocol):
    """A source of random pairs, each of which is both accepted and violating with probability Z p / `mass`.

    p is the probability of a violation, and Z the distribution's normalising constant. `mass` bounds Z times the
    probability of the region that is drawn from.
    """

    @property
    def mass(self) -> float: ...

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Pairs, Array]:
        """Draw `count` pairs. Return them, and a mask of those that may count toward a lower bound on p."""


@dataclass(frozen=True, eq=False)
class Strata:
    """Draws pairs from a set of disjoint boxes (cells), picking each in proportion to its probability."""

    law: PairLaw
    mass: float
    records: Array | None = None
    """The cells to draw from, or None to draw from the whole distribution."""

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Pairs, Array]:
        """Draw `count` pairs. Return them, and a mask of those that may count toward a lower bound on p.

        Cells are picked by upper bounds on their probabilities, which overstates p a little. The mask keeps each pair
        with chance (lower bound / upper bound) of its cell, which understates p instead.
        """
        if self.records is None:
            return self.law.draw_anywhere(count, rng), np.ones(count, dtype=bool)
        places = np.searchsorted(self._cumulative, rng.random(count) * self._cumulative[-1], side="right")
        picked = self.records[np.minimum(places, len(self.records) - 1)]
        pairs = self.law.draw(cells_of(picked), rng)
        return pairs, rng.random(count) * picked["mass"] <= picked["least_mass"]

    @property
    def boxes(self) -> Interval:
        """The boxes that are drawn from. The distribution must be a single region, not one for each data row."""
        return self.law.support[None] if self.records is None else box_of(self.records)

    @cached_property
    def _cumulative(self) -> Array:
        assert self.records is not None
        return np.cumsum(self.records["mass"])


class Partition:
    """A set of boxes (*cells*) that overlap only in their faces, and together contain every violating pair.

    A cell contains a pair if it contains the pair's *anchor*, a point at a fixed fraction of the way from x to x'.
    """

    def __init__(self, law: PairLaw) -> None:
        self._law = law
        self._records: Array | None = None
        self.confines: Interval | None = None
        """Boxes known to contain the anchor of every violating pair, once `confine` has been called."""
        self.mass = law.total
        """An upper bound on Z p: the distribution's normalising constant times the probability of a violation."""
        self.certain = 0.0
        """A lower bound on Z p."""
        self.strata: Draws = Strata(law, law.total)
        self.neglected = 0.0
        """An upper bound on the probability of the violating pairs outside the regions sampled so far."""
        self._rival = np.inf

    @property
    def fits_memory(self) -> bool:
        return self._law.parts * len(self._law.moving) <= MOST_COORDINATES

    @property
    def doubt(self) -> float:
        """The upper minus the lower bound on the (unnormalised) probability of a violation. It is never 0."""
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
        """Shrink present and future cells to `boxes`, which must contain every violating pair's anchor point."""
        self.confines = boxes
        self._set(self.weighed(self.records.copy()))

    def offer(self, strata: Draws | None, neglected: float, handicap: float = 1.0) -> None:
        """Propose another region to sample (None if empty). Violations outside it have probability <= `neglected`.

        It is sampled instead of the cells while its probability times `handicap` is below theirs. The distribution must
        be normalised.
        """
        self.mass = min(self.mass, float(up(neglected + (strata.mass if strata else 0))))
        cells = self.strata.mass if isinstance(self.strata, Strata) else self._rival
        if strata and handicap * strata.mass < cells:
            self.strata, self._rival, self.neglected = strata, handicap * strata.mass, neglected

    def heaviest(self, count: int, eligible: Array) -> Array:
        """Return the indices of the `count` eligible cells with the widest bounds on their violation probability."""
        places = np.flatnonzero(eligible)
        if count >= len(places):
            return places
        doubts = self.records["most"][places] - self.records["least"][places]
        return np.sort(places[np.argpartition(-doubts, count)[:count]])

    def replace(self, places: Array, weighed: Array) -> None:
        """Replace the cells at `places` by `weighed`, cells with known probabilities that cover their violations."""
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
        # A face has probability 0, and is all that a neighbour of a box shares with it.
        return narrow[((boxes.lower < boxes.upper) | ~self._law.divisible).all(axis=1)]

    @property
    def refinable(self) -> Array:
        """A mask of the cells that are not yet bounded, or that can be split within the limit on memory."""
        records = self.records
        room = records["lower"].size < MOST_COORDINATES
        eligible: Array = ~records["bounded"] | ((records["axis"] != NO_AXIS) & room)
        return eligible

    def apportion(self, records: Array, share: Interval | None) -> None:
        """Store bounds on each cell's violation probability: its own probability times `share`. Thread-safe."""
        if share is None:
            records["least"], records["most"] = 0.0, np.inf
        else:
            mass = self._law.mass(cells_of(records))
            records["least"] = down(mass.lower * share.lower).clip(min=0)
            records["most"] = up(mass.upper * share.upper)

    def weighed(self, records: Array) -> Array:
        """Fill in each cell's probability, and return the cells for which it is above 0. Thread-safe."""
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
        # Otherwise the whole distribution is as good, and quicker to draw from.
        if 0 < total < min(0.9 * self._law.total, self._rival):
            self.strata = Strata(self._law, total, records)


class HeaviestFirst:
    """Gives branch and bound the boxes of a partition, those with the widest bounds on violation probability first."""

    def __init__(self, partition: Partition) -> None:
        self._partition, self._selected = partition, np.zeros(0, int)

    def select(self, count: int) -> Array:
        self._selected = self._partition.heaviest(count, self._partition.refinable)
        return np.asarray(self._partition.records[self._selected])

    def replace(self, children: Array) -> None:
        self._partition.replace(self._selected, children)


_LEAST = 5e-324
_FIELDS = dict.fromkeys(("mass", "least_mass", "most", "least", "tried"), float)
"""A cell's fields: bounds on its probability and on that of its violations, and its last exact analysis's budget."""


def cells_of(records: Array) -> Cells:
    return Cells(box_of(records), records["part"])
