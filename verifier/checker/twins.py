"""Finds for the ReLUs of one network their *twins* in a like network, as ReluDiff (Paulsen and others, 2020) uses.

`boxes.py` bounds a ReLU as its twin plus a small difference. That is valid for any twin, so none of this needs trust.
"""

import numpy as np

from frontends.ir import Array, Graph, Hinge, Node
from frontends.ir.graph import EVALUATION

Twins = dict[Node, tuple[Node, Array]]
"""For some ReLU layers, an earlier ReLU layer, and the place in it of each neuron's twin."""

_MOST_PAIRS, _POINTS = 1 << 22, 64


def twins_in(graph: Graph, typical: Array) -> Twins:
    """Pairs the first half of a product's ReLU layers with the second, and neurons by their arguments at `typical`."""
    layers = [step for step in graph.steps if isinstance(step.node, Hinge) and step.node.is_relu]
    values, half = list(map(np.nan_to_num, graph.values(typical[:_POINTS], EVALUATION))), len(layers) // 2
    found: Twins = {}
    for first, second in zip(layers[:half], layers[len(layers) - half :], strict=True):
        theirs, own = values[first.sources[0]], values[second.sources[0]]
        if first.node.size * second.node.size <= _MOST_PAIRS:
            found[second.node] = (
                first.node,
                (np.square(theirs).sum(axis=0) - 2 * own.T @ theirs).argmin(axis=1),
            )
        elif first.node.size == second.node.size:
            found[second.node] = first.node, np.arange(first.node.size)
    return found
