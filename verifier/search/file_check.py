"""Checks pairs for violations by running the model file in onnxruntime, one example at a time."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from domains.distinct import distinct_rows
from domains.interval import Interval
from domains.rounding import Array
from verifier.costs import priced
from verifier.search.question import Question
from verifier.search.violation_check import CheckResults, ViolationCheck

_FEWEST_FOR_BATCHES = 96
_CONFIRMED, _MOST_CONFIRMED = 32, 32  # one pair in so many of a batch is also run alone, up to about so many
_MARGIN = 4  # a safety factor on the largest difference between a batched run and a run alone


class Comparison(NamedTuple):
    """Whether each pair certainly violates, or is in doubt, given bounds on its outputs."""

    violates: Array
    doubtful: Array
    excess: Array
    """An estimate of the amount by which each pair violates. It is negative for a pair that does not."""


class FileCheck(ViolationCheck):
    """Checks pairs with onnxruntime. NaN or infinity in an output is a violation, and no pair is left undecided.

    With `quick`, pairs run in batches if the model keeps a batch's examples independent. Batching may change rounding,
    so some pairs are also run singly to measure the difference. Any pair that is not safe by several times that
    difference is rerun singly, so every reported violation comes from a single run.
    """

    def __init__(self, question: Question) -> None:
        self._question, self._runtime = question, question.network._runtime
        self._ends = 2 if question.is_about_pairs else 1
        self.pair_seconds = self._ends * priced(**self._runtime.work_alone)
        in_batch = self._ends * priced(**self._runtime.work_in_batch)
        self.quick_seconds = in_batch + self.pair_seconds / _CONFIRMED
        """The estimated seconds to check one pair, if the model takes batches."""

    @abstractmethod
    def rule(self, x: Array, x_prime: Array, y: Interval, y_prime: Interval) -> Comparison:
        """Decide which pairs violate, given finite bounds on their outputs. Bounds of width 0 always decide."""

    def compile(self) -> None:
        """Do nothing, since onnxruntime does all the work."""

    def at_rows(self, rows: Array) -> tuple[Array, float]:
        return self._runtime.run(rows), len(rows) * self.pair_seconds / self._ends

    def __call__(
        self, x: Array, x_prime: Array, y: Array | None = None, *, quick: bool = False
    ) -> CheckResults:
        return self.with_outputs(x, x_prime, y, quick=quick)[0] if len(x) else CheckResults.of_none()

    def with_outputs(
        self, x: Array, x_prime: Array, y: Array | None = None, *, quick: bool
    ) -> tuple[CheckResults, Array]:
        if not (np.isfinite(x_prime).all() and (y is not None or np.isfinite(x).all())):
            raise RuntimeError("a pair that is not finite cannot be judged")
        share = 1 if y is None else 1 / self._ends
        if quick and len(x) >= _FEWEST_FOR_BATCHES and self._runtime.takes_batches:
            outputs, gap, seconds = self.screening(x, x_prime, y)
            return self._screened(x, x_prime, outputs, gap, share * seconds), outputs
        outputs = self.outputs(x, x_prime, y)
        found, seconds = self._within(x, x_prime, outputs, np.zeros(1)), share * len(x) * self.pair_seconds
        return CheckResults(found.violates, np.zeros(len(x), bool), found.excess, seconds), outputs

    def outputs(self, x: Array, x_prime: Array, y: Array | None = None, *, together: bool = False) -> Array:
        """Run x' in onnxruntime, and x unless `y` is given. Return outputs of shape (2, pair, output)."""
        if self._ends == 1 or x is x_prime:
            return np.array([self._runtime.run(x_prime, together=together)] * 2)
        if y is None and self._question.law.around_rows:
            first, places = distinct_rows(x)
            y = self._runtime.run(x[first], together=together)[places]
        elif y is None:
            y = self._runtime.run(x, together=together)
        return np.array([y, self._runtime.run(x_prime, together=together)])

    def screening(self, x: Array, x_prime: Array, y: Array | None = None) -> tuple[Array, Array, float]:
        """Run pairs in batches. Return the outputs, about how much batching changes them, and the estimated seconds."""
        some = slice(None, None, max(_CONFIRMED, len(x) // _MOST_CONFIRMED))
        outputs = self.outputs(x, x_prime, y, together=True)
        alone = self.outputs(x[some], x_prime[some], None if y is None else y[some])
        with np.errstate(all="ignore"):
            same = (alone == outputs[:, some]) | (np.isnan(alone) & np.isnan(outputs[:, some]))
            gaps = np.where(same, 0, np.nan_to_num(np.abs(alone - outputs[:, some]), nan=np.inf))
            return outputs, _MARGIN * gaps.max(axis=(0, 1)), len(x) * self.quick_seconds

    def is_near(self, x: Array, x_prime: Array, outputs: Array, gap: Array) -> bool:
        """Whether an error of a few times `gap` in the outputs could change whether any of these pairs violates."""
        near = self._unclear(x, x_prime, outputs, _MARGIN * gap)
        return bool(
            len(near) and self._within(x[near], x_prime[near], outputs[:, near], _MARGIN * gap).doubtful.any()
        )

    def _screened(self, x: Array, x_prime: Array, outputs: Array, gap: Array, seconds: float) -> CheckResults:
        violates, doubtful = np.zeros((2, len(x)), bool)
        checked = CheckResults(violates, doubtful, np.full(len(x), -np.inf), seconds)
        if len(again := self._unclear(x, x_prime, outputs, gap)):
            found = self._within(x[again], x_prime[again], outputs[:, again], gap)
            again = again[found.violates | found.doubtful]
            alone = self(x[again], x_prime[again])
            checked.violates[again], checked.excess[again] = alone.violates, alone.excess
            checked.seconds += alone.seconds
        return checked

    def _unclear(self, x: Array, x_prime: Array, outputs: Array, gap: Array) -> Array:
        """Return the indices of the pairs that a cheap test does not show to be safe. By default, all."""
        return np.arange(len(x))

    def _within(self, x: Array, x_prime: Array, outputs: Array, gap: Array) -> Comparison:
        broken = np.asarray(~np.isfinite(outputs).all(axis=(0, 2)))
        with np.errstate(all="ignore"):
            ends = (Interval(y - gap, y + gap) for y in np.where(broken[:, None], 0.0, outputs))
            found = self.rule(x, x_prime, *ends)
        counted = broken & self._counts(x)
        return Comparison(
            np.where(broken, counted, found.violates),
            found.doubtful | ~np.isfinite(gap).all(),
            np.where(broken, np.where(counted, np.inf, -np.inf), found.excess),
        )

    def _counts(self, x: Array) -> Array:
        """Mark the inputs that the property applies to. A NaN or infinite output is a violation only at those."""
        return np.ones(len(x), bool)
