"""The strategy of bounding the slope on the whole support at once, by the semidefinite program LipSDP."""

from collections.abc import Iterator

from domains.interval import Interval
from frontends.ir import Graph
from frontends.ir.rectify import with_relus
from verifier.engine.lipsdp.branching import GainProof, falling_bounds
from verifier.engine.lipsdp.sectors import suits, system_on, system_seconds
from verifier.engine.lipsdp.system import System
from verifier.search.slopes.question import SlopeQuestion
from verifier.search.slopes.state import SlopeState
from verifier.search.state import SLICE_SECONDS
from verifier.search.strategies import LEADING, SAMPLING_ALONE, Sampling

_STAKE = 0.25  # the share of the time that sampling still needs, for which an unfinished proof may lead
_CHEAP_SECONDS = 0.1  # a first step that costs no more is worth taking, even if it is unlikely to succeed
_QUICK_SECONDS = 2.0  # most proofs end by then, and one that does not may take exponentially long


class SemidefiniteProof:
    """A strategy that tries to prove that no pair violates. If k is out of its reach, it mostly finds that at once."""

    def __init__(
        self,
        state: SlopeState,
        sampling: Sampling,
        real: SlopeQuestion | None = None,
        box: Interval | None = None,
    ) -> None:
        """The slope to bound is that of `real` on `box`: by default, of the search's question on its support."""
        self._state, self._sampling, self._graph = state, sampling, _suitable_graph(real or state.question)
        self._box = state.question.law.support if box is None else box
        self._proof: GainProof | None = None
        self.first_seconds = 0.0 if self._graph is None else 2 * system_seconds(self._graph)
        """About the cost of the first step, in estimated seconds."""

    def share(self) -> float:
        proof, sampling, spent = self._proof, self._sampling, self._spent
        if self._graph is None or self._state.witnesses.found or not (proof is None or proof.is_open):
            return 0.0
        # Around data rows the support is mostly empty space, so bounds near each row are likelier to succeed.
        is_unlikely = proof is None and self._state.question.law.around_rows and spent > _CHEAP_SECONDS
        if is_unlikely or spent > _STAKE * sampling.remaining:
            return sampling.background(spent)
        return LEADING if spent < _QUICK_SECONDS else LEADING / 4

    def step(self) -> float:
        state, cost = self._state, 0.0
        if self._proof is None:
            assert self._graph is not None
            self._proof = GainProof(_system(state.question, self._graph, self._box), state.question.k)
            cost = system_seconds(self._graph) + self._proof.spent
        proof = self._proof
        spent, subproblems = proof.spent, proof.subproblems
        while proof.is_open and proof.spent - spent < SLICE_SECONDS / 2:
            proof.step(SLICE_SECONDS)
        if proof.is_proved:
            state.partition.clear()
        state.slopes.boxes += proof.subproblems - subproblems
        return cost + proof.spent - spent

    def head_start(self) -> Iterator[None]:
        """Run alone for as long as it would take to load the compiler, which the other strategies need."""
        while self.first_seconds <= _CHEAP_SECONDS and self.share() >= 1 and self._spent < SAMPLING_ALONE:
            self.step()
            yield

    @property
    def _spent(self) -> float:
        return self.first_seconds + (0.0 if self._proof is None else self._proof.spent)


def semidefinite_bounds(question: SlopeQuestion, known: float, seconds: float) -> Iterator[float]:
    """Yield ever smaller Lipschitz bounds on the whole support, all below `known`, for up to an estimated `seconds`."""
    if (graph := _suitable_graph(question)) is not None and system_seconds(graph) < seconds:
        yield from falling_bounds(
            _system(question, graph, question.law.support), known, seconds - system_seconds(graph)
        )


def _suitable_graph(question: SlopeQuestion) -> Graph | None:
    assert question.graph is not None
    graph = question.rectified or with_relus(question.graph)
    return graph if suits(graph, question.step_scales) else None


def _system(question: SlopeQuestion, graph: Graph, box: Interval) -> System:
    return system_on(graph, box, question.step_scales, question.norm)
