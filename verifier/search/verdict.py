"""Derives the verdict from the proofs, samples and counterexamples so far. Every verdict is made here."""

from collections.abc import Sequence
from typing import NamedTuple

from domains.rounding import up
from verifier.results import Evidence, Probability, Verdict
from verifier.search.state import State


class CurrentVerdict(NamedTuple):
    verdict: Verdict
    evidence: Evidence | None
    probability: Probability


def current_verdict(state: State) -> CurrentVerdict:
    eps, law, partition = state.question.eps, state.question.law, state.partition
    if partition.is_empty:
        if state.witnesses.proves:
            raise RuntimeError("a proof that no pair violates contradicts a confirmed counterexample")
        return CurrentVerdict("holds", "proof", Probability(0.0, 0.0, 0.0))
    known = law.normalised and law.certain
    least, most = law.sharpened(partition.certain, min(partition.mass, 1.0)) if known else (0.0, 1.0)
    most = min(most, partition.ceiling)
    measured = _within(_measured(state), least, most)
    proved = Probability(least, measured.estimate, most)
    if most <= eps and not state.question.exhaustive:
        return CurrentVerdict("holds", "proof", proved)
    if (eps == 0 and state.witnesses.proves) or (least > eps and state.witnesses.found):
        return CurrentVerdict("violated", "proof", proved)
    if eps > 0 and measured.upper <= eps:
        return CurrentVerdict("holds", "statistical", measured)
    if measured.lower > eps and state.witnesses.found:
        return CurrentVerdict("violated", "statistical", measured)
    return CurrentVerdict("unknown", None, measured)


def of_all(verdicts: Sequence[CurrentVerdict]) -> CurrentVerdict:
    """Combine the verdicts of properties that must all hold. Report the largest of their violation probabilities."""
    ranked: tuple[Verdict, ...] = ("violated", "unknown", "holds")
    verdict = next(verdict for verdict in ranked if any(each.verdict == verdict for each in verdicts))
    grounds = {each.evidence for each in verdicts if each.verdict == verdict}
    bounds = [each.probability for each in verdicts]
    estimates = [each.estimate for each in bounds if each.estimate is not None]
    largest = Probability(
        max(each.lower for each in bounds),
        max(estimates) if len(estimates) == len(bounds) else None,
        max(each.upper for each in bounds),
    )
    return CurrentVerdict(verdict, grounds.pop() if len(grounds) == 1 else "statistical", largest)


def _measured(state: State) -> Probability:
    """Return confidence bounds on the violation probability. The upper one allows for any unsampled violations."""
    partition, bets = state.partition, state.bets
    sampled = state.sampler.bounds(partition.mass)
    upper, estimate = sampled.upper, sampled.estimate
    # Only a normalised distribution leaves regions unsampled.
    if unsampled := partition.neglected + partition.aside:
        upper = min(float(up(up(upper + unsampled))), partition.mass)
    if bets.lower <= sampled.lower:
        return Probability(sampled.lower, estimate, upper)
    return Probability(min(bets.lower, upper), min(max(bets.estimate, bets.lower), upper), upper)


def _within(measured: Probability, least: float, most: float) -> Probability:
    """Clip the confidence bounds on a probability to `least` and `most`, the bounds on it that are proved."""

    def kept(value: float) -> float:
        return min(max(value, least), most)

    estimate = None if measured.estimate is None else kept(measured.estimate)
    return Probability(kept(measured.lower), estimate, kept(measured.upper))
