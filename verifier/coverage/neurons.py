"""Defines what counts as a neuron and when it is on, and reads the neurons' values through onnxruntime."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from frontends.data.messages import counted
from frontends.errors import InputError
from frontends.ir import Array
from frontends.layers import Channels
from frontends.network import Network
from frontends.stopping import checkpoint
from verifier.coverage.wiring import Wiring

MOST_CELLS = 1 << 29
"""The largest number of neuron pairs that can be tracked. Each takes one byte."""

_BATCH_ENTRIES, _BATCH_ROWS = 1 << 20, 1024


@dataclass(frozen=True)
class Definition:
    """The options that define a neuron and when it is on. The defaults follow the paper on triplet coverage."""

    scaled: bool = True
    """Whether a layer's activations are min-max scaled to [0, 1], separately for each input."""
    per_position: bool = False
    """Whether each position in a channel counts as a neuron. Otherwise the channel's mean is one neuron."""
    threshold: float | Literal["mean"] = 0.0
    """A neuron is on above this value. With "mean", each neuron uses its own mean on the reference data."""
    sections: int = 1000
    top_k: int = 2


class Reading(NamedTuple):
    """The result of running some inputs through onnxruntime. `levels` and `values` are (inputs, neurons)."""

    levels: Array
    """The activations that are compared with the thresholds, scaled if the definition says so."""
    values: Array
    """The unscaled activations, which DeepGauge's criteria use."""
    outputs: Array

    @property
    def finite(self) -> Array:
        return np.asarray(np.isfinite(self.levels).all(axis=1))


class Neurons:
    def __init__(self, network: Network, definition: Definition) -> None:
        assert network._layering is not None
        self.network, self.definition, self.layering = network, definition, network._layering()
        self.layers = self.layering.layers
        self.channels = [
            Channels(1, layer.channels.size, 1) if definition.per_position else layer.channels
            for layer in self.layers
        ]
        widths = tuple(channels.width for channels in self.channels)
        links = ((a, b) for b, layer in enumerate(self.layers) for a in layer.before if widths[a] > 1)
        self.wiring = Wiring(widths, tuple(links))
        self._check_size()
        threshold = 0.0 if definition.threshold == "mean" else definition.threshold
        self.thresholds = np.full(sum(widths), threshold)
        entries = network.input_size + sum(channels.size for channels in self.channels)
        self.batch_rows = min(1 + _BATCH_ENTRIES // entries, _BATCH_ROWS)

    def read(self, rows: Array) -> Reading:
        """Run inputs and return all neurons' activations. A layer that overflows has NaN `levels`. Thread-safe."""
        levels, values = np.empty((2, len(rows), self.wiring.neurons))
        outputs = np.empty((len(rows), self.network.output_size))
        for start in range(0, len(rows), self.batch_rows):
            checkpoint()
            some = slice(start, start + self.batch_rows)
            tensors, outputs[some] = self.layering.run(rows[some])
            for tensor, channels, span in zip(tensors, self.channels, self.wiring.spans, strict=True):
                with np.errstate(all="ignore"):
                    levels[some, span], values[some, span] = _levels(tensor, channels, self.definition.scaled)
        return Reading(levels, values, outputs)

    def states(self, reading: Reading) -> Array:
        return np.asarray(reading.levels > self.thresholds)

    def require_finite(self, reading: Reading, source: str, first_row: int) -> None:
        if not reading.finite.all():
            row, neuron = np.argwhere(~np.isfinite(reading.levels))[0]
            layer = self.layers[np.searchsorted(np.cumsum(self.wiring.widths), neuron, side="right")]
            raise InputError(
                f"row {first_row + row} of {source} makes the layer '{layer.name}' of {self.network.name} infinite "
                "or NaN; check the row and the data's scale"
            )

    def _check_size(self) -> None:
        name = self.network.name
        if not self.wiring.links:
            raise InputError(
                f"{name} has no triplets: they need a layer of two neurons or more that feeds another, and it has "
                f"{counted(len(self.layers), 'layer')} of weights, pooling or Softmax; give a deeper network"
            )
        if self.wiring.cells > MOST_CELLS:
            per_position = self.definition.per_position
            remedy = "leave out --per-position" if per_position else "cut it short with --output"
            raise InputError(
                f"{name} has {self.wiring.cells:,} pairs of neurons, over the limit of {MOST_CELLS:,}; {remedy}"
            )


def _levels(tensor: Array, channels: Channels, scaled: bool) -> tuple[Array, Array]:
    """Return a layer's activations twice: min-max scaled if `scaled`, with a minimum of exactly 0, and unscaled."""
    dtype = np.float64 if channels.positions == 1 else np.result_type(tensor, np.float32)
    tensor = tensor.astype(dtype, copy=False)
    least, most = tensor.min(axis=1, keepdims=True), tensor.max(axis=1, keepdims=True)
    spread = most.astype(np.float64) - least
    values = _means(tensor, channels)
    if not scaled:
        return np.where(np.isfinite(spread), values, np.nan), values
    lifted = _means(tensor - least, channels) if least.any() else values
    return np.where(np.isfinite(spread), lifted / np.where(spread > 0, spread, 1), np.nan), values


def _means(tensor: Array, channels: Channels) -> Array:
    if channels.positions == 1:
        return tensor
    means: Array = tensor.reshape(-1, *channels).sum(axis=(1, 3)).astype(np.float64) / channels.positions
    return means
