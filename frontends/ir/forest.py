"""The node for decision trees, which also serves for look-up tables such as a one-hot encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from frontends.ir.arrays import Array, Shape
from frontends.stopping import checkpoint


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
        flat, links = np.ravel(source), self.children.ravel()
        starts = np.arange(len(source))[:, None] * source.shape[1]
        nodes = np.broadcast_to(np.arange(self.trees), (len(source), self.trees))
        # For a float x, x < t is x <= the float before t.
        limits = np.where(self.strict, np.nextafter(self.thresholds, -np.inf), self.thresholds)
        for _ in self.levels:
            checkpoint()
            nodes = links[2 * nodes + (flat[starts + self.features[nodes]] > limits[nodes])]
        return np.asarray(self.values[nodes].reshape(len(source), self.size))
