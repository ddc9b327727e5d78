"""How much work a strategy may spend when it is unlikely to succeed."""

from verifier.search.state import State
from verifier.search.strategies import Sampling

FEW_INPUTS = 6
"""With at most this many perturbed inputs, splitting boxes works better than the methods for rare events."""

_LAST_RESORT = 0.5
_OUT_OF_REACH = 600.0  # estimated seconds of sampling


class Allowance:
    """A strategy's time budget: the fraction `share` of the search's time so far, or more if no other can succeed."""

    def __init__(self, state: State, sampling: Sampling, share: float, grant: float) -> None:
        self._state, self._sampling, self._share = state, sampling, share
        self.grant = grant
        """Seconds the strategy may spend regardless of work so far, up to `share` times the sampling time left."""
        self._spent = 0.0

    def charge(self, seconds: float) -> None:
        self._spent += seconds

    def covers(self, seconds: float) -> bool:
        state, remaining = self._state, self._sampling.remaining
        law = state.question.law
        boxes_fail = state.proof_failed and state.question.dimension > 2 * FEW_INPUTS and law.parts == 1
        share = _LAST_RESORT if boxes_fail and remaining > _OUT_OF_REACH else self._share
        earned = share * (state.spent + state.sampler.spent)
        return self._spent + seconds <= max(earned, min(self.grant, self._share * remaining))
