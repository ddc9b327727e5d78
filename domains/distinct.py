"""Finds the equal rows of an array, faster than `np.unique(axis=0)`, which takes seconds on rows as long as images."""

import numpy as np

from domains.rounding import Array


def distinct_rows(rows: Array) -> tuple[Array, Array]:
    """Groups equal rows of floats. Returns the index of each group's first row, and the group number of each row."""
    plain = np.ascontiguousarray(rows + 0.0)  # gives -0.0 the bytes of 0.0
    as_bytes = plain.view(np.dtype((np.void, plain.itemsize * plain.shape[1]))).ravel()
    _, first, numbers = np.unique(as_bytes, return_index=True, return_inverse=True)
    return first, numbers
