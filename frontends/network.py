"""A loaded model: its IR where it has one, and the means to run the user's own file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Literal, Protocol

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


class Runtime(Protocol):
    """The file as it runs: in its own types, in a default session of onnxruntime. Threads can share it."""

    precision: str
    """The NumPy name of the coarsest float type that the graph computes in."""
    is_exact_copy: bool
    """False if onnxruntime has no kernel for the file's types, so that a float32 copy runs in its place."""
    is_quantized: bool
    work_alone: dict[str, int]
    """The operations of one example that is run alone, counted by kind."""
    work_in_batch: dict[str, int]
    """Those that one more example adds to a batch."""

    @property
    def takes_batches(self) -> bool:
        """Whether the graph's structure shows that the rows of a batch cannot mix."""

    def run(self, rows: Array, *, together: bool = False) -> Array:
        """From (rows, inputs) to (rows, outputs), in float64, one example at a time.

        If the network has its own decision, a last column holds the label. `together` runs batches where the
        model takes them, which is quicker, and may round otherwise.
        """

    def rounded(self, rows: Array, within: tuple[Array, Array] | None = None) -> Array:
        """As the inputs' types hold them. A value that would leave its range goes the other way, or else stays."""

    def misreading(self, rows: Array, read: Array, run: Array) -> str | None:
        """Where the IR computes another function than onnxruntime, given the outputs of both on rounded rows."""


@dataclass(frozen=True)
class OwnDecision:
    """The output in which a file gives its label or action."""

    output: str
    rule: str | None
    """The decision on the network's outputs that reproduces it. None if only a run of the file gives the label."""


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
    _runtime: Runtime
    _layering: Callable[[], Layering] | None = None
    """Finds the layers anew. None in a copy that was sent to a worker."""
    _decision: OwnDecision | None = None
    """If the network was read for the file's own decision."""
    _for_decision: "Callable[[], Network] | None" = None
    """Reads it so, if it was not, and the file has a decision."""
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
        rows = rows.reshape(len(rows), self.input_size)
        return self._graph(rows) if self._graph else self._runtime.run(rows)[:, : self.output_size]

    def __repr__(self) -> str:
        return f"<Network {self.name}: {self.input_size} inputs, {self.output_size} outputs>"
