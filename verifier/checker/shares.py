"""Bounds the share of a box on which linear functions are above 0, so that a box need not be all safe to count."""

from itertools import product
from math import factorial
from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from verifier.checker.rounding import above, gamma

_MOST_TERMS, _LEAST_TERM = 4, 1 / 64
_ERROR = 1e-6  # of the volume's alternating sum. With such terms, its rounding is less than 2e-7.


class Floors(NamedTuple):
    """Linear lower bounds, `constant` + `spans` . u, where u is the input with its box scaled to [-1, 1].

    `constant` has the shape (box, function), and `spans` has one more axis, for the inputs. NaN proves nothing.
    """

    constant: Array
    spans: Array

    @property
    def least(self) -> Array:
        return np.asarray(self.constant - above(np.abs(self.spans).sum(axis=-1), self.spans.shape[-1]))

    def take(self, places: Array) -> "Floors":
        return Floors(self.constant[places], self.spans[places])

    def on(self, kept: Array) -> "Floors":
        """Returns bounds that depend only on the inputs `kept`, by taking the others at their worst."""
        rest = Floors(self.constant - gamma(0) * np.abs(self.constant), self.spans[..., ~kept])
        return Floors(rest.least, self.spans[..., kept])


def all_positive(floors: Floors, groups: Array) -> Array:
    """Bounds from below the chance, for uniform u, that all the functions of a group's rows are above 0.

    `groups` numbers each row's group, from 0 and with none left out. One linear function that is below all of a
    group's stands for them. That loses nothing if they are parallel.
    """
    groups, spans = groups.repeat(floors.constant.shape[1]), floors.spans.reshape(floors.constant.size, -1)
    order = np.lexsort((floors.least.ravel(), groups))
    common = spans[order[np.flatnonzero(np.diff(groups[order], prepend=-1))]]
    own = floors.constant.ravel()
    constants = np.full(len(common), np.inf)
    np.minimum.at(constants, groups, Floors(own - gamma(0) * np.abs(own), spans - common[groups]).least)
    is_sure = np.bincount(groups, ~(floors.least.ravel() > 0)) == 0
    return np.where(is_sure, 1.0, _positive(constants, common))


def _positive(constants: Array, spans: Array) -> Array:
    """Bounds the chance that constant + spans . u > 0, by inclusion and exclusion over the corners of the box."""
    sizes, chances = -np.sort(-np.abs(spans), axis=1), np.zeros(len(constants))
    counts = ((sizes >= _LEAST_TERM * sizes[:, :1]) & (sizes > 0)).sum(axis=1).clip(max=_MOST_TERMS)
    for count in np.unique(counts[counts > 0]).tolist():
        some = counts == count
        constant, kept = Floors(constants[some], sizes[some]).on(np.arange(sizes.shape[1]) < count)
        # By symmetry it is the chance that a sum of terms, each uniform from 0 to its width, is below this level.
        widths = kept / kept[:, :1]
        level = ((constant / kept[:, 0] + widths.sum(axis=1)) / 2).clip(0, widths.sum(axis=1))
        corners = np.array(list(product((0, 1), repeat=count)))
        terms = (level[:, None] - widths @ corners.T).clip(min=0) ** count @ (-1.0) ** corners.sum(axis=1)
        chances[some] = terms / factorial(count) / widths.prod(axis=1) - _ERROR
    return np.fmax(chances, 0.0)
