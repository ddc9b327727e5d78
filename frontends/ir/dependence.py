"""Finds from a graph's structure which entries can depend on which inputs, and which are whole numbers."""

from functools import reduce
from typing import get_args

import numpy as np

from frontends.ir.arrays import Array
from frontends.ir.forest import Forest
from frontends.ir.graph import Graph, Rules
from frontends.ir.nodes import Affine, Chord, Hinge, Maximum, Node, Product, Scale, Smooth, Softmax, Staircase


def depends_on(graph: Graph, inputs: Array) -> bool:
    """Whether any output can change with the inputs that a mask marks. If not, none does, in real arithmetic."""
    return bool(graph.forward(inputs[None], READS).any())


def jumps_with(graph: Graph, inputs: Array) -> bool:
    """Whether a tree, a comparison or a rounding step depends on the inputs that a mask marks."""
    _, *values = graph.values(inputs[None], READS)
    steps = zip(graph.steps, values, strict=True)
    return any(isinstance(step.node, Forest | Staircase) and reads.any() for step, reads in steps)


def are_whole(graph: Graph) -> Array:
    """Mark the outputs that are whole numbers on every input, as far as the graph's structure shows."""

    def may_be_fractions(node: Node, *sources: Array) -> Array:
        if isinstance(node, Affine):
            parts = (op.map(lambda weights: 1.0 * (weights % 1 != 0)) for op in node.operators)
            sums = sum(part(np.ones(s.shape)) for part, s in zip(parts, sources, strict=True))
            return np.asarray(_affine(node, *sources) | (sums > 0) | (node.bias % 1 != 0))
        is_whole = isinstance(node, Staircase) or (isinstance(node, Forest) and not (node.values % 1).any())
        return node(*sources) if isinstance(node, Maximum) else np.full((1, node.size), not is_whole)

    rules: Rules[Array] = dict.fromkeys(get_args(Node), may_be_fractions)
    return np.asarray(~graph.forward(np.ones((1, graph.input_size), bool), rules)[0])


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
