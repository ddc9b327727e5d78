"""Chooses the rare-event strategies for a question."""

from functools import partial

from verifier.probability.distributions.change_law import ChangeLaw
from verifier.search.rare.refuting import Refuting
from verifier.search.slopes.rare.enclosing import Enclosing
from verifier.search.slopes.rare.guide import RatioGuide
from verifier.search.slopes.rare.probing import Probing
from verifier.search.slopes.state import SlopeState
from verifier.search.state import Strategy
from verifier.search.strategies import Sampling

_LEAST_EPS = 1e-250  # below it, a small fraction of eps underflows


def for_rare_events(state: SlopeState, sampling: Sampling, seed: int, *, needs_proof: bool) -> list[Strategy]:
    """Return the strategies for rare violations that suit this search. They need a parsed graph, not a black box."""
    question = state.question
    if isinstance(question.law, ChangeLaw):  # its few amounts are split instead
        return []
    if question.eps == 0:
        return [Probing(state, seed)]
    tails = question.law.tails() if question.eps > _LEAST_EPS else None
    enclosing: list[Strategy] = [] if tails is None else [Enclosing(state, sampling, tails)]
    return enclosing if needs_proof else [*enclosing, Refuting(state, sampling, partial(RatioGuide, state))]
