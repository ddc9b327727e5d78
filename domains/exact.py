"""Exact rational arithmetic on NumPy arrays of objects."""

from math import inf, nextafter
from typing import Any

import numpy as np
from gmpy2 import mpq

from domains.norms import Norm
from domains.rounding import Array

Rational = Any
"""An exact rational number: gmpy2's `mpq`, or an int."""

_LARGEST = mpq(np.finfo(np.float64).max)


def rational(values: Array | float) -> Array:
    """Converts finite floats to exact rationals. An array that already holds rationals is returned as it is."""
    if isinstance(values, np.ndarray) and values.dtype == object:
        return values
    exact: Array = np.frompyfunc(mpq, 1, 1)(np.asarray(values, dtype=np.float64))
    return exact


def identity(size: int) -> Array:
    """The identity matrix, with Python integers as entries so that arithmetic with it is exact."""
    return np.eye(size, dtype=int).astype(object)


def nearest(values: Array) -> Array:
    """Rounds rationals to floats, clipping those that would overflow to the largest finite float."""
    return np.clip(values, -_LARGEST, _LARGEST).astype(np.float64)


def float_above(value: Rational) -> float:
    """The least float that is not below a rational."""
    if abs(value) > _LARGEST:
        return inf if value > 0 else -float(_LARGEST)
    nearest = float(value)
    return nearest if mpq(nearest) >= value else nextafter(nearest, inf)


def float_below(value: Rational) -> float:
    """The greatest float that is not above a rational."""
    return -float_above(-value)


def longer(left: Array, right: Array, norm: Norm) -> Array:
    """Whether |left| > |right|, for rational vectors along the last axis."""

    def measure(vectors: Array) -> Array:
        sizes = np.abs(vectors)
        total: Array = sizes.max(-1) if norm == "inf" else (sizes if norm == "1" else sizes * sizes).sum(-1)
        return total

    return np.asarray(measure(left) > measure(right), dtype=bool)


def gain_exceeds(matrix: Array, limit: Rational, norm: Norm) -> bool:
    """Decides exactly whether the rational matrix A has |A d| > limit |d| for some vector d."""
    if norm != "2":
        return bool((np.abs(matrix).sum(axis=1 if norm == "inf" else 0) > limit).any())
    short = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    return not _semidefinite(limit * limit * rational(np.eye(len(short))) - short @ short.T)


def _semidefinite(matrix: Array) -> bool:
    """Whether a symmetric matrix has no negative eigenvalue, by Schur complements."""
    while len(matrix):
        pivot, row, matrix = matrix[0, 0], matrix[0, 1:], matrix[1:, 1:]
        if pivot < 0 or (pivot == 0 and row.any()):
            return False
        if pivot > 0:
            matrix = matrix - np.outer(row, row) / pivot
    return True
