"""Restates a bound on a network's slope as a bound on the gain of a linear system with uncertain slopes.

Everywhere in a box, each neuron's slope lies in a known interval, its *sector*. The network's Jacobian is a product of
the weights and those slopes. So a bound on the Jacobian's norm, for all slopes in the sectors, is a Lipschitz bound.

A system's *gain* is the 2-norm of its map from sources to sinks. The other two norms reduce to that by more neurons,
with the sector [-1, 1]. In the max norm, each input's step is such a slope times one common source, and each output is
bounded alone. In the 1-norm each input moves alone, and the one sink is the sum of the outputs times such slopes.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.norms import Norm
from domains.rounding import TINY, Array
from frontends.ir import Affine, Gather, Graph, Hinge, Node, Scale, Smooth, Softmax


@dataclass(frozen=True, eq=False)
class System:
    """Its variables are the sources, then the changes of the neurons whose slope varies, and then the sinks.

    The *argument* of a neuron or a sink is its row of `weights` times the variables. The variable itself is that
    argument times a slope in its sector.
    """

    weights: Array
    sizes: Array
    """The summed magnitudes of each weight's terms. A weight errs by at most gamma(`roundings`) times that."""
    roundings: int
    sectors: Interval
    """The sector of each variable, which is [1, 1] for a source or a sink."""
    levels: tuple[slice, ...]
    """The variables of each layer of neurons, and last the sinks. A level reads only the variables before it."""
    norm: Norm

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def sources(self) -> slice:
        return slice(0, self.levels[0].start)

    @property
    def sinks(self) -> slice:
        return self.levels[-1]

    @cached_property
    def cases(self) -> Interval:
        """A row of sectors for each gain that must be bounded. The sector [0, 0] turns a source or a sink off."""
        alone = {"inf": self.sinks, "1": self.sources}.get(self.norm)
        if alone is None:
            return self.sectors[None]
        on = np.ones((alone.stop - alone.start, len(self)))
        on[:, alone] = np.eye(len(on))
        return self.sectors.rearranged(lambda end: end * on)


class _Change(NamedTuple):
    """A tensor's change, as a linear function of the variables so far. Both fields have shape (variable, entry)."""

    weights: Array
    sizes: Array

    @classmethod
    def exactly(cls, weights: Array) -> "_Change":
        return cls(weights, np.abs(weights))


def linearised(graph: Graph, sectors: Mapping[Node, Interval], scales: Array, norm: Norm) -> System:
    """Build the system for the steps `scales` * d, where |d| <= 1. `sectors` has those of each nonlinear node.

    A Softmax has a neuron for each pair of entries of a group, as `softmax_pairs` lists them.
    """
    steps = np.diag(scales)[scales != 0]
    builder = _Builder(1 if norm == "inf" else len(steps), sectors)
    if norm == "inf":
        steps = builder.signed(_Change.exactly(np.ones((1, len(steps))))).weights @ steps
    rules: dict[type, Callable[..., _Change]] = {
        Affine: builder.affine,
        Scale: builder.scale,
        Hinge: builder.activation,
        Smooth: builder.activation,
        Softmax: builder.softmax,
    }
    with np.errstate(all="ignore"):
        outputs = graph.forward(_Change.exactly(steps), rules)
        if norm == "1":
            outputs = _Change.exactly(builder.signed(outputs).weights.sum(axis=1, keepdims=True))
    return builder.system(outputs, norm)


def softmax_pairs(node: Softmax) -> tuple[Array, Array]:
    """Return the indices i and j of all ordered pairs of entries that share a group, sorted by i."""
    first = np.arange(node.size).repeat(node.width)
    return first, first // node.width * node.width + np.tile(np.arange(node.width), node.size)


class _Builder:
    def __init__(self, sources: int, sectors: Mapping[Node, Interval]) -> None:
        self._count, self._roundings, self._sectors = sources, 0, sectors
        self._levels: list[tuple[slice, _Change, Interval]] = []

    def affine(self, node: Affine, *sources: _Change) -> _Change:
        weights, sizes = np.zeros((2, self._count, node.size))
        for operator, source in zip(node.operators, sources, strict=True):
            weights[: len(source.weights)] += operator(source.weights)
            sizes[: len(source.sizes)] += operator.absolute(source.sizes)
        self._roundings += node.fan_in
        return _Change(weights, sizes + TINY)

    def scale(self, node: Scale, source: _Change) -> _Change:
        self._roundings += 5  # four in the factor, and one in the product
        return _Change(source.weights * node.factor, source.sizes * (np.abs(node.factor) + TINY) + TINY)

    def activation(self, node: Node, source: _Change) -> _Change:
        return self._neurons(source, self._sectors[node])

    def softmax(self, node: Softmax, source: _Change) -> _Change:
        """Give a softmax p a neuron for each term of its derivative.

        Along t, p[i] changes by the sum over j of p[i] p[j] (t[i] - t[j]), and log p[i] by that of p[j] (t[i] - t[j]).
        """
        pairs = np.column_stack(softmax_pairs(node))
        gaps = Affine((Gather(np.tile([1.0, -1.0], (len(pairs), 1)), pairs),), np.zeros(len(pairs)))
        sums = Affine((Gather.of(np.arange(len(pairs)).reshape(node.size, -1)),), np.zeros(node.size))
        return self.affine(sums, self.activation(node, self.affine(gaps, source)))

    def signed(self, source: _Change) -> _Change:
        """Multiply each entry by its own slope in [-1, 1]."""
        ones = np.ones(source.weights.shape[1])
        return self._neurons(source, Interval(-ones, ones))

    def system(self, outputs: _Change, norm: Norm) -> System:
        self._add_level(outputs, Interval.point(np.ones(outputs.weights.shape[1])))
        weights, sizes = np.zeros((2, self._count, self._count))
        sectors = Interval(np.ones(self._count), np.ones(self._count))
        for level, arguments, own in self._levels:
            read = len(arguments.weights)
            weights[level, :read], sizes[level, :read] = arguments.weights.T, arguments.sizes.T
            sectors.lower[level], sectors.upper[level] = own.lower, own.upper
        levels = tuple(level for level, _, _ in self._levels)
        return System(weights, sizes, self._roundings, sectors, levels, norm)

    def _neurons(self, argument: _Change, sectors: Interval) -> _Change:
        """Give each neuron whose slope varies a new variable. Any other only multiplies its argument by its slope."""
        varies = sectors.lower < sectors.upper
        first, slopes, read = self._count, np.where(varies, 0.0, sectors.lower), len(argument.weights)
        self._add_level(_Change(argument.weights[:, varies], argument.sizes[:, varies]), sectors[varies])
        weights, sizes = np.zeros((2, self._count, len(slopes)))
        weights[:read], sizes[:read] = argument.weights * slopes, argument.sizes * np.abs(slopes) + TINY
        weights[first:, varies] = sizes[first:, varies] = np.eye(self._count - first)
        self._roundings += 1
        return _Change(weights, sizes)

    def _add_level(self, arguments: _Change, sectors: Interval) -> None:
        if len(sectors):
            self._levels.append((slice(self._count, self._count + len(sectors)), arguments, sectors))
            self._count += len(sectors)
