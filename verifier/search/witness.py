"""Collects the violations that the search's strategies find, and keeps the best as the counterexample."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from domains.rounding import Array
from frontends.stopping import MOMENT, StoppedError, overtime
from verifier.costs import priced
from verifier.results import Counterexample
from verifier.search.question import Question
from verifier.search.violation_check import ViolationCheck

_KEPT_NEAR_MISSES, _TRIED = 16, 8


class Merit(NamedTuple):
    proves: bool
    excess: float


class Candidate(NamedTuple):
    """A point at which a violation seems likely."""

    place: int
    """The index of the candidate's box in its batch, or after `BoxBounds.summary` the box's data row or region."""
    point: Array
    jacobian: Array
    """The Jacobian at the point, in the question's units, on the perturbed inputs. Empty if the slope is unused."""


class Witnesses(ABC):
    """Keeps the best counterexample so far: the pair in the distribution's support that violates by the most."""

    def __init__(self, question: Question, check: ViolationCheck) -> None:
        self._question, self._check = question, check
        self._best: tuple[Array, Array] | None = None
        self._merit = Merit(False, -np.inf)
        self.rational_pair: tuple[Array, Array] | None = None
        """The exact violating pair, if the best one kept is only its rounding to floats."""
        self._near_misses: deque[tuple[Array, Array]] = deque(maxlen=_KEPT_NEAR_MISSES)
        self.noted = 0
        """The number of near misses so far: pairs that almost violate, which are later tried in onnxruntime."""
        self.has_doubts = False
        """Whether rounding has left an offered pair in doubt."""

    @property
    def is_rounded(self) -> bool:
        return self.rational_pair is not None

    @property
    def found(self) -> bool:
        return self._best is not None

    @property
    def proves(self) -> bool:
        """Whether the best counterexample so far proves that the violation probability is above 0."""
        return self._merit.proves

    @property
    def pair(self) -> tuple[Array, Array]:
        assert self._best is not None
        return self._best

    def offer(self, x: Array, x_prime: Array, *, drawn: bool = False) -> float:
        """Check pairs, and keep the best violation as the counterexample. Return the estimated seconds used.

        Pairs outside the distribution's support are ignored, unless `drawn` says that they were sampled from it.
        """
        # Without a pair, the violations that a stopped sample has counted give no verdict.
        with overtime(MOMENT):
            merits, seconds = self._merits(x, x_prime, drawn)
        for i in sorted(merits, key=merits.__getitem__, reverse=True):
            if (self._best is None or merits[i] > self._merit) and self._question.is_close(x[i], x_prime[i]):
                self._best, self._merit = (x[i].copy(), x_prime[i].copy()), merits[i]
                self.rational_pair = None
        if not merits and len(x):
            self.note(x[0], x_prime[0])
        return seconds

    def note(self, x: Array, x_prime: Array) -> None:
        self._near_misses.append((x.copy(), x_prime.copy()))
        self.noted += 1

    def near_misses(self, after: int) -> tuple[Array, Array] | None:
        """Return the nearly violating pairs saved since the count `noted` was `after`, or None if there are none."""
        if not (count := min(self.noted - after, len(self._near_misses))):
            return None
        x, x_prime = map(np.array, zip(*list(self._near_misses)[-count:], strict=True))
        return x, x_prime

    def bisect(self, points: Array) -> float:
        """Bisect between distant points to find a counterexample, if the property allows. Return the estimated cost."""
        return 0.0

    @abstractmethod
    def follow(self, point: Array, jacobian: Array, part: int) -> float:
        """Look for a counterexample at a candidate point, and return the estimated seconds used."""

    def counterexample(self, others: tuple[Array, Array]) -> Counterexample | None:
        """Return the counterexample to report, rounded to the model's input types if it then still violates.

        It is the best violating pair. If onnxruntime does not reproduce that one, the pairs `others` are tried too.
        """
        if self._best is None:
            return None
        with np.errstate(all="ignore"):
            with overtime():  # a verdict needs its counterexample, even if no time is left
                found = [self._described(np.array(self._best))]
            with suppress(StoppedError), overtime(MOMENT):
                for pair in () if self.is_rounded else self._forms(others):
                    found.append(self._described(pair))
                    if found[-1].replays:
                        return found[-1]
            return found[0] if found[0].replays else found[:2][-1]

    def _forms(self, others: tuple[Array, Array]) -> Iterator[Array]:
        """Round the best pair and `others` to the model's input types. Yield each rounded pair that still violates."""
        question, rounded = self._question, self._question.network._runtime.rounded
        for x, x_prime in (self.pair, *zip(others[0][:_TRIED], others[1][:_TRIED], strict=True)):
            nearest = rounded(np.array([x, x_prime]))
            inward = np.concatenate(question.as_inputs(x[None], x_prime[None]))
            for pair in (nearest, np.array([x, nearest[1]]), inward):
                if not np.isfinite(pair).all() or not question.is_close(*pair):
                    continue
                merits = self._merits(pair[:1], pair[1:], drawn=False)[0]
                if merits and merits[0].proves >= self._merit.proves:
                    yield pair

    @abstractmethod
    def _described(self, pair: Array) -> Counterexample: ...

    def _refutes(self, x: Array, x_prime: Array) -> Array:
        """Mark which of these confirmed violations prove that the violation probability is above 0: by default, all."""
        return np.ones(len(x), dtype=bool)

    def _merits(self, x: Array, x_prime: Array, drawn: bool) -> tuple[dict[int, Merit], float]:
        """Check pairs. Return a score for each one that violates, by its index, and the estimated seconds used."""
        places = np.flatnonzero(np.isfinite(x).all(axis=1) & np.isfinite(x_prime).all(axis=1))
        if not len(places):
            return {}, 0.0
        x, x_prime = x[places], x_prime[places]
        admitted, checked = self._question.law.admits(x, x_prime), self._check(x, x_prime)
        self.has_doubts |= bool(checked.doubtful.any())
        proves = checked.violates & admitted
        # In the file, all the inputs that round alike violate alike, and they have a positive probability.
        if proves.any() and self._question.graph is not None:
            proves[proves] = self._refutes(x[proves], x_prime[proves])
        merits = {
            int(places[i]): Merit(bool(proves[i]), np.nan_to_num(checked.excess[i]))
            for i in np.flatnonzero(checked.violates & (admitted | drawn))
        }
        return merits, priced(calls=100) + checked.seconds
