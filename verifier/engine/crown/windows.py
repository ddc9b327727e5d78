"""Chooses the lines that bound a maximum of several values, its *members*, from where those usually lie.

For weights s that are at least 0 and sum to 1, the maximum of z is s . z plus the largest z[i] - s . z, which is >= 0.
Any such weights are sound, so they may be chosen from a few typical inputs.
"""

from typing import NamedTuple

import numpy as np

from domains.rounding import Array

_ROUNDS = 40
_GRID = 1 << 12  # weights are multiples of 1 / this, so that their sums and differences are exact


class Moments(NamedTuple):
    """The means of the members of some windows, with shape (..., member), and their covariances."""

    means: Array
    covariances: Array

    @classmethod
    def of(cls, draws: Array) -> "Moments":
        """`draws` has the shape (window, member, draw)."""
        centred = draws - draws.mean(axis=2, keepdims=True)
        return cls(draws.mean(axis=2), centred @ centred.mT / draws.shape[2])

    def deviations(self, weights: Array) -> Array:
        """Return the standard deviation of z[i] - weights . z, for each member i."""
        products = np.einsum("...ij,...j->...i", self.covariances, weights)
        variances = np.einsum("...ii->...i", self.covariances) - 2 * products
        return np.asarray(np.sqrt((variances + np.vecdot(weights, products)[..., None]).clip(min=0)))

    def weights(self, reach: Array | float) -> Array:
        """Return the weights whose upper line is lowest at the mean, if z[i] - s . z goes `reach` deviations from it.

        That is the centre of the least ball around some balls, which the method of Badoiu and Clarkson approaches.
        """
        members = np.arange(self.means.shape[-1])
        best = weights = 1.0 * (members == self.means.argmax(axis=-1)[..., None])
        lowest = np.full((*weights.shape[:-1], 1), np.inf)
        for turn in range(_ROUNDS):
            heights = self.means + reach * self.deviations(weights)
            is_lower = (height := heights.max(axis=-1, keepdims=True)) < lowest
            best, lowest = np.where(is_lower, weights, best), np.where(is_lower, height, lowest)
            weights = weights + ((members == heights.argmax(axis=-1)[..., None]) - weights) / (turn + 2)
        return on_grid(best)


def on_grid(weights: Array) -> Array:
    """Round weights that sum to about 1, so that they sum to exactly 1."""
    sums = np.rint(weights.cumsum(axis=-1) * _GRID).clip(0, _GRID)
    sums[..., -1] = _GRID
    return np.asarray(np.diff(sums, axis=-1, prepend=0) / _GRID)
