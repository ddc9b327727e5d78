"""How much work an activity may spend on a long shot."""

from verifier.search.slopes.state import SlopeState
from verifier.search.strategies import Sampling

FEW_INPUTS = 6
"""Up to this many moving inputs, boxes are the better tool."""

_LAST_RESORT = 0.5
_OUT_OF_REACH = 600.0  # nominal seconds of sampling


class Allowance:
    """A small `share` of what the rest of the search has spent, or a large one where nothing else can finish."""

    def __init__(self, state: SlopeState, sampling: Sampling, share: float, grant: float) -> None:
        self._state, self._sampling, self._share = state, sampling, share
        self.grant = grant
        """An advance, which counts up to the same share of what sampling still needs."""
        self._spent = 0.0

    def charge(self, seconds: float) -> None:
        self._spent += seconds

    def covers(self, seconds: float) -> bool:
        state, remaining = self._state, self._sampling.remaining
        law = state.question.law
        boxes_fail = state.proof_failed and law.moving.sum() > 2 * FEW_INPUTS and law.parts == 1
        share = _LAST_RESORT if boxes_fail and remaining > _OUT_OF_REACH else self._share
        earned = share * (state.spent + state.sampler.spent)
        return self._spent + seconds <= max(earned, min(self.grant, self._share * remaining))
