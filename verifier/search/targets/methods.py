"""The search methods for reachability properties. Each is a generator that yields when the verdict may change."""

from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

from frontends.errors import InputError
from verifier.costs import priced
from verifier.probability.distributions.points import RowPoints
from verifier.search.bounder import Finding
from verifier.search.changes import for_changes
from verifier.search.input_branching import InputBranching
from verifier.search.rare.refuting import Refuting
from verifier.search.state import Means, Strategy
from verifier.search.strategies import (
    BACKGROUND,
    FIRST_SAMPLES,
    LEADING,
    SAMPLING_ALONE,
    CellBranching,
    Sampling,
    count_rows,
    sample_alone,
    sample_file,
    schedule,
)
from verifier.search.tails import TailProofs
from verifier.search.targets.changes import stays_safe
from verifier.search.targets.guide import DepthGuide
from verifier.search.targets.neuron_branching import branch_on_neurons
from verifier.search.targets.pgd import attack
from verifier.search.targets.question import Reach
from verifier.search.targets.state import ReachState
from verifier.search.targets.tails import out_of_reach

_FEW_INPUTS, _SOME_INPUTS = 8, 24
_STEP_SECONDS = 0.03
_STAKE = 0.25  # the fraction of sampling's remaining cost that an attempt may spend at full priority


def auto(state: ReachState) -> Iterator[None]:
    """Take a pilot sample, then let the scheduler run PGD, branch and bound, z3 and further sampling."""
    question, needs_proof = state.question, state.settings.needs_proof
    if question.graph is None:
        yield from sample_file(state)
        return
    if question.is_a_rate and isinstance(question.law, RowPoints):
        yield from count_rows(state)
        return
    if question.is_a_rate and not question.roots(by_rows=False).part.size:
        state.partition.clear()
        yield
    sampling = Sampling(state, can_settle=question.eps > 0 and not needs_proof)
    # Cells bound an unsafe set from both sides. For labels, only a sample can tell that no proof will come.
    samples = not (question.exhaustive or (needs_proof and question.reaching_violates))
    samples |= not question.law.fills_balls  # nothing else looks for a counterexample there
    if samples or question.is_a_rate:
        sampling.step()
        yield
    tails = TailProofs(state, sampling, partial(out_of_reach, state))
    yield from tails.head_start()
    while samples and sampling.remaining + state.sampler.spent < SAMPLING_ALONE:
        sampling.step()
        yield
    can_refute = question.eps > 0 and not needs_proof
    refuting: list[Strategy] = [Refuting(state, sampling, partial(DepthGuide, state))] if can_refute else []
    if not question.law.fills_balls:
        changes = for_changes(state, sampling, partial(stays_safe, question))
        yield from schedule({**dict.fromkeys([tails, *refuting, *changes], 0.0), sampling: 0.03})
        return
    # Splitting inputs pays only while they are few, whereas splitting neurons works with any number.
    cuts = 1.0 if question.dimension <= _FEW_INPUTS else 0.5 if question.dimension <= _SOME_INPUTS else 1 / 64
    first = _Attempt(state, sampling, attack(state), 1 / 12, early=0.5 if cuts < 1 else 0.0)
    delays: dict[Strategy, float] = {
        tails: 0.0,
        first: 0.0,
        _Attempt(state, sampling, branch_on_neurons(state), max(1 - cuts, 1 / 32)): 0.01,
        _WeightedBranching(state, sampling, cuts): 0.02 + cuts * state.bounder.box_seconds + (cuts < 1) * 0.2,
        _Attempt(state, sampling, _solve(state), 1 / 32): 0.02,
    }
    if samples or (not question.exhaustive and question.law.normalised and question.law.certain):
        delays[CellBranching(state, sampling)] = state.bounder.box_seconds
    if samples:
        delays[sampling] = 0.03
    delays |= dict.fromkeys(refuting, 0.0)
    if not question.roots(by_rows=False).part.size:
        state.partition.clear()
        yield
    yield from schedule(delays)


def smt(state: ReachState) -> Iterator[None]:
    """Run z3 alone. It decides whether any input violates, but cannot measure the probability of a violation."""
    if state.exact is None:
        raise InputError(
            "method smt needs a piecewise-linear network with rational constants; use the default method"
        )
    if not state.question.roots(by_rows=False).part.size:
        state.partition.clear()
    for box, part, _ in state.open_roots():
        if state.exact.settle(box, part, np.inf) is Finding.SAFE:
            state.clear_root(part)
        yield


def paper(state: ReachState) -> Iterator[None]:
    raise InputError("method paper is for the property lipschitz; use auto, sampling or smt")


class _Attempt:
    """Wraps a proof or an attack as a strategy for the scheduler. `work` does it in steps, and yields their costs."""

    def __init__(
        self, state: ReachState, sampling: Sampling, work: Iterator[float], weight: float, early: float = 0.0
    ) -> None:
        """`weight` multiplies the strategy's scheduling priority, once it has run for `early` estimated seconds."""
        self._state, self._sampling, self._weight, self._early = state, sampling, weight, early
        self._work: Iterator[float] | None = work
        self._spent = 0.0

    def share(self) -> float:
        if self._work is None or self._state.proof_failed:
            return 0.0
        # Where sampling can settle the question, an early attack is no more urgent than the first samples.
        early = 1.0 if self._sampling.remaining == np.inf else FIRST_SAMPLES / LEADING
        weight = early if self._spent < self._early else self._weight
        worthwhile = self._spent < _STAKE * weight * self._sampling.remaining
        return weight * (LEADING if worthwhile else BACKGROUND)

    def step(self) -> float:
        seconds = 0.0
        while self._work is not None and seconds < _STEP_SECONDS and not self._state.proof_failed:
            if (cost := next(self._work, None)) is None or self._state.partition.is_empty:
                self._work = None
            seconds += cost or priced(calls=10)
        self._spent += seconds
        return seconds


class _WeightedBranching(InputBranching):
    def __init__(self, state: ReachState, sampling: Sampling, weight: float) -> None:
        super().__init__(state, sampling)
        self._weight = weight

    def share(self) -> float:
        return self._weight * super().share()


def _solve(state: ReachState) -> Iterator[float]:
    """Run z3 on each unproved input region, with ever higher limits for completeness. Yield estimated seconds."""
    if (exact := state.exact) is None:
        return
    for turn in count():
        seconds, tried = 0.25 * 4.0**turn, False
        yield seconds / 4 * (turn > 0)  # paid in advance, so that a long attempt comes only after long work
        for box, part, _ in state.open_roots():
            before, tried = exact.spent, True
            finding = exact.settle(box, part, seconds, 16 + 8 * turn)
            if finding is Finding.SAFE:
                state.clear_root(part)
            state.proof_abandoned |= finding is Finding.UNSAFE
            yield priced(calls=100) + exact.spent - before
        if not tried or turn == 100:
            return


def start(question: Reach, means: Means) -> tuple[ReachState, Iterator[None]]:
    state = ReachState(question, means)
    methods = {"auto": auto, "paper": paper, "sampling": sample_alone, "smt": smt}
    return state, methods[means.settings.method](state)
