"""What the searches for a target need of a property's counterexamples."""

from abc import abstractmethod

import numpy as np

from domains.exact import nearest
from domains.rounding import Array
from verifier.search.targets.question import Reach
from verifier.search.witness import Merit, Witnesses


class PointWitnesses(Witnesses):
    _question: Reach

    is_dead_end = False
    """Whether a target has been reached, at a point that makes no counterexample. Then no cover can succeed."""

    @abstractmethod
    def follow_exact(self, point: Array, part: int) -> float:
        """As `follow`, for a rational point from a solver."""

    def note_point(self, point: Array, part: int) -> None:
        """Keep a point that comes near to the target of its root as a candidate."""
        rows = (
            self._question.law.pinned(np.array([max(part, 0)])) if self._question.law.moving.any() else None
        )
        self.note(point if rows is None else rows[0], point)

    def _keep_exact(self, x: Array, x_prime: Array) -> None:
        """Keep a rational pair that violates, and which no floats near it were found to."""
        self._best, self._merit = (nearest(x), nearest(x_prime)), Merit(True, 0.0)
        self.rational_pair = x, x_prime
