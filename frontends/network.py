"""A loaded model: its IR where it has one, and the means to run the user's own file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from frontends.errors import InputError
from frontends.ir import Array, Graph
from frontends.layers import Layering

Head = Literal["as-is", "logits", "softmax"]


@dataclass(frozen=True)
class Port:
    """An input or a chosen output. `shape` is that of one example, with any batch axis as 1."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    indices: tuple[int, ...] | None = None
    """The chosen entries of a flattened output; None for all."""

    @property
    def size(self) -> int:
        return prod(self.shape) if self.indices is None else len(self.indices)


@dataclass(frozen=True)
class Runtime:
    """Evaluation by onnxruntime, from (rows, inputs) to (rows, outputs) in float64, on any thread.

    `precision` is the NumPy name of the coarsest float type that the graph computes in. Inputs are rounded to
    their own type, which is no coarser than that.
    """

    run: Callable[[Array], Array]
    precision: str


@dataclass(frozen=True)
class ShakenRuntime(Runtime):
    """`shaken(rows, draw)` runs with errors a few times those of rounding at every node, or gives NaN.

    The errors are fixed by `draw`, which is not 0. Draws n and -n make opposite ones.
    """

    shaken: Callable[[Array, int], Array]


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A model as a function of one flat vector: its inputs in order, to its chosen outputs in order."""

    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    head: Head
    sha256: str
    _graph: Graph | None
    """None when `_unsupported` is not empty."""
    _replay: Runtime
    """The user's own file, in its own precision; in float32 if onnxruntime has no kernel for that."""
    _precise: Runtime
    """Without a graph, the most precise run of the model in one piece. With one, the run that confirmed it."""
    _layering: Callable[[], Layering] | None = None
    """Finds the layers anew. None in a copy that was sent to a worker."""
    _finest: ShakenRuntime | None = None
    """Without a graph, the run in which each node is as precise as it can be."""
    _unsupported: tuple[str, ...] = ()
    """The operators that keep the model out of the IR, each with the reason if its name is not enough."""
    _external_sha256: Mapping[str, str] = field(default_factory=dict)
    _operators: Mapping[str, int] = field(default_factory=dict)
    """How often each ONNX operator occurs in the file."""
    _opset: int = 0
    _producer: str = ""
    _ends_in_softmax: bool = False
    """Whether the chosen outputs, after `head`, are those of a Softmax."""

    @property
    def input_size(self) -> int:
        return sum(port.size for port in self.inputs)

    @property
    def output_size(self) -> int:
        return sum(port.size for port in self.outputs)

    def __call__(self, batch: ArrayLike) -> Array:
        """Evaluate examples along the first axis, flat or in the model's shape, as (rows, output_size)."""
        try:
            rows = np.asarray(batch, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"a batch must be an array of numbers: {error}") from error
        if rows.ndim == 0 or prod(rows.shape[1:]) != self.input_size:
            raise InputError(
                f"{self.name} takes {self.input_size} inputs a row, but the batch has shape {rows.shape}; "
                "put examples along the first axis"
            )
        evaluate = self._graph or (self._finest or self._precise).run
        return evaluate(rows.reshape(len(rows), self.input_size))

    def __repr__(self) -> str:
        return f"<Network {self.name}: {self.input_size} inputs, {self.output_size} outputs>"
