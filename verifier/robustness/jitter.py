"""Evaluates a graph with random errors far larger than those of float64."""

import numpy as np

from domains.rounding import Array
from frontends.ir import Graph, Hinge, Maximum, Node
from verifier.robustness.intervals import VALUES

JITTER = 2.0**-40  # 8,192 times the rounding of float64
_UNDERFLOW = 2.0**-1000  # far above what a sum of products loses to it


def with_jitter(graph: Graph, batch: Array) -> tuple[Array, Array]:
    """The outputs, and how far such errors move each."""
    outputs = graph(batch)
    # Both signs, since a ReLU that is off hides errors of one.
    moved = np.maximum(*(np.abs(_jittered(graph, batch, sign) - outputs) for sign in (1, -1)))
    return outputs, moved + JITTER * np.abs(outputs)


def _jittered(graph: Graph, batch: Array, sign: int) -> Array:
    """The outputs under one fixed series of errors, or with `sign` -1 under their opposites."""
    rng = np.random.default_rng(0)

    def noise(like: Array) -> Array:
        return sign * rng.uniform(-1, 1, like.shape)

    def rule(node: Node, *sources: Array) -> Array:
        value = node(*(source * (1 + JITTER * noise(source)) for source in sources))
        exact = isinstance(node, Maximum) or (isinstance(node, Hinge) and node.is_relu)
        # A relative error leaves a result that has underflowed at 0.
        return value if exact else value + _UNDERFLOW * noise(value)

    return graph.interpret(batch, dict.fromkeys(VALUES, rule))
