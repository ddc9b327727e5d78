"""Which of this package's activities a question gets."""

from verifier.robustness.activities import Sampling
from verifier.robustness.lipschitz.rare.enclosing import Enclosing
from verifier.robustness.lipschitz.rare.probing import Probing
from verifier.robustness.lipschitz.rare.refuting import Refuting
from verifier.robustness.lipschitz.state import SlopeState
from verifier.robustness.state import Activity

_LEAST_EPS = 1e-250  # below it, a small part of eps is no longer a float


def for_rare_events(state: SlopeState, sampling: Sampling, seed: int, *, needs_proof: bool) -> list[Activity]:
    """For a network in the IR."""
    question = state.question
    if question.eps == 0:
        return [Probing(state, seed)]
    tails = question.law.tails() if question.eps > _LEAST_EPS else None
    enclosing: list[Activity] = [] if tails is None else [Enclosing(state, sampling, tails)]
    return enclosing if needs_proof else [*enclosing, Refuting(state, sampling, seed)]
