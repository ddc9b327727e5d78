"""A confidence sequence for the violation probability p, from draws in a region that contains all violations.

If the region has probability q, each draw is a violation (hit = 1) with chance p / q. The known q shrinks as the search
goes, and may depend on all earlier draws. For any real t (the "tilt"), the product over the draws of

    exp(t hit) / (1 + (p / q) (exp(t) - 1))

is still a martingale with mean 1, and so is any average of such products. By Ville's inequality it ever reaches
1 / alpha with probability at most alpha. So the values of p at which it has not are a confidence interval at
all times at once, and the search may look as often as it likes. The likelihoods are exact binomial ones.
"""

from collections import Counter
from collections.abc import Callable
from math import log

import numpy as np

from domains.rounding import Array

_TILTS = 2.0 ** np.arange(-11, 6)
_EVEN = np.full(len(_TILTS), 1 / len(_TILTS))
# The largest tilt is the test for no hits at all, which is how most verdicts at a small eps are reached.
_MOSTLY_LARGEST = 0.4 * _EVEN + 0.6 * (np.arange(len(_TILTS)) == len(_TILTS) - 1)
_MARGIN = 1e-9  # for rounding, in the sums of logarithms and in q
_LEAST = 1e-300


class Tally:
    """A confidence sequence for the violation probability. Each of its two bounds fails with chance <= `alpha / 2`.

    The lower bound uses only `alpha / 2 - lent`, so that the caller can spend `lent` on another lower bound.
    """

    def __init__(self, alpha: float, lent: float = 0.0) -> None:
        self.draws = 0
        self.hits = 0
        """The number of draws that certainly violate. Only these count for the lower bound."""
        self.possible = 0
        """The number of draws that violate or may violate. These count for the upper bound."""
        self._draws_at: Counter[float] = Counter()
        self._bounds: tuple[float, float] | None = None
        self._threshold, self._lower_threshold = log(2 / alpha), -log(alpha / 2 - lent)

    def add(self, mass: float, draws: int, hits: int, possible: int) -> None:
        self._draws_at[mass] += draws
        self.draws += draws
        self.hits += hits
        self.possible += possible
        self._bounds = None

    @property
    def exposure(self) -> float:
        """The equivalent number of plain Monte Carlo draws: a draw from a region of probability q counts 1 / q."""
        return sum(draws / mass for mass, draws in self._draws_at.items())

    def bounds(self) -> tuple[float, float]:
        """Returns the lower and upper confidence bounds, which are cached until more draws are added."""
        if self._bounds is None:
            self._bounds = self.lower(), self.upper()
        return self._bounds

    def lower(self) -> float:
        rejects = self._test(_TILTS, _EVEN, self.hits, self._lower_threshold)
        if not self.hits or not rejects(_LEAST):
            return 0.0
        return boundary(rejects, _LEAST, max(self._draws_at)) * (1 - _MARGIN)

    def upper(self) -> float:
        """Returns the upper confidence bound on the violation probability.

        It is infinity until the draws give a bound below the probability of the largest region that was sampled.
        """
        rejects = self._test(-_TILTS, _MOSTLY_LARGEST, self.possible, self._threshold)
        if not self.draws or not rejects(max(self._draws_at)):
            return float("inf")
        return boundary(rejects, max(self._draws_at), _LEAST) * (1 + _MARGIN)

    def exposure_to_settle(self, eps: float) -> float:
        """Estimates how many plain Monte Carlo draws it takes to show that the probability is above or below eps."""
        if eps == 0:
            return float("inf")
        rate = self.possible / max(self.exposure, 1)
        if rate == 0:
            return (self._threshold - log(_MOSTLY_LARGEST[-1])) / eps
        divergence = rate * log(rate / eps) - rate + eps
        return (self._threshold - log(_EVEN[0])) / max(divergence, eps * 1e-6)

    def _test(self, tilts: Array, weights: Array, hits: int, threshold: float) -> Callable[[float], bool]:
        masses, draws = np.array(list(self._draws_at)), np.array(list(self._draws_at.values()))

        def rejects(p: float) -> bool:
            rates = np.minimum(p, masses)[:, None] / masses[:, None]
            # log(1 + rate (exp(t) - 1)), in a form that cancels at neither end.
            with np.errstate(divide="ignore"):
                growth = np.logaddexp(np.log1p(-rates), np.log(rates) + tilts)
            return bool(np.logaddexp.reduce(np.log(weights) + tilts * hits - draws @ growth) >= threshold)

        return rejects


def boundary(rejects: Callable[[float], bool], rejected: float, kept: float) -> float:
    """Bisects between a value that the test `rejects` and one that it does not, and returns the rejected end."""
    for _ in range(32):
        middle = rejected**0.5 * kept**0.5
        rejected, kept = (middle, kept) if rejects(middle) else (rejected, middle)
    return rejected
