"""Turns a small ReLU-only graph into the dense layers that the compiled kernels read."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from domains.rounding import TINY, Array, gamma, padded
from frontends.ir import Affine, Convolution, Diagonal, Gather, Graph, Hinge, Rounding, Scale
from frontends.ir.rectify import relu_count
from frontends.ir.twins import Twins
from verifier.engine.kernels.layers import LARGEST, Layer

_MOST_NEURONS = 4096
_MOST_WEIGHTS = 1 << 23
_MOST_ROUNDED = 1024  # ReLUs with a runtime's rounding, whose work and memory grow as the square of this


class _Form(NamedTuple):
    """A tensor as the affine map `h[first:] @ table[:-1] + table[-1]`. h is the inputs, then all ReLUs' outputs."""

    first: int
    table: Array
    sizes: Array
    slack: float
    noise: Array | None
    """As `Layer.noise`."""

    def over(self, first: int, stop: int) -> "_Form":
        """Pad this affine map with zero coefficients so that it reads the neurons from `first` to `stop`."""
        after = stop - self.first - len(self.table) + 1

        def extended(table: Array) -> Array:
            return np.vstack([np.pad(table[:-1], ((self.first - first, after), (0, 0))), table[-1]])

        noise = None if self.noise is None else extended(self.noise)
        return _Form(first, extended(self.table), extended(self.sizes), self.slack, noise)

    @property
    def magnitudes(self) -> Array:
        """A table that bounds the tensor's magnitudes as the runtime computes it, from those of h."""
        return self.sizes if self.noise is None else padded(self.sizes + self.noise, 2)


def fits_kernel(graph: Graph) -> bool:
    """Whether a ReLU-only graph is small enough for the dense kernels. One with a convolution never is."""
    small = max(graph.input_size + relu_count(graph), graph.width) <= _MOST_NEURONS
    dense = not any(isinstance(operator, Convolution) for operator in graph.operators)
    if limits := [step.node.limit for step in graph.steps if isinstance(step.node, Rounding)]:
        small &= relu_count(graph) <= _MOST_ROUNDED and min(limits) > LARGEST**2  # which float16 is not
    return small and dense and _weights(graph) <= _MOST_WEIGHTS


def _weights(graph: Graph) -> int:
    """Count the weights of the graph as dense layers with skip connections, or of the largest table on the way."""
    neurons, rows, largest = graph.input_size, 0, 0

    def joined(node: Affine | Scale | Rounding, *stretches: range) -> range:
        nonlocal largest
        stretch = range(min(each.start for each in stretches), max(each.stop for each in stretches))
        largest = max(largest, len(stretch) * node.size)
        return stretch

    def rounded(node: Rounding, source: range, *operands: range) -> range:
        return joined(
            node, source, *(each for each, path in zip(operands, node.paths, strict=True) if path is not None)
        )

    def relu(node: Hinge, stretch: range) -> range:
        nonlocal neurons, rows
        neurons, rows = neurons + node.size, rows + len(stretch)
        return range(neurons - node.size, neurons)

    last = graph.forward(range(neurons), {Affine: joined, Scale: joined, Hinge: relu, Rounding: rounded})
    widest = max(
        [graph.output_size, *(step.node.size for step in graph.steps if isinstance(step.node, Hinge))]
    )
    return max((rows + len(last)) * widest, largest)


def lowered(
    graph: Graph, *, with_noise: bool = False, twins: Mapping[int, Twins] | None = None
) -> list[Layer]:
    """Return one dense layer for each ReLU node and one for the output, multiplying out the linear steps between.

    A graph with `Rounding` nodes is refused unless `with_noise` says that the caller allows for `Layer.noise`. A
    layer that has `twins` becomes one of differences from them.
    """
    rounds = with_noise and any(isinstance(step.node, Rounding) for step in graph.steps)
    layers: list[Layer] = []
    neurons = 0

    def fresh(size: int) -> _Form:
        nonlocal neurons
        neurons += size
        noise = np.zeros((size + 1, size)) if rounds else None
        return _Form(neurons - size, np.eye(size + 1, size), np.eye(size + 1, size), 0.0, noise)

    def emit(form: _Form, twinned: Array | None = None) -> None:
        first, table, sizes, slack, noise = form
        layers.append(Layer(first, table[:-1], sizes[:-1], table[-1], sizes[-1], slack, noise, twinned))

    numbers = {step.node: number for number, step in enumerate(graph.steps, 1)}
    sides: dict[int, tuple[_Form, _Form]] = {}  # the argument and the result of each plain layer

    def relu(node: Hinge, source: _Form) -> _Form:
        if (twin := (twins or {}).get(numbers[node])) is None:
            emit(source)
            sides[numbers[node]] = source, (result := fresh(node.size))
            return result
        (argument, result), pick = sides[twin.value], Gather.of(twin.neurons)
        one, zero = Diagonal(np.ones(node.size)), np.zeros(node.size)
        emit(
            _affine(Affine((one, pick.map(np.negative)), zero), source, argument), result.first + twin.neurons
        )
        return _affine(Affine((one, pick), zero), fresh(node.size), result)

    rules: dict[type, Callable[..., _Form]] = {Affine: _affine, Scale: _scale, Hinge: relu}
    with np.errstate(all="ignore"):
        emit(graph.forward(fresh(graph.input_size), rules | {Rounding: _rounding} if rounds else rules))
    return layers


def _affine(node: Affine, *sources: _Form) -> _Form:
    first, stop = _span(*sources)
    table, sizes = np.zeros((2, stop - first + 1, node.size))
    noise = None if sources[0].noise is None else np.zeros(table.shape)
    for operator, source in zip(node.operators, sources, strict=True):
        aligned = source.over(first, stop)
        table += operator(aligned.table)
        sizes += operator.absolute(aligned.sizes)
        if noise is not None and aligned.noise is not None:
            noise += padded(operator.absolute(aligned.noise), 2 * node.fan_in)
    table[-1] += node.bias
    sizes[-1] += np.abs(node.bias)
    # `padded` keeps each size above TINY, so that the relative slack covers underflow too.
    slack = max(source.slack for source in sources) + gamma(node.fan_in)
    return _Form(first, table, padded(sizes, 2 * node.fan_in), slack, noise)


def _scale(node: Scale, source: _Form) -> _Form:
    sizes = padded(source.sizes * (np.abs(node.factor) + TINY), 8)
    noise = None if source.noise is None else padded(source.noise * (np.abs(node.factor) + TINY), 8)
    return _Form(source.first, source.table * node.factor, sizes, source.slack + gamma(5), noise)


def _rounding(node: Rounding, source: _Form, *operands: _Form) -> _Form:
    counted = [None if path is None else each for each, path in zip(operands, node.paths, strict=True)]
    first, stop = _span(source, *filter(None, counted))
    source, unused = source.over(first, stop), np.zeros((stop - first + 1, 0))
    assert source.noise is not None
    noise = source.noise + node.linear_part(
        *(unused if each is None else each.over(first, stop).magnitudes for each in counted)
    )
    # No entry of h is above LARGEST, or else the kernel gives up.
    largest = LARGEST * np.max(
        [padded(each.magnitudes.sum(axis=0), _MOST_NEURONS).max() for each in operands]
    )
    noise[-1] += node.rest(largest)
    return source._replace(noise=padded(noise, 4))


def _span(*forms: _Form) -> tuple[int, int]:
    """Return the first entry of h that any of the forms reads, and the one after the last."""
    return min(form.first for form in forms), max(form.first + len(form.table) - 1 for form in forms)
