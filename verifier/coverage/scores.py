"""Computes coverage scores from tables. A pair of neurons is *complete* if it has all four on/off combinations."""

from collections.abc import Sequence

import numpy as np

from verifier.coverage.tables import COMPLETE, Tables, row_blocks
from verifier.coverage.wiring import Pair


def coverage(tables: Tables, links: Sequence[Pair] | None = None) -> float:
    """Return triplet coverage: the mean share of a triplet's 3 neuron pairs that showed all 4 on/off combinations.

    Only the triplets between the pairs of layers in `links` count, by default all.
    """
    wiring, thirds = tables.wiring, 0
    links = wiring.links if links is None else links
    for first, second in links:
        within, across = (np.count_nonzero(tables.masks[first, each] == COMPLETE) for each in (first, second))
        thirds += int(within) * wiring.widths[second] + int(across) * (wiring.widths[first] - 1)
    return thirds / (3 * sum(map(wiring.triplets_of, links)))


def covered(tables: Tables, link: Pair) -> int:
    """Count the triplets between the two layers `link` in which all 3 pairs have all 4 on/off combinations.

    Let the 0/1 matrices `within` and `across` mark such pairs in the first layer and between the two. The count is the
    sum of within[i, j] across[i, q] across[j, q] over neurons i < j of the first layer and q of the second.
    """
    within = tables.masks[link[0], link[0]]
    across = (tables.masks[link] == COMPLETE).astype(np.float32)
    total = 0
    for rows in row_blocks(*within.shape):
        partners = (within[rows, rows.start :] == COMPLETE).astype(np.float32) @ across[rows.start :]
        total += int((partners * across[rows]).sum(dtype=np.float64))
    return total


def neuron_coverage(tables: Tables, neurons: slice = slice(None)) -> float:
    """Return the share of the neurons that were on for at least one input."""
    return float(tables.singles.reshape(2, -1)[1, neurons].mean())
