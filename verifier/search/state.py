"""The state that the strategies of one search share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from domains.interval import Interval
from domains.polyhedron import Polyhedron
from domains.powerset import Powerset
from domains.rounding import Array
from verifier.engine.branch_and_bound import Frontier
from verifier.engine.clock import Clock
from verifier.engine.input_splits import Splitter
from verifier.engine.thresholds import jumps_of
from verifier.engine.workers import Workers
from verifier.probability.betting import Bets
from verifier.results import Work
from verifier.search.bounder import Bounder, Finding, InputSearch, Summary
from verifier.search.partition import Partition
from verifier.search.question import Question
from verifier.search.sampler import Sampler
from verifier.search.settings import Settings
from verifier.search.violations import Violations
from verifier.search.witness import Candidate

SLICE_SECONDS = 0.2
"""The work in one step of a strategy, in estimated seconds."""


class Strategy(Protocol):
    """One technique of the search, such as sampling or branch and bound, which the scheduler runs a step at a time."""

    def share(self) -> float:
        """Return this strategy's scheduling weight, relative to the others, or 0 if it has nothing to do."""

    def step(self) -> float:
        """Do a little work, and return its cost in estimated seconds. An exception must leave the search valid."""


class Exact(Protocol):
    """An analysis that decides in rational arithmetic whether a box is safe."""

    polyhedra: int
    solver_calls: int
    solver_found: bool
    """Whether z3 has found a violation, in rational numbers."""

    @property
    def spent(self) -> float:
        """The work done so far, in estimated seconds."""

    def folding_seconds(self, unstable: int) -> float: ...

    def settle(self, box: Interval, part: int, seconds: float) -> Finding:
        """Decide whether the box is free of violations, or return UNKNOWN after an estimated `seconds`."""


class Means(NamedTuple):
    settings: Settings
    workers: Workers
    clock: Clock
    resources: ExitStack


class State(ABC):
    """The bounds, samples and counterexamples of one search. A subclass adds the analyses for its kind of question."""

    def __init__(self, question: Question, means: Means) -> None:
        check, witnesses = question.checks()
        self.question, self.check, self.witnesses = question, check, witnesses
        self.settings, self.workers, self.clock, self._resources = means
        self.partition = Partition(question.law)
        alpha, seed = 1 - self.settings.confidence, self.settings.seed
        self.violations, self.weighed_violations = (
            Violations(len(question.units), self.settings.counterexamples, seed) for _ in range(2)
        )
        """Violating pairs drawn from the input distribution, and those drawn from importance-sampling proposals."""
        # Under `auto` the file stands in for a real function that is slow to enclose.
        quick = self.settings.arithmetic == "auto"
        self.sampler = Sampler(
            question, check, witnesses, self.violations, self.workers, alpha=alpha, seed=seed, quick=quick
        )
        self.bets = Bets(self.sampler.spare_alpha)
        self._bounder: Bounder | None = None
        self._exact: Exact | None = None
        self.proof_abandoned = False
        self.tails: dict[int, float] = {}
        """For each data row or other component that is settled, a bound on the probability of its violations."""
        self.cleared: set[int] = set()
        """The numbers of the data rows or input regions that splitting inputs may skip: proved safe, or set aside."""

    @property
    @abstractmethod
    def exact(self) -> Exact | None: ...

    def prepare(self) -> None:
        """Compile, or load from the cache, the Numba kernels that the default search method will need."""
        self.bounder.prepare()

    def set_aside(self, rows: Array, probability: float) -> None:
        """Do no more work on these data rows, where the violating pairs of each have at most this probability."""
        self.partition.set_aside(rows, probability * len(rows))
        self.tails |= dict.fromkeys(rows.tolist(), probability)
        # Otherwise the searches for a proof number one box around all the rows, and not each row.
        if self.partition.fits_memory:
            self.cleared.update(rows.tolist())

    def violating_polyhedra(self, seconds: float) -> Powerset[Polyhedron] | None:
        """Return polyhedra that contain every violating pair, or None if `seconds` of work cannot find them."""
        return None

    @property
    def proof_failed(self) -> bool:
        """Whether proving that nothing violates is hopeless: a violation is known, or the proof was given up."""
        return self.proof_abandoned or self.witnesses.found

    @property
    def bounder(self) -> Bounder:
        assert self._bounder is not None, "only a graph in the IR has bounds"
        return self._bounder

    @cached_property
    def splitter(self) -> Splitter:
        law, graph = self.question.law, self.question.graph
        points = np.array([law.support.lower, law.support.upper])
        if not np.isfinite(points).all():
            pairs = law.draw_anywhere(512, np.random.default_rng([self.settings.seed, 1]))
            points = pairs.x[pairs.accepted] if pairs.accepted.any() else np.zeros((1, len(law.moving)))
        plain = Splitter.around(points)
        likely = Interval(plain.centre - 8 * plain.reach, plain.centre + 8 * plain.reach).meet(law.support)
        return replace(plain, values=law.values, jumps={} if graph is None else jumps_of(graph, likely))

    @cached_property
    def cuttable(self) -> Array:
        """A mask of the axes along which a cell may be cut."""
        law = self.question.law
        return np.asarray(law.divisible | np.isin(range(len(law.moving)), list(law.values)))

    def input_search(
        self, frontier: Frontier, bound: Callable[["State", Array], tuple[Array, Summary]]
    ) -> InputSearch:
        """Set up branch and bound on the input boxes in `frontier`. `bound(state, boxes)` may run on a cluster."""
        return InputSearch(self.bounder, frontier, partial(_halves, self), partial(bound, self))

    def stride(self, spent: float) -> float:
        """Return the factor by which a strategy may lengthen its next step, after it has run for `spent` seconds."""
        return self.workers.stride(spent / SLICE_SECONDS)

    def follow(self, candidates: list[Candidate]) -> float:
        """Seek a counterexample at the first candidate, unless a conclusive one is known. Return the estimated cost."""
        wanted = candidates[:1] if not self.witnesses.proves else []
        return sum(self.witnesses.follow(each.point, each.jacobian, each.place) for each in wanted)

    @property
    def spent(self) -> float:
        """The estimated seconds spent so far on bounds and exact analyses, which excludes sampling."""
        return sum(part.spent for part in (self._bounder, self._exact) if part is not None)

    @property
    def work(self) -> Work:
        return Work(
            seconds=self.clock.elapsed,
            samples=self.sampler.samples + self.bets.draws,
            violations=self.sampler.violations + self.bets.hits,
            doubtful=self.sampler.doubtful,
            cells=self._bounder.boxes if self._bounder else 0,
            polyhedra=self._exact.polyhedra if self._exact else 0,
            solver_calls=self._exact.solver_calls if self._exact else 0,
        )


def _halves(state: State, records: Array) -> Array:
    measured = "mass" in (records.dtype.names or ()) or not state.question.is_about_outputs
    return state.splitter.halves(records, measured=measured)
