"""Rules on pairs by their labels, and on inputs by whether they reach the unsafe set, in the real function."""

import numpy as np

from domains.rounding import Array
from verifier.search.targets.questions import Labels, Reach, Unsafe
from verifier.search.targets.reading import UNKNOWN
from verifier.search.violation_check import CheckResults, ViolationCheck


class _Reading(ViolationCheck):
    def __init__(self, question: Reach, points: int) -> None:
        self.pair_seconds, self.evaluator = points * question.reader.point_seconds, question.reader.evaluator


class LabelCheck(_Reading):
    def __init__(self, question: Labels) -> None:
        super().__init__(question, 2)
        self._question = question

    def __call__(
        self, x: Array, x_prime: Array, y: Array | None = None, *, quick: bool = False
    ) -> CheckResults:
        if not len(x):
            return CheckResults.of_none()
        first, second = self._question.read(x, y, quick=quick), self._question.read(x_prime, quick=quick)
        known = (first.values != UNKNOWN) & (second.values != UNKNOWN)
        violates, excess = known & (first.values != second.values), np.zeros(len(x))
        with np.errstate(all="ignore"):
            excess[violates] = np.minimum(
                *(self._question.decision.margin(r.outputs[violates]) for r in (first, second))
            )
        seconds = first.seconds * (y is None) + second.seconds
        return CheckResults(violates, ~known, excess, seconds)


class UnsafeCheck(_Reading):
    def __init__(self, question: Unsafe) -> None:
        super().__init__(question, 1)
        self._question = question
        self._rows_seconds = 1.5e-8 * question.target.sides.size / len(question.target.exact_boxes)
        self._rows_seconds += 3e-9 * question.target.members.lower.size
        self.pair_seconds += self._rows_seconds

    def __call__(
        self, x: Array, x_prime: Array, y: Array | None = None, *, quick: bool = False
    ) -> CheckResults:
        if not len(x):
            return CheckResults.of_none()
        target = self._question.target
        found = self._question.reader(x, target.holds, y, quick=quick)
        violates, excess = found.values == 1, np.zeros(len(x))
        with np.errstate(all="ignore"):
            excess[violates] = target.depth(x[violates], found.outputs[violates])
        seconds = found.seconds + len(x) * self._rows_seconds
        return CheckResults(violates, found.values == UNKNOWN, excess, seconds)
