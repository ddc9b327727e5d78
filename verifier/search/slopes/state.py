"""The state of a search for pairs that break a Lipschitz bound."""

from contextlib import closing

from domains.polyhedron import Polyhedron
from domains.powerset import Powerset
from verifier.search.slopes.bounder import SlopeBounder
from verifier.search.slopes.exact import ExactAnalysis
from verifier.search.slopes.question import SlopeQuestion
from verifier.search.slopes.sweep import Sweep
from verifier.search.slopes.witness import RatioWitnesses
from verifier.search.state import Means, State

_MOST_UNSTABLE = 12


class SlopeState(State):
    question: SlopeQuestion
    witnesses: RatioWitnesses
    _bounder: SlopeBounder | None
    _exact: ExactAnalysis | None

    def __init__(self, question: SlopeQuestion, means: Means) -> None:
        super().__init__(question, means)
        if question.graph is not None:
            self._bounder = SlopeBounder(question, question.graph, self.workers, self.clock)

    @property
    def slopes(self) -> SlopeBounder:
        assert self._bounder is not None, "only a graph in the IR has slope bounds"
        return self._bounder

    @property
    def exact(self) -> ExactAnalysis | None:
        if self._exact is None and ExactAnalysis.applies_to(self.question):
            analysis = ExactAnalysis(self.question, self.slopes, self.witnesses, self.clock)
            self._exact = self._resources.enter_context(closing(analysis))
        return self._exact

    def prepare(self) -> None:
        super().prepare()
        if Sweep.applies_to(self.question):
            self.sampler.sweep = Sweep(self.question, self.workers)
            self.sampler.sweep.prepare()

    def violating_polyhedra(self, seconds: float) -> Powerset[Polyhedron] | None:
        return None if self.exact is None else self.exact.everywhere(seconds, _MOST_UNSTABLE)
