"""A confidence band on p(k), the probability that a pair's Lipschitz ratio exceeds k, for all k from one sample.

The union bound is over a grid of probabilities q, not over k. Let t be the largest number that a ratio reaches with
probability at least q. Any k with p(k) >= q is below t, so at least as many sampled ratios exceed k as reach t. One
test of the count at t thus serves every such k, and likewise for p(k) <= q. Bounds are rounded outward to the grid.
The tests are those of `confidence.py`, so the band is valid whenever sampling stops.
"""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from domains.interval import Interval
from verifier.probability.confidence import Tally
from verifier.results import NOTHING_KNOWN, Point, Probability

_DIGITS = np.arange(100, 1000)
GRID = np.concatenate([[0.0], *(_DIGITS / 10.0**-e if e < 0 else _DIGITS * 10.0**e for e in range(-22, 19))])
"""The values of k that the band covers: 0, and all numbers of three significant digits from 1e-20 to 1e21."""

_LEVELS = GRID[(GRID >= 1e-13) & (GRID <= 1)]
_POINTS_A_DECADE = 6


def rounded_up(k: float) -> float:
    return float(GRID[np.searchsorted(GRID, k)]) if k <= GRID[-1] else k


class Band:
    """Counts sampled Lipschitz ratios on a grid of k, and bounds the probability p(k) that a ratio exceeds k.

    `alpha` is the error probability. Half is spent on testing p(k) against the user's tolerances eps, given in `asked`.
    """

    def __init__(self, alpha: float, asked: Sequence[float]) -> None:
        self._alpha, self._asked = alpha, [eps for eps in asked if eps > 0]
        self._counts = np.zeros((2, len(GRID) + 1), dtype=np.int64)
        self.draws = 0
        self.largest = 0.0
        """The largest sampled ratio is at least this."""
        self.ceiling = 0.0
        """No sampled ratio is more than this."""

    def add(self, ratios: Interval) -> None:
        for tally, side in zip(self._counts, (ratios.lower, ratios.upper), strict=True):
            tally += np.bincount(np.searchsorted(GRID, side), minlength=len(tally))
        self.draws += len(ratios)
        self.largest = max(self.largest, float(ratios.lower[np.isfinite(ratios.lower)].max(initial=0)))
        self.ceiling = max(self.ceiling, float(ratios.upper.max(initial=0)))

    @property
    def lost(self) -> int:
        """The number of sampled ratios that may exceed every k of the grid."""
        return int(self._counts[1, -1])

    def at(self, place: int) -> Probability:
        """Returns bounds and an estimate for the probability that a Lipschitz ratio exceeds GRID[place]."""
        if not self.draws:
            return NOTHING_KNOWN
        hits, possible = self._counts[:, place + 1 :].sum(axis=1).tolist()

        def bounds(alpha: float) -> tuple[float, float]:
            tally = Tally(alpha)
            tally.add(1.0, self.draws, hits, possible)
            return tally.lower(), min(tally.upper(), 1.0)

        lower, upper = bounds(self._alpha / 2 / len(_LEVELS))
        lower, upper = _LEVELS[lower >= _LEVELS].max(initial=0.0), _LEVELS[upper <= _LEVELS].min()
        if self._asked:
            least, most = bounds(self._alpha / 2 / len(self._asked))
            lower = max([lower, *(np.nextafter(eps, 1) for eps in self._asked if least > eps)])
            upper = min([upper, *(eps for eps in self._asked if most <= eps)])
        return Probability(float(lower), hits / self.draws, float(upper))

    def holding(self, eps: float) -> float | None:
        """Returns the smallest k of the grid at which Pr(Lipschitz ratio > k) is shown to be at most eps, or None."""
        place = bisect_left(range(len(GRID)), True, key=lambda place: self.at(place).upper <= eps)
        return float(GRID[place]) if place < len(GRID) else None

    def violated(self, eps: float) -> float | None:
        """Returns the largest k of the grid at which Pr(Lipschitz ratio > k) is shown to exceed eps, or None."""
        place = bisect_left(range(len(GRID)), True, key=lambda place: self.at(place).lower <= eps)
        return float(GRID[place - 1]) if place else None

    def points(self) -> tuple[Point, ...]:
        """Returns the points of a plot of p(k) = Pr(Lipschitz ratio > k), spaced about evenly in log p(k)."""
        if not self.draws:
            return ()
        above = self.draws - self._counts[1].cumsum()[:-1]
        tail = np.geomspace(self.draws / 2, 0.5, 2 + int(_POINTS_A_DECADE * np.log10(self.draws)))
        wanted = np.concatenate([self.draws * np.array([1, 0.999, 0.99, 0.9, 0.8, 0.7, 0.6]) - 0.5, tail])
        places = np.searchsorted(-above, -wanted).clip(max=len(GRID) - 1)
        ends = [max(places[0] - 1, 0), min(int(np.flatnonzero(self._counts[0])[-1]), len(GRID) - 1)]
        return tuple(Point(float(GRID[place]), self.at(place)) for place in np.union1d(places, ends).tolist())
