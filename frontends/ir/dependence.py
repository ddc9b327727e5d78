"""Finds from a graph's structure which entries can depend on which inputs."""

from functools import reduce

import numpy as np

from frontends.ir.arrays import Array
from frontends.ir.forest import Forest
from frontends.ir.graph import Graph, Rules
from frontends.ir.nodes import Affine, Chord, Hinge, Maximum, Product, Scale, Smooth, Softmax, Staircase


def depends_on(graph: Graph, inputs: Array) -> bool:
    """Whether any output can change with the inputs that a mask marks. If not, none does, in real arithmetic."""
    return bool(graph.forward(inputs[None], READS).any())


def jumps_with(graph: Graph, inputs: Array) -> bool:
    """Whether a tree, a comparison or a rounding step depends on the inputs that a mask marks."""
    _, *values = graph.values(inputs[None], READS)
    steps = zip(graph.steps, values, strict=True)
    return any(isinstance(step.node, Forest | Staircase) and reads.any() for step, reads in steps)


def _affine(node: Affine, *sources: Array) -> Array:
    marks = (operator.map(lambda weights: (weights != 0).astype(np.float32)) for operator in node.operators)
    return reduce(
        np.logical_or, (mark(s.astype(np.float32)) > 0 for mark, s in zip(marks, sources, strict=True))
    )


READS: Rules[Array] = {
    Affine: _affine,
    Chord: lambda _, first, second: first | second,
    Forest: lambda node, source: node.spread(source) > 0,
    Maximum: Maximum.__call__,
    Product: lambda node, left, right: node(left, np.ones_like(right)) | node(np.ones_like(left), right),
    Softmax: lambda node, source: source.any(axis=1, keepdims=True).repeat(node.size, axis=1),
    **dict.fromkeys((Scale, Hinge, Smooth, Staircase), lambda _, source: source),
}
"""Each value is a boolean matrix, with a row for each set of inputs, that marks the entries that depend on the set."""
