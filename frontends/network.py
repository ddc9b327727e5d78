"""A loaded model: its graph in the intermediate representation (IR), if it has one, and its onnxruntime session."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import prod
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from frontends.errors import InputError
from frontends.ir import Array, Graph
from frontends.layers import Layering

if TYPE_CHECKING:
    from frontends.product import Copy

Head = Literal["as-is", "logits", "softmax"]


@dataclass(frozen=True)
class Port:
    """An input or output tensor of a model. `shape` is the shape for one example, with any batch axis set to 1."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    indices: tuple[int, ...] | None = None
    """The chosen entries of a flattened output; None for all."""
    categories: tuple[str, ...] | None = None
    """For an input of texts or truth values, the category that each of the codes 0, 1, 2, ... stands for."""
    levels: tuple[tuple[float, ...], ...] | None = None
    """For each entry, the numbers or codes that its encoder knows, in rising order. Empty if it goes to none."""

    @property
    def is_whole(self) -> bool:
        """Whether the tensor holds whole numbers or codes. Any other number given for it counts as the nearest."""
        return not self.dtype.startswith("float")

    @property
    def size(self) -> int:
        return prod(self.shape) if self.indices is None else len(self.indices)


def levels_of(inputs: Sequence[Port]) -> dict[int, tuple[float, ...]]:
    """Return the values of each entry of the flat input that stands for a category."""
    found: dict[int, tuple[float, ...]] = {}
    for port, start in zip(inputs, accumulate((port.size for port in inputs), initial=0), strict=False):
        if port.categories:
            codes = tuple(map(float, range(len(port.categories))))
            found |= dict.fromkeys(range(start, start + port.size), codes)
        found |= {start + i: values for i, values in enumerate(port.levels or ()) if values}
    return found


class Runtime(Protocol):
    """Runs the user's ONNX file, in its own float types, in a default onnxruntime session. It is thread-safe."""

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
        """Whether examples can be run in batches, because the graph's structure shows that they stay independent."""

    def run(self, rows: Array, *, together: bool = False) -> Array:
        """Map (rows, inputs) to (rows, outputs) in float64, running one example at a time.

        If the network was loaded with `for_decision`, an extra last column holds the label that the model outputs.
        `together` runs batches if the model allows it, which is faster but may round differently.
        """

    def rounded(self, rows: Array, within: tuple[Array, Array] | None = None) -> Array:
        """Round each value to a float of the model's input type inside the box `within`, if there is such a float."""

    def rounded_at(self, rows: Array, columns: Array) -> Array:
        """Return `rounded(rows)[:, columns]`, without reading the other columns."""

    def misreading(self, rows: Array, read: Array, run: Array) -> str | None:
        """Describe a node where the IR (outputs `read`) and onnxruntime (`run`) differ on the rows, or return None."""


class Executions(Protocol):
    """Gives the graph for `--arithmetic deployed` that goes with the graph `real`."""

    @property
    def real(self) -> Graph: ...

    @property
    def graph(self) -> Graph | str:
        """A graph that holds every execution of the file, or else the operators that have no model of rounding."""


@dataclass(frozen=True)
class OwnDecision:
    """The output of an ONNX model that gives its predicted label or action directly, as opposed to scores."""

    output: str
    rule: str | None
    """The rule, such as "argmax", that derives the label from the scores. None if no such rule is known."""
    classes: tuple[Any, ...] | None = None
    """The output's value for each label 0, 1, 2, ... None if it holds the labels themselves."""


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A loaded model, as a function from its flattened, concatenated inputs to the outputs that the user selected."""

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
    _deployment: Executions | None = None
    """None if the model is outside the IR, and in a copy that was sent to a worker."""
    _decision: OwnDecision | None = None
    """The model's own label output, if it has one and was loaded with `for_decision`."""
    _for_decision: "Callable[[], Network] | None" = None
    """Reloads the model as a classifier (`for_decision`). None if already so loaded, or if it outputs no label."""
    _unsupported: tuple[str, ...] = ()
    """The operators that keep the model out of the IR, each with the reason if its name is not enough."""
    _input_shapes: tuple[str, ...] = ()
    """The sizes given to the inputs that the file leaves open, each as NAME=SIZES."""
    _fills: Mapping[int, float] = field(default_factory=dict)
    """For each entry of the flat input that goes straight to an imputer, what a missing value becomes."""
    _copies: "tuple[Copy, ...]" = ()
    """If this is a product network, the networks in it."""
    _external_sha256: Mapping[str, str] = field(default_factory=dict)
    _operators: Mapping[str, int] = field(default_factory=dict)
    """How often each ONNX operator occurs in the file."""
    _opset: int = 0
    _producer: str = ""
    _ends_in_softmax: bool = False
    """Whether the outputs come from a Softmax, once the option `head` has dropped or added one."""

    @property
    def input_size(self) -> int:
        return sum(port.size for port in self.inputs)

    @property
    def output_size(self) -> int:
        return sum(port.size for port in self.outputs)

    @property
    def _input_names(self) -> tuple[str, ...] | None:
        """The name of each input, if the model takes a table's columns one by one."""
        by_column = len(self.inputs) == self.input_size > 1
        return tuple(port.name for port in self.inputs) if by_column else None

    @property
    def _categories(self) -> dict[int, tuple[str, ...]]:
        """The categories of each entry of the flat input that holds a code."""
        ports = (port for port in self.inputs for _ in range(port.size))
        is_coded = any(port.categories for port in self.inputs)
        return {i: port.categories for i, port in enumerate(ports) if port.categories} if is_coded else {}

    @property
    def _levels(self) -> dict[int, tuple[float, ...]]:
        """The values of each entry of the flat input that stands for a category, as a code or as a number."""
        return levels_of(self.inputs)

    @property
    def _whole(self) -> Array:
        """A mask of the entries of the flat input that hold whole numbers or codes."""
        return np.repeat([port.is_whole for port in self.inputs], [port.size for port in self.inputs])

    def __call__(self, batch: ArrayLike) -> Array:
        """Evaluate examples along the first axis, flat or in the model's shape, as (rows, output_size).

        An input of texts takes the text's place among its port's `categories`.
        """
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
