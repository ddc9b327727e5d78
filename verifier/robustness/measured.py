"""Outputs of a model outside the IR, where rounding has no bound and must be measured.

The measure is how far the outputs move when every node is given errors somewhat larger than its own. That shows
a step which rounds away inside the graph, where no comparison of plain runs can.
"""

import numpy as np

from domains.rounding import Array
from frontends.network import Network

RUNS = 5
"""Of the model, in `finely`."""

_SECONDS = (2e-5, 5e-7)  # a guess at onnxruntime's cost for a row, and for each input of it
_SCREEN_MARGINS = (8, 256)  # for many rows, and for one
_MARGIN = 4
_DRAWS = (2, -2, 3, -3)  # in opposite pairs, since a ReLU that is off hides errors of one sign


def row_seconds(network: Network) -> float:
    return _SECONDS[0] + _SECONDS[1] * network.input_size


def quickly(network: Network, batches: tuple[Array, ...], units: Array | float = 1.0) -> tuple[Array, Array]:
    """The batches' outputs, stacked, and an allowance for the sum of their errors, row by row.

    It compares the quick run with one shaken run. A single gap can be small by chance, so all take the largest.
    """
    assert network._finest is not None
    outputs = network._precise.run(np.concatenate(batches)) / units
    shaken = [network._finest.shaken(batch, (-1) ** number) for number, batch in enumerate(batches)]
    gaps = np.sum(np.split(np.abs(np.concatenate(shaken) / units - outputs), len(batches)), axis=0)
    largest = np.where(np.isfinite(gaps), gaps, 0).max(axis=0)
    margin = max(_SCREEN_MARGINS[0], _SCREEN_MARGINS[1] / len(gaps) ** 2)
    return outputs, margin * np.maximum(gaps, largest)


def finely(network: Network, batches: tuple[Array, ...], units: Array | float = 1.0) -> tuple[Array, Array]:
    """The same from the finest run, with an allowance that is each row's own."""
    assert network._finest is not None
    finest, rows = network._finest, np.concatenate(batches)
    outputs = finest.run(rows) / units
    moved = np.max([np.abs(finest.shaken(rows, draw) / units - outputs) for draw in _DRAWS], axis=0)
    moved = np.sum(np.split(moved, len(batches)), axis=0)
    # An entry can move little by chance, so none gets much less than the rest of its row.
    return outputs, _MARGIN * np.maximum(moved, moved.mean(axis=1, keepdims=True) / 2)
