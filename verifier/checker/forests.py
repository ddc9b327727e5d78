"""Bounds decision trees on a batch of boxes, by walking down every branch that a box can take."""

from typing import NamedTuple

import numpy as np

from frontends.ir import Array, Forest
from frontends.stopping import checkpoint

_MOST_WALKS = 1 << 14  # at once. Each may spread over its whole tree.


class Forks(NamedTuple):
    """The tests that go both ways: for each, its box, its tree and its node."""

    box: Array
    tree: Array
    node: Array
    share: Array
    """2 to the power of minus the number of forks above it. It only guides splitting."""


def reached(forest: Forest, lower: Array, upper: Array) -> tuple[Array, Array, Forks]:
    """Returns the least and the greatest value of each output on each box, and the forks on the way."""
    box, tree = np.divmod(np.arange(len(lower) * forest.trees), forest.trees)
    least, most, (walk, node, share) = _walked(forest, lower, upper, box, tree)
    shape = len(lower), forest.size
    return least.reshape(shape), most.reshape(shape), Forks(box[walk], tree[walk], node, share)


def jumps(forest: Forest, lower: Array, upper: Array, rises: Array, falls: Array) -> tuple[Array, Array]:
    """Marks the outputs that may rise, and those that may fall, as the arguments move within each box.

    `rises` and `falls` say the same of the arguments. Move them one at a time. A tree then changes only where one of
    them crosses a fork, and goes from a leaf on one side of that fork to a leaf on the other.
    """
    box, tree, node, _ = reached(forest, lower, upper)[2]
    ahead, back = (each[box, forest.features[node], None] for each in (rises, falls))
    box, tree, node, ahead, back = (each[(ahead | back)[:, 0]] for each in (box, tree, node, ahead, back))
    first, second = (_walked(forest, lower, upper, box, start) for start in forest.children[node].T)
    up, down = second[1] > first[0], second[0] < first[1]
    found = np.zeros((2, len(lower), forest.trees, forest.width), bool)
    np.logical_or.at(found[0], (box, tree), (ahead & up) | (back & down))
    np.logical_or.at(found[1], (box, tree), (ahead & down) | (back & up))
    return found[0].reshape(len(lower), -1), found[1].reshape(len(lower), -1)


def _walked(
    forest: Forest, lower: Array, upper: Array, box: Array, start: Array
) -> tuple[Array, Array, list[Array]]:
    """Walks from each node in `start` with its `box`. Returns the range of each walk's leaves, and their forks.

    A side that is NaN goes both ways.
    """
    least, most = (np.full((len(box), forest.width), end) for end in (np.inf, -np.inf))
    forks = [(box[:0], start[:0], np.zeros(0))]
    for first in range(0, len(box), _MOST_WALKS):
        walk = np.arange(first, min(first + _MOST_WALKS, len(box)))
        node, share = start[walk], np.ones(len(walk))
        while len(walk):
            checkpoint()
            if (is_leaf := forest.is_leaf[node]).any():
                np.minimum.at(least, walk[is_leaf], forest.values[node[is_leaf]])
                np.maximum.at(most, walk[is_leaf], forest.values[node[is_leaf]])
                walk, node, share = walk[~is_leaf], node[~is_leaf], share[~is_leaf]
            at, limit, strict = (
                (box[walk], forest.features[node]),
                forest.thresholds[node],
                forest.strict[node],
            )
            low, high = lower[at], upper[at]
            ways = ~np.where(strict, [low >= limit, high < limit], [low > limit, high <= limit])
            ways[:, ~(low <= high)] = True
            both = ways.all(axis=0)
            forks.append((walk[both], node[both], share[both]))
            side, kept = np.nonzero(ways)
            walk, node, share = walk[kept], forest.children[node[kept], side], (share / (1 + both))[kept]
            if forest.shares_children:  # or else the paths to one node could double at every level
                kept = np.unique(walk * len(forest.children) + node, return_index=True)[1]
                walk, node, share = walk[kept], node[kept], share[kept]
    return least, most, list(map(np.concatenate, zip(*forks, strict=True)))
