"""Turns two inputs with different labels, however far apart, into a close pair with different labels."""

from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from domains.ball import Ball
from domains.exact import nearest, rational
from domains.norms import length
from domains.rounding import Array
from verifier.costs import priced
from verifier.results import Counterexample
from verifier.search.targets.reading import UNKNOWN
from verifier.search.targets.witnesses import PointWitnesses

if TYPE_CHECKING:
    from verifier.properties.labels.question import Labels

_STOPS = 32  # points tried along a segment, in one round of the search for where its label changes
_MOST_ROUNDS = 160


class LabelWitnesses(PointWitnesses):
    _question: "Labels"

    def follow(self, point: Array, jacobian: Array, part: int) -> float:
        """Seek a label change between `point` and data row `part` or the reference input. Return the estimated cost."""
        question, law = self._question, self._question.law
        origin = question.origin(part)
        if law.around_rows:
            with np.errstate(all="ignore"):
                ball = Ball(origin, question.delta * question.step_scales, question.norm)
                near = ball.pulled_in(point[None])
            return self.offer(origin[None], near.clip(law.support.lower, law.support.upper))
        ends = np.array([origin, point.clip(law.support.lower, law.support.upper)])
        labels = question.certain_labels(ends)
        if UNKNOWN in labels or labels[0] == labels[1]:
            return priced(calls=100)
        # The two must agree on the inputs that cannot move, so each in turn lends them to the other.
        mixed = np.where(law.moving, ends[::-1], ends)
        found = question.certain_labels(mixed)
        differs = np.flatnonzero((found != UNKNOWN) & (found != labels))
        seconds = self._across(ends[differs[0]], mixed[differs[0]]) if len(differs) else 0.0
        self.is_dead_end |= not (self.found or question.exhaustive)
        return priced(calls=200) + seconds

    def bisect(self, points: Array) -> float:
        """Bisect between differently labelled points to find a close pair that differs. Return the estimated cost."""
        question = self._question
        if self.proves or question.law.around_rows:
            return 0.0
        own, *labels = question.certain_labels(np.vstack([question.origin(0), points[:_STOPS]]))
        others = (point for point, label in zip(points, labels, strict=False) if label not in (own, UNKNOWN))
        seconds = len(labels) * self._check.pair_seconds / 2
        return seconds + sum(self.follow(point, np.zeros(0), 0) for point in islice(others, 1))

    def follow_exact(self, point: Array, part: int) -> float:
        question, seconds = self._question, self.follow(nearest(point), np.zeros(0), part)
        if self.proves or not question.exhaustive:
            return seconds

        def label(at: Array) -> int:
            return int(question.reader.exactly(at[None], lambda _, ys: question.decision.labels(ys))[0])

        start = rational(question.origin(part))
        own = label(start)
        if label(point) in (own, UNKNOWN) or (start != point)[~question.law.moving].any():
            return seconds
        while not question.is_close(start, point):
            middle = (start + point) / 2
            if (found := label(middle)) == UNKNOWN or question.law.around_rows:
                return seconds
            start, point = (middle, point) if found == own else (start, middle)
        if question.law.admits(nearest(start)[None], nearest(point)[None])[0]:
            seconds += self.offer(nearest(start)[None], nearest(point)[None])
            if not self.proves:
                self._keep_exact(start, point)
                self._labels = own, label(point)
        return seconds

    def _across(self, start: Array, end: Array) -> float:
        """Shrink a segment whose ends differ in label until they are close; test them. Return the estimated cost."""
        question, seconds = self._question, 0.0
        for _ in range(_MOST_ROUNDS):
            with np.errstate(all="ignore"):
                steps = float(length((end - start) / question.units, question.norm)) / question.delta * 1.01
            if not steps > 1:
                break
            shares = np.linspace(0, 1, 1 + int(np.clip(np.ceil(steps), 3, _STOPS)))[:, None]
            points = start * (1 - shares) + end * shares
            points = points.clip(np.minimum(start, end), np.maximum(start, end))
            labels = question.certain_labels(points)
            points, labels = points[labels != UNKNOWN], labels[labels != UNKNOWN]
            if not len(changes := np.flatnonzero(np.diff(labels))):
                break
            start, end = points[changes[0] : changes[0] + 2]
            seconds += priced(calls=50) + len(shares) * self._check.pair_seconds / 2
        # An end may be nearly a tie, so the pairs half a step to either side are offered too.
        shifts, support = np.array([[0.0], [0.5], [-0.5]]) * (end - start), question.law.support
        x, x_prime = ((side + shifts).clip(support.lower, support.upper) for side in (start, end))
        return seconds + self.offer(x, x_prime)

    def _refutes(self, x: Array, x_prime: Array) -> Array:
        """Mark the violating pairs that prove that the violation probability is above 0.

        Those are the pairs with no tie between top scores, since nearby pairs then violate too. Ties do not matter at a
        data row, which itself has positive probability, or if even one violation refutes the property (`exhaustive`).
        """
        question = self._question
        refutes = np.ones(len(x), bool)
        for points in () if question.exhaustive else (x_prime,) if question.law.around_rows else (x, x_prime):
            found = question.reader(points, lambda _, outputs: question.decision.labels(outputs, ties=False))
            refutes &= found.values != UNKNOWN
        return refutes

    def _described(self, pair: Array) -> Counterexample:
        question = self._question
        replayed = replace(question, on_file=True).certain_labels(pair)
        labels = self._labels if self.is_rounded else question.certain_labels(pair).tolist()
        first, second = (None if label == UNKNOWN else label for label in labels)
        x, x_prime, y, y_prime = (tuple(row.tolist()) for row in (*pair, *question.outputs(pair)))
        return Counterexample(
            x=x,
            y=y,
            x_prime=x_prime,
            y_prime=y_prime,
            label=first,
            label_prime=second,
            confirmed=question.graph is not None,
            replays=bool(replayed[0] != replayed[1] or UNKNOWN in replayed),
        )
