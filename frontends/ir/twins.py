"""Rewrites a product of two like networks, exactly, so that linear bounds see how little the two differ.

Relaxed by itself, each copy leaves a gap as wide as its neurons' ranges, however alike the copies are. So where a
neuron f(b) has a *twin* f(a) with b near a, it is written as f(a) + s (b - a), with s the slope of the chord. Only the
small second term is then relaxed anew, and the twin's own gap cancels wherever the two outputs are subtracted. That is
the differential bound of ReluDiff and NeuroDiff (Paulsen and others, 2020).

The identity holds for any two neurons, so a poor choice of twins loosens bounds and never falsifies them.
"""

from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np

from frontends.ir.arrays import Array
from frontends.ir.graph import EVALUATION, INPUT, Builder, Graph
from frontends.ir.linear import Diagonal, Gather, Linear
from frontends.ir.nodes import Affine, Chord, Hinge, Node, Product, Smooth

_NEAR = 0.25  # twins' arguments differ by less than this share of how much they vary
_MOST_PAIRS = 1 << 22  # of neurons, among which the nearest is sought. Larger layers are matched in order.
_MOST_STEPS = 2000


class Twins(NamedTuple):
    """Neuron i of some layer has as its twin the neuron `neurons[i]` of the earlier step number `value`."""

    value: int
    neurons: Array


def twins_in(graph: Graph, points: Array) -> dict[int, Twins]:
    """Match layers by their arguments at some typical inputs, so that neurons may be shuffled, or some pruned."""
    if len(graph.steps) > _MOST_STEPS or not len(points):
        return {}
    with np.errstate(all="ignore"):
        values = [np.nan_to_num(each).clip(-1e100, 1e100) for each in graph.values(points, EVALUATION)]
    found: dict[int, Twins] = {}
    originals: dict[object, list[int]] = {}
    ancestors = [0]  # as sets of bits. A layer that feeds another is no twin of it, however alike they are.
    for value, step in enumerate(graph.steps, 1):
        ancestors.append(1 << value)
        for source in step.sources:
            ancestors[value] |= ancestors[source]
        if (kind := _kind(step.node)) is None:
            continue
        own, earlier = values[step.sources[0]], originals.setdefault(kind, [])
        others = (other for other in earlier if not ancestors[value] >> other & 1)
        matches = {other: _nearest(values[graph.steps[other - 1].sources[0]], own) for other in others}
        best = min(matches, key=lambda other: matches[other][0], default=None)
        if best is not None and matches[best][0] < _NEAR:
            found[value] = Twins(best, matches[best][1])
        else:
            earlier.append(value)
    return found


def with_twins(graph: Graph, twins: dict[int, Twins]) -> Graph:
    builder, values = Builder(graph.input_shape), [INPUT]
    for value, step in enumerate(graph.steps, 1):
        node, sources = step.node, [values[source] for source in step.sources]
        if value not in twins:
            values.append(builder.limited(builder.add(node, *sources, shape=step.shape), *step.limits))
            continue
        assert isinstance(node, Hinge | Smooth)
        twin, one = twins[value], Diagonal(np.ones(node.size))
        argument, result = values[graph.steps[twin.value - 1].sources[0]], values[twin.value]
        is_in_order = np.array_equal(twin.neurons, range(builder.size(result)))
        pick: Linear = one if is_in_order else Gather.of(twin.neurons)

        def total(*terms: tuple[Linear, int], shape: tuple[int, ...] = step.shape) -> int:
            operators, read = zip(*terms, strict=True)
            return builder.add(Affine(operators, np.zeros(operators[0].size)), *read, shape=shape)

        change = total((one, sources[0]), (pick.map(np.negative), argument))
        # The second end is b again, but in a form whose range follows from the tight ones of a and b - a.
        ends = total((pick, argument)), total((pick, argument), (one, change))
        rise = builder.add(Product(node.size), builder.add(Chord(node), *ends), change)
        least = 0.0 if isinstance(node, Hinge) else -np.inf
        values.append(builder.limited(total((pick, result), (one, rise)), least, np.inf))
    return builder.graph(values[-1])


def are_same(first: Any, second: Any) -> bool:
    """Whether two graphs, or parts of them, have the same structure and constants, and so compute one function."""
    if type(first) is not type(second):
        return False
    if is_dataclass(first):
        parts = (each.name for each in fields(first) if each.name != "name")
        return all(are_same(getattr(first, part), getattr(second, part)) for part in parts)
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(are_same, first, second))
    return bool(np.array_equal(first, second))


def _kind(node: Node) -> object:
    """Return a key that is equal for two layers if they apply one function, or None if the node has no twins."""
    if isinstance(node, Smooth) and not node.is_guard:
        return node.function, node.exponent
    return "relu" if isinstance(node, Hinge) and node.is_relu else None


def _nearest(theirs: Array, own: Array) -> tuple[float, Array]:
    """Find for each column of `own` the nearest of `theirs`. Also return their typical distance, for their spread."""
    if own.shape[1] * theirs.shape[1] <= _MOST_PAIRS:
        neurons = ((theirs * theirs).sum(axis=0) - 2 * own.T @ theirs).argmin(axis=1)
    else:
        neurons = np.arange(own.shape[1]) % theirs.shape[1]
    distances = np.abs(own - theirs[:, neurons]).mean(axis=0)
    if own.shape == theirs.shape:
        # The order is kept if it is about as good, since a convolution's bounds need it.
        in_order = np.abs(own - theirs).mean(axis=0)
        if in_order.sum() <= 4 * distances.sum():
            neurons, distances = np.arange(own.shape[1]), in_order
    return float(distances.sum() / (own.std(axis=0).sum() + 1e-300)), neurons
