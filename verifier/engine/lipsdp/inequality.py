"""Verifies LipSDP's matrix inequality for given multipliers, allowing for rounding. Soundness rests on this file.

A neuron with the argument z and the sector c +- r changes by c z + r e, for some e with |e| <= |z|. Give each such
neuron a multiplier m > 0. The arguments and the sinks y are linear in the sources d and the e, so some matrix S maps
(k d, m e) to (m z, y). If its spectral norm is at most 1, then

    |y|^2 + |m z|^2 <= k^2 |d|^2 + |m e|^2 <= k^2 |d|^2 + |m z|^2,

and so the gain is at most k.
"""

import numpy as np

from domains.interval import Interval
from domains.norms import length_above
from domains.rounding import TINY, Array, gamma, up
from frontends.stopping import checkpoint
from verifier.costs import priced
from verifier.engine.lipsdp.system import System

# The checker of certificates rounds differently, so a proof must hold with room to spare.
_ROOM, _ERRORS = 2.0**-20, 4


def proves(system: System, sectors: Interval, multipliers: Array, k: float) -> bool:
    """Whether the multipliers show that the gain is at most k, for all slopes in `sectors`.

    `multipliers` has an entry for each variable. Only those of the variables whose slope varies are read.
    """
    with np.errstate(all="ignore"):
        matrix, error = _scaled(system, sectors, multipliers, k)
        return bool(k > 0) and _norm_is_below(matrix, 1 - _ERRORS * error - _ROOM)


def proving_seconds(system: System) -> float:
    count = len(system)
    return priced(calls=10 + 3 * len(system.levels), multiply_adds=count**3, entries=15 * count**2)


def _scaled(system: System, sectors: Interval, multipliers: Array, k: float) -> tuple[Array, float]:
    """Return the matrix S in floating point, and a bound on the spectral norm of its error."""
    varies, (centres, radii) = sectors.lower < sectors.upper, sectors.centred()
    centres, sources, sinks = np.where(varies, centres, sectors.lower), system.sources, system.sinks
    # A variable enters S by its row's factor and its column's. Rounding the latter up only widens a sector.
    by_row, by_column = np.where(varies, np.abs(multipliers), 0.0), np.zeros(len(system))
    by_column[varies] = up(radii[varies] / by_row[varies])
    by_row[sinks], by_column[sources] = centres[sinks], centres[sources] * up(np.divide(1.0, k))
    rows, columns = np.flatnonzero(by_row), np.flatnonzero(by_column)
    changes, arguments = np.zeros((2, len(system), len(columns)))
    changes[columns, np.arange(len(columns))] = by_column[columns]
    # For each variable, bounds on the summed magnitudes of all the terms of its change, and of its argument.
    change_sizes, sizes = by_column + TINY, np.zeros(len(system))
    for level in system.levels:
        checkpoint()
        read, used = level.start, int(np.searchsorted(columns, level.start))
        arguments[level, :used] = system.weights[level, :read] @ changes[:read, :used]
        changes[level, :used] = centres[level, None] * arguments[level, :used]
        sizes[level] = system.sizes[level, :read] @ change_sizes[:read] + TINY
        change_sizes[level] += np.abs(centres[level]) * sizes[level]
    # The errors in a row sum to at most gamma times its size, and the Frobenius norm bounds the spectral one.
    share = gamma(system.roundings + len(system.levels) * (len(system) + 4))
    return by_row[rows, None] * arguments[rows], share * float(length_above((by_row * sizes)[rows], "2"))


def _norm_is_below(matrix: Array, limit: float) -> bool:
    """Whether the spectral norm of M is proved to be at most `limit`, itself at most 1, by Cholesky's algorithm.

    If that runs to its end on an n x n matrix A, the least eigenvalue of A is at least -gamma(n + 1) trace(A), by
    Theorem 10.3 of Higham, Accuracy and Stability of Numerical Algorithms. Here A is a multiple of I, less M'M.
    """
    if not (limit > 0 and np.isfinite(matrix).all()):
        return False
    (rows, columns), gram = matrix.shape, matrix.T @ matrix
    checkpoint()
    # If the factorisation succeeds, A and M'M have diagonals in [0, 1], and so traces of at most `columns`.
    shift = (gamma(rows) + gamma(columns + 4)) * (columns + 1)
    try:
        factor = np.linalg.cholesky((limit * limit - shift) * np.eye(columns) - gram)
    except np.linalg.LinAlgError:
        return False
    return bool(np.isfinite(factor).all())
