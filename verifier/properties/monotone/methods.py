"""The search for monotonicity: sampling and random search for violations, and branch and bound for proofs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from frontends.errors import InputError
from verifier.probability.distributions.points import RowPoints
from verifier.properties.monotone.bounder import SignBounder
from verifier.search.file_attack import FileAttack
from verifier.search.input_branching import InputBranching
from verifier.search.state import Means, State, Strategy
from verifier.search.strategies import (
    CellBranching,
    Sampling,
    count_rows,
    sample_alone,
    sample_file,
    schedule,
)

if TYPE_CHECKING:
    from verifier.properties.monotone.question import Monotone


class _MonotoneState(State):
    def __init__(self, question: "Monotone", means: Means) -> None:
        super().__init__(question, means)
        if question.graph is not None:
            self._bounder = SignBounder(question, question.graph, self.workers, self.clock)

    @property
    def exact(self) -> None:
        return None


def start(question: "Monotone", means: Means) -> tuple[State, Iterator[None]]:
    if (method := means.settings.method) in ("paper", "smt"):
        raise InputError(f"method {method} is not for monotonicity; use auto or sampling")
    state = _MonotoneState(question, means)
    return state, _auto(state) if method == "auto" else sample_alone(state)


def _auto(state: State) -> Iterator[None]:
    question, law = state.question, state.question.law
    if question.graph is None:
        yield from sample_file(state)
        return
    if isinstance(law, RowPoints):
        yield from count_rows(state)
        return
    sampling = Sampling(state, can_settle=question.eps > 0 and not state.settings.needs_proof)
    sampling.step()
    yield
    if not law.fills_balls:
        yield from sample_alone(state)
        return
    delays: dict[Strategy, float] = {InputBranching(state, sampling): 0.0}
    if question.eps > 0:
        delays[CellBranching(state, sampling)] = state.bounder.box_seconds
    else:
        delays[FileAttack(question, state.check, state.witnesses, state.settings.seed)] = 0.01
    if not (state.settings.needs_proof and question.eps > 0):
        delays[sampling] = 0.03
    yield from schedule(delays)
