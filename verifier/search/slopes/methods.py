"""The search methods for the Lipschitz property. Each is a generator that yields when the verdict may have changed."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from domains.rounding import Array
from frontends.errors import InputError
from verifier.engine.branch_and_bound import BranchAndBound
from verifier.engine.input_splits import box_of
from verifier.search.bounder import Finding
from verifier.search.changes import for_changes
from verifier.search.partition import HeaviestFirst
from verifier.search.slopes.changes import stays_gentle
from verifier.search.slopes.exact import MOST_INPUTS
from verifier.search.slopes.question import SlopeQuestion
from verifier.search.slopes.rare.strategies import for_rare_events
from verifier.search.slopes.semidefinite import SemidefiniteProof
from verifier.search.slopes.state import SlopeState
from verifier.search.slopes.strategies import Backward, SlopeBranching, confine_to_violations
from verifier.search.slopes.sweep import Sweep
from verifier.search.slopes.tails import gentle
from verifier.search.state import Means, Strategy
from verifier.search.strategies import (
    SAMPLING_ALONE,
    CellBranching,
    Sampling,
    sample_alone,
    sample_file,
    schedule,
)
from verifier.search.tails import TailProofs, has_many_inputs

_QUICK_SECONDS = 0.15
_PAPER_SECONDS, _PAPER_UNSTABLE, _PAPER_CELLS = 20.0, 24, 4096


def auto(state: SlopeState) -> Iterator[None]:
    """The default method: take a first sample and one quick slope bound, then interleave all the strategies."""
    question, settings = state.question, state.settings
    if question.graph is None:
        yield from sample_file(state)
        return
    sampling = Sampling(state, can_settle=question.eps > 0 and not settings.needs_proof)
    sampling.step()
    is_long_shot = question.law.around_rows and has_many_inputs(question)  # one box spans all the rows
    stake = 1 / 16 if is_long_shot else 1
    quick = float(np.clip(stake * sampling.remaining / 100, stake * _QUICK_SECONDS / 4, _QUICK_SECONDS))
    if not state.witnesses.found and state.slopes.quickly(question.law.support, quick) <= question.k:
        state.partition.clear()
    yield
    semidefinite = SemidefiniteProof(state, sampling)
    yield from semidefinite.head_start()
    tails = TailProofs(state, sampling, partial(gentle, state))
    yield from tails.head_start()
    rare = for_rare_events(state, sampling, settings.seed, needs_proof=settings.needs_proof)
    for strategy in (strategy for strategy in rare if strategy.share()):  # these need no compiler
        strategy.step()
        yield
    while sampling.remaining + state.sampler.spent < SAMPLING_ALONE:
        sampling.step()
        yield
    if not question.law.fills_balls:
        changes = for_changes(state, sampling, partial(stays_gentle, question))
        yield from schedule({**dict.fromkeys([tails, *rare, *changes], 0.0), sampling: 0.03})
        return
    if Sweep.applies_to(question):
        state.sampler.sweep = Sweep(question, state.workers)
    box = state.slopes.box_seconds
    delays: dict[Strategy, float] = {
        **dict.fromkeys([tails, *rare], 0.0),
        semidefinite: semidefinite.first_seconds,
        SlopeBranching(state, sampling): box,
        CellBranching(state, sampling): box,
        Backward(state, sampling): 0.05 + box,
        sampling: 0.03,
    }
    yield from schedule(delays)


def paper(state: SlopeState) -> Iterator[None]:
    """Run Algorithm 1 of Mangal, Nori and Orso: enclose the violations in polyhedra, then sample pairs from those.

    The polyhedra may overlap, so pairs are drawn from disjoint boxes that cover them, and no pair counts twice.
    """
    partition = state.partition
    if partition.fits_memory:
        budget = _PAPER_SECONDS if state.question.eps > 0 else np.inf  # sampling cannot show that p is 0
        pieces = None if state.exact is None else state.exact.everywhere(budget, _PAPER_UNSTABLE)
        yield
        confine_to_violations(state, pieces, _PAPER_SECONDS)
        yield
        cells = BranchAndBound(HeaviestFirst(partition), state.splitter.halves, partial(_weighed, state))
        while pieces is not None and len(partition.records) < _PAPER_CELLS and partition.refinable.any():
            mass, count, halves = partition.mass, len(partition.records), partition.records["bounded"].all()
            cells.step(count)
            yield
            if halves and count > 256 and partition.mass > 0.95 * mass:
                break
    yield from sample_alone(state)


def _weighed(state: SlopeState, records: Array) -> tuple[Array, None]:
    """Return the boxes that may contain violations, each with its probability and the axis on which to split it."""
    records = state.partition.weighed(records)
    boxes = box_of(records)
    records["axis"] = state.splitter.axes(boxes, np.zeros(boxes.lower.shape), state.question.law.divisible)
    return records, None


def smt(state: SlopeState) -> Iterator[None]:
    """Run z3 alone. It decides whether any pair violates, but cannot measure the probability of a violation."""
    exact = state.exact
    if exact is None:
        raise InputError(
            "method smt needs a piecewise-linear network with rational constants and at most "
            f"{MOST_INPUTS} inputs; use the default method"
        )
    if all(exact.by_solver(ends, None, part, np.inf) is Finding.SAFE for ends, part in exact.supports()):
        state.partition.clear()
    yield


def start(question: SlopeQuestion, means: Means) -> tuple[SlopeState, Iterator[None]]:
    state = SlopeState(question, means)
    methods = {"auto": auto, "paper": paper, "sampling": sample_alone, "smt": smt}
    return state, methods[means.settings.method](state)
