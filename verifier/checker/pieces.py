"""A certificate's partition of the inputs: each box of the support is halved repeatedly, into leaves called pieces.

The tree is stored breadth-first: an inner node as the axis on which it is halved, and a leaf as its kind. Any list that
decodes with nothing missing or left over thus gives closed boxes that cover the support and share only faces.
"""

from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from verifier.checker.laws import Law
from verifier.checker.outcomes import Poll, RefusedError
from verifier.checker.rounding import sum_above

OPEN, BOUNDED, SOLVED, BRANCHED = -1, -2, -3, -4
"""The kinds of leaf box: unproved and so sampled, or proved safe by linear bounds, exact cases or splits of neurons."""

MOST_COORDINATES = 1 << 25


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

    def halves(self, axes: Array) -> "Pieces":
        """Halves each box on its entry of `axes`. The two halves of a box are consecutive in the result."""
        places, both = np.arange(self.size), self.take(np.arange(self.size).repeat(2))
        both.upper[2 * places, axes] = both.lower[2 * places + 1, axes] = self.cuts()[places, axes]
        return both

    def hulls(self, law: Law) -> "Pieces":
        """Widens each box by delta / 2, so that it contains x and x' of every pair whose midpoint was in the box."""
        half = np.where(law.moving, np.nextafter(law.reach / 2, np.inf), 0)
        lower, upper = -sum_above(-self.lower, half), sum_above(self.upper, half)
        return Pieces(np.maximum(lower, law.lower), np.minimum(upper, law.upper), self.root)


def decoded(nodes: Array, law: Law, poll: Poll) -> tuple[Pieces, Array]:
    """Rebuilds a partition's leaf boxes and their kinds from its `nodes`. Raises RefusedError on a gap or overlap."""
    level, found, kinds, used = Pieces.roots(law), [], [], 0
    if (len(nodes) - level.size) * len(law.moving) > MOST_COORDINATES:
        raise RefusedError(f"its partition has more than the limit of {MOST_COORDINATES:,} coordinates")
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
        level = level.halves(axes)
    if used < len(nodes):
        raise RefusedError("its pieces overlap: the support is covered before the last of them")
    return Pieces.joined(found), np.concatenate(kinds)
