"""Extracts the chosen entries of the chosen outputs, in the same way from the IR and from onnxruntime."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from frontends.ir import Array, Graph, Softmax
from frontends.ir.definedness import guarded
from frontends.network import Port
from frontends.onnx.fusion import fuse
from frontends.onnx.outputs import Choice
from frontends.onnx.runner import Tensors
from frontends.onnx.tensors import assemble, lift
from frontends.onnx.translation import Translation


@dataclass(frozen=True)
class Selection:
    """The outputs and entries that the user chose. An added Softmax is applied to a whole output, before indexing."""

    model_name: str
    choices: Sequence[Choice]
    ports: tuple[Port, ...]

    def graph(self, translation: Translation, kept: Collection[str] = ()) -> Graph:
        """Return the IR graph that computes the chosen entries. Steps whose names are `kept` are not fused away."""
        return guarded(fuse(self.unfused(translation), kept))

    def unfused(self, translation: Translation) -> Graph:
        """Return the steps that compute the chosen entries, as they were translated."""
        builder, parts = translation.builder, []
        for choice, port in zip(self.choices, self.ports, strict=True):
            x = lift(builder, translation.tensors[choice.tensor])
            if choice.add_softmax:
                x = x.flat.then(Softmax(x.size, x.size), x.shape)
            parts.append(x.view(x.places.ravel()[_entries(port)]))
        return builder.graph(lift(builder, assemble(parts, np.concatenate)).flat.value)

    def chosen(self, tensors: Tensors) -> Array:
        """Return the chosen entries of onnxruntime's outputs, as a (rows, entries) array of float64."""
        parts = []
        for choice, port in zip(self.choices, self.ports, strict=True):
            part = tensors[choice.tensor].astype(np.float64)
            if choice.add_softmax:
                with np.errstate(all="ignore"):
                    part = Softmax(part.shape[1], part.shape[1])(part)
            parts.append(part[:, _entries(port)])
        return np.concatenate(parts, axis=1)


def _entries(port: Port) -> slice | list[int]:
    return slice(None) if port.indices is None else list(port.indices)
