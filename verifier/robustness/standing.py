"""What the evidence so far says about the question. Every verdict is made here."""

from typing import NamedTuple

from domains.rounding import up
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
    measured = _measured(state)
    if proved <= eps:
        return Standing("holds", "proof", Probability(0.0, measured.estimate, proved))
    if eps == 0 and state.witnesses.proves:
        return Standing("violated", "proof", Probability(0.0, measured.estimate, proved))
    if eps > 0 and measured.upper <= eps:
        return Standing("holds", "statistical", measured)
    if measured.lower > eps and state.witnesses.found:
        return Standing("violated", "statistical", measured)
    return Standing("unknown", None, measured)


def _measured(state: State) -> Probability:
    """The sampler's bounds, with the mass that its strata leave out, and the lower bound from learned proposals."""
    partition, bets = state.partition, state.bets
    sampled = state.sampler.bounds(partition.mass)
    upper, estimate = sampled.upper, sampled.estimate
    if partition.neglected:  # only a law with Z = 1 has such strata
        upper = min(float(up(upper + partition.neglected)), partition.mass)
    if bets.lower <= sampled.lower:
        return Probability(sampled.lower, estimate, upper)
    return Probability(min(bets.lower, upper), min(max(bets.estimate, bets.lower), upper), upper)
