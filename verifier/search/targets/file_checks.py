"""Decides whether pairs get different labels, and whether inputs are unsafe, in the file as it runs."""

import numpy as np

from domains.exact import rational
from domains.interval import Interval
from domains.rounding import Array
from verifier.search.file_check import FileCheck, Ruled
from verifier.search.targets.questions import Labels, Unsafe
from verifier.search.targets.reading import UNKNOWN


class FileLabelCheck(FileCheck):
    _question: Labels

    def rule(self, x: Array, x_prime: Array, y: Interval, y_prime: Interval) -> Ruled:
        question = self._question
        first, second = question.file_labels(y), question.file_labels(y_prime)
        doubtful = (first == UNKNOWN) | (second == UNKNOWN)
        violates = ~doubtful & (first != second)
        if (
            question.stated.kind != "own" and (y.lower != y.upper).any()
        ):  # scores that may tip may tip the label
            for end in (y, y_prime):
                doubtful |= question.stated.labels(end[:, : question.stated.outputs]) == UNKNOWN
        margins = [question.stated.margin(end.lower[:, : question.stated.outputs]) for end in (y, y_prime)]
        # A data row cannot move, so only its partner's lead says how near the pair is to violating.
        nearness = margins[1] if question.law.around_rows else np.minimum(*margins)
        return Ruled(violates, doubtful, np.where(violates, np.minimum(*margins), -nearness))


class FileUnsafeCheck(FileCheck):
    _question: Unsafe

    def rule(self, x: Array, x_prime: Array, y: Interval, y_prime: Interval) -> Ruled:
        target = self._question.stated
        found = target.holds(x, y)
        tied = np.flatnonzero((found == UNKNOWN) & (y.lower == y.upper).all(axis=1))
        if len(tied):  # the outputs are known exactly, and only the rounding of their scores hides the answer
            exact = Interval.point(rational(y.lower[tied]))
            found[tied] = target.holds(rational(x[tied]), exact) != 0
        return Ruled(found == 1, found == UNKNOWN, target.depth(x, y.lower))

    def _counts(self, x: Array) -> Array:
        return self._question.stated.admits(x)
