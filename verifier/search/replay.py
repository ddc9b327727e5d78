"""The *replay*: runs the ONNX model in onnxruntime, to see whether it behaves as it does in real arithmetic.

The replay only looks for violations. If it sees one, a separate search estimates their probability in onnxruntime.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from domains.rounding import Array
from verifier.costs import priced
from verifier.engine.clock import Clock
from verifier.engine.workers import workers
from verifier.probability.distributions.points import RowPoints
from verifier.results import Replay
from verifier.search import extremes
from verifier.search.chunks import DRAWS_ALONE
from verifier.search.file_attack import FileAttack
from verifier.search.file_check import FileCheck
from verifier.search.partition import Draws, Strata
from verifier.search.question import Question
from verifier.search.settings import Settings
from verifier.search.state import State
from verifier.search.violation_check import ViolationCheck

# A file that violates with chance 10 eps passes 2 / eps draws with chance exp(-20). The first draws are that many for
# eps down to 1e-3, and no more than 5 / eps are ever of use.
_DRAWS_TIMES_EPS, _MOST_DRAWS_TIMES_EPS = 2.0, 5.0
_FEWEST_DRAWS, _MOST_SECONDS = 16, 2.0  # estimated seconds, which limit each test on a large model
_FIRST_SECONDS = 0.05  # for the draws before the search, which must not hold up its samples
_SOME_DRAWS = 256
_NEEDED_DRAWS = 1000  # on a model of any size, for eps of 1e-3 or less: the chance above is then exp(-10)
_EDGES = 96
_ATTACK_SECONDS = 0.008
_SHARE = 0.03  # of the search's estimated work, which two cores do in half as many seconds
_SECONDS_IF_NEAR, _SECONDS_IF_COARSE = 1.0, 0.1
_CHUNK_SECONDS, _CHUNK_NUMBERS = 0.05, 1 << 19
_WORTH_THREADS = 4e-5  # with cheaper runs, threads only wait for the interpreter's lock
_FEWEST_IN_TASK = 128  # or else onnxruntime would not run them in batches
_KEPT = 32

Pairs = tuple[Array, Array]


class _Look(NamedTuple):
    draws: int
    violations: int
    seconds: float
    worst: Pairs
    misreading: str | None = None
    is_near: bool = False


def _has_rare_violations(state: State) -> bool:
    """Whether the search has found a violation, and the property tolerates some (its allowed probability eps > 0)."""
    return bool(state.question.eps and state.witnesses.found)


class Replayer:
    """Runs the ONNX model in onnxruntime on test inputs, to check that a verdict in real arithmetic carries over."""

    def __init__(self, question: Question, settings: Settings, clock: Clock) -> None:
        self._real, self._settings, self._clock = question, settings, clock
        self.question = replace(question, on_file=True)
        check, self._witnesses = self.question.checks()
        assert isinstance(check, FileCheck)
        self._check, self._attack = check, FileAttack(self.question, check, self._witnesses, settings.seed)
        self._draw_seconds = priced(random_numbers=question.law.draw_cost * len(question.units))
        self._is_near = False
        """Whether onnxruntime's rounding error, as measured on the draws, is large enough to make one violate."""
        runtime = question.network._runtime
        self._is_coarse = runtime.precision == "float16" or runtime.is_quantized
        self._chunks, self._tried, self._spent = 0, 0, 0.0
        self._draws = self._violations = self._extremes = 0
        self._worst: list[Pairs] = []
        self._outputs: dict[int, Array] = {}
        """The file's outputs at each data row around which a pair has been drawn and run."""
        self.misreading: str | None = None
        """A description of how the IR disagrees with onnxruntime, if it has been seen to."""
        self.must_measure = False
        """Whether the violation probability in onnxruntime must be estimated, as when a test run has violated."""
        self.violating_cells: Draws | None = None
        """The boxes that the search did not prove safe, if a draw from them has violated in onnxruntime."""

    @property
    def summary(self) -> Replay:
        precision = self.question.network._runtime.precision
        tried = self._draws + self._extremes + self._attack.tried
        return Replay(precision, tried, self._violations + self._witnesses.found)

    @property
    def violating_pairs(self) -> Pairs:
        best = [tuple(end[None] for end in self._witnesses.pair)] if self._witnesses.found else []
        none = np.zeros((0, len(self.question.units)))
        x, x_prime = map(np.concatenate, zip(*best, *self._worst, (none, none), strict=True))
        return x[:_KEPT], x_prime[:_KEPT]

    @property
    def blames_rounding(self) -> bool:
        """Whether too many pairs have violated in onnxruntime, and most of those do not violate in real arithmetic."""
        if self._violations <= self._real.eps * self._draws and not (
            self.must_measure and not self._real.eps
        ):
            return False
        real = self._real.checks()[0](*self.violating_pairs, quick=True).violates
        return bool(real.mean() < 0.5 if self._real.eps else not real.any())

    def check_reading(self) -> None:
        """Check on a few random inputs that the parsed graph computes the same outputs as onnxruntime."""
        self._draw(self._law, self._affordable(_SOME_DRAWS, _FIRST_SECONDS))

    def start(self) -> None:
        """Run a first sample of pairs in onnxruntime. Call this before the search, which could use up all the time."""
        wanted = np.clip(_DRAWS_TIMES_EPS / max(self._real.eps, 1e-9), _SOME_DRAWS, DRAWS_ALONE)
        count = self._affordable(wanted, _FIRST_SECONDS)
        self.must_measure = self._draw(self._law, count, quick=count > _SOME_DRAWS)

    def attack_first(self, seconds: float) -> None:
        """Look for a violation in onnxruntime for about `seconds`, at the edges of the region too."""
        rng = np.random.default_rng([self._settings.seed, 13])
        edges = extremes.at_edges(self.question, int(self._affordable(_EDGES, seconds)), rng)
        self._try(self._check, edges, edges, overflow_only=True)
        self._run_attack(min(seconds, self._clock.timeout / 4))

    def try_near_misses(self, state: State) -> None:
        """Run in onnxruntime the nearly violating pairs that the search has found since the last call."""
        if (new := state.witnesses.near_misses(self._tried)) is not None:
            self._tried = state.witnesses.noted
            self._attack.consider(*new)
            self.must_measure |= self._witnesses.found

    def complete(self, state: State) -> None:
        """Run the onnxruntime tests that the verdict `holds` requires: enough random draws, and extreme inputs."""
        question, rng = self.question, np.random.default_rng([self._settings.seed, 11])
        needed = min(1 / question.eps, _NEEDED_DRAWS) if question.eps else _SOME_DRAWS
        if self._draws < needed and not self.must_measure:
            self.must_measure = self._draw(self._law, needed - self._draws, quick=needed > 2 * _SOME_DRAWS)
        # The search on the file runs every row of such data.
        self.must_measure |= isinstance(question.law, RowPoints)
        if self.must_measure:
            return
        count, overflow_only = int(self._affordable(_EDGES)), _has_rare_violations(state)
        edges = extremes.at_edges(question, count, rng)
        self._try(self._check, edges, edges, overflow_only=True)
        if question.eps * self._draws < 1:
            for x, x_prime in extremes.at_rows(question, 1 / max(question.eps, 1e-300), self._outputs, rng):
                self._try(self._check, x, x_prime, overflow_only=overflow_only)
        if len(inside := question.undrawn_inputs(count, rng)):
            check = question.loosened(inside).checks()[0]
            self._try(check, inside, inside, overflow_only=overflow_only)

    def finish(self, state: State) -> None:
        """Run optional extra tests in onnxruntime, for a small fraction of the search's time. Call after `complete`.

        They try pairs that nearly violated, and more random pairs. If no violation is allowed, a black-box attack runs
        too. For a low-precision model, or if rounding nearly caused a violation, they last longer and always attack.
        """
        eps, strata = self._real.eps, state.partition.strata
        seconds = max(
            _SHARE * (state.spent + state.sampler.spent) - self._spent,
            self._is_near * _SECONDS_IF_NEAR,
            self._is_coarse * _SECONDS_IF_COARSE,
        )
        if not _has_rare_violations(state):
            self.try_near_misses(state)
            if eps == 0 or self._is_near or self._is_coarse:
                self._run_attack(_ATTACK_SECONDS + seconds / 8)
        is_open = not (state.partition.is_empty or self.must_measure)
        if is_open and 0 < eps < strata.mass < self._law.mass / 2:
            count = self._affordable(_SOME_DRAWS) + seconds / 2 / self._pair_seconds(quick=False)
            if self._draw(strata, min(count, _MOST_DRAWS_TIMES_EPS * strata.mass / eps)):
                self.violating_cells = strata
        wanted = _MOST_DRAWS_TIMES_EPS / max(eps, 1e-300) - self._draws
        if not self.must_measure and min(wanted, seconds / self._pair_seconds(quick=False)) >= _FEWEST_DRAWS:
            quick = seconds > _CHUNK_SECONDS and self.question.network._runtime.takes_batches
            count = min(wanted, seconds / 2 / self._pair_seconds(quick=quick))
            self.must_measure = self._draw(self._law, count, quick=quick)

    def _try(self, check: ViolationCheck, x: Array, x_prime: Array, *, overflow_only: bool) -> None:
        """Run the pairs in onnxruntime. If one violates, set `must_measure` to request a violation rate estimate."""
        if self.must_measure or not len(x):
            return
        checked = check(x, x_prime, quick=True)
        hits = np.flatnonzero(checked.violates & ((checked.excess == np.inf) | (not overflow_only)))[:_KEPT]
        if len(hits) and not (law := self.question.law).around_rows:
            hits = hits[law.admits(x[hits], x_prime[hits])]
        self._extremes, self.must_measure = self._extremes + len(x), bool(len(hits))
        self._witnesses.offer(x[hits], x_prime[hits])

    @property
    def _law(self) -> Strata:
        return Strata(self.question.law, self.question.law.total)

    def _pair_seconds(self, *, quick: bool) -> float:
        return self._draw_seconds + (self._check.quick_seconds if quick else self._check.pair_seconds)

    def _affordable(self, draws: float, seconds: float = _MOST_SECONDS) -> float:
        seconds = min(seconds, self._clock.timeout / 4)
        return min(draws, max(seconds / self._pair_seconds(quick=False), _FEWEST_DRAWS))

    def _run_attack(self, seconds: float) -> None:
        while seconds > 0 and not (self._witnesses.found or self.must_measure):
            self._clock.check()
            seconds -= self._attack.step()
        self.must_measure |= self._witnesses.found

    def _draw(self, strata: Draws, count: float, *, quick: bool = False) -> bool:
        """Run about `count` random pairs from `strata` in onnxruntime, and return whether any of them violates."""
        quick = quick and self.question.network._runtime.takes_batches
        by_time = _CHUNK_SECONDS / self._pair_seconds(quick=quick)
        largest = min(by_time, _CHUNK_NUMBERS / len(self.question.units))
        tasks = (
            1 if count < 2 * _FEWEST_IN_TASK and count <= largest else 2 * ceil(count / max(largest, 1) / 2)
        )
        size, before = max(1, ceil(count / tasks)), self._violations
        goal, most = self._draws + int(count), self._chunks + 64 * (1 + count // size)
        look = partial(self._look, strata, size, quick)
        while self._draws < goal and self._chunks < most and not self.misreading:
            numbers = range(self._chunks, self._chunks + -(-(goal - self._draws) // size))
            self._chunks = numbers.stop
            if len(numbers) == 1 or (self._check.pair_seconds < _WORTH_THREADS and not quick):
                self._count(map(look, numbers))
            else:
                with workers(self._settings.workers, self._clock) as pool:
                    self._count(pool.map(look, numbers))
        return self._violations > before

    def _count(self, looks: Iterable[_Look]) -> None:
        for look in looks:
            self._draws, self._violations = self._draws + look.draws, self._violations + look.violations
            self._spent, self.misreading = self._spent + look.seconds, self.misreading or look.misreading
            self._worst += [look.worst] if look.violations and len(self._worst) < _KEPT else []
            self._is_near |= look.is_near

    def _look(self, strata: Draws, size: int, quick: bool, number: int) -> _Look:
        self._clock.check()
        pairs = strata.draw(size, np.random.default_rng([self._settings.seed, 9, number]))[0]
        kept = slice(None) if pairs.accepted.all() else pairs.accepted
        x, x_prime, check = pairs.x[kept], pairs.x_prime[kept], self._check
        if not len(x):
            return _Look(0, 0, size * self._draw_seconds, (x, x_prime))
        y = None if pairs.part is None else self._at_rows(pairs.part[kept])
        checked, outputs = check.with_outputs(x, x_prime, y, quick=quick)
        hits = np.flatnonzero(checked.violates)
        worst, seconds = (x[hits[:_KEPT]], x_prime[hits[:_KEPT]]), checked.seconds + size * self._draw_seconds
        # A disagreement between the IR and onnxruntime matters most where the file violates.
        some = np.union1d(hits[:2], np.arange(min(len(x), self._compared(number, size))))
        if not len(some):
            return _Look(len(x), len(hits), seconds, worst)
        network = self.question.network
        assert network._graph is not None
        rows = network._runtime.rounded(x_prime[some])
        read, run = network._graph(rows), outputs[1, some]
        gap = np.zeros(run.shape[1])
        with np.errstate(all="ignore"):
            gap[: read.shape[1]] = np.nan_to_num(np.abs(read - run[:, : read.shape[1]]), posinf=0).max(axis=0)
        is_near = check.is_near(x, x_prime, outputs, gap)
        return _Look(len(x), len(hits), seconds, worst, self.question.misreading(rows, read, run), is_near)

    def _at_rows(self, part: Array) -> Array:
        """Return the file's outputs at data rows. Each row runs once, or twice with one result if threads race."""
        if new := [row for row in np.unique(part).tolist() if row not in self._outputs]:
            rows = np.asarray(self.question.law.pinned(np.array(new)))
            self._outputs.update(zip(new, self._check.at_rows(rows)[0], strict=True))
        return np.array([self._outputs[row] for row in part.tolist()])

    def _compared(self, number: int, size: int) -> int:
        """Return how many draws of batch `number` to evaluate on the parsed graph too, to compare with onnxruntime."""
        graph = self.question.network._graph
        assert graph is not None
        each = priced(multiply_adds=2 * graph.operations, entries=3 * graph.entries + 1)
        affordable = max(_FIRST_SECONDS / 3 / each, min(_FEWEST_DRAWS, _MOST_SECONDS / 8 / each), 1)
        return int(max(min(affordable, 2 * DRAWS_ALONE) - number * size, 0))
