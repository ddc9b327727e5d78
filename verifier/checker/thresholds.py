"""Finds about where the trees' tests change along each input."""

import numpy as np

from frontends.ir import Affine, Array, Forest, Graph, Scale
from frontends.ir.dependence import READS

MARGIN = 2.0**-38
"""A share of an input's magnitude that is far more than the rounding of a scaler before the trees."""

_MOST_INPUTS, _MOST_NUMBERS, _HALVINGS = 1024, 1 << 19, 56


def thresholds(graph: Graph, lower: Array, upper: Array, only: int | None = None) -> dict[int, Array]:
    """Returns, for each input that trees test by itself, the rising places in a finite box where a test changes.

    With `only`, these are all the places of that one input. Without it some may be left out, so they are mere hints.
    """
    found, size = [np.zeros((2, 0))], graph.input_size
    for step in graph.steps if only is not None or size <= _MOST_INPUTS else ():
        if isinstance(forest := step.node, Forest):
            before, is_own = graph.up_to(step.sources[0]), np.arange(size) == only
            reads = before.forward(
                np.eye(size, dtype=bool) if only is None else np.array([is_own, ~is_own]), READS
            )
            wanted = reads.sum(axis=0) == 1 if only is None else reads[0] & ~reads[1]
            alone = ~forest.is_leaf & wanted[forest.features]
            tests = np.unique([forest.features[alone], forest.thresholds[alone]], axis=1)
            stride = 1 + tests.shape[1] * before.width // _MOST_NUMBERS
            for features, limits in (
                tests[:, first::stride] for first in range(1 if only is None else stride)
            ):
                entries = features.astype(int)
                axes = reads.argmax(axis=0)[entries] if only is None else np.full(len(entries), only)
                found.append(_bisected(before, lower, upper, axes, entries, limits))
    (axes, places), distinct = np.hstack(found), {}
    for axis in np.unique(axes).astype(int).tolist():
        own = np.unique(places[axes == axis])
        distinct[axis] = own[np.diff(own, prepend=-np.inf) > 3 * MARGIN * max(-lower[axis], upper[axis])]
    return distinct


def is_stepwise(graph: Graph, axis: int) -> bool:
    """Whether an input, scaled at most, goes only to tests of itself. The outputs then change only at `thresholds`."""

    def forest(node: Forest, source: Array) -> Array:
        return node.spread(np.array([source.all(axis=0), source[1]])) > 0

    is_own = np.arange(graph.input_size) == axis
    _, *values = graph.values(np.array([is_own, ~is_own]), {**READS, Forest: forest})
    bends = (
        reads
        for step, reads in zip(graph.steps, values, strict=True)
        if not isinstance(step.node, Affine | Scale)
    )
    return bool(values) and not any(reads[0].any() for reads in (*bends, values[-1]))


def _bisected(graph: Graph, lower: Array, upper: Array, axes: Array, entries: Array, limits: Array) -> Array:
    """Returns (axis, place) for each of the outputs `entries` that passes its limit as its input crosses the box."""
    if not len(axes):
        return np.zeros((2, 0))
    tests, points = np.arange(len(axes)), np.tile(lower / 2 + upper / 2, (len(axes), 1))

    def exceeds(places: Array) -> Array:
        points[tests, axes] = places
        return np.asarray(graph(points)[tests, entries] > limits)

    start, end = lower[axes], upper[axes]
    first, last = exceeds(start), exceeds(end)
    for _ in range(_HALVINGS):
        is_before = exceeds(middle := start / 2 + end / 2) == first
        start, end = np.where(is_before, middle, start), np.where(is_before, end, middle)
    return np.array([axes, start])[:, first != last]
