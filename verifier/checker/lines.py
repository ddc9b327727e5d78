"""A line below and a line above each activation, on the range of its argument. A line that is NaN proves nothing."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from frontends.ir import Array, Hinge, Smooth, Softmax
from frontends.ir.smooth import ALLOWANCE
from verifier.checker import points
from verifier.checker.rounding import TINY, gamma

Forms = Any
"""Linear forms, one in each row of a NumPy array or of a SciPy sparse array."""

_PIECES = 16


class Lines(NamedTuple):
    """Linear bounds low_slope t + low <= neuron(t) <= high_slope t + high. Each field has shape (box, neuron)."""

    low_slope: Array
    low: Array
    high_slope: Array
    high: Array


def dense(forms: Forms) -> Array:
    return np.asarray(forms.toarray() if sparse.issparse(forms) else forms)


def hinge_slopes(node: Hinge, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Returns the slope of a ReLU-like neuron at the lower and at the upper end of each range."""
    return np.where(lower < node.knot, node.below, node.above), np.where(
        upper > node.knot, node.above, node.below
    )


def hinge_lines(node: Hinge, lower: Array, upper: Array) -> Lines:
    unstable = (lower < node.knot) & (upper > node.knot) & (node.below != node.above)
    left, right = hinge_slopes(node, lower, upper)
    # Any two slopes are sound, since the intercepts are computed at both ends and at the knot.
    corners = np.array([lower, node.knot.clip(lower, upper), upper])
    heights = node(corners)
    chord = np.where(unstable, np.nan_to_num((heights[2] - heights[0]) / (upper - lower)), left)
    side = np.where(upper - node.knot > node.knot - lower, right, left)
    low_slope, high_slope = np.where(right >= left, (side, chord), (chord, side))
    margin = gamma(0) * (np.abs(heights) + np.maximum(np.abs(left), np.abs(right)) * np.abs(corners)) + TINY
    low = (heights - low_slope * corners - margin).min(axis=0)
    high = (heights - high_slope * corners + margin).max(axis=0)
    return Lines(low_slope, low, high_slope, high)


def curve_lines(node: Smooth, lower: Array, upper: Array) -> Lines:
    """Tries the chord's slope and several tangents', and keeps the lines that are nearest at the midpoint."""
    knots = np.linspace(lower, upper, _PIECES + 1).clip(lower, upper)
    chord = (node(upper) - node(lower)) / (upper - lower)
    slopes = np.nan_to_num(np.array([0 * chord, chord, *node.slope(knots)]), posinf=0, neginf=0)
    low, high = curve_gaps(node, knots, slopes)
    at_middle = slopes * knots[_PIECES // 2]
    below, over = (at_middle + low).argmax(axis=0)[None], (at_middle + high).argmin(axis=0)[None]
    chosen = (slopes, below), (low, below), (slopes, over), (high, over)
    return Lines(*(np.take_along_axis(part, best, axis=0)[0] for part, best in chosen))


def curve_gaps(node: Smooth, knots: Array, slopes: Array) -> tuple[Array, Array]:
    """Bounds g(t) = neuron(t) - slope t between the first and the last of the sorted `knots`, for each of `slopes`.

    Between two knots, the mean value theorem limits how far g can fall from the first and rise to the second.
    """
    heights, widths = node(knots), np.diff(knots, axis=0)
    derivatives = points.slope_range(node, knots[:-1], knots[1:])
    low, high = np.full(slopes.shape, np.inf), np.full(slopes.shape, -np.inf)
    for i, width in enumerate(widths):
        first, last = heights[i] - slopes * knots[i], heights[i + 1] - slopes * knots[i + 1]
        fall = (slopes - derivatives.lower[i]).clip(min=0) * width
        rise = (derivatives.upper[i] - slopes).clip(min=0) * width
        low = np.minimum(low, np.maximum(first - fall, last - rise))
        high = np.maximum(high, np.minimum(first + rise, last + fall))
    margin = (
        2 * ALLOWANCE * (1 + np.abs(heights).max(axis=0) + (2 + np.abs(slopes)) * np.abs(knots).max(axis=0))
    )
    return low - margin, high + margin


def softmax_range(node: Softmax, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Bounds each output: it is least where its own argument is least, and all the others are greatest."""

    def logarithm(own: Array, others: Array, side: int) -> Array:
        own, others = own.reshape(-1, node.width, 1), others.reshape(-1, 1, node.width)
        gaps = np.where(np.eye(node.width, dtype=bool), 0.0, others - own)
        value = -np.logaddexp.reduce(gaps, axis=2).reshape(lower.shape)
        return np.asarray(value + side * ALLOWANCE * node.width * (1 + np.abs(value)))

    low, high = logarithm(lower, upper, -1), logarithm(upper, lower, 1)
    return (low, high) if node.log else (np.exp(low) - TINY, np.exp(high) + TINY)
