"""The methods of `verify`. Each is a generator that yields whenever the standing may have changed."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from frontends.errors import InputError
from verifier.robustness.activities import Backward, Sampling, Splitting
from verifier.robustness.cover import Cover
from verifier.robustness.exact import MOST_INPUTS, Finding
from verifier.robustness.rare.activities import for_rare_events
from verifier.robustness.splitting import NO_AXIS, box_of
from verifier.robustness.state import Activity, State
from verifier.robustness.whole import confine_to_violations, supports, whole_violations

Method = Literal["auto", "paper", "sampling", "smt"]

_QUICK_SECONDS = 0.15
_SAMPLING_ALONE = 0.6  # about what it costs to load the compiler
_PAPER_SECONDS, _PAPER_CASES, _PAPER_CELLS = 20.0, 24, 4096


class Plan(NamedTuple):
    seed: int
    needs_proof: bool


def auto(state: State, plan: Plan) -> Iterator[None]:
    """A pilot sample and one quick bound, then every activity in turn, each by its share."""
    question = state.question
    sampling = Sampling(state, can_settle=question.eps > 0 and not plan.needs_proof)
    sampling.step()
    if question.graph is None:
        yield
        if not plan.needs_proof:
            yield from interleave({sampling: 0.0})
        return
    quick = float(np.clip(sampling.remaining / 100, _QUICK_SECONDS / 4, _QUICK_SECONDS))
    if not state.witnesses.found and state.slopes.quickly(question.law.support, quick) <= question.k:
        state.partition.clear()
    yield
    rare = for_rare_events(state, sampling, plan.seed, needs_proof=plan.needs_proof)
    for activity in (activity for activity in rare if activity.share()):  # these need no compiler
        activity.step()
        yield
    while sampling.remaining + state.sampler.spent < _SAMPLING_ALONE:
        sampling.step()
        yield
    state.sampler.allow_sweeps()
    box = state.slopes.box_seconds
    debts: dict[Activity, float] = {
        **dict.fromkeys(rare, 0.0),
        Cover(state, sampling): box,
        Splitting(state, sampling): box,
        Backward(state, sampling): 0.05 + box,
        sampling: 0.03,
    }
    yield from interleave(debts)


def paper(state: State, plan: Plan) -> Iterator[None]:
    """Algorithm 1: polyhedra from the backward interpreter, then importance sampling where they lie.

    Pairs come from their true conditional law, in disjoint cells that cover the polyhedra, so none counts twice.
    """
    partition = state.partition
    if partition.fits_memory:
        budget = _PAPER_SECONDS if state.question.eps > 0 else np.inf  # sampling cannot show that p is 0
        pieces = whole_violations(state, budget, _PAPER_CASES)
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
    yield from sampling(state, plan)


def sampling(state: State, plan: Plan) -> Iterator[None]:
    """Plain Monte Carlo, once no other step has narrowed the cells."""
    activity = Sampling(state, can_settle=True)
    while True:
        activity.step()
        yield
        if plan.needs_proof and state.question.eps > 0:
            return


def smt(state: State, plan: Plan) -> Iterator[None]:
    """z3 alone. It decides whether any pair violates, and cannot measure how many do."""
    exact = state.exact
    if exact is None:
        raise InputError(
            "method smt needs a piecewise-linear network with rational constants and at most "
            f"{MOST_INPUTS} inputs; use the default method"
        )
    if all(exact.by_solver(ends, None, part, np.inf) is Finding.SAFE for ends, part in supports(state)):
        state.partition.clear()
    yield


def interleave(debts: dict[Activity, float]) -> Iterator[None]:
    """A step puts an activity in debt by its cost. All pay off at the rate of their shares, and the first free goes.

    One that starts in debt by the likely cost of its first step cannot hold up the others for that long.
    """
    while True:
        shares = {activity: activity.share() for activity in debts}
        waits = {activity: debts[activity] / share for activity, share in shares.items() if share > 0}
        if not waits:
            return
        turn = min(waits, key=waits.__getitem__)
        debts = {
            activity: max(0.0, debt - waits[turn] * shares[activity]) for activity, debt in debts.items()
        }
        debts[turn] = turn.step()
        yield


METHODS: dict[Method, Callable[[State, Plan], Iterator[None]]] = {
    "auto": auto,
    "paper": paper,
    "sampling": sampling,
    "smt": smt,
}
