"""Propagates two zonotopes through a graph, which bounds f(x') - f(x) without bounding f(x) and f(x') separately.

`value` contains all that a node computes in a box. `difference` contains its derivative along x' - x anywhere in the
box. The node's change from x to x' is the average of that derivative along the segment, and a zonotope is convex, so
`difference` contains that change too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self, get_args

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from domains.zonotope import Zonotope
from frontends.ir import (
    Affine,
    Elementwise,
    Forest,
    Gather,
    Graph,
    Maximum,
    Node,
    Product,
    Rounding,
    Scale,
    Smooth,
    Softmax,
)
from frontends.stopping import checkpoint
from verifier.engine.elementwise import image, parallel_lines, slope_range
from verifier.engine.forests import jumps, reached
from verifier.engine.ibp import VALUES, factor_range, probabilities, product_range


class Twin(NamedTuple):
    """Zonotopes for a node's value on a batch of boxes, and for its difference between two points of a box."""

    value: Zonotope
    difference: Zonotope


_Found = tuple[Twin, *tuple[Array, ...]]
"""A nonlinear node's zonotopes, and for each of its arguments a mask of the entries in which it is not linear."""

Observer = Callable[[Node, Zonotope, Array], None]
"""A callback that gets each nonlinear node, one of its arguments, and a mask of the entries where it is not linear."""


def propagate(
    graph: Graph,
    start: Twin,
    observe: Observer = lambda *_: None,
    narrow: Callable[[Node, Twin, int], Twin] | None = None,
    rounding: Callable[..., Twin] | None = None,
) -> Twin:
    """Propagate two zonotopes through the graph: one for the values on a box, and one for f(x') - f(x) within it.

    `narrow` may tighten each argument of a nonlinear node, given with its position, by bounds known from elsewhere.
    `rounding` replaces the rule for `Rounding` nodes.
    """
    with np.errstate(all="ignore"):
        return graph.forward(start, rules_of(observe, narrow) | {Rounding: rounding or rounded})


def rules_of(
    observe: Observer, narrow: Callable[[Node, Twin, int], Twin] | None = None
) -> dict[type, Callable[..., Twin]]:
    def observed(rule: Callable[..., _Found]) -> Callable[..., Twin]:
        def apply(node: Node, *sources: Twin) -> Twin:
            arguments = [narrow(node, each, place) if narrow else each for place, each in enumerate(sources)]
            result, *nonlinear = rule(node, *arguments)
            for argument, mask in zip(arguments, nonlinear, strict=True):
                observe(node, argument.value, mask)
            return result

        return apply

    return {kind: observed(rule) for kind, rule in _NONLINEAR.items()} | {Affine: _affine, Scale: _scale}


def motionless(inputs: Zonotope) -> Zonotope:
    """Return a zonotope of differences that is 0, for a propagation that needs only the values."""
    return Zonotope.of_box(Interval.point(np.zeros(inputs.centre.shape)), 0)


def influence_of(argument: Zonotope, nonlinear: Array, inputs: int) -> Array:
    """Share each nonlinear entry of an argument among the inputs, by how much each widens it. Sum for each input."""
    spans = np.abs(argument.generators[:, :inputs]) * nonlinear[:, None]
    return np.asarray(np.nan_to_num(spans / spans.sum(axis=1, keepdims=True)).sum(axis=2))


def _affine(node: Affine, *sources: Twin) -> Twin:
    def total(terms: tuple[Zonotope, ...]) -> Zonotope:
        return reduce(Zonotope.__add__, map(Zonotope.image, terms, node.operators))

    values, differences = zip(*sources, strict=True)
    return Twin(total(values).shifted(node.bias), total(differences))


def _scale(node: Scale, source: Twin) -> Twin:
    factor = factor_range(node)
    return Twin(source.value.scaled(factor), source.difference.scaled(factor))


def rounded(node: Rounding, source: Twin, *operands: Twin, by_errors: bool = False) -> Twin:
    """Rounding jumps, so it has no bound on its slope. With `by_errors`, the derivative is along the errors instead."""
    radius = node.radius(*(each.value.bounds.magnitude for each in operands))
    one, jump = np.ones(radius.shape), radius if by_errors else np.full(radius.shape, np.inf)
    value = source.value.linearised(one, Interval(-radius, radius))
    return Twin(value, source.difference.linearised(one, Interval(-jump, jump)))


def _activation(node: Elementwise, source: Twin) -> tuple[Twin, Array]:
    box = source.value.bounds
    slopes, lines = slope_range(node, box), parallel_lines(node, box)
    checkpoint()
    value = source.value.linearised(*lines).meet(image(node, box))
    change = source.difference.scaled(slopes)
    if isinstance(node, Smooth) and node.is_guard:
        # A value that may be undefined has no bounded change, even if its argument is constant.
        reach = np.where(np.isfinite(box.magnitude), 0.0, np.inf)
        change = change.linearised(np.ones(reach.shape), Interval(-reach, reach))
    return Twin(value, change), slopes.lower < slopes.upper


@dataclass(frozen=True, eq=False)
class _Times:
    """The linear map that a product is of one factor, while the other is `fixed`, at one value for each box."""

    node: Product
    fixed: Array
    is_left: bool

    @property
    def fan_in(self) -> int:
        return self.node.inner

    @property
    def absolute(self) -> Self:
        return self.map(np.abs)

    def map(self, change: Callable[[Array], Array]) -> Self:
        return replace(self, fixed=change(self.fixed))

    def __call__(self, batch: Array) -> Array:
        return self.node(self.fixed, batch) if self.is_left else self.node(batch, self.fixed)


def _product(node: Product, left: Twin, right: Twin) -> _Found:
    """Linearise about the centres p and q of the factors' ranges: a b = a q + p b - p q + (a - p) (b - q)."""
    a, b, da, db = left.value.bounds, right.value.bounds, left.difference.bounds, right.difference.bounds
    (p, a_reach), (q, b_reach) = a.centred(), b.centred()
    off_a, off_b, one = Interval(-a_reach, a_reach), Interval(-b_reach, b_reach), np.ones((len(a), node.size))

    def linear(first: Zonotope, second: Zonotope, rest: Interval) -> Zonotope:
        checkpoint()
        total = first.image(_Times(node, q, is_left=False)) + second.image(_Times(node, p, is_left=True))
        return total.linearised(one, rest)

    rest = product_range(node, off_a, off_b) - product_range(node, Interval.point(p), Interval.point(q))
    value = linear(left.value, right.value, rest).meet(product_range(node, a, b))
    stray = (product_range(node, da, off_b) + product_range(node, off_a, db)).magnitude
    change = linear(left.difference, right.difference, Interval(-stray, stray))
    change = change.meet(product_range(node, da, b) + product_range(node, a, db))
    return Twin(value, change), a.lower < a.upper, b.lower < b.upper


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


def _forest(node: Forest, source: Twin) -> tuple[Twin, Array]:
    box = source.value.bounds
    values, forks, _ = reached(node, box)
    forked = np.zeros(box.lower.shape, bool)
    forked[forks.box, forks.feature] = True
    first = np.zeros(values.lower.shape, int)

    def anywhere_in(bounds: Interval, like: Zonotope) -> Zonotope:
        return like.take(first).linearised(np.zeros(first.shape), bounds)

    change = anywhere_in(jumps(node, box, source.difference.bounds), source.difference)
    return Twin(anywhere_in(values, source.value), change), forked


def _softmax(node: Softmax, source: Twin) -> tuple[Twin, Array]:
    """Propagate zonotopes through y = softmax(x). Along a direction t, the derivative of log y[i] is t[i] - y . t."""
    box = source.value.bounds
    shares, centre = probabilities(node.width, box), box.centred()[0].clip(box.lower, box.upper)
    # By the mean value theorem, the value is that at the centre plus the derivative along the way from there.
    away = _softmax_change(node, shares, source.value.shifted(-centre))
    value = away.linearised(np.ones(centre.shape), VALUES[Softmax](node, Interval.point(centre)))
    change = _softmax_change(node, shares, source.difference)
    return Twin(value.meet(VALUES[Softmax](node, box)), change), np.ones(centre.shape, dtype=bool)


def _softmax_change(node: Softmax, shares: Interval, step: Zonotope) -> Zonotope:
    """Enclose a softmax's derivative along `step`, wherever its probabilities are within `shares`."""
    entries = np.arange(node.size)
    total, spread = Gather.of(entries.reshape(-1, node.width)), Gather.of(entries // node.width)
    change = step + -step.scaled(shares).image(total).image(spread)
    # The same, as (1 - y[i]) times t[i] less an average of the other t: better where y is not pinned down.
    groups = step.bounds.rearranged(lambda end: end.reshape(len(end), -1, node.width))
    anywhere = Interval(groups.lower.min(axis=2), groups.upper.max(axis=2))[:, entries // node.width]
    rest = Interval.point(np.ones(1)) - shares
    if node.log:
        return change.meet((step.bounds - anywhere) * rest)
    variance = (shares * rest).meet(Interval(np.zeros(1), np.full(1, 0.25)))
    return change.scaled(shares).meet((step.bounds - anywhere) * variance)


_NONLINEAR: dict[type, Callable[..., _Found]] = {
    **dict.fromkeys(get_args(Elementwise), _activation),
    Product: _product,
    Maximum: _maximum,
    Forest: _forest,
    Softmax: _softmax,
}
