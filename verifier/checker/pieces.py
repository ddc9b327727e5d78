"""A certificate's partition of the inputs: each box of the support is halved repeatedly, into leaves called pieces.

The tree is stored breadth-first: an inner node as the axis on which it is halved, and a leaf as its kind. Any list that
decodes with nothing missing or left over thus gives closed boxes that cover the support and share only faces.

A box that has *marks* on the axis, such as the thresholds of trees, is cut at the middle one of those. The halves of a
discrete input shrink to the values that they hold, and then share nothing.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from verifier.checker.laws import Law
from verifier.checker.outcomes import Poll, RefusedError
from verifier.checker.rounding import sum_above

OPEN, BOUNDED, SOLVED, BRANCHED = -1, -2, -3, -4
"""The kinds of leaf box: unproved and so sampled, or proved safe by linear bounds, exact cases or splits of neurons."""

MOST_COORDINATES = 1 << 25

Marks = Mapping[int, Array]
"""For some axes, rising places at which to cut. Any places give a partition, so they need no trust."""


class Pieces(NamedTuple):
    lower: Array
    upper: Array
    root: Array

    @classmethod
    def roots(cls, law: Law) -> "Pieces":
        return cls(law.lower, law.upper, np.arange(len(law.lower)))

    @classmethod
    def joined(cls, parts: list["Pieces"]) -> "Pieces":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.root)

    def take(self, places: Array | slice) -> "Pieces":
        return Pieces(*(field[places] for field in self))

    def cuts(self) -> Array:
        """Returns where each box would be split on each axis: at its middle, or if unbounded at 0, then further out."""
        ends = self.lower + np.maximum(np.abs(self.lower), 1), self.upper - np.maximum(np.abs(self.upper), 1)
        finite = np.isfinite(self.lower), np.isfinite(self.upper)
        return np.select([finite[0] & finite[1], *finite], [self.lower / 2 + self.upper / 2, *ends], 0.0)

    def can_cut(self) -> Array:
        return (self.lower < (cuts := self.cuts())) & (cuts < self.upper)

    def halves(self, axes: Array, law: Law, marks: Marks | None = None) -> "Pieces":
        """Halves each box on its entry of `axes`. The two halves of a box are consecutive in the result."""
        places, both = np.arange(self.size), self.take(np.arange(self.size).repeat(2))
        middles = self.cuts()[places, axes]
        for axis in np.unique(axes).tolist():
            some, levels = places[axes == axis], middles[axes == axis]
            if len(own := (marks or {}).get(axis, places[:0])):
                first = np.searchsorted(own, self.lower[some, axis], "right")
                last = np.searchsorted(own, self.upper[some, axis], "left")
                levels = np.where(first < last, own.take((first + last) // 2, mode="clip"), levels)
            both.upper[2 * some, axis], both.lower[2 * some + 1, axis] = law.either_side(axis, levels)
        return both

    def hulls(self, law: Law) -> "Pieces":
        """Widens each box by delta / 2, so that it contains x and x' of every pair whose midpoint was in the box."""
        half = np.where(law.moving, np.nextafter(law.reach / 2, np.inf), 0)
        lower, upper = -sum_above(-self.lower, half), sum_above(self.upper, half)
        return Pieces(np.maximum(lower, law.lower), np.minimum(upper, law.upper), self.root)


def decoded(nodes: Array, law: Law, marks: Marks, poll: Poll) -> tuple[Pieces, Array]:
    """Rebuilds a partition's leaf boxes and their kinds from its `nodes`. Raises RefusedError on a gap or overlap."""
    level, found, kinds, used = Pieces.roots(law), [], [], 0
    if (len(nodes) - level.size) * len(law.moving) > MOST_COORDINATES:
        raise RefusedError(f"its partition has more than the limit of {MOST_COORDINATES:,} coordinates")
    if not all(
        own.ndim == 1 and np.isfinite(own).all() and (np.diff(own) > 0).all() for own in marks.values()
    ):
        raise RefusedError("the places at which it cuts an input do not rise")
    while level.size:
        poll()
        codes, used = nodes[used : used + level.size], used + level.size
        if len(codes) < level.size:
            raise RefusedError("its pieces do not cover the support: at least one is missing")
        if not ((codes >= BRANCHED) & (codes < len(law.moving))).all():
            raise RefusedError("its partition has a node that is neither an input nor a kind of piece")
        found.append(level.take(codes < 0))
        kinds.append(codes[codes < 0])
        level, axes = level.take(codes >= 0), codes[codes >= 0]
        if not level.can_cut()[np.arange(level.size), axes].all():
            raise RefusedError("two of its pieces overlap: it halves a side that has no width")
        level = level.halves(axes, law, marks)
    if used < len(nodes):
        raise RefusedError("its pieces overlap: the support is covered before the last of them")
    return Pieces.joined(found), np.concatenate(kinds)
