"""The base class that turns single inputs with unsafe outputs into counterexamples."""

from abc import abstractmethod

import numpy as np

from domains.exact import nearest
from domains.rounding import Array
from verifier.search.targets.question import Reach
from verifier.search.witness import Merit, Witnesses


class PointWitnesses(Witnesses):
    _question: Reach

    is_dead_end = False
    """Whether the target was reached at a point that gives no counterexample. Then no proof by bounds can succeed."""

    @abstractmethod
    def follow_exact(self, point: Array, part: int) -> float:
        """Look for a counterexample at a rational point from a solver, and return the estimated seconds used."""

    def note_point(self, point: Array, part: int) -> None:
        """Save a point whose outputs are nearly unsafe, to be tested on the ONNX file later."""
        law = self._question.law
        rows = law.pinned(np.array([max(part, 0)])) if law.moving.any() else None
        self.note(point if rows is None else rows[0], point)

    def _keep_exact(self, x: Array, x_prime: Array) -> None:
        """Keep a rational violating pair as the counterexample, when no floats near it were found to violate."""
        self._best, self._merit = (nearest(x), nearest(x_prime)), Merit(True, 0.0)
        self.rational_pair = x, x_prime
