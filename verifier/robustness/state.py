"""What the search's activities share, and what it amounts to at any moment."""

from contextlib import ExitStack, closing
from functools import cached_property
from typing import Protocol

import numpy as np

from verifier.results import Work
from verifier.robustness.clock import Clock
from verifier.robustness.exact import ExactAnalysis
from verifier.robustness.judge import Judge
from verifier.robustness.partition import Partition
from verifier.robustness.question import Question
from verifier.robustness.rare.betting import Bets
from verifier.robustness.sampler import Sampler
from verifier.robustness.slopes import Lead, SlopeBounder
from verifier.robustness.splitting import Splitter
from verifier.robustness.witness import Witnesses
from verifier.robustness.workers import Workers

SLICE_SECONDS = 0.2
"""The nominal work in one step of an activity."""


class Activity(Protocol):
    """One way to make progress. Work is counted in nominal seconds: operations times a constant."""

    def share(self) -> float:
        """Its claim on the next stretch of work, beside the other activities'. 0 if it has nothing to do."""

    def step(self) -> float:
        """Do a little, and return the cost. Whenever this raises, the state's bounds are still valid."""


class State:
    def __init__(
        self,
        question: Question,
        workers: Workers,
        clock: Clock,
        resources: ExitStack,
        *,
        confidence: float,
        seed: int,
    ) -> None:
        self.question, self.clock = question, clock
        self._workers, self._resources, self._seed = workers, resources, seed
        self.judge = Judge(question)
        self.witnesses = Witnesses(question, self.judge)
        self.partition = Partition(question.law)
        self.sampler = Sampler(question, self.judge, self.witnesses, workers, alpha=1 - confidence, seed=seed)
        self.bets = Bets(self.sampler.spare_alpha)
        self._slopes = (
            None if question.graph is None else SlopeBounder(question, question.graph, workers, clock)
        )
        self._exact: ExactAnalysis | None = None
        self.cover_abandoned = False

    @property
    def cover_failed(self) -> bool:
        """Whether there is no more hope of showing that the slope is at most k everywhere."""
        return self.cover_abandoned or self.witnesses.found

    @property
    def slopes(self) -> SlopeBounder:
        assert self._slopes is not None, "only a graph in the IR has slope bounds"
        return self._slopes

    @property
    def exact(self) -> ExactAnalysis | None:
        if self._exact is None and ExactAnalysis.applies_to(self.question):
            analysis = ExactAnalysis(self.question, self.slopes, self.witnesses, self.clock)
            self._exact = self._resources.enter_context(closing(analysis))
        return self._exact

    @cached_property
    def splitter(self) -> Splitter:
        law = self.question.law
        if np.isfinite(law.support.magnitude).all():
            return Splitter.around(np.array([law.support.lower, law.support.upper]))
        pairs = law.draw_anywhere(512, np.random.default_rng([self._seed, 1]))
        return Splitter.around(
            pairs.x[pairs.accepted] if pairs.accepted.any() else np.zeros((1, len(law.moving)))
        )

    def follow(self, leads: list[Lead]) -> float:
        """Look for a counterexample at the first of some leads, unless there is one. Returns the nominal cost."""
        wanted = leads[:1] if not self.witnesses.proves else []
        return sum(self.witnesses.follow(lead.point, lead.jacobian, lead.place) for lead in wanted)

    @property
    def spent(self) -> float:
        """Nominal seconds so far on bounds and exact analyses."""
        return sum(part.spent for part in (self._slopes, self._exact) if part is not None)

    @property
    def work(self) -> Work:
        return Work(
            seconds=self.clock.elapsed,
            samples=self.sampler.samples + self.bets.draws,
            violations=self.sampler.violations + self.bets.hits,
            doubtful=self.sampler.doubtful,
            cells=self._slopes.boxes if self._slopes else 0,
            polyhedra=self._exact.polyhedra if self._exact else 0,
            solver_calls=self._exact.solver_calls if self._exact else 0,
        )
