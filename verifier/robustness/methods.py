"""The methods of `verify`. Each is a generator that yields whenever the standing may have changed."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from frontends.errors import InputError
from verifier.robustness.activities import Backward, Probing, Sampling, Splitting
from verifier.robustness.cover import Cover
from verifier.robustness.exact import MOST_INPUTS, Finding
from verifier.robustness.splitting import NO_AXIS, box_of
from verifier.robustness.state import Activity, State
from verifier.robustness.whole import confine_to_violations, supports, whole_violations

Method = Literal["auto", "paper", "sampling", "smt"]

_QUICK_SECONDS = 0.15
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
            yield from interleave([sampling], [0.0])
        return
    if not state.witnesses.found and state.slopes.quickly(question.law.support, _QUICK_SECONDS) <= question.k:
        state.partition.clear()
    yield
    others: list[Activity] = [Cover(state), Splitting(state, sampling), Backward(state, sampling)]
    if question.eps == 0:
        others.append(Probing(state, plan.seed))
    # Bounds gain little until every root has one, so where sampling can finish it gets that much of a start.
    start = 0.05 + question.law.parts * state.slopes.box_seconds if sampling.share() >= 1 else 0.0
    yield from interleave([*others, sampling], [start] * len(others) + [0.0])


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
            partition.replace(places, state.splitter.halves(records[places]))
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


def interleave(activities: Sequence[Activity], starts: Sequence[float]) -> Iterator[None]:
    """Always step the activity that has had the least work for its share."""
    used = list(starts)
    while True:
        shares = [activity.share() for activity in activities]
        ready = [i for i, share in enumerate(shares) if share > 0]
        if not ready:
            return
        turn = min(ready, key=used.__getitem__)
        # An activity with nothing to do saves up no claim.
        used = [max(amount, used[turn]) for amount in used]
        used[turn] += activities[turn].step() / shares[turn]
        yield


METHODS: dict[Method, Callable[[State, Plan], Iterator[None]]] = {
    "auto": auto,
    "paper": paper,
    "sampling": sampling,
    "smt": smt,
}
