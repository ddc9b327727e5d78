"""What the evidence so far says about the question. Every verdict is made here."""

from typing import NamedTuple

from verifier.results import Evidence, Probability, Verdict
from verifier.robustness.state import State


class Standing(NamedTuple):
    verdict: Verdict
    evidence: Evidence | None
    probability: Probability


def standing(state: State) -> Standing:
    eps, law, partition = state.question.eps, state.question.law, state.partition
    if partition.is_empty:
        if state.witnesses.proves:
            raise RuntimeError("a proof that no pair violates contradicts a confirmed counterexample")
        return Standing("holds", "proof", Probability(0.0, 0.0, 0.0))
    proved = min(partition.mass, 1.0) if law.normalised and law.certain else 1.0
    measured = state.sampler.bounds(partition.mass)
    if proved <= eps:
        return Standing("holds", "proof", Probability(0.0, measured.estimate, proved))
    if eps == 0 and state.witnesses.proves:
        return Standing("violated", "proof", Probability(0.0, measured.estimate, proved))
    if eps > 0 and measured.upper <= eps:
        return Standing("holds", "statistical", measured)
    if measured.lower > eps and state.witnesses.found:
        return Standing("violated", "statistical", measured)
    return Standing("unknown", None, measured)
