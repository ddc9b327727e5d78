"""Bounds a network's slope along one direction, with exact signs.

Zonotopes bound a slope well, but their allowance for rounding takes a bound of exactly 0 below it, and a network with
non-negative weights has that bound wherever a ReLU may be off. So beside them run two masks, of the entries that may
rise and that may fall. Each of the two analyses sharpens the other.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, get_args

import numpy as np

from domains.interval import Interval
from domains.zonotope import Zonotope
from frontends.ir import (
    Affine,
    Array,
    Elementwise,
    Forest,
    Graph,
    Maximum,
    Node,
    Product,
    Scale,
    Smooth,
    Softmax,
)
from verifier.engine.elementwise import slope_range
from verifier.engine.forests import jumps
from verifier.engine.zonotopes import Observer, Twin, rules_of


class _Signed(NamedTuple):
    twin: Twin
    rises: Array
    falls: Array

    @property
    def slopes(self) -> Interval:
        found = self.twin.difference.bounds
        return Interval(
            np.where(self.falls, found.lower, found.lower.clip(min=0)),
            np.where(self.rises, found.upper, found.upper.clip(max=0)),
        )


def slopes_along(
    graph: Graph, boxes: Interval, directions: Array, cap: int, observe: Observer = lambda *_: None
) -> Interval:
    """Enclose the outputs' rate of change along `directions[i]`, anywhere in box i. A jump counts as infinite.

    `cap` limits the noise symbols of the zonotopes.
    """
    plain = rules_of(observe)

    def rule(node: Node, *sources: _Signed) -> _Signed:
        twin = plain[type(node)](node, *(source.twin for source in sources))
        rises, falls = _SIGNS[type(node)](node, *sources)
        found = twin.difference.bounds
        if isinstance(node, Smooth) and node.is_guard:  # a value that may be undefined has no sign
            undefined = ~np.isfinite(sources[0].twin.value.bounds.magnitude)
            rises, falls = rises | undefined, falls | undefined
        signed = _Signed(twin, rises & ~(found.upper <= 0), falls & ~(found.lower >= 0))
        return signed._replace(twin=Twin(twin.value, twin.difference.meet(signed.slopes)))

    steps = Zonotope.of_box(Interval.point(directions), 0)
    steps.symbols.cap = cap
    start = _Signed(Twin(Zonotope.of_box(boxes, cap), steps), directions > 0, directions < 0)
    with np.errstate(all="ignore"):
        return graph.forward(start, dict.fromkeys(_SIGNS, rule)).slopes


Signs = tuple[Array, Array]


def _times(
    factor: Interval, source: _Signed, apply: Callable[[Array, Array], Array] = np.logical_and
) -> Signs:
    above, below = ~(factor.upper <= 0), ~(factor.lower >= 0)
    rises, falls = source.rises, source.falls
    return apply(above, rises) | apply(below, falls), apply(above, falls) | apply(below, rises)


def _either(first: Signs, second: Signs) -> Signs:
    return first[0] | second[0], first[1] | second[1]


def _affine(node: Affine, *sources: _Signed) -> Signs:
    found = []
    for operator, source in zip(node.operators, sources, strict=True):
        above, below = (operator.map(lambda w, s=sign: (s * w > 0).astype(float)) for sign in (1, -1))  # type: ignore[misc]
        rises, falls = source.rises.astype(float), source.falls.astype(float)
        found.append((above(rises) + below(falls) > 0, above(falls) + below(rises) > 0))
    return reduce(_either, found)


def _product(node: Product, left: _Signed, right: _Signed) -> Signs:
    return _either(
        _times(left.twin.value.bounds, right, lambda a, b: node(1.0 * a, 1.0 * b) > 0),
        _times(right.twin.value.bounds, left, lambda b, a: node(1.0 * a, 1.0 * b) > 0),
    )


def _forest(node: Forest, source: _Signed) -> Signs:
    rates = jumps(node, source.twin.value.bounds, source.slopes)
    return rates.upper > 0, rates.lower < 0


def _softmax(node: Softmax, source: _Signed) -> Signs:
    """An output rises only if its own argument gains on another of its group."""
    step, places, found = source.twin.difference, np.arange(node.size), []
    for shift in range(1, node.width):
        others = places - places % node.width + (places + shift) % node.width
        lead = (step + -step.take(np.broadcast_to(others, source.rises.shape))).bounds
        gains, loses = source.rises | source.falls[:, others], source.falls | source.rises[:, others]
        found.append((gains & ~(lead.upper <= 0), loses & ~(lead.lower >= 0)))
    never = np.zeros(source.rises.shape, bool)
    return reduce(_either, found, (never, never))


def _activation(node: Elementwise, source: _Signed) -> Signs:
    return _times(slope_range(node, source.twin.value.bounds), source)


_SIGNS: dict[type, Callable[..., Signs]] = {
    **dict.fromkeys(get_args(Elementwise), _activation),
    Affine: _affine,
    Scale: lambda node, source: _times(Interval.point(node.factor), source),
    Maximum: lambda node, source: (node(source.rises), node(source.falls)),
    Product: _product,
    Forest: _forest,
    Softmax: _softmax,
}
