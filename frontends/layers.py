"""Describes a model as layers of neurons and the connections between them, for coverage and test generation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from frontends.ir import Array, Graph


class Channels(NamedTuple):
    """A layer's tensor viewed with shape (outer, width, inner). Each index on the `width` axis is one neuron."""

    outer: int
    width: int
    inner: int

    @property
    def positions(self) -> int:
        return self.outer * self.inner

    @property
    def size(self) -> int:
        return self.width * self.positions


@dataclass(frozen=True)
class Layer:
    name: str
    """The name of the ONNX tensor that holds the layer's values."""
    kind: str
    channels: Channels
    before: tuple[int, ...]
    """The numbers of the layers that feed this one directly."""


class Tap(NamedTuple):
    """Locates a layer in the IR graph: the layer's entry i is entry `places[i]` of the result of step `value`."""

    value: int
    places: Array


class Traced(NamedTuple):
    """The network's IR with no layer fused into the next, and the location of each layer in it."""

    graph: Graph
    taps: tuple[Tap, ...]


@dataclass(frozen=True)
class Layering:
    layers: tuple[Layer, ...]
    run: Callable[[Array], tuple[list[Array], Array]]
    """Runs onnxruntime, from any thread. Returns each layer's (rows, entries) values, and the network's outputs."""
    trace: Callable[[], Traced | None]
    """Returns the IR with the layers located in it, or None if the IR cannot express the model or one of them."""
