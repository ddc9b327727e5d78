"""The range of each neuron's slope, its *sector*, on the smallest box that contains the distribution's support."""

from typing import NamedTuple

import numpy as np

from frontends.ir import Array, Forest, Graph, Hinge, Node, Product, Smooth, Softmax, Staircase
from verifier.checker import points
from verifier.checker.intervals import softmax_range
from verifier.checker.laws import Law
from verifier.checker.lines import hinge_slopes
from verifier.checker.outcomes import UndecidedError
from verifier.checker.regions import Region
from verifier.checker.rounding import TINY, above, gamma
from verifier.checker.substitution import Substitution


class Sectors(NamedTuple):
    low: Array
    high: Array


def sectors_on(graph: Graph, law: Law) -> dict[Node, Sectors]:
    """Returns the sectors of each nonlinear node, in the graph's order."""
    if any(isinstance(step.node, Product | Forest) for step in graph.steps):
        raise UndecidedError(
            "The checker's semidefinite bound does not apply to trees, or to a product of two tensors."
        )
    corners = np.vstack([law.lower, law.upper, *([] if law.rows is None else [law.rows])])
    ranges = Substitution(graph, Region(corners.min(axis=0), corners.max(axis=0))).ranges
    found: dict[Node, Sectors] = {}
    for step in graph.steps:
        if isinstance(step.node, Hinge | Smooth | Staircase | Softmax):
            lower, upper = ranges[step.sources[0]]  # a bound that is NaN becomes infinite
            found[step.node] = _sectors(step.node, np.fmax(lower, -np.inf), np.fmin(upper, np.inf))
    return found


def pairs_of(node: Softmax) -> Array:
    """Lists the pairs (i, j) of entries in the same group of a softmax, sorted by i and then j. Each is a neuron."""
    groups = np.arange(node.size) // node.width
    return np.argwhere(groups[:, None] == groups)


def _sectors(node: Hinge | Smooth | Staircase | Softmax, lower: Array, upper: Array) -> Sectors:
    if isinstance(node, Smooth | Staircase):
        return Sectors(*points.slope_range(node, lower, upper))
    if isinstance(node, Hinge):
        left, right = hinge_slopes(node, lower, upper)
        return Sectors(np.minimum(left, right), np.maximum(left, right))
    # Along t, p[i] changes by the sum over j of p[i] p[j] (t[i] - t[j]), and log p[i] by that of p[j] (t[i] - t[j]).
    (least, most), (i, j) = softmax_range(Softmax(node.size, node.width), (lower, upper)), pairs_of(node).T
    least, most = np.fmax(least, 0), np.fmin(most, 1)
    if node.log:
        low, high = least[j], most[j]
    else:  # p[i] + p[j] <= 1, so their product is at most 1/4
        low, high = least[i] * least[j] * (1 - gamma(0)) - TINY, np.minimum(above(most[i] * most[j]), 0.25)
    return Sectors(np.where(i == j, 0.0, low), np.where(i == j, 0.0, high))
