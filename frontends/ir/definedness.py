"""Makes a graph's outputs undefined wherever one of its logarithms, roots or quotients is.

Outside its domain such a function has no bounds, but a later Tanh or Clip would bound the result again, and a proof
would then cover inputs at which the model gives NaN. So each of these functions gets a *guard*, which is 0 at every
number and unbounded on an unbounded range, and the guards are added to the outputs. No analysis needs to know of them.
"""

from functools import reduce

import numpy as np

from frontends.ir.arrays import Array
from frontends.ir.forest import Forest
from frontends.ir.graph import Builder, Graph, Rules
from frontends.ir.linear import Diagonal, Gather
from frontends.ir.nodes import Affine, Hinge, Maximum, Product, Scale, Smooth, Softmax, Staircase

_ANY, _NONNEGATIVE, _POSITIVE = -1.0, 0.0, 1.0
_NEEDS = {"all": _ANY, "nonnegative": _NONNEGATIVE, "positive": _POSITIVE, "nonzero": _POSITIVE}


def doubtful(graph: Graph) -> list[int]:
    """Return the steps whose argument is not plainly in their function's domain, as a variance plus epsilon is."""
    needs = {
        value: _NEEDS[step.node.definition.domain]
        for value, step in enumerate(graph.steps, 1)
        if isinstance(step.node, Smooth) and step.node.definition.domain != "all"
    }
    signs = _least_signs(graph) if needs else []
    return [value for value, least in needs.items() if signs[graph.steps[value - 1].sources[0]] < least]


def is_positive(graph: Graph) -> bool:
    """Whether all of the graph's outputs are plainly positive, wherever they are defined."""
    return _least_signs(graph)[-1] == _POSITIVE


def guarded(graph: Graph) -> Graph:
    """Add a guard for each `doubtful` step."""
    if not (values := doubtful(graph)):
        return graph
    builder, size = Builder(graph.input_shape, graph.steps), graph.output_size
    sums = tuple(Gather.of(np.arange(builder.size(value))[None]) for value in values)
    guard = builder.add(Smooth("guard", 1), builder.add(Affine(sums, np.zeros(1)), *values))
    outputs = Affine((Diagonal(np.ones(size)), Gather.of(np.zeros(size, np.intp))), np.zeros(size))
    return builder.graph(builder.add(outputs, len(graph.steps), guard, shape=graph.shapes[-1]))


def _least_signs(graph: Graph) -> list[float]:
    return [float(each.min()) for each in graph.values(np.full((1, graph.input_size), _ANY), _SIGNS)]


def is_guarded(graph: Graph) -> bool:
    return any(isinstance(step.node, Smooth) and step.node.is_guard for step in graph.steps)


def _of_sum(node: Affine, *sources: Array) -> Array:
    may_fall, rises = [node.bias[None] < 0], [node.bias[None] > 0]
    for operator, signs in zip(node.operators, sources, strict=True):
        positive, negative = operator.map(lambda w: 1.0 * (w > 0)), operator.map(lambda w: 1.0 * (w < 0))
        may_fall.append(positive(1.0 * (signs == _ANY)) + negative(np.ones(signs.shape)) > 0)
        rises.append(positive(1.0 * (signs == _POSITIVE)) > 0)
    return np.where(reduce(np.logical_or, may_fall), _ANY, 1.0 * reduce(np.logical_or, rises))


def _of_hinge(node: Hinge, signs: Array) -> Array:
    """A hinge that is flat or falling before its knot, and not falling after it, is least at the knot."""
    at_knot = np.where((node.below <= 0) & (node.above >= 0), np.sign(node.knot), _ANY)
    # Above a knot at 0 only the slope `above` applies. Any other hinge gives either its argument or its knot.
    kept = np.where(node.knot == 0, np.sign(node.above), np.sign(node.knot))
    return np.asarray(np.maximum(at_knot, np.minimum(signs, kept)))


def _of_smooth(node: Smooth, *sources: Array) -> Array:
    if node.is_guard:  # it may stand for an unsupported operator, with any sources
        return np.full((1, node.size), _ANY)
    (signs,) = sources
    if node.exponent is not None:
        return np.maximum(signs, _NONNEGATIVE if node.definition.is_nonnegative else _ANY)
    return np.full(signs.shape, _POSITIVE if node.definition.is_nonnegative else _ANY)


def _of_product(node: Product, left: Array, right: Array) -> Array:
    return np.full((1, node.size), min(left.min(), right.min()))


_SIGNS: Rules[Array] = {
    Affine: _of_sum,
    Scale: lambda node, signs: np.where(node.factor > 0, signs, _ANY),
    Hinge: _of_hinge,
    Maximum: Maximum.__call__,
    Smooth: _of_smooth,
    Staircase: lambda _, signs: np.minimum(signs, _NONNEGATIVE),
    Forest: lambda node, _: np.full((1, node.size), np.sign(node.values[node.is_leaf].min())),
    Product: _of_product,
    Softmax: lambda node, signs: np.full(signs.shape, _ANY if node.log else _POSITIVE),
}
"""What is known of each entry's sign, whatever the input."""
