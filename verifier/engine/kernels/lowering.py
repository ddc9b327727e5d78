"""Turns a small ReLU-only graph into the dense layers that the compiled kernels read."""

from typing import NamedTuple

import numpy as np

from domains.rounding import TINY, Array, gamma, padded
from frontends.ir import Affine, Convolution, Graph, Hinge, Scale
from frontends.ir.rectify import relu_count
from verifier.engine.kernels.layers import Layer

_MOST_NEURONS = 4096
_MOST_WEIGHTS = 1 << 23


class _Form(NamedTuple):
    """A tensor as the affine map `h[first:] @ table[:-1] + table[-1]`. h is the inputs, then all ReLUs' outputs."""

    first: int
    table: Array
    sizes: Array
    slack: float

    def over(self, first: int, stop: int) -> "_Form":
        """Pad this affine map with zero coefficients so that it reads the neurons from `first` to `stop`."""
        after = stop - self.first - len(self.table) + 1

        def extended(table: Array) -> Array:
            return np.vstack([np.pad(table[:-1], ((self.first - first, after), (0, 0))), table[-1]])

        return _Form(first, extended(self.table), extended(self.sizes), self.slack)


def fits_kernel(graph: Graph) -> bool:
    """Whether a ReLU-only graph is small enough for the dense kernels. One with a convolution never is."""
    small = max(graph.input_size + relu_count(graph), graph.width) <= _MOST_NEURONS
    dense = not any(isinstance(operator, Convolution) for operator in graph.operators)
    return small and dense and _weights(graph) <= _MOST_WEIGHTS


def _weights(graph: Graph) -> int:
    """Count the weights of the graph as dense layers with skip connections, or of the largest table on the way."""
    neurons, rows, largest = graph.input_size, 0, 0

    def joined(node: Affine | Scale, *stretches: range) -> range:
        nonlocal largest
        stretch = range(min(each.start for each in stretches), max(each.stop for each in stretches))
        largest = max(largest, len(stretch) * node.size)
        return stretch

    def relu(node: Hinge, stretch: range) -> range:
        nonlocal neurons, rows
        neurons, rows = neurons + node.size, rows + len(stretch)
        return range(neurons - node.size, neurons)

    last = graph.forward(range(neurons), {Affine: joined, Scale: joined, Hinge: relu})
    widest = max(
        [graph.output_size, *(step.node.size for step in graph.steps if isinstance(step.node, Hinge))]
    )
    return max((rows + len(last)) * widest, largest)


def lowered(graph: Graph) -> list[Layer]:
    """Return one dense layer for each ReLU node and one for the output, multiplying out the linear steps between."""
    layers: list[Layer] = []
    neurons = 0

    def fresh(size: int) -> _Form:
        nonlocal neurons
        neurons += size
        return _Form(neurons - size, np.eye(size + 1, size), np.eye(size + 1, size), 0.0)

    def emit(form: _Form) -> None:
        first, table, sizes, slack = form
        layers.append(Layer(first, table[:-1], sizes[:-1], table[-1], sizes[-1], slack))

    def relu(node: Hinge, source: _Form) -> _Form:
        emit(source)
        return fresh(node.size)

    with np.errstate(all="ignore"):
        emit(graph.forward(fresh(graph.input_size), {Affine: _affine, Scale: _scale, Hinge: relu}))
    return layers


def _affine(node: Affine, *sources: _Form) -> _Form:
    first = min(source.first for source in sources)
    stop = max(source.first + len(source.table) - 1 for source in sources)
    table, sizes = np.zeros((2, stop - first + 1, node.size))
    for operator, source in zip(node.operators, sources, strict=True):
        aligned = source.over(first, stop)
        table += operator(aligned.table)
        sizes += operator.absolute(aligned.sizes)
    table[-1] += node.bias
    sizes[-1] += np.abs(node.bias)
    # `padded` keeps each size above TINY, so that the relative slack covers underflow too.
    slack = max(source.slack for source in sources) + gamma(node.fan_in)
    return _Form(first, table, padded(sizes, 2 * node.fan_in), slack)


def _scale(node: Scale, source: _Form) -> _Form:
    sizes = padded(source.sizes * (np.abs(node.factor) + TINY), 8)
    return _Form(source.first, source.table * node.factor, sizes, source.slack + gamma(5))
