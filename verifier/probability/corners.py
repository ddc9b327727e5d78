"""Bounds the probability of a polyhedron of inputs, by finding the least probable half-space that contains it."""

import numpy as np

from domains.norms import length
from domains.rounding import TINY, Array, down, gamma, padded
from verifier.probability.distributions.tails import HalfSpace, Tails

_HUGE = 1e150  # a row that has overflowed, or nearly, is left out, which only adds points


def around_corner(tails: Tails, normals: Array, offsets: Array, radius: Array) -> HalfSpace | None:
    """Returns a half-space that contains the midpoint of every close pair (x, x') whose segment meets a polyhedron.

    With c = `tails.centre`, the polyhedron is {y: normals (y - c) >= offsets, |y - c| <= radius}. Any non-negative
    combination of its rows is a half-space around it. Returns None if none is found that excludes c.
    """
    white = tails.whitened(normals)
    usable = (np.abs(white) < _HUGE).all(axis=1) & (np.abs(offsets) < _HUGE)
    normals, offsets = normals[usable], offsets[usable]
    if not (offsets > 0).any():
        return None
    weights = _farthest(white[usable], offsets)
    error = gamma(len(weights)) * padded(
        weights @ (np.abs(normals) @ radius + np.abs(offsets)), len(radius) + len(weights)
    )
    offset = float(down(weights @ offsets - error - TINY * (1 + radius.sum())))
    return tails.met_by_segments(weights @ normals, offset)


def _farthest(normals: Array, offsets: Array) -> Array:
    """Returns weights >= 0 that combine the rows of normals y >= offsets into the half-space farthest from 0.

    They are the Lagrange multipliers of the polyhedron's point nearest to 0, found by Lawson and Hanson's
    least-distance programming. If the polyhedron is empty, they combine the rows into 0 >= 1.
    """
    rows = np.column_stack([normals, offsets])
    sizes = length(rows, "2") + TINY
    weights: Array = _nonnegative_fit((rows / sizes[:, None]).T) / sizes
    # Scaled so that a row that stands alone keeps its normal to the last bit.
    return weights / (weights.max() or 1.0)


def _nonnegative_fit(columns: Array) -> Array:
    """Returns the w >= 0 that minimises |columns @ w - (0, ..., 0, 1)|, by active sets. Columns must have norm 1."""
    target = np.eye(1, len(columns), len(columns) - 1)[0]
    weights = np.zeros(columns.shape[1])
    for _ in range(2 * len(weights)):
        gains = np.where(weights > 0, 0.0, (target - columns @ weights) @ columns)
        if gains.max() < 1e-12:
            break
        free = weights > 0
        free[gains.argmax()] = True
        while free.any():
            fit = np.zeros(len(weights))
            fit[free] = np.linalg.lstsq(columns[:, free], target)[0]
            if (fit >= 0).all():
                weights = fit
                break
            # Go toward the fit until a weight reaches 0, and hold that one there.
            shares = np.divide(weights, weights - fit, out=np.full(len(fit), np.inf), where=fit < 0)
            weights = np.maximum(weights + shares.min() * (fit - weights), 0)
            weights[shares.argmin()], free[shares.argmin()] = 0, False
    return weights
