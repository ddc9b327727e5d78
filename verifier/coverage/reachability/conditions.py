"""Necessary linear conditions for neurons to be on or off. A state whose condition cannot be met is unreachable.

A neuron's *score* is the sum of its tensor entries. With m neurons, *side* j is score j and side m + j is its negation.
Each side has a *limit*: neuron j can be off only if side j <= its limit, and on only if side m + j < its limit.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from domains.interval import Interval
from frontends.ir import Affine, Array, Gather, Graph
from frontends.ir.rectify import with_relus
from verifier.coverage.state_rules import StateRule


class Conditions:
    def __init__(self, graph: Graph, rules: Sequence[StateRule], entries: Sequence[Interval]) -> None:
        """`entries` bounds each layer's tensor entries over the whole input box, with shape (neuron, position)."""
        self.rules, self._entries = rules, entries
        ends = accumulate((len(rule.places) for rule in rules), initial=0)
        self.spans = [slice(*pair) for pair in pairwise(ends)]
        self.size = self.spans[-1].stop
        self.has_inactive: set[StateRule] = set()
        """The layers that are proved to have an inactive ReLU at every input, so that their minimum is always 0."""
        sums = (
            Gather.of(np.pad(rule.places, ((span.start, self.size - span.stop), (0, 0)), constant_values=-1))
            for rule, span in zip(rules, self.spans, strict=True)
        )
        scored = graph.then(Affine(tuple(sums), np.zeros(self.size)), *(rule.value for rule in rules))
        self.graph = with_relus(scored.up_to(len(scored.steps)))
        """The graph that maps the network's inputs to each neuron's score, the sum of its tensor entries."""

    def limits(self, least: Array) -> Array:
        """Return limits such that a neuron can be off only if s <= limit, and on only if -s < limit (off limits first).

        s is the sum of the neuron's tensor entries. `least` has lower bounds on s and then on -s, with a row for each
        input box. A lower bound above the matching limit proves that the neuron cannot be in that state.
        """
        scores = Interval(least[:, : self.size], -least[:, self.size :])
        off, on = np.empty((2, *scores.lower.shape))
        for rule, entries, span in zip(self.rules, self._entries, self.spans, strict=True):
            each = scores[:, span, None] if rule.positions == 1 else entries[None]
            level = self._level(rule, each)
            total = level * Interval.point(np.array(float(rule.positions)))
            off[:, span] = total.upper
            on[:, span] = np.where(each.upper.max(axis=2) <= level.lower, -np.inf, -total.lower)
        return np.hstack([off, on])

    def _level(self, rule: StateRule, entries: Interval) -> Interval:
        """Bound each neuron's on/off threshold, given bounds on the layer's entries as (box, neuron, position)."""
        share = Interval.point(rule.thresholds[None])
        if not rule.scaled:
            return share
        values = entries.rearranged(lambda end: np.maximum(end, 0)) if rule.rectified else entries
        least = values.rearranged(lambda end: end.min(axis=(1, 2))[:, None])
        most = values.rearranged(lambda end: end.max(axis=(1, 2))[:, None])
        # A neuron that is on lies above the layer's minimum, so some other neuron attains that minimum.
        lower = _least_of_others(values.lower[:, :, 0]) if rule.positions == 1 else least.lower
        least = Interval(lower, np.zeros(least.upper.shape) if rule in self.has_inactive else least.upper)
        return least.where(share.lower == 0, least * (Interval.point(np.ones(1)) - share) + most * share)


def _least_of_others(values: Array) -> Array:
    padded = np.pad(values, ((0, 0), (0, 1)), constant_values=np.inf)
    first, second = np.partition(padded, 1, axis=1)[:, :2].T[:, :, None]
    return np.asarray(np.where(values == first, second, first))
