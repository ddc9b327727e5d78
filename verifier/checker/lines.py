"""Lines below and above each neuron, and planes around each product. A line that is NaN proves nothing."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from frontends.ir import Array, Hinge, Product, Smooth, Staircase
from frontends.ir.smooth import ALLOWANCE
from verifier.checker import points
from verifier.checker.points import Ends, Near
from verifier.checker.rounding import TINY, gamma

Forms = Any
"""Linear forms, one in each row of a NumPy array or of a SciPy sparse array."""


class Lines(NamedTuple):
    """Linear bounds low_slope t + low <= neuron(t) <= high_slope t + high. Each field has shape (box, neuron)."""

    low_slope: Array
    low: Array
    high_slope: Array
    high: Array

    def substituted(self, forms: Forms) -> tuple[list[Forms], Array]:
        """Bounds forms of the neurons from above by forms of their arguments, plus constants, ignoring rounding.

        A neuron is within half the lines' distance d of their mean m, so w times it is at most w m + |w| d.
        """
        (low_slope, low, high_slope, high), sizes = (part / 2 for part in self), abs(forms)
        slopes = forms * (high_slope + low_slope) + sizes * (high_slope - low_slope)
        return [slopes], forms @ (high + low) + sizes @ (high - low)


class Planes(NamedTuple):
    """McCormick's planes around a product, whose factors are p + s and q + t with |s| <= r and |t| <= u."""

    node: Product
    left: Near
    right: Near

    def substituted(self, forms: Forms, tilts: Array | None = None) -> tuple[list[Forms], Array]:
        """As `Lines.substituted`. The product is p q + s q + p t + s t, and only its last term is not linear.

        Both (r - s) (u + t) and (r + s) (u - t) are at least 0. So for any *tilt* m from -1 to 1, s t is at most
        r u + m (r t - u s). Where the weight is negative, -s takes the place of s.
        """
        node, (p, r), (q, u), weights = self.node, self.left, self.right, dense(forms)
        left, right, sizes = node.to_left(weights, q), node.to_right(weights, p), np.abs(weights)
        if tilts is not None:
            left, right = left - node.to_left(weights * tilts, u), right + node.to_right(sizes * tilts, r)
        at_centre = np.vecdot(weights, node(p, q)) + np.vecdot(sizes, node(r, u))
        return [left, right], at_centre - np.vecdot(left, p) - np.vecdot(right, q)


def dense(forms: Forms) -> Array:
    return np.asarray(forms.toarray() if sparse.issparse(forms) else forms)


def hinge_slopes(node: Hinge, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Returns the slope of a ReLU-like neuron at the lower and at the upper end of each range."""
    return np.where(lower < node.knot, node.below, node.above), np.where(
        upper > node.knot, node.above, node.below
    )


def hinge_lines(node: Hinge, lower: Array, upper: Array, share: float | None = None) -> Lines:
    """Returns the chord, and a line through the knot whose slope is this `share` of the way from left to right."""
    unstable = (lower < node.knot) & (upper > node.knot) & (node.below != node.above)
    left, right = hinge_slopes(node, lower, upper)
    # Any two slopes are sound, since the intercepts are computed at both ends and at the knot.
    corners = np.array([lower, node.knot.clip(lower, upper), upper])
    heights = node(corners)
    chord = np.where(unstable, np.nan_to_num((heights[2] - heights[0]) / (upper - lower)), left)
    side = np.where(upper - node.knot > node.knot - lower, right, left)
    side = side if share is None else left + share * (right - left)
    low_slope, high_slope = np.where(right >= left, (side, chord), (chord, side))
    margin = gamma(0) * (np.abs(heights) + np.maximum(np.abs(left), np.abs(right)) * np.abs(corners)) + TINY
    low = (heights - low_slope * corners - margin).min(axis=0)
    high = (heights - high_slope * corners + margin).max(axis=0)
    return Lines(low_slope, low, high_slope, high)


def curve_lines(
    node: Smooth | Staircase, argument: Ends, result: Ends, share: float = 0.5, pieces: int = 16
) -> Lines:
    """Tries several slopes, and keeps the lines that are nearest at this `share` of the way along the range."""
    lower, upper = argument
    if isinstance(node, Staircase):
        tried = _stair_lines(node, lower, upper, np.ceil(result[0]), np.floor(result[1]))
    else:
        tried = _smooth_lines(node, np.linspace(lower, upper, pieces + 1).clip(lower, upper))
    flat = np.zeros(lower.shape), *result
    slopes, low, high = (np.concatenate([one[None], more]) for one, more in zip(flat, tried, strict=True))
    along = slopes * (lower + share * (upper - lower))
    below = np.fmax(along + low, -np.inf).argmax(axis=0)[None]
    over = np.fmin(along + high, np.inf).argmin(axis=0)[None]
    chosen = (slopes, below), (low, below), (slopes, over), (high, over)
    return Lines(*(np.take_along_axis(part, best, axis=0)[0] for part, best in chosen))


def _smooth_lines(node: Smooth, knots: Array) -> tuple[Array, Array, Array]:
    """Returns the slopes of the chord and of some tangents, and for each, bounds on g(t) = neuron(t) - slope t.

    Between two knots, the mean value theorem limits how far g can fall from the first and rise to the second. If the
    neuron is undefined anywhere in the range, a height or a derivative is not finite, and then neither are the bounds.
    """
    heights, widths = node(knots), np.diff(knots, axis=0)
    chord = (heights[-1] - heights[0]) / (knots[-1] - knots[0])
    slopes = np.nan_to_num(np.array([chord, *node.slope(knots)]), posinf=0, neginf=0)
    least, most = points.slope_range(node, knots[:-1], knots[1:])
    low, high = np.full(slopes.shape, np.inf), np.full(slopes.shape, -np.inf)
    for i, width in enumerate(widths):
        first, last = heights[i] - slopes * knots[i], heights[i + 1] - slopes * knots[i + 1]
        # However steep the neuron is, the spare margin of its slopes covers their share of the rounding here.
        fall, rise = (slopes - least[i]).clip(min=0) * width, (most[i] - slopes).clip(min=0) * width
        low = np.minimum(low, np.maximum(first - fall, last - rise))
        high = np.maximum(high, np.minimum(first + rise, last + fall))
    sizes = node.definition.scale + np.abs(heights).max(axis=0) + np.abs(slopes) * np.abs(knots).max(axis=0)
    margin = 2 * ALLOWANCE * sizes
    return slopes, low - margin, high + margin


def _stair_lines(
    node: Staircase, lower: Array, upper: Array, bottom: Array, top: Array
) -> tuple[Array, Array, Array]:
    """As `_smooth_lines`, for the stairs whose heights are from `bottom` to `top`.

    With a slope of at least 0, g is least at the right end of a stair, and greatest at the left end of one. The jumps
    are evenly spaced, so only the first and the last matter.
    """
    first, last = node.jump_from(bottom), node.jump_from(top - 1)
    steep = 1 / np.array([np.ones(lower.shape), upper - last, first - lower]).clip(min=2.0**-20)
    slopes = np.where(bottom < top, steep, 0.0)
    low = np.minimum.reduce([bottom - slopes * first, top - 1 - slopes * last, top - slopes * upper])
    high = np.maximum.reduce([bottom - slopes * lower, bottom + 1 - slopes * first, top - slopes * last])
    margin = gamma(0) * (1 + np.abs(bottom) + np.abs(top) + slopes * (1 + np.maximum(-lower, upper)))
    return slopes, low - margin, high + margin
