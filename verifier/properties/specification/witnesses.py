"""Turns points that seem to be unsafe into confirmed counterexamples."""

from typing import TYPE_CHECKING

import numpy as np
from gmpy2 import mpq

from domains.exact import float_above, float_below, nearest, rational
from domains.interval import Interval
from domains.rounding import Array
from verifier.engine.ibp import enclose
from verifier.results import Counterexample
from verifier.search.targets.witnesses import PointWitnesses

if TYPE_CHECKING:
    from verifier.properties.specification.question import Unsafe


class UnsafeWitnesses(PointWitnesses):
    _question: "Unsafe"

    def follow(self, point: Array, jacobian: Array, part: int) -> float:
        """Test `point` as a counterexample, after clipping it to the allowed inputs. Return the estimated seconds."""
        target, support = self._question.target, self._question.law.support
        if self.found and not self._question.exhaustive:
            return 0.0
        near = target.members[target.boxes.contains(point).all(axis=1)][:8]
        points = point.clip(near.lower, near.upper).clip(support.lower, support.upper)
        seconds = self.offer(points, points)
        if not (self.found or self._question.exhaustive):
            self.is_dead_end |= bool(self._check(points, points).violates.any())
        return seconds

    def follow_exact(self, point: Array, part: int) -> float:
        seconds = self.follow(nearest(point), np.zeros(0), part)
        if self._question.exhaustive and not self.proves and self._confirms(point):
            self._keep_exact(point, point)
        return seconds

    def _refutes(self, x: Array, x_prime: Array) -> Array:
        """Mark the violating inputs that are enough to refute the property, if it allows no violations.

        Where the specification's range for an input contains no float, the range's exact midpoint must violate.
        """
        target = self._question.target
        if not (self._question.exhaustive and target.between_floats.any()):
            law = (
                self._question.law
            )  # with exact probabilities and no axis to cut, no point has probability 0
            return np.full(len(x), self._question.exhaustive or (law.tight and not law.divisible.any()))
        return np.array([number < 4 and self.exact_form(point) is not None for number, point in enumerate(x)])

    def exact_form(self, point: Array) -> Array | None:
        """Return the point with each range that contains no float at its exact midpoint, if that violates."""
        target = self._question.target
        for group in np.flatnonzero(target.members.contains(point).all(axis=1)).tolist():
            exact = rational(point)
            for axis in np.flatnonzero(target.between_floats[group]).tolist():
                exact[axis] = mpq(target.middle(group, axis))
            if self._confirms(exact):
                return exact
        return None

    def _confirms(self, point: Array) -> bool:
        question, target = self._question, self._question.target
        clauses = target.clauses_at(point)
        if question.graph is None or not len(clauses):
            return False
        box = Interval(*(np.array([list(map(rounded, point))]) for rounded in (float_below, float_above)))
        each = np.zeros(len(clauses), int)
        with np.errstate(all="ignore"):
            must, may = target.compare(target.enclosed(box, enclose(question.graph, box)), clauses, each)
        if may.any() and not must.any() and question.rational is not None:
            scores = target.scores(point[None], question.rational(point[None]))
            must = target.compare(Interval.point(scores), clauses, each)[0]
        return bool(must.any())

    def _described(self, pair: Array) -> Counterexample:
        question, point = self._question, pair[:1]
        replayed = question.network._runtime.run(point)
        finite = bool(np.isfinite(replayed).all())
        replays = (
            not finite or question.stated.holds(rational(point), Interval.point(rational(replayed)))[0] == 1
        )
        return Counterexample(
            x=tuple(point[0].tolist()),
            y=tuple(question.outputs(point)[0].tolist()),
            y_runtime=tuple(replayed[0].tolist()) if finite else None,
            confirmed=question.graph is not None,
            replays=bool(replays),
        )
