"""Turns points at which the copies of a product network seem to disagree into confirmed counterexamples."""

from typing import TYPE_CHECKING

import numpy as np

from domains.exact import nearest
from domains.rounding import Array
from verifier.results import Counterexample
from verifier.search.targets.witnesses import PointWitnesses

if TYPE_CHECKING:
    from verifier.properties.relations.question import Relation


class RelationWitnesses(PointWitnesses):
    _question: "Relation"

    def follow(self, point: Array, jacobian: Array, part: int) -> float:
        """Test the nearest input that can be drawn, around data row `part` if any. Return the estimated seconds."""
        if self.found and not self._question.exhaustive:
            return 0.0
        return self.offer(*self._question.drawable(point, part))

    def follow_exact(self, point: Array, part: int) -> float:
        return self.follow(nearest(point), np.zeros(0), part)

    def _refutes(self, x: Array, x_prime: Array) -> Array:
        """A violation may be a tie, of probability 0. So it refutes only a property that allows none."""
        return np.full(len(x), self._question.exhaustive)

    def _described(self, pair: Array) -> Counterexample:
        return self._question.described(pair[1])
