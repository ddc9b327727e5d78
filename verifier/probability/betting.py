"""A lower bound on p from weighted draws, each of which is at least 0 and has a mean of at most p.

If p <= q, then for any stake s in [0, 1) the product over the draws w of

    1 - s + s w / q

is a supermartingale that starts at 1, and so is its average over some stakes. By Ville's inequality it ever
reaches 1 / alpha with probability at most alpha. So every q at which it has is below p, at all times at once.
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
    """One round of bets for each proposal, so that a poor one loses nothing for the next.

    Round n may fail with probability alpha / (n (n + 1)), and those sum to alpha.
    """

    def __init__(self, alpha: float) -> None:
        self._alpha, self._rounds = alpha, 0
        self._weights: Counter[float] = Counter()
        self.lower = 0.0
        self.estimate = 0.0
        """The mean weight in the round that gave `lower`."""
        self.draws = self.hits = 0

    def next_round(self) -> None:
        """Call before the first draw from a proposal, and never on account of draws that are still to count."""
        self._rounds += 1
        self._weights = Counter()

    def add(self, log_weights: Array) -> None:
        """Independent draws, with minus infinity for each that missed. Weights are truncated at 1."""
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
        """Of this round's weights."""
        weights, counts = self._table()
        return float(counts @ weights / counts.sum())

    def draws_to_pass(self, eps: float) -> float:
        """A guess at how many draws this round takes to put the bound over eps, for planning only."""
        weights, counts = self._table()
        growth = (counts @ np.log1p(_STAKES * (weights[:, None] / max(eps, _LEAST) - 1))).max() / counts.sum()
        return float(self._threshold / growth) if growth > 0 else np.inf

    @property
    def _threshold(self) -> float:
        return log(len(_STAKES) * self._rounds * (self._rounds + 1) / self._alpha)

    def _table(self) -> tuple[Array, Array]:
        return np.array(list(self._weights)), np.array(list(self._weights.values()))
