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
    """Runs the user's file in a default onnxruntime session, in its own float types. Threads can share it."""

    precision: str
    """The NumPy name of the coarsest float type that the graph computes in."""
    is_exact_copy: bool
    """False if onnxruntime has no kernel for the file's types, so that a float32 copy runs in its place."""
    is_quantized: bool
    work_alone: dict[str, int]
    """The operations of one example that is run alone, counted by kind."""
    work_in_batch: dict[str, int]
    """The operations that one more example adds to a batch, counted by kind."""

    @property
    def takes_batches(self) -> bool:
        """Whether the graph's structure shows that the rows of a batch cannot mix."""

    def run(self, rows: Array, *, together: bool = False) -> Array:
        """Map (rows, inputs) to (rows, outputs) in float64, running one example at a time.

        If the network was read for its own decision, a last column holds the label. `together` runs batches if the
        model allows it, which is faster but may round differently.
        """

    def rounded(self, rows: Array, within: tuple[Array, Array] | None = None) -> Array:
        """Round rows to the model's input types, staying `within` a box. A value is kept if no such float exists."""

    def misreading(self, rows: Array, read: Array, run: Array) -> str | None:
        """Describe a node where the IR (outputs `read`) and onnxruntime (`run`) differ on the rows, or return None."""


@dataclass(frozen=True)
class OwnDecision:
    """The output in which a file gives its label or action."""

    output: str
    rule: str | None
    """The rule, such as "argmax", that gives the label from the outputs. None if only running the file gives it."""


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A model as a function from one flat vector, its concatenated inputs, to its concatenated chosen outputs."""

    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    head: Head
    sha256: str
    _graph: Graph | None
    """The IR, or None if the model has `_unsupported` operators."""
    _runtime: Runtime
    _layering: Callable[[], Layering] | None = None
    """Computes the model's layers on each call. None in a copy that was sent to a worker."""
    _decision: OwnDecision | None = None
    """The file's label output, if the network was read with `for_decision`."""
    _for_decision: "Callable[[], Network] | None" = None
    """Reads the file again with `for_decision`. None if that was already done, or the file has no label output."""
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
