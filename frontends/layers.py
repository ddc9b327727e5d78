"""A model as its authors think of it: layers of neurons, some of which feed others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from frontends.ir import Array, Graph


class Channels(NamedTuple):
    """A flat tensor as (outer, width, inner). The middle axis counts neurons, and the others their positions."""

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
    """Of the tensor that holds its values."""
    kind: str
    channels: Channels
    before: tuple[int, ...]
    """The earlier layers that feed it, with no other in between."""


class Tap(NamedTuple):
    """Where the IR has a layer: a value, and the place in it of each entry of the layer's tensor."""

    value: int
    places: Array


class Traced(NamedTuple):
    """The network's IR, in which no layer has been merged into the next."""

    graph: Graph
    taps: tuple[Tap, ...]


@dataclass(frozen=True)
class Layering:
    layers: tuple[Layer, ...]
    run: Callable[[Array], tuple[list[Array], Array]]
    """By onnxruntime, on any thread: each layer as (rows, entries) in its own type, and the network's outputs."""
    trace: Callable[[], Traced | None]
    """None for a model outside the IR."""
