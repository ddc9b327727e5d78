"""Runs an ONNX file as a black box, so it may have any operators, and inputs and outputs of any type."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ValueInfoProto, helper

from frontends.errors import InputError, inside
from frontends.onnx.files import name_of, read_file
from frontends.onnx.sessions import RuntimeFailureError, Session


@dataclass(frozen=True)
class Inlet:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """The shape of one example, with -1 for an axis of variable size."""
    has_batch_axis: bool

    @property
    def size(self) -> int | None:
        return None if -1 in self.shape else prod(self.shape)


class BlackBox:
    def __init__(self, path: str) -> None:
        with inside(name_of(path)):
            file = read_file(path)
            graph = file.model.graph
            weights = {tensor.name for tensor in graph.initializer}
            self.inlets = tuple(_inlet(value) for value in graph.input if value.name not in weights)
            self.outputs = tuple(value.name for value in graph.output)
            self.sha256 = file.sha256 + "".join(file.external_sha256.values())
            try:
                self._session = Session(file.model)
            except RuntimeFailureError as error:
                raise InputError(f"onnxruntime cannot open it: {error}") from None

    def run(self, inputs: Sequence[NDArray[Any]]) -> dict[str, list[Any]]:
        """Run the model on each row of the `inputs` arrays, and return each output as a list with an item for each row.

        Rows run one at a time, since a graph may mix the rows of a batch, as dynamic quantization does.
        """
        found: dict[str, list[Any]] = {name: [] for name in self.outputs}
        for example in zip(*inputs, strict=True):
            feeds = {
                inlet.name: np.asarray(row, inlet.dtype).reshape((1,) * inlet.has_batch_axis + inlet.shape)
                for inlet, row in zip(self.inlets, example, strict=True)
            }
            for name, value in zip(self.outputs, self._session.run(feeds), strict=True):
                found[name] += [value.ravel().tolist()] if isinstance(value, np.ndarray) else list(value)
        return found


def _inlet(value: ValueInfoProto) -> Inlet:
    if not value.type.HasField("tensor_type"):
        raise InputError(f"the input '{value.name}' is no tensor; export the model with tensors as inputs")
    kind = value.type.tensor_type
    sizes = [axis.dim_value if axis.dim_value > 0 else -1 for axis in kind.shape.dim] or [-1, -1]
    is_batched = sizes[0] in (-1, 1)
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(kind.elem_type))
    return Inlet(value.name, dtype, tuple(sizes[is_batched:]), is_batched)
