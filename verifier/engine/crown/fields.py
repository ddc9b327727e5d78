"""The receptive fields of a network's neurons: which inputs each of them depends on."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from domains.rounding import Array
from frontends.ir import (
    Affine,
    Graph,
    Hinge,
    Maximum,
    Node,
)
from frontends.ir.dependence import READS

_MOST_NUMBERS = 1 << 24  # places times neurons, in one layer
_LOCAL = 0.4  # the mean share of the inputs in a field, above which the fields overlap too much to help


class Layer(NamedTuple):
    """The fields of one layer. Neurons that share a field, such as the channels at one position, form a *group*."""

    group: Array
    """The group of each neuron."""
    covers: Array
    """A matrix of 0 and 1, with shape (group, place), that says which places each group's field covers."""
    share: Array
    """For each neuron, the share of the inputs that is in its field."""


@dataclass(frozen=True, eq=False)
class Fields:
    """The fields of the ReLU and max layers in which they are small. A *place* is a set of inputs read together."""

    place: Array
    """The place of each input."""
    layers: dict[Node, Layer]

    @classmethod
    def of(cls, graph: Graph) -> "Fields | None":
        """Return None if no layer has small fields, or if the graph is too large to find them."""
        pixels = prod(graph.input_shape[2:]) if len(graph.input_shape) > 3 else graph.input_size
        first = next((step.node for step in graph.steps if isinstance(step.node, Affine)), None)
        if first is None or first.fan_in > _LOCAL * graph.input_size or pixels * graph.width > _MOST_NUMBERS:
            return None
        pixel = np.arange(graph.input_size) % pixels  # the channels of a pixel are taken together
        values = graph.values(pixel == np.arange(pixels)[:, None], READS)
        next(values)
        bends = (
            pair
            for pair in zip(graph.steps, values, strict=True)
            if isinstance(pair[0].node, Hinge | Maximum)
        )
        found = {step.node: _distinct(reads.T) for step, reads in bends if reads.mean() < _LOCAL}
        if not found:
            return None
        _, place = _distinct(np.vstack([covers for covers, _ in found.values()]).T)
        kept = np.unique(place, return_index=True)[1]
        layers = {n: Layer(group, 1.0 * c[:, kept], c.mean(axis=1)[group]) for n, (c, group) in found.items()}
        return cls(place[pixel], layers)


def _distinct(rows: Array) -> tuple[Array, Array]:
    """Return the distinct rows of a boolean matrix, and the index among them of each row."""
    packed = np.ascontiguousarray(np.packbits(rows, axis=1))
    _, first, copies = np.unique(
        packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True
    )
    return rows[first], copies
