"""Batches of half-spaces intersected with the cube [-1, 1]^n: bounding boxes and volumes, sound under rounding."""

from itertools import product
from math import factorial
from typing import Any, NamedTuple

import numpy as np

from domains.interval import Interval
from domains.rounding import TINY, UNIT, Array, gamma

_MOST_BLENDED = 16  # with more axes, `blend` skips its line search, whose cost is quadratic in them
_MEASURED, _THINNEST = 4, 2.0**-8


class HalfSpaces(NamedTuple):
    """A batch of half-spaces, each the points e with `constant + slopes . e <= 0`. All numbers are finite."""

    constant: Array
    slopes: Array

    @classmethod
    def of(cls, constant: Array, slopes: Array) -> "HalfSpaces":
        """Builds half-spaces, replacing any whose numbers are huge or NaN by one that contains the whole cube."""
        with np.errstate(all="ignore"):
            known = np.abs(constant) + np.abs(slopes).sum(axis=-1) < 1e200
        if known.all():
            return cls(constant, slopes)
        return cls(np.where(known, constant, -1.0), np.where(known[..., None], slopes, 0.0))

    def take(self, index: Any) -> "HalfSpaces":
        return HalfSpaces(self.constant[index], self.slopes[index])

    def extended(self, extra: "HalfSpaces") -> "HalfSpaces":
        """Given a (batch, n) array of half-spaces, appends `extra[i]` to row i, which makes it (batch, n + 1)."""
        both = zip(self, extra, strict=True)
        return HalfSpaces(*(np.concatenate([many, one[:, None]], axis=1) for many, one in both))

    def along(self, axes: Array) -> "HalfSpaces":
        """Returns half-spaces that contain these within the cube, and have slopes only on the axes of a mask."""
        if axes.all():
            return self
        reach = np.abs(self.slopes[..., ~axes]).sum(axis=-1)
        return HalfSpaces(self.constant - reach - 2 * self.error, np.where(axes, self.slopes, 0.0))

    @property
    def least(self) -> Array:
        """The minimum of `constant + slopes . e` on the cube, ignoring rounding."""
        lowest: Array = self.constant - np.abs(self.slopes).sum(axis=-1)
        return lowest

    @property
    def error(self) -> Array:
        """A bound on the rounding error of evaluating `constant + slopes . e` anywhere on the cube."""
        size: Array = np.abs(self.constant) + np.abs(self.slopes).sum(axis=-1)
        return gamma(self.slopes.shape[-1] + 4) * size + TINY


def blend(spaces: HalfSpaces) -> HalfSpaces:
    """For each batch item, returns one half-space that tightly contains the intersection of its half-spaces.

    Any non-negative combination of the inequalities is sound. Each round finds the corner of the cube [-1, 1]^n that
    lies deepest in the current combination, and mixes in the inequality that this corner violates most.
    """
    batch, count, axes = spaces.slopes.shape
    rows = np.arange(batch)
    best = spaces.take((rows, spaces.least.argmax(axis=1)))
    for _ in range(min(count - 1, 3) if axes <= _MOST_BLENDED else 0):
        at_corner = spaces.constant - np.einsum("bri,bi->br", spaces.slopes, np.sign(best.slopes))
        other = spaces.take((rows, at_corner.argmax(axis=1)))
        change = other.slopes - best.slopes
        with np.errstate(all="ignore"):  # the minimum on the cube has kinks only where a slope changes sign
            turns = np.nan_to_num(-best.slopes / change).clip(0, 1)
        turns = np.column_stack([np.zeros(batch), turns])
        spreads = np.abs(best.slopes[:, None] + turns[:, :, None] * change[:, None]).sum(axis=2)
        t = turns[rows, (turns * (other.constant - best.constant)[:, None] - spreads).argmax(axis=1)]
        constant = (1 - t) * (best.constant - best.error) + t * (other.constant - other.error)
        best = HalfSpaces(constant, (1 - t)[:, None] * best.slopes + t[:, None] * other.slopes)
    return best


def remainder(spaces: HalfSpaces) -> tuple[Interval, Array]:
    """Bounds the intersection of each batch item's half-spaces with [-1, 1]^n. Returns (boxes, not proved empty)."""
    batch, _, axes = spaces.slopes.shape
    lower, upper, possible = -np.ones((batch, axes)), np.ones((batch, axes)), np.ones(batch, bool)
    rising, falling = spaces.slopes.clip(min=0), spaces.slopes.clip(max=0)
    room = spaces.error - spaces.constant
    for _ in range(2):
        spare = room - np.einsum("bri,bi->br", rising, lower) - np.einsum("bri,bi->br", falling, upper)
        possible &= (spare >= 0).all(axis=1)
        # A coordinate can leave the end that minimises the form by at most the slack divided by its slope.
        spare = spare.clip(min=TINY)[:, :, None]
        ahead, back = (np.abs(part / spare).max(axis=1) for part in (rising, falling))
        with np.errstate(all="ignore"):
            lower, upper = (
                np.maximum(lower, upper - (1 + 8 * UNIT) / back - 8 * UNIT),
                np.minimum(upper, lower + (1 + 8 * UNIT) / ahead + 8 * UNIT),
            )
        possible &= (lower <= upper).all(axis=1)
    return Interval(lower, upper), possible


def share_above(spaces: HalfSpaces) -> Array:
    """An upper bound on the fraction of the volume of the cube [-1, 1]^n that lies in each half-space.

    The fraction is the CDF of a sum of uniform variables, one per axis, which inclusion-exclusion gives exactly. Axes
    with small slopes would cause cancellation in that formula, so they are fixed where they give the largest fraction.
    """
    sizes = -np.sort(-np.abs(spaces.slopes), axis=-1)
    total = sizes.sum(axis=-1)
    spare = total + spaces.error - spaces.constant
    shares: Array = (spare >= 0).astype(np.float64)
    cut = np.nonzero((spare >= 0) & (spare < 2 * total))
    sizes, spare = sizes[cut][:, :_MEASURED], spare[cut]
    # Each term is uniform on [0, 2 size]. Lengths are now in units of the longest.
    lengths, t = sizes / sizes[:, :1] * (1 - 4 * UNIT), spare / (2 * sizes[:, 0]) * (1 + 4 * UNIT)
    counted, found = (lengths >= _THINNEST).sum(axis=1), np.empty(len(t))
    for terms in np.unique(counted).tolist():
        chosen = counted == terms
        corners = np.array(list(product((0.0, 1.0), repeat=terms)))
        kept, reach = lengths[chosen, :terms], np.minimum(t[chosen], terms)
        powers = (reach[:, None] - kept @ corners.T).clip(min=0) ** terms
        volume = powers @ (-1.0) ** corners.sum(axis=1) + gamma(64) * 2**terms * reach**terms + TINY
        found[chosen] = volume / (factorial(terms) * kept.prod(axis=1))
    shares[cut] = np.minimum(found * (1 + gamma(16)), 1.0)
    return shares
