"""The strategy of proving by tail bounds that violations are rare, around data rows or over a whole distribution."""

from collections.abc import Callable, Generator, Iterator
from math import log

import numpy as np

from domains.rounding import Array, gamma
from verifier.costs import priced
from verifier.engine.crown.bounds import overhead_seconds
from verifier.engine.crown.noise import shared
from verifier.probability.distributions.law import Components
from verifier.search.question import Question
from verifier.search.state import SLICE_SECONDS, State
from verifier.search.strategies import LEADING, Sampling, schedule

Prover = Callable[[Components, Array, Array], Generator[float, None, Array]]
"""Takes a distribution's components, the indices of some, and a surprise K for each. It yields estimated seconds, and
returns a mask of those on which it proves that a violation has probability at most exp(-K)."""

_FEW_INPUTS = 8  # with so few, a tail bound is hardly above the worst case, and boxes can be split
_SOME_INPUTS = 24  # with more, splitting boxes seldom proves what tail bounds do not
_LEAST_EPS = 1e-250  # below it, a small fraction of eps underflows
_NEGLIGIBLE = 1 / 64  # of eps: what the rows that are no longer sampled may add to the violation probability
_USABLE = 1 - 2.0**-7  # of eps. The rest allows for rounding.
_SHORT_PROOF = 2.0  # estimated seconds
_BATCH_SECONDS, _BATCH_NUMBERS, _FIRST_BATCH = 0.5, 1 << 20, 8


def has_few_inputs(question: Question) -> bool:
    """Whether the search does better by splitting boxes than by one bound on each data row or component."""
    law = question.law
    return bool(question.dimension <= _FEW_INPUTS and law.divisible.any() and law.normalised and law.certain)


def has_many_inputs(question: Question) -> bool:
    """Whether tail bounds are likely to be the search's only way to prove a probability too small to sample."""
    return question.dimension > _SOME_INPUTS


def tail_components(question: Question) -> Components | None:
    """Return the components of the distribution if tail bounds on them suit the question, and else None."""
    suit = question.eps > _LEAST_EPS and not (has_few_inputs(question) or question.is_deployed)
    return question.law.components() if suit else None


def surprises(components: Components, parts: Array, eps: float) -> Array:
    """Return the surprise to prove on each of `parts`, if all components share `eps` equally.

    `TailProofs` tries this too before it gives up, so a search repeats any proof that is found with it.
    """
    return _surprises(components, parts, eps * _USABLE / len(components.weights))


def in_batches(question: Question, parts: Array) -> Iterator[Array]:
    """Divide `parts` into batches to bound. The first are small, so that a caller who stops early loses little."""
    assert question.graph is not None
    start, largest = 0, max(1, _BATCH_NUMBERS // question.graph.width)
    while len(batch := parts[start : start + min(start + 1, largest)]):
        yield batch
        start += len(batch)


def finished(work: Generator[float, None, Array]) -> tuple[Array, float]:
    """Do all of a prover's work. Return its result and its estimated seconds."""
    seconds = 0.0
    while True:
        try:
            seconds += next(work)
        except StopIteration as end:
            return end.value, seconds


def _surprises(components: Components, parts: Array, chance: float) -> Array:
    """Return the surprise at which each of `parts` adds at most `chance` to the violation probability."""
    return shared(components.excess[parts] - log(chance), components.weights[parts])


class TailProofs:
    """A strategy that bounds the violation probability of each component of the distribution, such as each data row.

    It first tries each row at a probability so low that the row can be set aside, and need not be sampled. It then
    tries to finish the proof, by giving all that is left of eps to the remaining rows.
    """

    def __init__(self, state: State, sampling: Sampling, prover: Prover) -> None:
        question = state.question
        assert question.graph is not None
        self._state, self._sampling, self._prover = state, sampling, prover
        components = tail_components(question)
        self._work = None if components is None else self._run(components)
        self._count = self._left = 0 if components is None else len(components.weights)
        self._tried = self._proved = 0
        self._spent, self._largest_batch = 0.0, max(1, _BATCH_NUMBERS // question.graph.width)
        graph = question.graph
        self._guess = priced(calls=100 * len(graph.steps) / max(self._count, 1))
        overhead = overhead_seconds(graph)
        self._batch_seconds = max(_BATCH_SECONDS, 8 * overhead)
        self._guess += overhead / _FIRST_BATCH
        self._guess += graph.entries * priced(multiply_adds=graph.operations / 8, entries=2 * graph.width)

    def share(self) -> float:
        """Lead while a proof is likely to save more sampling than it costs. Otherwise leave the time to sampling."""
        if self._work is None:
            return 0.0
        success = (self._proved + 1) / (self._tried + 1)
        saved = success * self._sampling.remaining / max(self._left, 1)
        return LEADING * success if saved > self._seconds_each else 0.0

    def step(self) -> float:
        seconds, ceiling = 0.0, self._state.partition.ceiling
        while self._work is not None and seconds < SLICE_SECONDS and ceiling == self._state.partition.ceiling:
            if (cost := next(self._work, None)) is None:
                self._work = None
            seconds += cost or priced(calls=10)
        return seconds

    def head_start(self) -> Iterator[None]:
        """Run with sampling alone for as long as every proof succeeds. The other strategies must load the compiler."""
        is_short = (
            self._seconds_each * self._left < _SHORT_PROOF
        )  # or else a time limit may come before any sample
        steps = schedule({self._sampling: SLICE_SECONDS * is_short, self: 0.0})
        while self.share() and self._proved == self._tried:
            yield next(steps)

    @property
    def _seconds_each(self) -> float:
        return self._spent / self._tried if self._tried else self._guess

    def _run(self, components: Components) -> Iterator[float]:
        state, eps, weights = self._state, self._state.question.eps, components.weights
        left, is_open = np.arange(len(weights)), np.ones(len(weights), bool)
        if state.question.law.around_rows and len(left) > 1:
            while len(left):
                batch, left = np.split(left, [self._batch_size])
                proved = yield from self._attempt(components, batch, _NEGLIGIBLE * eps / len(weights))
                is_open[batch[proved]], self._left = False, self._left - int(proved.sum())
                state.set_aside(batch[proved], _NEGLIGIBLE * eps / len(weights))
                yield 0.0
            left = np.setdiff1d(np.flatnonzero(is_open), list(state.cleared))
        spare = (eps - state.partition.aside) * _USABLE
        # A component that is too light to matter needs no proof.
        chance = spare / max(len(left), 1)
        tails, left = dict.fromkeys(left.tolist(), chance), left[weights[left] > chance]
        while len(left):
            batch, left = np.split(left, [self._batch_size])
            batch = batch[~(yield from self._attempt(components, batch, chance))]
            # CROWN's bounds need not improve with a larger chance, and `profile` reports what an equal share proves.
            if len(batch) and chance > (equal := eps * _USABLE / len(weights)):
                tails |= dict.fromkeys(batch.tolist(), equal)
                batch = batch[~(yield from self._attempt(components, batch, equal))]
            if len(batch):
                return
        state.tails |= tails
        state.partition.limit((state.partition.aside + spare) * (1 + gamma(8)))

    @property
    def _batch_size(self) -> int:
        """The first batches are small, so that little is lost where no proof succeeds."""
        affordable = min(
            self._batch_seconds / self._seconds_each, _FIRST_BATCH * (self._tried + 1), self._largest_batch
        )
        return max(1, int(affordable))

    def _attempt(self, components: Components, batch: Array, chance: float) -> Generator[float, None, Array]:
        """Try to prove that each component of `batch` adds at most `chance` to the violation probability."""
        surprise = _surprises(components, batch, chance)
        work, seconds = self._prover(components, batch, surprise), 0.0
        while True:
            try:
                seconds += (cost := next(work))
            except StopIteration as end:
                proved: Array = end.value
                break
            self._state.bounder.spent += cost
            yield cost
        self._tried, self._proved = self._tried + len(batch), self._proved + int(proved.sum())
        self._spent += seconds
        self._state.bounder.boxes += len(batch)
        return proved
