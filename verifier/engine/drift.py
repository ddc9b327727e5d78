"""Bounds how far a runtime's results can be from the real function's, on a graph with `Rounding` nodes."""

from functools import partial

import numpy as np

from domains.distinct import distinct_rows
from domains.interval import Interval
from domains.rounding import Array
from domains.zonotope import Zonotope
from frontends.ir import Graph
from verifier.costs import priced
from verifier.engine.crown.bounds import Crown
from verifier.engine.crown.inputs import Boxes
from verifier.engine.zonotopes import Twin, propagate, rounded

_POINTS_AT_ONCE = 1 << 21  # divided by the entries of the graph, all of whose ranges CROWN keeps


def drift(graph: Graph, boxes: Interval, cap: int) -> Array:
    """Bound |computed - real| for each output, in every execution on each box, with up to `cap` noise symbols.

    Scale all of an execution's errors by t from 0 to 1. The values stay within their zonotopes, and the derivative
    with respect to t is one that each `Rounding` adds its error to. The outputs move by the average of that derivative.
    """
    still = Zonotope.of_box(Interval.point(np.zeros(boxes.lower.shape)), 0)
    still.symbols.cap = cap
    start = Twin(Zonotope.of_box(boxes, cap), still)
    return propagate(graph, start, rounding=partial(rounded, by_errors=True)).difference.bounds.magnitude


def executions(graph: Graph, points: Array) -> Interval:
    """Bound the outputs of every execution at each point. Pass the graph through `with_relus` first.

    Intervals add up the errors' magnitudes layer by layer. CROWN weighs each by its effect on the outputs instead.
    """
    first, places = distinct_rows(points)  # around data, the same point comes many times
    found, size = [], 1 + _POINTS_AT_ONCE // (graph.input_size + graph.entries)
    for start in range(0, len(first), size):
        crown = Crown(graph, Boxes(Interval.point(points[first[start : start + size]])))
        sum(crown.build(outputs=True))
        found.append(crown.ranges[-1])
    bounds = Interval(np.concatenate([f.lower for f in found]), np.concatenate([f.upper for f in found]))
    return bounds[places.ravel()]


def executions_seconds(graph: Graph) -> float:
    """Estimate the cost of `executions` at one point."""
    return (12 + 2 * graph.output_size) * priced(multiply_adds=graph.operations, entries=8 * graph.entries)
