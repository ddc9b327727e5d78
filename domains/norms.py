"""Vector norms along the last axis, and certified bounds on the matrix norms that they induce."""

from typing import Literal

import numpy as np

from domains.rounding import TINY, Array, gamma, padded, up

Norm = Literal["inf", "2", "1"]

DUAL: dict[Norm, Norm] = {"inf": "1", "2": "2", "1": "inf"}


def length(vectors: Array, norm: Norm) -> Array:
    """The norm of each vector in floating point. For n entries, its error is at most gamma(n) * norm + TINY."""
    # NumPy is slow to reduce many short rows, unless they are stored by column.
    magnitudes = np.abs(vectors, order="F" if vectors.shape[-1] <= 32 else "K")
    if norm == "1":
        result: Array = magnitudes.sum(axis=-1)
        return result
    largest: Array = magnitudes.max(axis=-1, initial=0.0)
    if norm == "inf":
        return largest
    # Dividing by the largest entry keeps the squares clear of underflow and overflow.
    scale = np.where((largest > 0) & np.isfinite(largest), largest, 1.0)
    euclidean: Array = scale * np.sqrt(np.square(magnitudes / scale[..., None]).sum(axis=-1))
    return euclidean


def length_above(vectors: Array, norm: Norm) -> Array:
    """An upper bound on the norm of each vector."""
    return padded(length(vectors, norm), vectors.shape[-1] + 4)


def length_below(vectors: Array, norm: Norm) -> Array:
    """A lower bound on the norm of each vector."""
    return length_bounds(vectors, norm)[0]


def length_bounds(vectors: Array, norm: Norm) -> tuple[Array, Array]:
    """Returns a lower and an upper bound on the norm of each vector."""
    return around_length(length(vectors, norm), vectors.shape[-1])


def around_length(computed: Array, entries: int) -> tuple[Array, Array]:
    """Turns floating-point norms of vectors with `entries` entries into lower and upper bounds on the true norms."""
    finite, terms = np.minimum(computed, np.finfo(np.float64).max), entries + 4
    return np.maximum(finite * (1 - gamma(terms)) - TINY, 0.0), padded(computed, terms)


def gain_above(matrices: Array, radii: Array, norm: Norm) -> Array:
    """For each matrix A and its radii r, bounds |A d + e| from above over all d, e with |d| <= 1 and |e[i]| <= r[i].

    Only in the max norm is it sound to bound each row separately. A bound that is NaN becomes infinity.
    """
    with np.errstate(all="ignore"):
        if norm == "inf":
            gain = up(length_above(matrices, "1") + radii).max(axis=-1)
        else:
            induced = _spectral_above(matrices) if norm == "2" else _column_sum_above(matrices)
            gain = up(induced + length_above(radii, norm))
    return np.where(np.isnan(gain), np.inf, gain)


def _column_sum_above(matrices: Array) -> Array:
    largest: Array = length_above(np.swapaxes(matrices, -1, -2), "1").max(axis=-1, initial=0.0)
    return largest


def _spectral_above(matrices: Array) -> Array:
    """Returns an upper bound on the spectral norm of each matrix A.

    For any invertible V, |A| <= |V'A| / (least singular value of V). With V near the eigenvectors of A A', both V'A
    and V have nearly diagonal Gram matrices, which Gershgorin's discs bound closely. Soundness needs no accuracy of V.
    """
    if matrices.shape[-2] > matrices.shape[-1]:
        matrices = np.swapaxes(matrices, -1, -2)
    rows = matrices.shape[-2]
    if rows == 0:
        return np.zeros(matrices.shape[:-2])
    gram = matrices @ np.swapaxes(matrices, -1, -2)
    finite = np.isfinite(gram).all(axis=(-1, -2))
    turn = np.swapaxes(np.linalg.eigh(np.where(finite[..., None, None], gram, 0.0))[1], -1, -2)
    turned_error = padded(gamma(rows) * (np.abs(turn) @ np.abs(matrices)), 1)
    largest = up(np.sqrt(_gram_row_sums(turn @ matrices, 0.0)))
    largest = up(largest + length_above(turned_error.reshape(*finite.shape, rows * matrices.shape[-1]), "2"))
    skew = _gram_row_sums(turn, np.eye(rows))
    # 1 / sqrt(1 - s) <= 1 + s for s <= 1/2.
    return np.where(finite & (skew <= 0.5), up(largest * up(1 + skew)), np.inf)


def _gram_row_sums(matrices: Array, minus: Array | float) -> Array:
    """Bounds the spectral norm of M M^T - `minus` from above, for each matrix M, by its largest absolute row sum."""
    transposed = np.swapaxes(matrices, -1, -2)
    error = gamma(matrices.shape[-1]) * (np.abs(matrices) @ np.abs(transposed))
    sums: Array = (np.abs(matrices @ transposed - minus) + error).sum(axis=-1).max(axis=-1)
    return sums * (1 + gamma(matrices.shape[-2] + 2)) + TINY * TINY
