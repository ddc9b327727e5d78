"""Gradients from the IR, of how far each neuron is from changing state and of the model's scores."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from frontends.layers import Traced
from verifier.coverage.gauges import Gauge, gauges_of
from verifier.coverage.neurons import Neurons
from verifier.coverage.reachability import structure
from verifier.engine.gradients import ForwardPass

_LEAST_SPREAD = 0.05  # of the layer's mean spread


class Slope(NamedTuple):
    """At some points."""

    margins: Array
    """For each neuron, in units of its spread. Above 0 where it is on."""
    scores: Array
    gradient: Callable[[Array, Array], Array]
    """Of the sum of the margins and the scores, given weights for both."""


class Guide:
    def __init__(self, neurons: Neurons, traced: Traced, before_last: bool, sample: Array) -> None:
        """The scores are the outputs, or with `before_last` the argument of the last node.

        Spreads are those on the `sample` of inputs.
        """
        with np.errstate(over="ignore"):
            graph = self._graph = traced.graph.converted(
                np.float32, lambda weights: weights.astype(np.float32)
            )
        self._gauges, self._spans = gauges_of(neurons, traced), neurons.wiring.spans
        self.ties = structure.ties(self._gauges, neurons.wiring)
        """Combinations that steps come ever nearer to, and never reach."""
        self._scores = graph.steps[-1].sources[0] if before_last else len(graph.steps)
        self._spreads = np.ones(neurons.wiring.neurons, np.float32)
        parts = np.array_split(sample, -(-len(sample) // neurons.batch_rows))
        margins, scores = map(np.concatenate, zip(*(self(part)[:2] for part in parts), strict=True))
        spreads = _spread(margins)
        for span in self._spans:
            self._spreads[span] = np.maximum(spreads[span], _LEAST_SPREAD * spreads[span].mean() or 1)
        self.score_spread = float(_spread(scores).mean()) or 1.0

    def __call__(self, points: Array) -> Slope:
        with np.errstate(all="ignore"):
            forward = ForwardPass(self._graph, points)
            values = forward.values
            parts, backs = zip(*(_margins(gauge, values[gauge.value]) for gauge in self._gauges), strict=True)

        def gradient(of_margins: Array, of_scores: Array) -> Array:
            weights = {self._scores: of_scores.astype(np.float32)}
            with np.errstate(all="ignore"):
                of_margins = (of_margins / self._spreads).astype(np.float32)
                for gauge, span, back in zip(self._gauges, self._spans, backs, strict=True):
                    if of_margins[:, span].any():
                        weights[gauge.value] = weights.get(gauge.value, 0) + back(of_margins[:, span])
                return _finite(forward.gradient(weights))

        return Slope(_finite(np.hstack(parts)) / self._spreads, _finite(values[self._scores]), gradient)


def _margins(gauge: Gauge, value: Array) -> tuple[Array, Callable[[Array], Array]]:
    """The margins of a layer's neurons, and their vector-Jacobian product. Inside, each column is one point."""
    entries = value.T if gauge.owners is None else value.T[gauge.places.ravel()]
    means = entries.reshape(*gauge.places.shape, len(value)).mean(axis=1)
    share, columns = gauge.thresholds.astype(np.float32)[:, None], np.arange(len(value))
    # Each term of a level is a factor, and the entry that it multiplies: one for each neuron, or one for all.
    terms = [(1 - share, _least(entries, gauge))] if gauge.scaled else []
    terms += [(share, entries.argmax(axis=0)[None])] if gauge.scaled and share.any() else []
    terms = [(factor * (entries[at, columns] > 0) if gauge.rectified else factor, at) for factor, at in terms]
    level = sum(factor * entries[at, columns] for factor, at in terms) if gauge.scaled else share

    def back(weights: Array) -> Array:
        pulled = np.repeat(weights.T / gauge.positions, gauge.positions, axis=0)
        for factor, at in terms:
            np.subtract.at(pulled, (np.broadcast_to(at, means.shape), columns), factor * weights.T)
        return np.asarray(pulled if gauge.owners is None else pulled[gauge.owners]).T

    return (means - level).T, back


def _least(entries: Array, gauge: Gauge) -> Array:
    """The least entry's own margin is to the next, or it could never leave 0."""
    first: Array = entries.argmin(axis=0)[None]
    if gauge.positions > 1:
        return first
    own = np.arange(len(entries))[:, None] == first
    return np.where(own, np.where(own, np.inf, entries).argmin(axis=0), first)


def _spread(values: Array) -> Array:
    return _finite(values.astype(np.float64).std(axis=0))


def _finite(values: Array) -> Array:
    return values if np.isfinite(values).all() else np.nan_to_num(values, posinf=0, neginf=0)
