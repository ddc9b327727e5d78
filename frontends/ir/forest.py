"""The node for decision trees, which also serves for look-up tables such as a one-hot encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from frontends.ir.arrays import Array, Shape
from frontends.stopping import checkpoint

_WALKS = 1 << 13  # rows times trees in one block, which then stays in the processor's cache
_STRETCH = 4  # levels between two looks for walks that have ended


@dataclass(frozen=True, eq=False)
class Forest:
    """y = the `values` of the leaf that each tree reaches, tree after tree. It is exact in floating point.

    The arrays have a row for each tree node. Nodes 0 to `trees` - 1 are the roots, and a leaf is its own child. Two
    nodes of a tree may share a child, as the two halves of a test for equality do.
    """

    trees: int
    features: Array
    thresholds: Array
    strict: Array
    """Whether a node goes to its first child if x[feature] < threshold. Otherwise it does so if x[feature] <= it."""
    children: Array
    values: Array
    is_table: bool = False
    """Whether this stands for a look-up table. That changes only how it is described."""

    @classmethod
    def of_steps(cls, features: Array, ends: Array, strict: Array, values: Array) -> Self:
        """Apply one step function to each of `features`, by binary search. `values[i]` holds up to `ends[i]`.

        The last row of `values` holds beyond the last end. An end belongs to the next step where it is `strict`.
        """
        spans, children = [(0, len(ends))], []
        for number, (first, last) in enumerate(spans):
            middle = (first + last) // 2
            children.append([len(spans), len(spans) + 1] if first < last else [number, number])
            spans += [(first, middle), (middle + 1, last)] * (first < last)
        # Node n of tree t gets the number n * count + t.
        count, middles = len(features), np.sum(spans, axis=1).repeat(len(features)) // 2
        links = np.array(children)[:, None] * count + np.arange(count)[:, None]
        tests = np.append(ends, 0.0)[middles], np.append(strict, False)[middles]
        return cls(
            count, np.tile(features, len(spans)), *tests, links.reshape(-1, 2), values[middles], is_table=True
        )

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def size(self) -> int:
        return self.trees * self.width

    @cached_property
    def is_leaf(self) -> Array:
        return np.asarray(self.children[:, 0] == np.arange(len(self.children)))

    @cached_property
    def shares_children(self) -> bool:
        """Whether some node can be reached by two paths."""
        links = self.children[~self.is_leaf]
        return bool(len(np.unique(links)) < links.size)

    @cached_property
    def levels(self) -> Sequence[Array]:
        """The inner nodes that are 0, 1, 2 and more steps below a root."""
        found, nodes = list[Array](), np.arange(self.trees)
        while len(nodes := nodes[~self.is_leaf[nodes]]):
            if len(found) == len(self.children):
                raise ValueError("a tree has a cycle")
            found.append(nodes)
            nodes = np.unique(self.children[nodes])
        return found

    @cached_property
    def tests(self) -> tuple[Array, Array]:
        """The distinct pairs (tree, feature) for which the tree tests the feature, as two arrays."""
        owners = np.arange(len(self.children))
        for nodes in self.levels:
            owners[self.children[nodes]] = owners[nodes, None]
        inner = np.concatenate([np.zeros(0, int), *self.levels])
        trees, features = np.unique([owners[inner], self.features[inner]], axis=1)
        return trees, features

    def spread(self, amounts: Array) -> Array:
        """Give each output the sum of `amounts` over the features that its tree tests."""
        (trees, features), total = self.tests, np.zeros((self.trees, len(amounts)))
        np.add.at(total, trees, amounts.T[features])
        return total.T.repeat(self.width, axis=1)

    def gathered(self, amounts: Array, size: int) -> Array:
        """The transpose of `spread`, for a source of `size` entries."""
        (trees, features), total = self.tests, np.zeros((size, len(amounts)))
        np.add.at(total, features, amounts.reshape(len(amounts), self.trees, -1).sum(axis=2).T[trees])
        return total.T

    def shape(self, *sources: Shape) -> Shape:
        return (self.size,)

    def map(self, convert: Callable[[Array], Array]) -> Self:
        return replace(self, thresholds=convert(self.thresholds), values=convert(self.values))

    def __call__(self, source: Array) -> Array:
        size = max(1, _WALKS // self.trees)
        leaves = [self._leaves(source[at : at + size]) for at in range(0, max(len(source), 1), size)]
        return np.asarray(self.values.take(np.concatenate(leaves), axis=0).reshape(len(source), self.size))

    def _leaves(self, source: Array) -> Array:
        """Walk all trees for all rows at once, and return the leaves, row after row."""
        features, limits, links, is_inner = self._by_branch
        flat, starts = np.ravel(source), np.repeat(np.arange(len(source)) * source.shape[1], self.trees)
        at = ends = np.tile(2 * np.arange(self.trees), len(source))
        walking = np.arange(len(at))
        for depth in range(len(self.levels), 0, -1):
            checkpoint()
            at += flat.take(features.take(at) + starts) > limits.take(at)
            at = links.take(at)
            # In deep trees most walks end long before the last level, and are then left out.
            if depth % _STRETCH == 0 and depth < len(self.levels) - _STRETCH:
                ends[walking], left = at, np.flatnonzero(is_inner.take(at))
                at, starts, walking = at[left], starts[left], walking[left]
        ends[walking] = at
        return ends // 2

    @cached_property
    def _by_branch(self) -> tuple[Array, Array, Array, Array]:
        """The features, limits, children and whether a node is inner. Node n has the two places from 2 n."""
        # For a float x, x < t is x <= the float before t.
        limits = np.where(self.strict, np.nextafter(self.thresholds, -np.inf), self.thresholds)
        return self.features.repeat(2), limits.repeat(2), 2 * self.children.ravel(), ~self.is_leaf.repeat(2)
