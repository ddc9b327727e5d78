"""The checker's bounds on induced matrix norms. A matrix has a row for each input, and a column for each output."""

from typing import Any

import numpy as np

from frontends.ir import Array
from verifier.checker.rounding import TINY, above, length

_SQUARINGS = 10


def gain_above(matrices: Array, rests: Array, norm: str) -> Array:
    """Bounds |d A + e| over all |d| <= 1 and |e_i| <= r_i, for each A in `matrices` and its r in `rests`."""
    _, inputs, outputs = matrices.shape
    if norm == "inf":
        return above((np.abs(matrices).sum(axis=1) + rests).max(axis=1), inputs)
    own = np.abs(matrices).sum(axis=2).max(axis=1) if norm == "1" else _spectral(matrices)
    return above(own + length(rests, norm), 4 * (inputs + outputs) ** 2)


def _spectral(matrices: Array) -> Array:
    """Bounds each matrix's spectral norm from above, up to rounding, by repeatedly squaring its Gram matrix."""
    wide = matrices if matrices.shape[1] <= matrices.shape[2] else matrices.swapaxes(1, 2)
    gram, bound = wide @ wide.swapaxes(1, 2), np.ones(len(matrices))
    # A Gram matrix G has |G G| = |G|^2 in the spectral norm, and |G| is at most its Frobenius norm.
    for turn in range(1, _SQUARINGS):
        scale = np.sqrt(np.square(gram).sum(axis=(1, 2))) + TINY
        gram, bound = gram / scale[:, None, None], bound * scale ** (0.5**turn)
        gram = gram @ gram
    return bound


def gain_is_at_most(matrix: Array, k: Any, norm: str) -> bool:
    """Decides exactly whether the induced norm of a rational matrix is at most k."""
    if norm != "2":
        return bool(np.abs(matrix).sum(axis=0 if norm == "inf" else 1).max() <= k)
    # k^2 - A A' must be positive semidefinite, which elimination shows by its pivots.
    rest = k * k * np.eye(len(matrix), dtype=int).astype(object) - matrix @ matrix.T
    while len(rest):
        pivot, edge = rest[0, 0], rest[0, 1:]
        if pivot < 0 or (pivot == 0 and any(edge)):
            return False
        rest = rest[1:, 1:] - (np.outer(edge, edge) / pivot if pivot else 0)
    return True


def size(vector: Array, norm: str) -> Any:
    """The exact length of a rational vector, squared in the 2-norm."""
    sizes = np.abs(vector)
    return sizes @ sizes if norm == "2" else sizes.max() if norm == "inf" else sizes.sum()
