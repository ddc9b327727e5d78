"""The scores of a set of combinations. A pair is *complete* if the set has all four of its combinations."""

from collections.abc import Sequence

import numpy as np

from verifier.coverage.tables import COMPLETE, Tables, row_blocks
from verifier.coverage.wiring import Pair


def coverage(tables: Tables, links: Sequence[Pair] | None = None) -> float:
    """The mean, over the triplets of these links or of all, of the share of their three pairs that are complete."""
    wiring, thirds = tables.wiring, 0
    links = wiring.links if links is None else links
    for first, second in links:
        within, across = (np.count_nonzero(tables.masks[first, each] == COMPLETE) for each in (first, second))
        thirds += int(within) * wiring.widths[second] + int(across) * (wiring.widths[first] - 1)
    return thirds / (3 * sum(map(wiring.triplets_of, links)))


def covered(tables: Tables, link: Pair) -> int:
    """The triplets (i, j, q) whose pairs are all complete: the sum of within[i, j] across[i, q] across[j, q]."""
    within = tables.masks[link[0], link[0]]
    across = (tables.masks[link] == COMPLETE).astype(np.float32)
    total = 0
    for rows in row_blocks(*within.shape):
        partners = (within[rows, rows.start :] == COMPLETE).astype(np.float32) @ across[rows.start :]
        total += int((partners * across[rows]).sum(dtype=np.float64))
    return total


def neuron_coverage(tables: Tables, neurons: slice = slice(None)) -> float:
    """The share of the neurons that have been on."""
    return float(tables.singles.reshape(2, -1)[1, neurons].mean())
