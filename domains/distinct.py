"""Finds the equal rows of an array. NumPy's own way makes a field of each column, which takes seconds for an image."""

import numpy as np

from domains.rounding import Array


def distinct_rows(rows: Array) -> tuple[Array, Array]:
    """The place of the first of each set of equal rows of floats, and for each row the number of its set."""
    plain = np.ascontiguousarray(rows + 0.0)  # gives -0.0 the bytes of 0.0
    as_bytes = plain.view(np.dtype((np.void, plain.itemsize * plain.shape[1]))).ravel()
    _, first, numbers = np.unique(as_bytes, return_index=True, return_inverse=True)
    return first, numbers
