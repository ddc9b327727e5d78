"""The base class of properties that each single input has or lacks: equivalence, fairness and monotonicity."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from domains.ball import Ball
from domains.interval import Interval
from domains.rounding import up
from frontends.ir import Array
from verifier.probability.distributions.law import Cells
from verifier.search.question import WHOLE, Question


@dataclass(frozen=True, eq=False)
class OfSingleInputs(Question):
    """p is the share of inputs that violate. Around data, the input is the x' of a pair (row, x')."""

    noun: ClassVar[str] = "input"
    is_a_rate = True

    @property
    def is_about_pairs(self) -> bool:
        return False

    @property
    def dimension(self) -> int:
        return int((self.law.moving | self.law.divisible).sum()) + len(self.law.values)

    def hull(self, cells: Cells) -> Interval:
        return self.law.ends(cells)[1]

    def anchors_near(self, boxes: Interval) -> Interval:
        return boxes

    def ball_of(self, part: int) -> Ball | None:
        """Return the inputs around data row number `part`, or None if `part` is no row."""
        rows = None if part == WHOLE else self.law.pinned(np.array([part]))
        return None if rows is None else Ball(rows[0], self.reach, self.norm)

    def out_of_reach(self, boxes: Interval, parts: Array) -> Array:
        """Mark the boxes that lie outside the ball around their data row."""
        rows = None if self.norm == "inf" or WHOLE in parts else self.law.pinned(parts)
        return np.zeros(len(boxes), bool) if rows is None else Ball(rows, self.reach, self.norm).misses(boxes)

    def drawable(self, point: Array, part: int) -> tuple[Array, Array]:
        """Return the pair (x, x') that can be drawn whose x' is nearest to a point. There may be none."""
        if (ball := self.ball_of(part)) is None:
            near = self.law.nearest(point[None])[: int(not self.law.around_rows)]
            return near, near
        with np.errstate(all="ignore"):
            near = replace(ball, reach=self.delta * self.step_scales).pulled_in(point[None])
        return ball.centre[None], self.law.nearest(near)

    @cached_property
    def reach(self) -> Array:
        return np.where(self.law.moving, up(self.longest * self.units), 0.0)
