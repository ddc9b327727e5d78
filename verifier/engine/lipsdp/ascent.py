"""Solves LipSDP's semidefinite program in floating point. No proof depends on the accuracy of anything here.

The program's dual has a simple form: each variable of the system is a vector, and a neuron with the sector c +- r may
turn its argument z into c z + r |z| u, for any unit vector u. The largest gain of that system is LipSDP's bound. As in
the method of Burer and Monteiro, vectors of a few dimensions suffice. With one dimension, the gain is that of the true
system with each slope at an end of its sector.

Coordinate ascent finds the largest gain. A forward pass turns each u along the neuron's *adjoint* g, which is the
gradient of the gain with respect to its change, and a backward pass then updates the adjoints. At the optimum, the
squares of the best multipliers are proportional to r |g| / |z|.

Arrays of vectors have the shape (variable, dimension, subproblem).
"""

from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.rounding import TINY, Array, gamma
from frontends.stopping import checkpoint
from verifier.costs import priced
from verifier.engine.lipsdp.system import System

_NOISE = 1e-10  # relative to a level's largest weights
_OVER_ROUNDING = 1e3  # noise far above a weight's rounding error yields multipliers that tolerate that error
_HIGH_BITS = np.uint64(0xFFFFFFFF00000000)


class Iterate(NamedTuple):
    """The state of the ascent, for a batch of subproblems."""

    gains: Array
    """The gain reached in each subproblem. No multipliers can prove a smaller one."""
    arguments: Array
    adjoints: Array

    def take(self, subproblems: Array) -> "Iterate":
        return Iterate(*(part[..., subproblems] for part in self))


class Ascent:
    def __init__(self, system: System, rng: np.random.Generator) -> None:
        self._system, self._weights = system, system.weights.copy()
        # A pruned or cancelled path would make some |g| / |z| be 0 / 0. A little noise on every weight prevents that.
        typical, self._depths = np.ones(len(system)), np.zeros(len(system))
        for number, level in enumerate(system.levels, 1):
            block, read = self._weights[level, : level.start], typical[: level.start]
            typical[level] = size = float(np.abs(block * read).max()) or 1.0
            errors = gamma(system.roundings) * system.sizes[level, : level.start]
            block += (_NOISE * size / read + _OVER_ROUNDING * errors) * rng.standard_normal(block.shape)
            self._depths[level] = number / len(system.levels)

    def seconds(self, vectors: int, passes: int) -> float:
        """Estimate the seconds that `climb` takes. `vectors` is the dimension times the number of subproblems."""
        count, levels = len(self._system), len(self._system.levels)
        work = {"multiply_adds": count**2 * (vectors + 8), "entries": (20 + levels) * count * vectors}
        return passes * priced(calls=4 + 3 * levels, **work)

    def climb(self, sectors: Interval, adjoints: Array, passes: int) -> Iterate:
        """Raise the gain of each subproblem, given by a row of `sectors`, starting from the directions `adjoints`."""
        system, weights = self._system, self._weights
        sources, sinks = system.sources, system.sinks
        centres, radii = (part.T[:, None] for part in _halves(sectors))
        changes, arguments = np.zeros((2, *adjoints.shape))
        for _ in range(passes):
            checkpoint()
            start, turns = centres[sources] * adjoints[sources], radii * directions(adjoints)
            changes[sources] = start / _total_length(start)
            for level in system.levels:
                arguments[level] = z = _product(weights[level, : level.start], changes[: level.start])
                changes[level] = centres[level] * z + _lengths(z) * turns[level]
            gains, turns = _total_length(changes[sinks]), radii * directions(arguments)
            adjoints, pulled = np.empty((2, *adjoints.shape))
            adjoints[sinks] = pulled[sinks] = changes[sinks] / gains
            for level in (*system.levels[-2::-1], sources):
                adjoints[level] = g = _product(weights[level.stop :, level].T, pulled[level.stop :])
                pulled[level] = centres[level] * g + _lengths(g) * turns[level]
        return Iterate(gains, arguments, adjoints)

    def multipliers(self, sectors: Interval, found: Iterate, k: float) -> Array:
        """Return a row of multipliers for each subproblem, to prove that its gain is at most k."""
        radii = _halves(sectors)[1]
        squares = (
            radii * (_lengths(found.adjoints) / _lengths(found.arguments))[:, 0].T * found.gains[:, None]
        )
        # The room between the gain and k is shared among the levels, so that each tolerates an inexact optimum.
        multipliers = np.sqrt(squares) * (k / found.gains[:, None]) ** (1 - self._depths)
        # Six digits are enough, and the zeros after them halve a certificate's size.
        return (np.ascontiguousarray(multipliers).view(np.uint64) & _HIGH_BITS).view(np.float64)


def branching_scores(sectors: Interval, found: Iterate) -> Array:
    """Estimate how much of the gain each neuron owes to turning its argument, which no true slope can do.

    The score is r |g| |z| times the sine of the angle between g and z. It is -1 where the slope does not vary.
    """
    reach = (_lengths(found.adjoints) * _lengths(found.arguments))[:, 0].T
    cosines = (directions(found.adjoints) * directions(found.arguments)).sum(axis=1).T
    scores = _halves(sectors)[1] * reach * np.sqrt(np.abs(1 - cosines**2))
    return np.where(sectors.lower < sectors.upper, np.nan_to_num(scores), -1.0)


def directions(vectors: Array) -> Array:
    units: Array = vectors / _lengths(vectors)
    return units


def _halves(sectors: Interval) -> tuple[Array, Array]:
    return (sectors.upper + sectors.lower) / 2, (sectors.upper - sectors.lower) / 2


def _lengths(vectors: Array) -> Array:
    lengths: Array = np.sqrt(np.einsum("vds,vds->vs", vectors, vectors))[:, None] + TINY
    return lengths


def _total_length(vectors: Array) -> Array:
    lengths: Array = np.sqrt(np.einsum("vds,vds->s", vectors, vectors)) + TINY
    return lengths


def _product(matrix: Array, vectors: Array) -> Array:
    product: Array = matrix @ vectors.reshape(len(vectors), -1)
    return product.reshape(-1, *vectors.shape[1:])
