"""A graph for quick gradients on small batches: in float32, with the values of one entry side by side in memory.

In that order a convolution or a pool moves whole runs of numbers, and not one at a time. The IR's own nodes and the
rules of `gradients` state what these compute.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from frontends.ir import Affine, Array, Convolution, Graph, Hinge, Linear, Maximum, Node
from verifier.engine.gradients import RULES, Pull, swept


def in_columns(graph: Graph) -> Callable[[Array], tuple[list[Array], list[Pull]]]:
    """Does what `swept` does."""
    with np.errstate(over="ignore"):
        quick = Graph(graph.input_size, tuple(replace(step, node=_quick(step.node)) for step in graph.steps))
    return lambda points: swept(quick, np.asfortranarray(points, np.float32), rules=_RULES)


def _quick(node: Node) -> Node:
    def operator(linear: Linear) -> Linear:
        narrow = linear.map(lambda weights: weights.astype(np.float32))
        return (
            _Convolution(narrow.weights, narrow.windows, narrow.groups)
            if isinstance(narrow, Convolution)
            else narrow
        )

    if isinstance(node, Affine):
        return Affine(tuple(map(operator, node.operators)), node.bias.astype(np.float32))
    return _Maximum(node.groups) if isinstance(node, Maximum) else node


def _summing(places: Array) -> Any:
    """The matrix that adds each row to that of its place. Those of place -1 are dropped."""
    (rows,) = np.nonzero(places.ravel() >= 0)
    entries = np.ones(len(rows), np.float32), (places.ravel()[rows], rows)
    return csr_array(entries, shape=(max(places.max(), 0) + 1, places.size))


@dataclass(frozen=True, eq=False)
class _Convolution(Convolution):
    def __call__(self, batch: Array) -> Array:
        channels, rows = self.weights.shape[1] * self.groups, len(batch)
        padded = np.zeros((channels, batch.shape[1] // channels + 1, rows), np.float32)
        padded[:, :-1] = batch.T.reshape(channels, -1, rows)
        patches = np.take(padded, self.windows, axis=1, mode="wrap").reshape(self.groups, self.fan_in, -1)
        return np.asarray(self.weights.reshape(self.groups, -1, self.fan_in) @ patches).reshape(-1, rows).T

    def transposed(self, batch: Array, inputs: int) -> Array:
        channels, rows = self.weights.shape[1] * self.groups, len(batch)
        filters = self.weights.reshape(self.groups, -1, self.fan_in).swapaxes(1, 2)
        patches = filters @ np.ascontiguousarray(batch.T, np.float32).reshape(
            self.groups, filters.shape[2], -1
        )
        sums = np.zeros((channels, inputs // channels, rows), np.float32)
        for total, channel in zip(sums, patches.reshape(channels, -1, rows), strict=True):
            total[: self._sums.shape[0]] = self._sums @ channel
        return sums.reshape(inputs, rows).T

    @cached_property
    def _sums(self) -> Any:
        return _summing(self.windows)


@dataclass(frozen=True, eq=False)
class _Maximum(Maximum):
    @cached_property
    def sums(self) -> Any:
        return _summing(self.groups.T)


def _maximum(node: _Maximum, _: Array | None, source: Array) -> tuple[Array, Pull]:
    """Entries that tie share the gradient."""
    entries = np.take(np.ascontiguousarray(source.T), node.groups.T, axis=0)
    largest = entries.max(axis=0)

    def pull(gradient: Array) -> list[Array]:
        wins = entries == largest
        shares = wins * (gradient.T / np.maximum(wins.sum(axis=0, dtype=np.float32), 1))
        sums = np.zeros(source.T.shape, np.float32)
        sums[: node.sums.shape[0]] = node.sums @ shares.reshape(-1, len(source))
        return [sums.T]

    return largest.T, pull


def _hinge(node: Hinge, width: Array | None, source: Array) -> tuple[Array, Pull]:
    if not node.is_relu:
        return RULES[Hinge](node, width, source)
    return np.maximum(source, 0), lambda gradient: [gradient * (source > 0)]


_RULES: dict[type, Callable[..., tuple[Array, Pull]]] = RULES | {_Maximum: _maximum, Hinge: _hinge}
