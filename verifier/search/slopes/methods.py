"""The methods for steep pairs. Each is a generator that yields whenever the standing may have changed."""

from collections.abc import Callable, Iterator

import numpy as np

from frontends.errors import InputError
from frontends.extras import require
from verifier.engine.input_splits import NO_AXIS, box_of
from verifier.search.bounder import Finding
from verifier.search.settings import Method
from verifier.search.slopes.exact import MOST_INPUTS
from verifier.search.slopes.rare.strategies import for_rare_events
from verifier.search.slopes.state import SlopeState
from verifier.search.slopes.strategies import Backward, SlopeCover, confine_to_violations
from verifier.search.slopes.sweep import Sweep
from verifier.search.state import Strategy
from verifier.search.strategies import (
    SAMPLING_ALONE,
    Sampling,
    Splitting,
    interleave,
    sample_alone,
    sample_file,
)

_QUICK_SECONDS = 0.15
_PAPER_SECONDS, _PAPER_CASES, _PAPER_CELLS = 20.0, 24, 4096


def auto(state: SlopeState) -> Iterator[None]:
    """A pilot sample and one quick bound, then every activity in turn, each by its share."""
    question, settings = state.question, state.settings
    if question.graph is None:
        yield from sample_file(state)
        return
    sampling = Sampling(state, can_settle=question.eps > 0 and not settings.needs_proof)
    sampling.step()
    quick = float(np.clip(sampling.remaining / 100, _QUICK_SECONDS / 4, _QUICK_SECONDS))
    if not state.witnesses.found and state.slopes.quickly(question.law.support, quick) <= question.k:
        state.partition.clear()
    yield
    rare = for_rare_events(state, sampling, settings.seed, needs_proof=settings.needs_proof)
    for strategy in (strategy for strategy in rare if strategy.share()):  # these need no compiler
        strategy.step()
        yield
    while sampling.remaining + state.sampler.spent < SAMPLING_ALONE:
        sampling.step()
        yield
    if Sweep.applies_to(question):
        state.sampler.sweep = Sweep(question, state.workers)
    box = state.slopes.box_seconds
    debts: dict[Strategy, float] = {
        **dict.fromkeys(rare, 0.0),
        SlopeCover(state, sampling): box,
        Splitting(state, sampling): box,
        Backward(state, sampling): 0.05 + box,
        sampling: 0.03,
    }
    yield from interleave(debts)


def paper(state: SlopeState) -> Iterator[None]:
    """Algorithm 1: polyhedra from the backward interpreter, then importance sampling where they lie.

    Pairs come from their true conditional law, in disjoint cells that cover the polyhedra, so none counts twice.
    """
    require("ppl")
    partition = state.partition
    if partition.fits_memory:
        budget = _PAPER_SECONDS if state.question.eps > 0 else np.inf  # sampling cannot show that p is 0
        pieces = None if state.exact is None else state.exact.everywhere(budget, _PAPER_CASES)
        yield
        confine_to_violations(state, pieces, _PAPER_SECONDS)
        yield
        while pieces is not None and len(partition.records) < _PAPER_CELLS:
            records, mass = partition.records.copy(), partition.mass
            boxes = box_of(records)
            records["axis"] = state.splitter.axes(
                boxes, np.zeros(boxes.lower.shape), state.question.law.divisible
            )
            places = np.flatnonzero(records["axis"] != NO_AXIS)
            partition.replace(places, partition.weighed(state.splitter.halves(records[places])))
            yield
            if not len(places) or (len(records) > 256 and partition.mass > 0.95 * mass):
                break
    yield from sample_alone(state)


def smt(state: SlopeState) -> Iterator[None]:
    """z3 alone. It decides whether any pair violates, and cannot measure how many do."""
    exact = state.exact
    if exact is None:
        raise InputError(
            "method smt needs a piecewise-linear network with rational constants and at most "
            f"{MOST_INPUTS} inputs; use the default method"
        )
    if all(exact.by_solver(ends, None, part, np.inf) is Finding.SAFE for ends, part in exact.supports()):
        state.partition.clear()
    yield


METHODS: dict[Method, Callable[[SlopeState], Iterator[None]]] = {
    "auto": auto,
    "paper": paper,
    "sampling": sample_alone,
    "smt": smt,
}
