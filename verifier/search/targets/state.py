"""The state of a search for inputs whose outputs are unsafe, or give the wrong label."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from verifier.probability.distributions.law import Cells
from verifier.results import Work
from verifier.search.question import WHOLE
from verifier.search.state import Means, State
from verifier.search.targets.bounder import ValueBounder
from verifier.search.targets.exact import ExactReach
from verifier.search.targets.question import Goal, Reach
from verifier.search.targets.witnesses import PointWitnesses


class ReachState(State):
    question: Reach
    witnesses: PointWitnesses
    _exact: ExactReach | None

    def __init__(self, question: Reach, means: Means) -> None:
        super().__init__(question, means)
        if question.graph is not None:
            self._bounder = (question.bounder_kind or ValueBounder)(
                question, question.graph, self.workers, self.clock
            )
        self.subproblems = 0
        """The number of subproblems that branch and bound on neurons has bounded."""

    @property
    def exact(self) -> ExactReach | None:
        if self._exact is None and self.question.rational is not None:
            self._exact = ExactReach(self.question, self.bounder, self.witnesses, self.clock)
        return self._exact

    @property
    def proof_failed(self) -> bool:
        found = self.witnesses.proves if self.question.exhaustive else self.witnesses.found
        return self.proof_abandoned or self.witnesses.is_dead_end or found

    @property
    def work(self) -> Work:
        work = super().work
        return replace(work, cells=work.cells + self.subproblems)

    def open_roots(self) -> Iterator[tuple[Interval, int, Goal]]:
        for place, part in enumerate(self._roots.part.tolist()):
            if part not in self.cleared and (goal := self.question.goal(part)) is not None:
                yield self._roots.box[place], part, goal

    def clear_root(self, part: int) -> None:
        self.cleared.add(part)
        if part != WHOLE and self.question.law.around_rows and self.question.eps > 0:
            self.set_aside(np.array([part]), 0.0)
        if len(self.cleared) == len(self._roots):
            self.partition.clear()

    def try_point(self, point: Array, part: int) -> float:
        """Look for a counterexample at a point that seems to have unsafe outputs. Return the estimated seconds used."""
        return self.witnesses.follow(point, np.zeros(0), part)

    @cached_property
    def _roots(self) -> Cells:
        return self.question.roots(by_rows=self.partition.fits_memory)
