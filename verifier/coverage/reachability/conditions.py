"""For a few layers, linear conditions that each state of a neuron needs. What breaks them is unreachable.

A neuron's *score* is the sum of its entries. As in a `Target`, side j is score j and side m + j its negation.
Side j must stay within a limit for neuron j to be off, and side m + j strictly within one for it to be on.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from domains.interval import Interval
from frontends.ir import Affine, Array, Gather, Graph
from frontends.ir.rectify import with_relus
from verifier.coverage.gauges import Gauge


class Conditions:
    def __init__(self, graph: Graph, gauges: Sequence[Gauge], entries: Sequence[Interval]) -> None:
        """`entries` bounds those of each gauge on the whole range, as (neuron, position)."""
        self.gauges, self._entries = gauges, entries
        ends = accumulate((len(gauge.places) for gauge in gauges), initial=0)
        self.spans = [slice(*pair) for pair in pairwise(ends)]
        self.size = self.spans[-1].stop
        self.floored: set[Gauge] = set()
        """Those of whose ReLUs at least one is known to give 0 on every input."""
        sums = (
            Gather.of(np.pad(gauge.places, ((span.start, self.size - span.stop), (0, 0)), constant_values=-1))
            for gauge, span in zip(gauges, self.spans, strict=True)
        )
        scored = graph.then(Affine(tuple(sums), np.zeros(self.size)), *(gauge.value for gauge in gauges))
        self.graph = with_relus(scored.up_to(len(scored.steps)))
        """From the inputs to the scores."""

    def limits(self, least: Array) -> Array:
        """From lower bounds on each side, as (box, side). A limit below the bound rules a state out on the box."""
        scores = Interval(least[:, : self.size], -least[:, self.size :])
        off, on = np.empty((2, *scores.lower.shape))
        for gauge, entries, span in zip(self.gauges, self._entries, self.spans, strict=True):
            each = scores[:, span, None] if gauge.positions == 1 else entries[None]
            level = self._level(gauge, each)
            total = level * Interval.point(np.array(float(gauge.positions)))
            off[:, span] = total.upper
            on[:, span] = np.where(each.upper.max(axis=2) <= level.lower, -np.inf, -total.lower)
        return np.hstack([off, on])

    def _level(self, gauge: Gauge, entries: Interval) -> Interval:
        """From (box, neuron, position), for each box and neuron."""
        share = Interval.point(gauge.thresholds[None])
        if not gauge.scaled:
            return share
        values = entries.rearranged(lambda end: np.maximum(end, 0)) if gauge.rectified else entries
        least = values.rearranged(lambda end: end.min(axis=(1, 2))[:, None])
        most = values.rearranged(lambda end: end.max(axis=(1, 2))[:, None])
        # A neuron that is on is not the least by itself, so another one is.
        lower = _least_of_others(values.lower[:, :, 0]) if gauge.positions == 1 else least.lower
        least = Interval(lower, np.zeros(least.upper.shape) if gauge in self.floored else least.upper)
        return least.where(share.lower == 0, least * (Interval.point(np.ones(1)) - share) + most * share)


def _least_of_others(values: Array) -> Array:
    padded = np.pad(values, ((0, 0), (0, 1)), constant_values=np.inf)
    first, second = np.partition(padded, 1, axis=1)[:, :2].T[:, :, None]
    return np.asarray(np.where(values == first, second, first))
