"""Finds the values of each input at which a decision tree's test changes, as the places to cut boxes."""

from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import Affine, Forest, Graph
from frontends.ir.dependence import READS

_MOST_INPUTS, _MOST_NUMBERS = 1024, 1 << 19
_HALVINGS = 56
_MARGIN = 2.0**-38  # of an input's magnitude: far more than the rounding of a scaler before the trees


class Jumps(NamedTuple):
    places: Interval
    """Thin intervals around the jumps, in rising order. They share no more than their ends."""
    is_sharp: bool
    """Whether the graph gives each number inside such an interval the same outputs as one of its ends."""

    def steps(self, low: float, high: float) -> Array:
        """Return the middle of each stretch of a range that has no jump."""
        edges = np.unique([low, *self.places.upper.clip(low, high), high])
        return np.asarray(edges[:-1] / 2 + edges[1:] / 2)


def jumps_of(graph: Graph, box: Interval, only: int | None = None) -> dict[int, Jumps]:
    """Return where trees jump on each input that they test by itself, within a finite box.

    Of a large ensemble's jumps some may be missing, but none on the input `only`, if that is all that is wanted.
    """
    found = {}
    for axis, places in _thresholds(graph, box, only).items():
        margin = _MARGIN * box.magnitude[axis]
        places = places[np.diff(places, prepend=-np.inf) > 3 * margin]
        found[axis] = Jumps(Interval(places - margin, places + margin), is_sharp=False)
    return found | {axis: Jumps(places, is_sharp=True) for axis, places in _sharp(graph).items()}


def _sharp(graph: Graph) -> dict[int, Interval]:
    """Return the pairs of neighbouring floats that the trees tell apart, for each input that only trees read."""
    if not any(isinstance(step.node, Forest) for step in graph.steps):
        return {}
    # `origins` has the input that each entry is a copy of, or -1.
    origins, mixed, tests = (
        [np.arange(graph.input_size)],
        [],
        [],
    )
    for step in graph.steps:
        node, own, sources = step.node, np.full(step.node.size, -1), [origins[each] for each in step.sources]
        if isinstance(node, Forest):
            inner = ~node.is_leaf
            tests.append(
                np.array([sources[0][node.features[inner]], node.thresholds[inner], node.strict[inner]])
            )
        elif isinstance(node, Affine):
            computed = np.ones(node.size)
            for (outputs, entries, signs), source in zip(node.copies, sources, strict=False):
                own[outputs[signs > 0]], computed[outputs[signs > 0]] = source[entries[signs > 0]], 0
            for operator, source in zip(node.operators, sources, strict=True):
                mixed.append(source[operator.absolute.transposed(computed[None], len(source))[0] > 0])
        else:
            mixed += sources
        origins.append(own)
    axes, limits, strict = np.hstack(tests)
    lasts, found = np.where(strict, np.nextafter(limits, -np.inf), limits), {}
    for axis in np.setdiff1d(axes, np.concatenate([[-1], origins[-1], *mixed])):
        own = np.unique([lasts[axes == axis], strict[axes == axis]], axis=1)[0]
        # With a repeat, x <= t and x < (the float after t) single out what is between.
        if len(own) == len(np.unique(own)):
            found[int(axis)] = Interval(own, np.nextafter(own, np.inf))
    return found


def _thresholds(graph: Graph, box: Interval, only: int | None) -> dict[int, Array]:
    steps, size = [step for step in graph.steps if isinstance(step.node, Forest)], graph.input_size
    if not steps or (only is None and size > _MOST_INPUTS):
        return {}
    marks = (
        np.eye(size, dtype=bool) if only is None else np.equal.outer([True, False], np.arange(size) == only)
    )
    found, seen = [np.zeros((2, 0))], set()
    for step in steps:
        node, before = step.node, graph.up_to(step.sources[0])
        assert isinstance(node, Forest)
        if id(node.thresholds) in seen:  # a copy of the same model
            continue
        reads = before.forward(marks, READS)
        is_wanted = (reads.sum(axis=0) == 1) & (only is None or reads[0])
        inner = ~node.is_leaf & is_wanted[node.features]
        tests = np.unique([node.features[inner], node.thresholds[inner]], axis=1)
        parts = 1 + tests.shape[1] * before.width // _MOST_NUMBERS
        for part in range(1 if only is None else parts):
            features, limits = tests[0, part::parts].astype(int), tests[1, part::parts]
            axes = reads.argmax(axis=0)[features] + (only or 0)
            found.append(_crossings(before, box, axes, features, limits))
        seen.add(id(node.thresholds))
    axes, places = np.hstack(found)
    return {int(axis): np.unique(places[axes == axis]) for axis in np.unique(axes)}


def _crossings(graph: Graph, box: Interval, axes: Array, outputs: Array, limits: Array) -> Array:
    """Bisect each input of `axes` for where an output passes its limit. Return (axis, place) where one does."""
    rows, points = np.arange(len(axes)), np.tile(box.centred()[0], (len(axes), 1))

    def is_above(at: Array) -> Array:
        points[rows, axes] = at
        return np.asarray(graph(points)[rows, outputs] > limits)

    low, high = box.lower[axes], box.upper[axes]
    at_low = is_above(low)
    crosses = at_low != is_above(high)
    for _ in range(_HALVINGS if crosses.any() else 0):
        is_before = is_above(middle := low / 2 + high / 2) == at_low
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    return np.array([axes[crosses], low[crosses]])
