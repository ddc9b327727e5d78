"""The base class of properties that each single input has or lacks: equivalence, fairness and monotonicity."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from domains.interval import Interval
from frontends.ir import Array
from verifier.probability.distributions.law import Cells
from verifier.search.question import Question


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

    def drawable(self, point: Array, part: int) -> tuple[Array, Array]:
        """Return the pair (x, x') that can be drawn whose x' is nearest to a point. There may be none."""
        if (ball := self.ball_of(part)) is None:
            near = self.law.nearest(point[None])[: int(not self.law.around_rows)]
            return near, near
        with np.errstate(all="ignore"):
            near = replace(ball, reach=self.delta * self.step_scales).pulled_in(point[None])
        return ball.centre[None], self.law.nearest(near)
