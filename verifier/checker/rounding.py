"""Bounds on float64 rounding errors, and conversions between floats and exact rationals."""

from fractions import Fraction
from math import inf, nextafter
from sys import float_info

import numpy as np
from gmpy2 import mpq

from frontends.ir import Array

TINY = 2.0**-500
"""An absolute error that exceeds what underflow can take from any sum of products, or from a square."""

_LARGEST = Fraction(float_info.max)


def gamma(terms: int) -> float:
    """Bounds the rounding error of a dot product of `terms` terms, in any order, relative to the sum of their sizes.

    It is over twice Higham's n u / (1 - n u), for unit roundoff u, which covers a few more roundings in using it.
    """
    return (terms + 8) * 2.0**-52


def above(total: Array, terms: int = 0) -> Array:
    """Returns an upper bound on an exact sum of `terms` non-negative products, given its float64 result `total`."""
    return total * (1 + gamma(terms)) + TINY


def sum_above(first: Array, second: Array) -> Array:
    """Adds floats, rounding upward. Knuth's two-sum gives the exact error of the rounded sum."""
    total = first + second
    part = total - first
    lost = (first - (total - part)) + (second - part)
    return np.where(lost <= 0, total, np.nextafter(total, inf))


def nearest(value: Fraction) -> float:
    return float(max(-_LARGEST, min(value, _LARGEST)))


def float_above(value: Fraction) -> float:
    near = nearest(value)
    return near if near >= value else nextafter(near, inf)


def float_below(value: Fraction) -> float:
    return -float_above(-value)


def rational(values: Array) -> Array:
    exact: Array = np.frompyfunc(mpq, 1, 1)(values)
    return exact


def length(vectors: Array, norm: str, axis: int = -1) -> Array:
    """Returns each vector's norm, to within a relative error of gamma(entries) and an absolute one of TINY."""
    lengths: Array = np.linalg.norm(vectors, float(norm), axis)
    return lengths
