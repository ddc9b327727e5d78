"""The score for branching on inputs: how much of what a linear bound loses to relaxations is due to each input."""

from typing import Any

import numpy as np

from domains.rounding import TINY, Array
from frontends.ir import (
    Affine,
    Chord,
    Forest,
    Hinge,
    Node,
    Product,
    Rounding,
    Scale,
    Smooth,
    Softmax,
    Staircase,
)
from frontends.ir.arrays import to_numpy
from verifier.engine.crown.backward import LinearBounds
from verifier.engine.crown.bounds import Crown


class InputScores:
    """Shares each neuron's gap among the inputs, in proportion to how far each one's range moves its argument."""

    def __init__(self, crown: Crown) -> None:
        boxes, inputs = crown.inputs.boxes, crown.graph.input_size
        self._crown, self._shape = crown, (len(boxes), inputs, -1)
        self._arguments = {step.node: crown.ranges[step.sources[0]] for step in crown.graph.steps}
        self._gaps: dict[Node, Array] = {}
        """Each has the shape (box, input, neuron)."""
        rules: dict[type, Any] = {
            Affine: lambda node, *moves: sum(
                op(each) for op, each in zip(node.operators, moves, strict=True)
            ),
            Scale: Scale.__call__,
            Rounding: Rounding.__call__,
            Product: self._product,
            Chord: self._chord,
            Forest: self._forest,
            **dict.fromkeys((Hinge, Smooth, Staircase, Softmax), self._relaxed),
        }
        with np.errstate(all="ignore"):
            crown.graph.forward((boxes.centred()[1][:, None] * np.eye(inputs)).reshape(-1, inputs), rules)

    def __call__(self, found: LinearBounds) -> Array:
        """Return scores of shape (bound, input). The analysis must have kept its arrivals."""
        scores = np.zeros((len(found.forms.boxes), self._shape[1]))
        with np.errstate(all="ignore"):
            for node, forms in found.trace.arrivals.items():
                scores += np.vecdot(
                    self._gaps[node][forms.boxes], to_numpy(forms.dense().magnitudes)[:, None]
                )
        return np.nan_to_num(scores, posinf=0)

    def _relaxed(self, node: Node, moves: Array) -> Array:
        relaxation, centre = self._crown.relaxations[node], self._arguments[node].centred()[0]
        gaps = np.abs(relaxation.half_gap.slope * centre + relaxation.half_gap.offset)
        self._gaps[node] = 2 * gaps[:, None] * self._shares(moves).reshape(self._shape)
        # A neuron that is relaxed by level lines still moves.
        slopes = np.where(relaxation.middle.slope == 0, gaps > 0, relaxation.middle.slope)
        return np.asarray((moves.reshape(self._shape) * slopes[:, None]).reshape(moves.shape))

    def _chord(self, node: Chord, first: Array, second: Array) -> Array:
        return self._level(node, np.abs(first) + np.abs(second))

    def _forest(self, node: Forest, moves: Array) -> Array:
        """Each test that goes both ways charges its argument with the distance between its two sides."""
        forks, shares = self._crown.trees[node].forks, self._shares(moves).reshape(self._shape)
        first, second = forks.first, forks.second
        sizes = (np.abs(first.lower - second.lower) + np.abs(first.upper - second.upper)).sum(axis=1) + TINY
        charges = np.zeros((len(shares), node.trees, shares.shape[2]))
        np.add.at(charges, (forks.box, forks.tree, forks.feature), sizes)
        return self._level(node, (shares @ charges.mT).repeat(node.width, axis=2).reshape(-1, node.size))

    def _level(self, node: Node, causes: Array) -> Array:
        """Share the gap between a node's level lines among the inputs, in proportion to `causes`."""
        half_gaps = self._shares(causes, self._crown.relaxations[node].half_gap.offset)
        self._gaps[node] = 2 * half_gaps.reshape(self._shape)
        return half_gaps

    def _product(self, node: Product, left: Array, right: Array) -> Array:
        (p, r), (q, u) = self._crown.products[node].left, self._crown.products[node].right
        by_left, by_right = node(self._shares(left, r), u), node(r, self._shares(right, u))
        self._gaps[node] = (by_left + by_right).reshape(self._shape)
        return node(left, q) + node(p, right)

    def _shares(self, moves: Array, of: Array | None = None) -> Array:
        """Divide `of`, by default 1, among the inputs."""
        spans = np.abs(moves).reshape(self._shape)
        shares = spans / (spans.sum(axis=1, keepdims=True) + TINY)
        return np.asarray((shares if of is None else shares * of[:, None]).reshape(moves.shape))
