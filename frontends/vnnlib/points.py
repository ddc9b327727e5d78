"""Generates points in a specification's input region, since ordinary sampling can miss a thin or unlikely region."""

import numpy as np

from frontends.ir import Array
from frontends.stopping import checkpoint

_VERTICES = 12
_WINDOW = 1e3  # the farthest that an unbounded side of the region is explored


def points_in(
    low: Array, high: Array, cuts: tuple[Array, Array] | None, count: int, rng: np.random.Generator
) -> Array:
    """Return some vertices of the polytope {low <= x <= high, A x <= b}, and `count` convex combinations of them.

    `cuts` is (A, b). The points may violate A x <= b by a rounding error.
    """
    start = np.where(np.isfinite(low), low, np.minimum(high, 0) - _WINDOW ** rng.random())
    end = np.where(np.isfinite(high), high, np.maximum(low, 0) + _WINDOW ** rng.random())
    if cuts is None or not len(cuts[1]):
        vertices = np.where(rng.random((_VERTICES, len(low))) < 0.5, start, end)
    else:
        vertices = _vertices(np.column_stack([start, end]), cuts, rng)
        if not len(vertices):  # the region lies beyond the window
            vertices = _vertices(np.column_stack([low, high]), cuts, None)
    if not len(vertices):
        return vertices
    mixtures = rng.dirichlet(np.full(len(vertices), 0.5), count) @ vertices
    return np.asarray(np.vstack([vertices, mixtures]).clip(low, high) + 0.0)


def _vertices(sides: Array, cuts: tuple[Array, Array], rng: np.random.Generator | None) -> Array:
    """Return random vertices of {x in the box `sides`: A x <= b}, for `cuts` = (A, b). Without `rng`, return one."""
    from scipy.optimize import linprog

    found = []
    for direction in np.zeros((1, len(sides))) if rng is None else rng.normal(size=(_VERTICES, len(sides))):
        checkpoint()
        if (solved := linprog(direction, *cuts, bounds=sides)).x is None:
            break
        found.append(solved.x)
    return np.reshape(found, (len(found), len(sides)))
