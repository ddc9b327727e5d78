"""A bound on the rounding error of each evaluation, computed alongside it, for recurrent and other gated networks.

A bound for a whole box must assume that every gate is open and every curve at its steepest, and so grows tenfold with
each time step. This one uses each input's own values. `kernels/program.py` has the compiled twin.

Each value x gets a *weight* w, with `unit` * w >= its error + r |x|, where r is the part of `unit` that later steps
still need for their own roundings. So a sum's weight is just the sum of its terms', and overflows if the sum may.
"""

from typing import Any, NamedTuple

import numpy as np

from domains.rounding import TINY, Array, gamma
from frontends.ir import Affine, Diagonal, Graph, Hinge, Node, Product, Scale, Smooth
from frontends.ir.smooth import ALLOWANCE

# For an output y, the slope is a + b y + c y^2, and no second derivative exceeds d.
_SLOPES = {"sigmoid": (0.0, 1.0, -1.0, 0.1), "tanh": (1.0, 0.0, -1.0, 0.8)}


class _Weighted(NamedTuple):
    values: Array
    weights: Array


class RunningErrors:
    """The rules for the weights of a graph for which `applies_to` is true."""

    def __init__(self, graph: Graph) -> None:
        self._graph, nodes = graph, [step.node for step in graph.steps]
        sums = (
            n.fan_in if isinstance(n, Affine) else n.inner if isinstance(n, Product) else 1 for n in nodes
        )
        self.unit = gamma(sum(count + 5 for count in sums))
        """Over twice what all the roundings on any path come to, which also covers those in computing the weights."""
        self.linear: dict[Node, Affine] = {
            node: _linear(node) for node in nodes if isinstance(node, Affine | Scale | Hinge)
        }
        """For each of these nodes, the map from its sources' weights to its own."""

    @staticmethod
    def applies_to(graph: Graph) -> bool:
        nodes = (step.node for step in graph.steps)
        return all(
            n.function in _SLOPES if type(n) is Smooth else type(n) in (Affine, Scale, Hinge, Product)
            for n in nodes
        )

    def squash(self, node: Smooth) -> tuple[float, float, float, float, float]:
        """Return a to e, such that the output y of an argument with weight w has (a + b y + c y^2 + d w) w + e."""
        a, b, c, d = _SLOPES[node.function]
        return a + 8 * ALLOWANCE, b, c, d * self.unit, 1 + 2 * ALLOWANCE / self.unit

    def __call__(self, rows: Array) -> Array:
        """Return the outputs, and beside them their weights."""

        def linear(node: Node, *sources: _Weighted) -> _Weighted:
            values, weights = zip(*sources, strict=True)
            return _Weighted(node(*values), self.linear[node](*weights))

        def squash(node: Smooth, source: _Weighted) -> _Weighted:
            (a, b, c, d, e), y, w = self.squash(node), node(source.values), source.weights
            return _Weighted(y, (a + (b + c * y) * y + d * w) * w + e)

        def product(node: Product, left: _Weighted, right: _Weighted) -> _Weighted:
            (a, v), (b, w) = left, right
            return _Weighted(node(a, b), node(np.abs(a), w) + node(v, np.abs(b) + self.unit * w) + TINY)

        rules: dict[type, Any] = {
            Smooth: squash,
            Product: product,
            **dict.fromkeys((Affine, Scale, Hinge), linear),
        }
        with np.errstate(all="ignore"):
            return np.hstack(self._graph.forward(_Weighted(rows, np.abs(rows)), rules))


def _linear(node: Affine | Scale | Hinge) -> Affine:
    if isinstance(node, Affine):
        return Affine(tuple(operator.absolute for operator in node.operators), np.abs(node.bias) + TINY)
    if isinstance(node, Scale):
        return Affine((Diagonal(np.abs(node.factor) + TINY),), np.full(node.size, TINY))
    return Affine((Diagonal(np.maximum(np.abs(node.below), np.abs(node.above))),), np.abs(node.knot) + TINY)
