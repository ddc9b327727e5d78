"""Keeps the best counterexample offered so far."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from domains.rounding import Array
from frontends.stopping import MOMENT, StoppedError, overtime
from verifier.results import Counterexample
from verifier.robustness.judge import Judge
from verifier.robustness.question import Question


class Merit(NamedTuple):
    proves: bool
    certain: bool
    excess: float


class Lead(NamedTuple):
    """A point at which a violation seems likely."""

    place: int
    """That of its box, or else its part of the law."""
    point: Array
    jacobian: Array
    """There, on the moving inputs and in units. Empty where the slope does not matter."""


class Witnesses(ABC):
    """The best violating pair is close, possible under the law, and violates by the most."""

    def __init__(self, question: Question, judge: Judge) -> None:
        self._question, self._judge = question, judge
        self._best: tuple[Array, Array] | None = None
        self._merit = Merit(False, False, -np.inf)
        self.rational_pair: tuple[Array, Array] | None = None
        """The pair that violates, if the best one is only the floats nearest to it."""

    @property
    def is_rounded(self) -> bool:
        return self.rational_pair is not None

    @property
    def found(self) -> bool:
        return self._best is not None

    @property
    def proves(self) -> bool:
        """Whether the pair refutes eps = 0."""
        return self._merit.proves

    @property
    def pair(self) -> tuple[Array, Array]:
        assert self._best is not None
        return self._best

    def offer(self, x: Array, x_prime: Array, *, drawn: bool = False) -> float:
        """Consider pairs, of which nothing is assumed unless the law has drawn them. Returns the nominal cost."""
        with overtime(
            MOMENT
        ):  # without a pair, the violations that a stopped sample has counted give no verdict
            merits, seconds = self._merits(x, x_prime, drawn)
        for i in sorted(merits, key=merits.__getitem__, reverse=True):
            if (self._best is None or merits[i] > self._merit) and self._question.is_close(x[i], x_prime[i]):
                self._best, self._merit = (x[i].copy(), x_prime[i].copy()), merits[i]
                self.rational_pair = None
        return seconds

    @abstractmethod
    def follow(self, point: Array, jacobian: Array, part: int) -> float:
        """Look for a counterexample at a lead. Returns the nominal cost."""

    def counterexample(self) -> Counterexample | None:
        """The best pair, in the model's own precision if it still violates there, and replayed on its file."""
        if self._best is None:
            return None
        with np.errstate(all="ignore"):
            pair = np.array(self._best)
            rounded = pair.astype(self._question.network._replay.precision).astype(np.float64)
            with suppress(StoppedError), overtime(MOMENT):
                for x, x_prime in (rounded, (pair[0], rounded[1])):
                    merits = self._merits(x[None], x_prime[None], drawn=False)[0]
                    if merits and merits[0][:2] >= self._merit[:2] and self._question.is_close(x, x_prime):
                        pair = np.array([x, x_prime])
                        break
            with overtime():
                return self._described(pair)

    @abstractmethod
    def _described(self, pair: Array) -> Counterexample: ...

    def _refutes(self, x: Array, x_prime: Array) -> Array:
        """Which of these pairs, all certain violations that the law admits, refute eps = 0."""
        return np.ones(len(x), dtype=bool)

    def _merits(self, x: Array, x_prime: Array, drawn: bool) -> tuple[dict[int, Merit], float]:
        """Of the pairs that violate, by their places, and the nominal cost."""
        places = np.flatnonzero(np.isfinite(x).all(axis=1) & np.isfinite(x_prime).all(axis=1))
        if not len(places):
            return {}, 0.0
        x, x_prime = x[places], x_prime[places]
        admitted, rulings = self._question.law.admits(x, x_prime), self._judge(x, x_prime)
        proves = rulings.violates & rulings.certain & admitted
        if proves.any():
            proves[proves] = self._refutes(x[proves], x_prime[proves])
        merits = {
            int(places[i]): Merit(bool(proves[i]), bool(rulings.certain[i]), np.nan_to_num(rulings.excess[i]))
            for i in np.flatnonzero(rulings.violates & (admitted | drawn))
        }
        return merits, 1e-3 + rulings.seconds
