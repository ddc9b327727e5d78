"""Bounds an elementwise function on an interval, for all the abstract domains: its range, slopes and relaxations.

A Hinge, such as ReLU, is bounded from its two linear pieces, and a Staircase from the corners of its first and last
jump. A smooth function is bounded from its definition in `frontends.ir.smooth`.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.rounding import TINY, Array, gamma, up
from frontends.ir import Chord, Elementwise, Hinge, Smooth, Staircase
from frontends.ir.smooth import ALLOWANCE

_PIECES = 8  # a curve's distance from a line is bounded on this many equal parts of its range
_SHORTEST_RUN = 1e-3  # a line steeper than 1 / this at a jump would only loosen the bounds before it


class Line(NamedTuple):
    """The line `slope` * t + `offset`, one for each neuron."""

    slope: Array
    offset: Array


def image(node: Elementwise, box: Interval) -> Interval:
    if isinstance(node, Smooth):
        function = node.definition
        with np.errstate(all="ignore"):
            found = box.through(
                function.value,
                function.within(function.turns, box.lower, box.upper),
                ALLOWANCE,
                function.scale,
            )
        # An unbounded range may mean that the function is undefined somewhere, and so it stays unbounded.
        is_known = function.is_nonnegative & (np.isfinite(found.lower) | (function.domain == "all"))
        return Interval(np.where(is_known, found.lower.clip(min=0), found.lower), found.upper)
    if isinstance(node, Staircase) or node.is_relu:
        return box.rearranged(node)

    def piece(slope: Array, part: Interval) -> Interval:
        intercept = node.knot * (1 - slope)
        line = part * Interval.point(slope)
        return line.where(intercept == 0, Interval.point(intercept))  # an intercept comes only with slope 0

    below = piece(node.below, box.rearranged(lambda end: np.minimum(end, node.knot)))
    above = piece(node.above, box.rearranged(lambda end: np.maximum(end, node.knot)))
    return below.where(box.upper <= node.knot, above.where(box.lower >= node.knot, below.join(above)))


def slope_range(node: Elementwise, box: Interval) -> Interval:
    """Bound the secant slope (f(b) - f(a)) / (b - a) of each neuron, over all a and b in the box."""
    if isinstance(node, Smooth):
        function = node.definition
        with np.errstate(all="ignore"):
            found = box.through(
                function.slope,
                function.within(function.slope_turns, box.lower, box.upper),
                ALLOWANCE,
                function.scale,
            )
        rises = function.is_increasing & np.isfinite(found.lower)
        return Interval(np.where(rises, found.lower.clip(min=0), found.lower), found.upper)
    if isinstance(node, Staircase):
        return Interval(np.zeros(box.lower.shape), np.where(node(box.lower) == node(box.upper), 0.0, np.inf))
    first = np.where(box.lower < node.knot, node.below, node.above)
    last = np.where(box.upper > node.knot, node.above, first)
    return Interval(np.minimum(first, last), np.maximum(first, last))


def chord_range(node: Chord, first: Interval, second: Interval) -> Interval:
    """Bound the slope of a function between a point of one box and a point of another.

    A ReLU is convex, so that slope rises with both points. Across the kink it is high / (high - low).
    """
    slopes = slope_range(node.function, first.join(second))
    if not (isinstance(node.function, Hinge) and node.function.is_relu):
        return slopes
    with np.errstate(all="ignore"):
        ends = (np.sort(pair, axis=0) for pair in ((first.lower, second.lower), (first.upper, second.upper)))
        least, most = ((high / (high - low)).clip(0, 1) for low, high in ends)
        is_moderate = np.maximum(first.magnitude, second.magnitude) < 1e300
    across = Interval(np.fmax(least - gamma(4), 0), np.fmin(most + gamma(4), 1))
    # Two lower ends at or below 0 give a least slope of 0, and two upper ends above 0 a greatest slope of 1.
    least = np.where(np.maximum(first.lower, second.lower) > 0, across.lower, 0.0)
    most = np.where(np.minimum(first.upper, second.upper) < 0, across.upper, 1.0)
    return slopes.meet(Interval(least, most)).where(is_moderate, slopes)


def parallel_lines(node: Elementwise, box: Interval) -> tuple[Array, Interval]:
    """Return the zonotope relaxation of an activation f on a box: a slope s, and the range of f(t) - s t.

    The slope is the chord's, which leaves a convex or concave function the narrowest range. It is 0 where the box is
    unbounded.
    """
    bounded = np.isfinite(box.lower) & np.isfinite(box.upper)
    finite, slopes = box.rearranged(lambda end: np.where(bounded, end, 0.0)), slope_range(node, box)
    slope = np.where(bounded, np.clip(_chord(node, finite), slopes.lower, slopes.upper), 0.0)
    whole = image(node, box)
    if isinstance(node, Staircase):  # one jump is best enclosed by level lines, and more by its own trend
        slope = 1.0 * (bounded & (whole.upper - whole.lower > 1))
    gaps = _gaps(node, finite, slope)
    is_level = (slope == 0) | ~np.isfinite(gaps.magnitude)
    return np.where(is_level, 0.0, slope), whole.where(is_level, gaps)


def relu_lines(box: Interval) -> tuple[Line, Line]:
    """Return a lower and an upper line for an unstable ReLU, as in CROWN.

    Any slope from 0 to 1 gives a lower line. This takes 0 or 1, whichever leaves the smaller area.
    """
    low, high = box.lower, box.upper
    # Through (low, 0), any slope of at least high / (high - low) stays above the ReLU.
    slope = np.where(np.isfinite(high - low), high / (high - low) * (1 + gamma(2)) + TINY, 1.0)
    return Line(1.0 * (high > -low), np.zeros(low.shape)), Line(slope, up(slope * -low))


def curve_lines(node: Smooth | Staircase, box: Interval, shares: Array | float = 0.5) -> tuple[Line, Line]:
    """Return a lower and an upper line: of a few candidates, the tightest at `shares` of the way through the box.

    Further leading axes of `shares` give a line for each.
    """
    whole, zero = image(node, box), np.zeros(box.lower.shape)
    if isinstance(node, Smooth):
        candidates = [_chord(node, box), *node.slope(_knots(box))]
    else:  # the edges of the convex hull
        first, last = node.jump_from(whole.lower), node.jump_from(whole.upper - 1)
        candidates = [
            zero + 1,
            *(1 / run.clip(min=_SHORTEST_RUN) for run in (first - box.lower, box.upper - last)),
        ]
    slopes = np.nan_to_num(np.array([zero, *candidates]), posinf=0, neginf=0)
    gaps = _gaps(node, box, slopes)
    gaps.lower[0], gaps.upper[0] = whole.lower, whole.upper
    places = np.asarray(box.lower + shares * (box.upper - box.lower))
    lead = (slice(None), *[None] * (places.ndim - zero.ndim))
    rises = np.nan_to_num(slopes[lead] * places)

    def nearest(offsets: Array, side: int) -> Line:
        heights = side * (rises + offsets[lead])
        best = np.where(np.isnan(heights), np.inf, heights).argmin(axis=0)[None]
        return Line(*(np.take_along_axis(each[lead], best, axis=0)[0] for each in (slopes, offsets)))

    return nearest(gaps.lower, -1), nearest(gaps.upper, 1)


def _chord(node: Elementwise, box: Interval) -> Array:
    return np.asarray(np.nan_to_num((node(box.upper) - node(box.lower)) / (box.upper - box.lower)))


def _knots(box: Interval) -> Array:
    """Return evenly spaced points of each interval, along a new first axis. Both ends are included exactly."""
    shares = np.linspace(0, 1, _PIECES + 1).reshape(-1, *[1] * box.lower.ndim)
    knots: Array = (box.lower + shares * (box.upper - box.lower)).clip(box.lower, box.upper)
    knots[0], knots[-1] = box.lower, box.upper
    return knots


def _gaps(node: Elementwise, box: Interval, slopes: Array) -> Interval:
    """Bound f(t) - slope * t for the activation f, over t in a finite box. `slopes` may have extra leading axes."""
    if isinstance(node, Hinge):  # g is linear between the ends and the knot
        places = map(Interval.point, (box.lower, box.upper, np.clip(node.knot, box.lower, box.upper)))
        return reduce(Interval.join, (image(node, t) - t * Interval.point(slopes) for t in places))
    if isinstance(node, Staircase):
        return _stair_gaps(node, box, slopes)
    knots = _knots(box)
    heights, derivatives = node(knots), slope_range(node, Interval(knots[:-1], knots[1:]))
    lowest, highest = np.full(slopes.shape, np.inf), np.full(slopes.shape, -np.inf)
    for i in range(_PIECES):
        first, last = heights[i] - slopes * knots[i], heights[i + 1] - slopes * knots[i + 1]
        # By the mean value theorem, g falls by at most `fall` and rises by at most `rise` along the piece.
        width = knots[i + 1] - knots[i]
        fall = np.maximum(slopes - derivatives.lower[i], 0) * width
        rise = np.maximum(derivatives.upper[i] - slopes, 0) * width
        lowest = np.minimum(lowest, np.maximum(first - fall, last - rise))
        highest = np.maximum(highest, np.minimum(first + rise, last + fall))
    tallest, steepest = np.abs(heights).max(axis=0), derivatives.magnitude.max(axis=0)
    size = tallest + (3 * np.abs(slopes) + 2 * steepest) * box.magnitude
    error = ALLOWANCE * (node.definition.scale + tallest) + gamma(8) * size + TINY
    return Interval.outward(lowest - error, highest + error)


def _stair_gaps(node: Staircase, box: Interval, slopes: Array) -> Interval:
    """The jumps lie on one line, so the graph's convex hull is that of its ends and of its first and last jump."""
    low, high = node(box.lower), node(box.upper)
    rise = np.minimum(high - low, 1)
    first, last = (np.clip(node.jump_from(height), box.lower, box.upper) for height in (low, high - 1))
    corners = [(box.lower, low), (first, low), (first, low + rise), (last, high - rise), (last, high)]
    gaps = np.array([height - slopes * place for place, height in [*corners, (box.upper, high)]])
    error = gamma(4) * (np.abs(slopes) * box.magnitude + np.maximum(-low, high)) + TINY
    return Interval.outward(gaps.min(axis=0) - error, gaps.max(axis=0) + error)
