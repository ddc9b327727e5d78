"""Writes each softmax of a graph out, exactly, in nodes that have linear relaxations."""

from typing import Any, get_args

import numpy as np

from frontends.ir.arrays import Array
from frontends.ir.graph import EVALUATION, INPUT, Builder, Graph
from frontends.ir.linear import Diagonal, Gather
from frontends.ir.nodes import Affine, Node, Product, Smooth, Softmax


def without_softmax(graph: Graph, typical: Array) -> Graph:
    """Rewrite softmax(x) as exp(d) / sum(exp(d)), where d is x less a weighted mean of its group.

    Any weights give the same function. These are the softmax's own outputs at the input `typical`. Near there the sum
    does not change to first order, so the reciprocal and the product add next to nothing to the exponentials' gaps.
    """
    if not any(isinstance(step.node, Softmax) for step in graph.steps):
        return graph
    with np.errstate(all="ignore"):
        values = list(graph.values(typical[None], EVALUATION))
    builder, steps = Builder(graph.input_shape), {step.node: step for step in graph.steps}

    def softmax(node: Softmax, source: int) -> int:
        entries, shape = np.arange(node.size).reshape(-1, node.width), steps[node].shape
        with np.errstate(all="ignore"):
            shares = Softmax(node.size, node.width)(values[steps[node].sources[0]]).reshape(entries.shape)
        means = Gather(np.nan_to_num(shares, nan=1 / node.width), entries)

        def less(value: int, of_groups: int) -> int:
            spread = Gather.of(entries.ravel() // node.width).map(np.negative)
            node_ = Affine((Diagonal(np.ones(node.size)), spread), np.zeros(node.size))
            return builder.add(node_, value, of_groups, shape=shape)

        centred = less(source, builder.add(Affine((means,), np.zeros(len(entries))), source))
        powers = builder.add(Smooth("exp", node.size), centred)
        total = builder.add(Affine((Gather.of(entries),), np.zeros(len(entries))), powers)
        if node.log:
            return builder.limited(less(centred, builder.add(Smooth("log", len(entries)), total)), -np.inf, 0)
        share = builder.add(Smooth("power", len(entries), -1.0), total)
        return builder.limited(
            builder.add(Product(len(entries), node.width), powers, share, shape=shape), 0, 1
        )

    rules: dict[type, Any] = dict.fromkeys(get_args(Node), builder.copying(graph))
    return builder.graph(graph.forward(INPUT, rules | {Softmax: softmax}))
