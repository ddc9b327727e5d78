"""Finds peaks of a density that are so narrow that evaluating it on a grid would miss them.

The cdf counts every peak, however narrow. So if the cdf and numerical integration of the density disagree on the
probability of an interval (a "cell"), it hides a peak, and is bisected until the two agree.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from domains.rounding import Array
from frontends.errors import InputError
from frontends.stopping import checkpoint

_NODES = (1 + np.array([-1, -np.sqrt(3 / 7), 0, np.sqrt(3 / 7), 1]))[:, None] / 2
_WEIGHTS = np.array([9, 49, 64, 49, 9]) / 180
"""The weights of five-point Gauss-Lobatto quadrature on [0, 1]."""
_MIDDLE = 2

_NEGLIGIBLE = 1e-12
"""Peaks with less probability than this are ignored.

For an input range of width 1, a peak of probability m contains about m + m^2 / delta of the close pairs.
"""
_NOISE = 1e-8
"""Where SciPy integrates numerically, its cdf and its integrated density differ by up to this nearly everywhere."""
_MOST_FAINT = 128
"""The most intervals bisected per round, worst first, among those where cdf and quadrature agree within `_NOISE`."""
_MOST_CELLS = 2**21
_MOST_ROUNDS = 200
_FINEST = 2.0**-46
"""An interval whose width is this fraction of its ends' size is only a few dozen floats wide, and is not bisected."""
_STEEP = 4.0
"""Densities that differ by this factor are kept in separate bins, or most draws would be rejected."""


class Steps(NamedTuple):
    """A step function that is `heights[i]` from `edges[i]` to `edges[i + 1]`."""

    edges: Array
    heights: Array


def ceiling(heights: Array) -> Array:
    """Estimates an upper bound on a density in each interval i, from its values `heights[:, i]` at points there."""
    highest = heights.max(axis=0)
    ceilings = 1.001 * highest + (highest - heights.min(axis=0)) / 2
    return np.where(np.isnan(ceilings), np.inf, ceilings)


def with_peaks(
    bins: Steps,
    knots: Array,
    density: Callable[[Array], Array],
    mass: Callable[[Array, Array], Array],
    name: str,
) -> Steps:
    """Refines bins and their density bounds to resolve narrow peaks. `knots` are where the density is known to jump."""
    with np.errstate(all="ignore"):
        inside = knots[(bins.edges[0] < knots) & (knots < bins.edges[-1])]
        cells = _resolved(np.union1d(bins.edges, inside), density, mass, name)
        masses = mass(bins.edges[:-1], bins.edges[1:])
        origin = np.searchsorted(bins.edges, cells.edges[:-1], "right") - 1
        uneven = (np.bincount(origin) > 1)[origin]
        heights = np.where(uneven, cells.heights, bins.heights[origin])
        over_mean = np.nan_to_num(heights / (masses / np.diff(bins.edges))[origin], posinf=1e300)
        level = np.floor(np.log(over_mean.clip(min=1)) / np.log(_STEEP))
        starts = np.flatnonzero(np.append(True, (np.diff(origin) != 0) | (np.diff(level) != 0)))
        merged = Steps(np.append(cells.edges[starts], cells.edges[-1]), np.maximum.reduceat(heights, starts))
        return _graded(merged, mass)


def _resolved(
    edges: Array, density: Callable[[Array], Array], mass: Callable[[Array, Array], Array], name: str
) -> Steps:
    """Bisects intervals until quadrature of `density` matches `mass`, and returns a step function above `density`."""
    lower, upper, end = edges[:-1], edges[1:], edges[-1]
    starts: list[Array] = []
    ceilings: list[Array] = []
    while len(lower):
        checkpoint()
        if sum(map(len, starts)) + len(lower) > _MOST_CELLS:
            raise InputError(
                f"the density of {name} is too jagged to bound, or disagrees with its cdf; "
                "smooth it, or wrap the law in a Sampler"
            )
        width, masses = upper - lower, mass(lower, upper)
        # A density may jump at an edge, so each cell evaluates it just inside its own edges.
        nodes = (lower + width * _NODES).clip(np.nextafter(lower, upper), np.nextafter(upper, lower))
        heights = density(nodes)
        gap = np.nan_to_num(np.abs(masses - _WEIGHTS @ heights * width), nan=np.inf, posinf=np.inf)
        gap = np.where((masses > _NEGLIGIBLE) & np.isfinite(width), gap, 0.0)
        can_split = (width > _FINEST * np.maximum(-lower, upper)) & np.isfinite(heights[_MIDDLE])
        can_split &= len(starts) < _MOST_ROUNDS
        faint = np.sort(gap[can_split & (gap <= _NOISE)])[:-_MOST_FAINT]
        split = can_split & (gap > faint.max(initial=_NEGLIGIBLE))
        # A peak that is too narrow for any quadrature node to hit still raises the mean density.
        mean = np.where(gap > _NOISE, masses / width, heights[0])
        starts.append(lower[~split])
        ceilings.append(ceiling(np.vstack([heights, mean]))[~split])
        middle = nodes[_MIDDLE, split]
        lower, upper = np.append(lower[split], middle), np.append(middle, upper[split])
    order = np.argsort(found := np.concatenate(starts))
    return Steps(np.append(found[order], end), np.concatenate(ceilings)[order])


def _graded(bins: Steps, mass: Callable[[Array, Array], Array]) -> Steps:
    """Subdivides each bin whose neighbour has a much higher density bound, most finely next to that neighbour."""
    lower, upper, heights = bins.edges[:-1], bins.edges[1:], bins.heights
    # The sampler gives each bin within delta of a peak the peak's density bound, so such bins should be narrow.
    usable = (mass(lower, upper) > _NEGLIGIBLE) & np.isfinite(upper - lower)
    shares = _STEEP ** -np.arange(1.0, 21)[:, None]
    rises = usable & np.append(heights[1:] > _STEEP**2 * heights[:-1], False)
    falls = usable & np.append(False, heights[:-1] > _STEEP**2 * heights[1:])
    steps = (upper - lower) * shares
    edges = np.union1d(bins.edges, np.append((upper - steps)[:, rises], (lower + steps)[:, falls]))
    return Steps(edges, heights[np.searchsorted(bins.edges, edges[:-1], "right") - 1])
