"""Finds directly the least Lipschitz bound k that tail bounds prove at each allowed violation probability eps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np

from verifier.probability.band import rounded_up
from verifier.results import NOTHING_KNOWN, Point, Probability, Threshold
from verifier.search.slopes.question import SlopeQuestion
from verifier.search.slopes.state import SlopeState
from verifier.search.slopes.tails import likely_slopes
from verifier.search.state import Means
from verifier.search.tails import finished, in_batches, surprises, tail_components

_TRIAL = 1 / 32  # of the time: after that, the work ends if its pace shows that it would not finish
_HAIR = 1 + 1e-6  # a search bounds the rows in other batches, whose sums may round differently


class ProvedSlopes:
    """Bounds each component of the distribution, such as each data row. The largest of their bounds is the k."""

    def __init__(self, question: SlopeQuestion, means: Means) -> None:
        self._question, self._means = question, means
        self.spent, self.boxes = 0.0, 0
        """The estimated seconds of work so far, and the number of bounds."""

    def at(self, levels: Sequence[float], seconds: float) -> Iterator[tuple[float, float]]:
        """Yield (k, eps) for those of `levels` that tail bounds reach within an estimated `seconds`."""
        slopes = None
        for eps in sorted(levels):
            state = SlopeState(replace(self._question, eps=eps), self._means)
            if (components := tail_components(state.question)) is None:
                continue
            is_first, k, done = slopes is None, 0.0, 0
            surprise = surprises(components, np.arange(len(components.weights)), eps)
            # A component that is lighter than its share of eps needs no bound.
            slopes = np.where(surprise > 0, inf, 0.0) if slopes is None else slopes
            for parts in in_batches(state.question, np.argsort(-slopes, kind="stable")):
                # A bound from a smaller eps holds at this one too, so most components need no second bound.
                if slopes[parts[0]] <= k:
                    break
                found, cost = finished(
                    likely_slopes(state, components, parts, surprise[parts], partial(max, k))
                )
                slopes[parts] = np.fmin(slopes[parts], found)
                k, done = max(k, float(slopes[parts].max())), done + len(parts)
                self.spent, self.boxes = self.spent + cost, self.boxes + len(parts)
                needed = self.spent * (
                    len(slopes) / done if is_first and self.spent > _TRIAL * seconds else 1
                )
                if done < len(slopes) and needed > seconds:
                    return
            if k < inf:
                yield rounded_up(k * _HAIR), eps


def with_proofs(sampled: Sequence[Point], thresholds: Sequence[Threshold], bound: float) -> tuple[Point, ...]:
    """Add each proved k under the Lipschitz `bound` to the curve, and lower the sample's upper bounds to the proofs."""
    proofs = [(each.k, each.eps) for each in thresholds if each.evidence == "proof" and each.k is not None]
    known = {point.k: point.probability for point in sampled}
    points = []
    for k in sorted({*known, *(k for k, _ in proofs if k < bound)}):
        p = known.get(k, NOTHING_KNOWN)
        most = min((eps for least, eps in [*proofs, (bound, 0.0)] if least <= k), default=inf)
        if most <= p.upper:
            p = Probability(min(p.lower, most), p.estimate and min(p.estimate, most), most)
        points.append(Point(k, p, proved=most == p.upper))
    return tuple(points)
