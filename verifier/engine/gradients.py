"""Reverse-mode derivatives of a graph, whose kinks may be rounded off. They guide a search, and prove nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from domains.norms import Norm, length
from domains.rounding import TINY, Array
from frontends.ir import Affine, Graph, Hinge, Maximum, Scale, Smooth, Softmax
from frontends.ir.linear import scattered
from frontends.ir.smooth import FUNCTIONS
from frontends.stopping import checkpoint

Pull = Callable[[Array], Sequence[Array]]
"""From the gradient with respect to a node's value, those with respect to its sources."""

_MOST_ENTRIES = 1 << 24  # in the values that one forward pass keeps for the backward pass: 128 MB


class Linearised(NamedTuple):
    outputs: Array
    gradient: Callable[[Array], Array]
    """Takes a row u for each point, and gives the gradient of u . outputs there."""


class Softened:
    """A graph whose activations bend over a width of `temperature` times the spread of their argument.

    A ReLU that is off hides all that lies behind it. A softened one has a slope everywhere, which points to
    where it turns on. At temperature 0 this is the graph itself.
    """

    def __init__(self, graph: Graph, scales: Array) -> None:
        """`scales` says how far each input typically strays."""
        self._graph, self._spreads = graph, _spreads(graph, scales)
        entries = graph.input_size + graph.entries
        self._row_seconds = 2e-10 * graph.operations + 1.5e-8 * entries
        self.block = max(1, _MOST_ENTRIES // entries)
        """The most points that go through the graph together."""

    def seconds(self, rows: int) -> float:
        """The nominal cost of outputs and gradients at so many points."""
        return 3e-5 * (2 + len(self._graph.steps)) + rows * self._row_seconds

    def rows_within(self, seconds: float, least: int, most: int) -> int:
        return int(np.clip(seconds / self._row_seconds, least, most))

    def __call__(self, points: Array, temperature: Array | float = 0.0) -> Linearised:
        """The temperature is one number, or a column with one for each point."""
        if len(points) <= self.block:
            return self._together(points, temperature)
        blocks = [slice(start, start + self.block) for start in range(0, len(points), self.block)]

        def at(block: slice) -> Linearised:
            return self._together(points[block], np.broadcast_to(temperature, (len(points), 1))[block])

        # Keeping every block's values would take too much memory, so the gradient repeats the forward pass.
        return Linearised(
            np.concatenate([at(block).outputs for block in blocks]),
            lambda weights: np.concatenate([at(block).gradient(weights[block]) for block in blocks]),
        )

    def _together(self, points: Array, temperature: Array | float) -> Linearised:
        graph, soft = self._graph, np.any(temperature)
        values, pulls = swept(
            graph, points, lambda at: temperature * self._spreads[at] + TINY if soft else None
        )
        return Linearised(
            values[-1], lambda weights: swept_back(graph, pulls, {len(graph.steps): weights})[0]
        )


def swept(
    graph: Graph,
    points: Array,
    width: Callable[[int], Array | None] = lambda _: None,
    rules: Mapping[type, Callable[..., tuple[Array, Pull]]] | None = None,
) -> tuple[list[Array], list[Pull]]:
    """Every value, and each step's pull. `width` says over how much of a value an activation of it bends."""
    values, pulls = [points], []
    for step in graph.steps:
        checkpoint()
        sources = (values[source] for source in step.sources)
        value, pull = (rules or RULES)[type(step.node)](step.node, width(step.sources[0]), *sources)
        values.append(value)
        pulls.append(pull)
    return values, pulls


def swept_back(graph: Graph, pulls: Sequence[Pull], weights: Mapping[int, Array]) -> dict[int, Array]:
    """The gradient of a weighted sum of some values, with respect to each value that it depends on, by number."""
    gradients = dict(weights)
    for number in range(len(graph.steps), 0, -1):
        if number in gradients:
            checkpoint()
            parts = pulls[number - 1](gradients[number])
            for source, part in zip(graph.steps[number - 1].sources, parts, strict=True):
                gradients[source] = gradients[source] + part if source in gradients else part
    return gradients


def aligned(vectors: Array, norm: Norm) -> Array:
    """For each row g, a vector v of length 1 that maximises g . v. That maximum is the dual norm of g."""
    if norm == "2":
        unit: Array = vectors / (length(vectors, "2")[:, None] + TINY)
        return unit
    signs: Array = np.sign(vectors)
    if norm == "1":
        signs *= np.arange(vectors.shape[1]) == np.abs(vectors).argmax(axis=1)[:, None]
    return signs


def _spreads(graph: Graph, scales: Array) -> list[Array]:
    """Each value's deviation if its terms were independent. Unlike a sample's, it is not 0 on a plateau."""
    variances = [scales**2]
    for step in graph.steps:
        checkpoint()
        node, sources = step.node, [variances[source] for source in step.sources]
        if isinstance(node, Affine):
            terms = zip(node.operators, sources, strict=True)
            variances.append(np.sum([op.map(np.square)(source[None])[0] for op, source in terms], axis=0))
        elif isinstance(node, Maximum):
            variances.append(node(sources[0][None])[0])
        elif isinstance(node, Hinge):
            variances.append(sources[0] * (node.below**2 + node.above**2) / 2)
        else:
            variances.append(sources[0] * (node.factor**2 if isinstance(node, Scale) else 0.5))
    return [np.sqrt(variance) for variance in variances]


def _affine(node: Affine, _: Array | None, *sources: Array) -> tuple[Array, Pull]:
    sized = [(op, source.shape[1]) for op, source in zip(node.operators, sources, strict=True)]
    return node(*sources), lambda gradient: [op.transposed(gradient, size) for op, size in sized]


def _scale(node: Scale, _: Array | None, source: Array) -> tuple[Array, Pull]:
    return node(source), lambda gradient: [node(gradient)]


def _hinge(node: Hinge, width: Array | None, source: Array) -> tuple[Array, Pull]:
    """|t| becomes sqrt(t^2 + width^2), whose tails fall too slowly to underflow."""
    value, slope = node(source), np.where(source < node.knot, node.below, node.above)
    if width is not None:
        past = source - node.knot
        root = np.sqrt(past * past + width * width)
        lift = (node.above - node.below) / 2 * width * width / (root + np.abs(past))
        value, slope = value + lift, slope - lift / np.where(past < 0, -root, root)
    return value, lambda gradient: [gradient * slope]


def _smooth(node: Smooth, width: Array | None, source: Array) -> tuple[Array, Pull]:
    """The curve is magnified about its point at 0, which keeps its range of slopes."""
    function, zoom = FUNCTIONS[node.function], 1.0 if width is None else np.hypot(1, width)
    value = zoom * function.value(source / zoom) + (1 - zoom) * function.value(np.zeros(1))
    return value, lambda gradient: [gradient * function.slope(source / zoom)]


def _maximum(node: Maximum, _: Array | None, source: Array) -> tuple[Array, Pull]:
    winners = node.groups[np.arange(node.size), np.take(source, node.groups, axis=1).argmax(axis=2)]
    value = np.take_along_axis(source, winners, axis=1)
    return value, lambda gradient: [scattered(gradient, winners, source.shape[1])]


def _softmax(node: Softmax, _: Array | None, source: Array) -> tuple[Array, Pull]:
    value = node(source)
    shares = (np.exp(value) if node.log else value).reshape(-1, node.width)

    def pull(gradient: Array) -> list[Array]:
        of_logs = gradient.reshape(shares.shape) * (1 if node.log else shares)
        return [(of_logs - shares * of_logs.sum(axis=1, keepdims=True)).reshape(source.shape)]

    return value, pull


RULES: dict[type, Callable[..., tuple[Array, Pull]]] = {
    Affine: _affine,
    Scale: _scale,
    Hinge: _hinge,
    Smooth: _smooth,
    Maximum: _maximum,
    Softmax: _softmax,
}
