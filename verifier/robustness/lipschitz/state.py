"""The state of a search for steep pairs."""

from contextlib import closing

from domains.polyhedron import Polyhedron
from domains.powerset import Powerset
from verifier.robustness.lipschitz.exact import ExactAnalysis
from verifier.robustness.lipschitz.file_judge import FileRatioJudge
from verifier.robustness.lipschitz.judge import RatioJudge
from verifier.robustness.lipschitz.question import Lipschitz
from verifier.robustness.lipschitz.slopes import SlopeBounder
from verifier.robustness.lipschitz.witness import RatioWitnesses
from verifier.robustness.state import Means, State

_MOST_CASES = 12


class SlopeState(State):
    question: Lipschitz
    witnesses: RatioWitnesses
    _bounder: SlopeBounder | None
    _exact: ExactAnalysis | None

    def __init__(self, question: Lipschitz, means: Means) -> None:
        super().__init__(question, *judging(question), means)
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

    def violating_polyhedra(self, seconds: float) -> Powerset[Polyhedron] | None:
        return None if self.exact is None else self.exact.everywhere(seconds, _MOST_CASES)


def judging(question: Lipschitz) -> tuple[RatioJudge | FileRatioJudge, RatioWitnesses]:
    judge = FileRatioJudge(question) if question.graph is None else RatioJudge(question)
    return judge, RatioWitnesses(question, judge)
