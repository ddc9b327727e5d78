"""The cells in which violating pairs may still lie, and their mass."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from domains.interval import Interval
from domains.rounding import Array, down, gamma, up
from verifier.engine.input_splits import MOST_COORDINATES, NO_AXIS, box_of, box_records
from verifier.probability.distributions.law import Cells, PairLaw, Pairs


class Draws(Protocol):
    """A way to draw pairs so that one is an accepted violation with probability Z p / mass."""

    @property
    def mass(self) -> float: ...

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Pairs, Array]:
        """Pairs, and which of them may count toward a lower bound."""


@dataclass(frozen=True, eq=False)
class Strata:
    """Draws from cells."""

    law: PairLaw
    mass: float
    records: Array | None = None
    """None for the whole law."""

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Pairs, Array]:
        """Pairs, and which of them may count toward a lower bound.

        Cells are picked by the upper ends of their masses, which overstates p a little. Keeping each pair with
        the ratio of the two ends understates it instead.
        """
        if self.records is None:
            return self.law.draw_anywhere(count, rng), np.ones(count, dtype=bool)
        places = np.searchsorted(self._cumulative, rng.random(count) * self._cumulative[-1], side="right")
        picked = self.records[np.minimum(places, len(self.records) - 1)]
        pairs = self.law.draw(cells_of(picked), rng)
        return pairs, rng.random(count) * picked["mass"] <= picked["least_mass"]

    @property
    def boxes(self) -> Interval:
        """The cells, for a law of one part."""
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
        """The boxes that `confine` was given."""
        self.mass = law.total
        """An upper bound on Z p."""
        self.certain = 0.0
        """A lower bound on Z p."""
        self.strata: Draws = Strata(law, law.total)
        self.neglected = 0.0
        """The most mass of violating pairs that any strata so far have left out."""
        self._rival = np.inf

    @property
    def fits_memory(self) -> bool:
        return self._law.parts * len(self._law.moving) <= MOST_COORDINATES

    @property
    def doubt(self) -> float:
        """How far apart the two bounds are. It is never 0."""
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
        """No pair violates."""
        self._set(box_records(self._law.support[None][:0], np.zeros(0), **_FIELDS))

    def confine(self, boxes: Interval) -> None:
        """From now on, use that the anchor of every violating pair lies in one of these boxes."""
        self.confines = boxes
        self._set(self.weighed(self.records.copy()))

    def offer(self, strata: Draws | None, neglected: float, handicap: float = 1.0) -> None:
        """Other strata, of a law with Z = 1, that hold all violating pairs but for a fixed mass. None if empty.

        They are drawn from while they are lighter than the cells by the handicap.
        """
        self.mass = min(self.mass, float(up(neglected + (strata.mass if strata else 0))))
        cells = self.strata.mass if isinstance(self.strata, Strata) else self._rival
        if strata and handicap * strata.mass < cells:
            self.strata, self._rival, self.neglected = strata, handicap * strata.mass, neglected

    def heaviest(self, count: int, eligible: Array) -> Array:
        """The places of the eligible cells with the most mass in doubt."""
        places = np.flatnonzero(eligible)
        if count >= len(places):
            return places
        doubts = self.records["most"][places] - self.records["least"][places]
        return np.sort(places[np.argpartition(-doubts, count)[:count]])

    def replace(self, places: Array, weighed: Array) -> None:
        """Put records from `weighed` in place of some cells, whose violating pairs they hold."""
        self._set(np.concatenate([np.delete(self.records, places), weighed]))

    def narrowed(self, records: Array, boxes: Interval) -> Array:
        """Each cell cut down to the smallest box around its share of the boxes, or dropped if it has none."""
        cells = box_of(records)
        hull = Interval(np.full(cells.lower.shape, np.inf), np.full(cells.lower.shape, -np.inf))
        touched = np.zeros(len(records), dtype=bool)
        for i in range(len(boxes)):
            common = cells.meet(boxes[i])
            meets = (common.lower <= common.upper).all(axis=1)
            hull, touched = hull.join(common).where(np.expand_dims(meets, 1), hull), touched | meets
        return self.clipped(records[touched], hull[touched])

    def clipped(self, records: Array, boxes: Interval) -> Array:
        """Each cell cut down to a box of its own, along the axes that allow it."""
        cells, narrow = box_of(records), records.copy()
        boxes = cells.meet(boxes).where(self._law.divisible, cells)
        narrow["lower"], narrow["upper"] = boxes.lower, boxes.upper
        # A face has no mass, and is all that a neighbour of a box shares with it.
        return narrow[((boxes.lower < boxes.upper) | ~self._law.divisible).all(axis=1)]

    @property
    def refinable(self) -> Array:
        """The cells that are not yet assessed, or that could be split within the limit on memory."""
        records = self.records
        room = records["lower"].size < MOST_COORDINATES
        eligible: Array = ~records["bounded"] | ((records["axis"] != NO_AXIS) & room)
        return eligible

    def apportion(self, records: Array, share: Interval | None) -> None:
        """Note the share of each cell's mass that violates, if anything is known of it. It runs on any thread."""
        if share is None:
            records["least"], records["most"] = 0.0, np.inf
        else:
            mass = self._law.mass(cells_of(records))
            records["least"] = down(mass.lower * share.lower).clip(min=0)
            records["most"] = up(mass.upper * share.upper)

    def weighed(self, records: Array) -> Array:
        """The records with their masses, less those that have none. It runs on any thread."""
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
"""The two ends of a cell's mass, those of its violating mass, and the budget of the last exact analysis of it."""


def cells_of(records: Array) -> Cells:
    return Cells(box_of(records), records["part"])
