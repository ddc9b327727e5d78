"""Estimates how much each neuron can move a graph's outputs, so that effort goes to those that matter."""

from math import prod
from typing import Any, get_args

import numpy as np

from domains.rounding import Array
from frontends.ir import Affine, Chord, Elementwise, Forest, Graph, Maximum, Product, Rounding, Scale, Softmax


def sensitivities(graph: Graph) -> dict[int, Array]:
    """For each value, add up the magnitudes of the paths from each entry to the outputs, as if all slopes were 1.

    An entry gets 0 if no output depends on it, as outside the receptive field of the one cell that a property is about.
    """

    def affine(node: Affine, gain: Array, *sizes: int) -> list[Array]:
        return [op.absolute.transposed(gain, size) for op, size in zip(node.operators, sizes, strict=True)]

    def product(node: Product, gain: Array, left: int, right: int) -> list[Array]:
        return [node.to_left(gain, np.ones((1, right))), node.to_right(gain, np.ones((1, left)))]

    rules: dict[type, Any] = {
        Affine: affine,
        Scale: lambda node, gain, _: [gain * np.abs(node.factor)],
        Maximum: lambda node, gain, size: [
            node.members.transposed(np.tile(gain, node.groups.shape[1]), size)
        ],
        Product: product,
        Chord: lambda _, gain, *__: [gain, gain],
        Forest: lambda node, gain, size: [node.gathered(gain, size)],
        Rounding: lambda node, gain, *_: [gain, *[None] * len(node.paths)],
        Softmax: lambda node, gain, _: [gain.reshape(-1, node.width).sum(axis=1).repeat(node.width)[None]],
        **dict.fromkeys(get_args(Elementwise), lambda _, gain, __: [gain]),
    }
    seeds, sizes = {len(graph.steps): np.ones((1, graph.output_size))}, list(map(prod, graph.shapes))
    with np.errstate(all="ignore"):
        found = {value: np.fmin(gain[0], 1e100) for value, gain in graph.backward(seeds, rules, sizes)}
    return {value: found.get(value, np.zeros(size)) for value, size in enumerate(sizes)}
