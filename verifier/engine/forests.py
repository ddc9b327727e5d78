"""Bounds decision trees on a batch of boxes, by following every branch that a box can take."""

from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import Forest
from frontends.stopping import checkpoint

_MOST_VISITS = 1 << 22  # tree nodes times boxes, in one block


class Forks(NamedTuple):
    """The tests that go both ways on a box, and the ranges of their trees' values on either side."""

    box: Array
    tree: Array
    feature: Array
    first: Interval
    second: Interval


class Reached(NamedTuple):
    values: Interval
    """The range of each output on each box. It is exact for each tree alone."""
    forks: Forks
    visits: int
    """How many tree nodes the boxes reached in all."""


def reached(node: Forest, boxes: Interval) -> Reached:
    size = max(1, _MOST_VISITS // node.values.size)
    parts = [_reached(node, boxes[at : at + size], at) for at in range(0, max(len(boxes), 1), size)]
    visits, low, high, box, tree, feature, *ends = map(np.concatenate, zip(*parts, strict=True))
    values = Interval(low.reshape(-1, node.size), high.reshape(-1, node.size))
    return Reached(
        values, Forks(box, tree, feature, Interval(*ends[:2]), Interval(*ends[2:])), int(visits.sum())
    )


def jumps(node: Forest, boxes: Interval, moves: Interval) -> Interval:
    """Enclose each output's rate of change, while the arguments stay in `boxes` and change at rates in `moves`.

    A tree changes only where an argument crosses a fork, and then by a jump. So each end is 0 or infinite.
    """
    forks, shape = reached(node, boxes).forks, (len(boxes), node.trees, node.width)
    at = forks.box, forks.feature
    ahead, back = moves.upper[at][:, None] > 0, moves.lower[at][:, None] < 0
    steps_up, steps_down = forks.second.upper > forks.first.lower, forks.second.lower < forks.first.upper
    rises, falls = np.zeros((2, *shape), bool)
    np.logical_or.at(rises, (forks.box, forks.tree), (ahead & steps_up) | (back & steps_down))
    np.logical_or.at(falls, (forks.box, forks.tree), (ahead & steps_down) | (back & steps_up))
    rates = Interval(np.where(falls, -np.inf, 0.0), np.where(rises, np.inf, 0.0))
    return rates.rearranged(lambda end: end.reshape(len(boxes), node.size))


def _reached(node: Forest, boxes: Interval, offset: int) -> list[Array]:
    """Walk down level by level, and then gather the leaves' values back up. A *visit* is a box at a tree node."""
    box, tree = np.divmod(np.arange(len(boxes) * node.trees), node.trees)
    nodes, levels = tree, []
    while len(nodes):
        checkpoint()
        at, limits, strict = (box, node.features[nodes]), node.thresholds[nodes], node.strict[nodes]
        lower, upper = boxes.lower[at], boxes.upper[at]
        ways = np.where(strict, [lower < limits, upper >= limits], [lower <= limits, upper > limits])
        sides, parents = np.nonzero(ways & ~node.is_leaf[nodes])
        children, places = node.children[nodes[parents], sides], np.arange(len(parents))
        following = np.full(ways.shape, -1)
        if node.shares_children:
            _, kept, places = np.unique(box[parents] * len(node.children) + children, True, True)
            following[sides, parents], parents, children = places, parents[kept], children[kept]
        else:
            following[sides, parents] = places
        levels.append((box, tree, nodes, following))
        box, tree, nodes = box[parents], tree[parents], children
    low = high = nothing = np.zeros((0, node.width))
    forks = [[box, tree, nodes, *[nothing] * 4]]
    for box, tree, nodes, following in reversed(levels):
        # A branch that is not taken has the index -1, and so the row that is added here.
        lows = np.vstack([low, np.full(node.width, np.inf)])[following]
        highs = np.vstack([high, np.full(node.width, -np.inf)])[following]
        both = np.flatnonzero((following >= 0).all(axis=0))
        ends = lows[0, both], highs[0, both], lows[1, both], highs[1, both]
        forks.append([offset + box[both], tree[both], node.features[nodes[both]], *ends])
        is_leaf, own = node.is_leaf[nodes, None], node.values[nodes]
        low, high = np.where(is_leaf, own, lows.min(axis=0)), np.where(is_leaf, own, highs.max(axis=0))
    visits = np.array([len(level[0]) for level in levels], int)
    return [visits, low, high, *map(np.concatenate, zip(*forks, strict=True))]
