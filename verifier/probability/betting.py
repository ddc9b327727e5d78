"""An anytime-valid lower bound on a probability p, by betting on importance weights w >= 0 whose mean is at most p.

If p <= q, then for any stake s in [0, 1) the product over the draws w of

    1 - s + s w / q

is a supermartingale that starts at 1, and so is its average over some stakes. By Ville's inequality it ever
reaches 1 / alpha with probability at most alpha. So every q at which it has done so is below p, at all times at once.
Lowering a weight keeps all that true.
"""

from collections import Counter
from math import log

import numpy as np

from domains.rounding import Array
from verifier.probability.confidence import boundary

_STAKES = np.array([0.75, *2.0 ** -np.arange(1, 14)])
_GRAIN = 256  # weights are rounded down to so many sizes in each factor of e, which bounds the memory
_MARGIN = 1e-6  # for rounding, in the weights and in the sums of logarithms
_LEAST = 1e-290


class Bets:
    """A lower confidence bound on the violation probability p, from importance weights.

    Each proposal distribution gets a fresh test (a "round"), so a poor one does not harm the next. Round n may fail
    with probability alpha / (n (n + 1)), and those sum to alpha.
    """

    def __init__(self, alpha: float) -> None:
        self._alpha, self._rounds = alpha, 0
        self._weights: Counter[float] = Counter()
        self.lower = 0.0
        self.estimate = 0.0
        """An estimate of p: the mean importance weight in the round of draws that gave the bound `lower`."""
        self.draws = self.hits = 0

    def next_round(self) -> None:
        """Starts a new test, for a new proposal distribution. The decision to call it must not depend on its draws."""
        self._rounds += 1
        self._weights = Counter()

    def add(self, log_weights: Array) -> None:
        """Adds the log importance weights of independent draws, -inf for a non-violation. Weights are capped at 1."""
        hit = log_weights > log(_LEAST)
        grains = np.floor(np.minimum(log_weights, 0) * _GRAIN)
        self._weights.update(np.exp(np.where(hit, grains / _GRAIN, -np.inf)).tolist())
        self.draws, self.hits = self.draws + len(hit), self.hits + int(hit.sum())
        weights, counts = self._table()

        def rejects(q: float) -> bool:
            growth = counts @ np.log1p(_STAKES * (weights[:, None] / q - 1))
            return bool(np.logaddexp.reduce(growth) >= self._threshold)

        if rejects(max(self.lower, _LEAST)):
            lower = boundary(rejects, max(self.lower, _LEAST), 1.0) * (1 - _MARGIN)
            self.lower, self.estimate = max(self.lower, lower), self.mean

    @property
    def mean(self) -> float:
        """The mean importance weight since `next_round`, which estimates the violation probability."""
        weights, counts = self._table()
        return float(counts @ weights / counts.sum())

    def draws_to_pass(self, eps: float) -> float:
        """Estimates how many draws from the current proposal will put the lower bound over eps. For planning only."""
        weights, counts = self._table()
        growth = (counts @ np.log1p(_STAKES * (weights[:, None] / max(eps, _LEAST) - 1))).max() / counts.sum()
        return float(self._threshold / growth) if growth > 0 else np.inf

    @property
    def _threshold(self) -> float:
        return log(len(_STAKES) * self._rounds * (self._rounds + 1) / self._alpha)

    def _table(self) -> tuple[Array, Array]:
        return np.array(list(self._weights)), np.array(list(self._weights.values()))
