"""Interval bounds on the slope of every chord in a box along some directions, whose signs are exact.

An allowance for rounding would take a slope of exactly 0 below it, and a monotone network has that slope wherever a
ReLU is off. So each rule also marks the entries that may rise or fall at all, and only those pass 0. A jump has an
infinite slope.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from frontends.ir import Affine, Array, Forest, Graph, Hinge, Node, Product, Scale, Smooth, Softmax, Staircase
from verifier.checker import forests, intervals, points
from verifier.checker.graphs import as_affine
from verifier.checker.lines import hinge_slopes
from verifier.checker.points import Ends, centred
from verifier.checker.rounding import TINY, gamma

Arguments = Mapping[Node, Sequence[Ends]]
"""For each nonlinear node, the range of each of its sources on each box."""


def slopes(graph: Graph, arguments: Arguments, directions: Ends) -> Ends:
    """Bounds (f(x + t d) - f(x)) / t for t > 0, d within `directions`, and both points in a box of `arguments`."""

    def apply(node: Node, *sources: Ends) -> Ends:
        ranges = [(np.fmax(low, -np.inf), np.fmin(high, np.inf)) for low, high in arguments.get(node, ())]
        return _RULES[type(node)](node, *sources, *ranges)

    return graph.forward(directions, dict.fromkeys(_RULES, apply))


def by_intervals(graph: Graph, lower: Array, upper: Array) -> Arguments:
    """Returns rough ranges, which are good enough on a short segment or where only the graph's structure counts."""
    ranges = [(lower, upper)]
    for step in graph.steps:
        ranges.append(intervals.image(step, *(ranges[source] for source in step.sources)))
    bends = (step for step in graph.steps if not isinstance(step.node, Affine | Scale))
    return {step.node: [ranges[source] for source in step.sources] for step in bends}


def _signed(rises: Array, falls: Array, lower: Array | float = np.nan, upper: Array | float = np.nan) -> Ends:
    """Combines the marks with bounds that may be NaN. The result is never NaN."""
    return np.fmax(lower, np.where(falls, -np.inf, 0.0)), np.fmin(upper, np.where(rises, np.inf, 0.0))


def _marks(first: Ends, second: Ends, both: Callable[[Array, Array], Array]) -> tuple[Array, Array]:
    """Marks where a product may be above 0, and where below. `both` combines a mark of each factor."""
    (below, over), (falls, rises) = ((lower < 0, upper > 0) for lower, upper in (first, second))
    return both(over, rises) | both(below, falls), both(over, falls) | both(below, rises)


def _times(factor: Ends, source: Ends) -> Ends:
    corners = np.array([np.where((a == 0) | (b == 0), 0.0, a * b) for a in factor for b in source])
    least, most = corners.min(axis=0), corners.max(axis=0)
    ends = least - gamma(0) * np.abs(least) - TINY, most + gamma(0) * np.abs(most) + TINY
    return _signed(*_marks(factor, source, np.logical_and), *ends)


def _affine(node: Affine, *sources: Ends) -> Ends:
    rises, falls = np.zeros((2, len(sources[0][0]), node.size))
    for operator, (lower, upper) in zip(node.operators, sources, strict=True):
        positive, negative = operator.map(lambda w: 1.0 * (w > 0)), operator.map(lambda w: 1.0 * (w < 0))
        rises += positive(1.0 * (upper > 0)) + negative(1.0 * (lower < 0))
        falls += positive(1.0 * (lower < 0)) + negative(1.0 * (upper > 0))
    found = points.affine(Affine(node.operators, np.zeros(node.size)), *(centred(*each) for each in sources))
    return _signed(rises > 0, falls > 0, found.lower, found.upper)


def _hinge(node: Hinge, source: Ends, argument: Ends) -> Ends:
    left, right = hinge_slopes(node, *argument)
    return _times((np.minimum(left, right), np.maximum(left, right)), source)


def _curve(node: Smooth | Staircase, source: Ends, argument: Ends) -> Ends:
    if isinstance(node, Smooth) and node.is_guard:  # a model that may be undefined has no slope
        is_unbounded = ~(np.isfinite(argument[0]) & np.isfinite(argument[1]))
        return _signed(is_unbounded, is_unbounded)
    least, most = points.slope_range(node, *argument)
    # Across a pole, as that of 1 / t, a function whose slope has one sign still moves the other way.
    is_rising = isinstance(node, Smooth) and node.definition.is_increasing and node.definition.domain == "all"
    return _times((np.fmax(least, 0 if is_rising else -np.inf), np.fmin(most, np.inf)), source)


def _product(node: Product, left: Ends, right: Ends, first: Ends, second: Ends) -> Ends:
    """a' b' - a b is (a' - a) b' + a (b' - b)."""

    def both(a: Array, b: Array) -> Array:
        return node(1.0 * a, 1.0 * b) > 0

    return _signed(*np.logical_or(_marks(left, second, both), _marks(first, right, both)))


def _softmax(node: Softmax, source: Ends, _: Ends) -> Ends:
    """An output rises only if its argument gains on another of its group."""
    lower, upper = (end.reshape(-1, node.width, 1) for end in source)
    gains = (upper > lower.swapaxes(1, 2)) & ~np.eye(node.width, dtype=bool)
    rises, falls = (np.reshape(gains.any(axis=axis), source[0].shape) for axis in (2, 1))
    return _signed(rises, falls)


def _forest(node: Forest, source: Ends, argument: Ends) -> Ends:
    return _signed(*forests.jumps(node, *argument, source[1] > 0, source[0] < 0))


_RULES: dict[type, Callable[..., Ends]] = {
    Affine: _affine,
    Scale: lambda node, source: _affine(as_affine(node), source),
    Hinge: _hinge,
    Smooth: _curve,
    Staircase: _curve,
    Product: _product,
    Softmax: _softmax,
    Forest: _forest,
}
