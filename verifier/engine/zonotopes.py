"""Propagates two zonotopes through a graph, which bounds f(x') - f(x) without bounding f(x) and f(x') separately.

`value` contains all that a node computes in a box. `difference` contains its derivative along x' - x anywhere in the
box. The node's change from x to x' is the average of that derivative along the segment, and a zonotope is convex, so
`difference` contains that change too.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from domains.zonotope import Zonotope
from frontends.ir import Affine, Gather, Graph, Hinge, Maximum, Node, Scale, Smooth, Softmax
from frontends.stopping import checkpoint
from verifier.engine.elementwise import image, parallel_lines, slope_range
from verifier.engine.ibp import VALUES, factor_range, probabilities


class Twin(NamedTuple):
    """Zonotopes for a node's value on a batch of boxes, and for its difference between two points of a box."""

    value: Zonotope
    difference: Zonotope


Observer = Callable[[Node, Zonotope, Array], None]
"""A callback that gets each nonlinear node, its argument, and a mask of the entries where it is not linear."""


def propagate(
    graph: Graph,
    start: Twin,
    observe: Observer = lambda *_: None,
    narrow: Callable[[Node, Twin], Twin] = lambda _, argument: argument,
) -> Twin:
    """Propagate two zonotopes through the graph: one for the values on a box, and one for f(x') - f(x) within it.

    `narrow` may tighten the argument of each nonlinear node with bounds known from elsewhere.
    """

    def observed(rule: Callable[..., tuple[Twin, Array]]) -> Callable[..., Twin]:
        def apply(node: Node, source: Twin) -> Twin:
            source = narrow(node, source)
            result, nonlinear = rule(node, source)
            observe(node, source.value, nonlinear)
            return result

        return apply

    rules = {kind: observed(rule) for kind, rule in _NONLINEAR.items()}
    rules[Affine], rules[Scale] = _affine, _scale
    with np.errstate(all="ignore"):
        return graph.forward(start, rules)


def _affine(node: Affine, *sources: Twin) -> Twin:
    def total(terms: tuple[Zonotope, ...]) -> Zonotope:
        return reduce(Zonotope.__add__, map(Zonotope.image, terms, node.operators))

    values, differences = zip(*sources, strict=True)
    return Twin(total(values).shifted(node.bias), total(differences))


def _scale(node: Scale, source: Twin) -> Twin:
    factor = factor_range(node)
    return Twin(source.value.scaled(factor), source.difference.scaled(factor))


def _activation(node: Hinge | Smooth, source: Twin) -> tuple[Twin, Array]:
    box = source.value.bounds
    slopes, lines = slope_range(node, box), parallel_lines(node, box)
    checkpoint()
    value = source.value.linearised(*lines).meet(image(node, box))
    return Twin(value, source.difference.scaled(slopes)), slopes.lower < slopes.upper


def _maximum(node: Maximum, source: Twin) -> tuple[Twin, Array]:
    """Propagate zonotopes through a max layer. Also return a mask of the entries that can beat their *favourite*.

    A group's favourite is its entry with the highest lower bound. The maximum is that entry plus the most by which
    another exceeds it. Its change between two points is bounded by the changes of the entries that can be largest.
    """
    value, difference = source
    entries = value.bounds[:, node.groups]
    rows = np.arange(len(entries))[:, None]
    favourite = node.groups[np.arange(node.size), entries.lower.argmax(axis=2)]
    best_value, best_step = value.take(favourite), difference.take(favourite)
    zero = np.zeros(favourite.shape)
    excess, stray, reach = zero, Interval.point(zero), best_step.bounds
    contested = np.zeros(value.centre.shape, dtype=bool)
    for column in node.groups.T:
        checkpoint()
        rival = np.broadcast_to(column, favourite.shape)
        margin = (value.take(rival) + -best_value).bounds.upper
        # A rival that can at most tie changes neither the maximum nor, therefore, its difference.
        can_win = (margin > 0) & (rival != favourite)
        step = difference.take(rival)
        excess = np.where(can_win, np.maximum(excess, margin), excess)
        stray = stray.join((step + -best_step).bounds).where(can_win, stray)
        reach = reach.join(step.bounds).where(can_win, reach)
        contested[rows, rival] |= can_win
    one = np.ones(favourite.shape)
    largest = best_value.linearised(one, Interval(zero, excess)).meet(value.bounds.rearranged(node))
    return Twin(largest, best_step.linearised(one, stray).meet(reach)), contested


def _softmax(node: Softmax, source: Twin) -> tuple[Twin, Array]:
    """Propagate zonotopes through y = softmax(x). Along a direction t, the derivative of log y[i] is t[i] - y . t."""
    box, step = source.value.bounds, source.difference
    shares = probabilities(node.width, box)
    entries = np.arange(node.size)
    total, spread = Gather.of(entries.reshape(-1, node.width)), Gather.of(entries // node.width)
    change = step + -step.scaled(shares).image(total).image(spread)
    # The same, as (1 - y[i]) times t[i] less an average of the other t: better where y is not pinned down.
    groups = step.bounds.rearranged(lambda end: end.reshape(len(end), -1, node.width))
    anywhere = Interval(groups.lower.min(axis=2), groups.upper.max(axis=2))[:, entries // node.width]
    rest = Interval.point(np.ones(1)) - shares
    if node.log:
        change = change.meet((step.bounds - anywhere) * rest)
    else:
        variance = (shares * rest).meet(Interval(np.zeros(1), np.full(1, 0.25)))
        change = change.scaled(shares).meet((step.bounds - anywhere) * variance)
    value = source.value.linearised(np.zeros(shares.lower.shape), VALUES[Softmax](node, box))
    return Twin(value, change), np.ones(shares.lower.shape, dtype=bool)


_NONLINEAR: dict[type, Callable[..., tuple[Twin, Array]]] = {
    Hinge: _activation,
    Smooth: _activation,
    Maximum: _maximum,
    Softmax: _softmax,
}
