"""The chosen entries of the chosen outputs, as the end of the IR and as the end of a run."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod

import numpy as np

from frontends.errors import InputError
from frontends.ir import Array, Graph, Softmax
from frontends.network import Port, Runtime
from frontends.onnx.fusion import fuse
from frontends.onnx.outputs import Choice
from frontends.onnx.runner import Runner
from frontends.onnx.sessions import RuntimeFailureError
from frontends.onnx.tensors import assemble, lift
from frontends.onnx.translation import Translation


@dataclass(frozen=True)
class Selection:
    """An added Softmax spans all entries of its output, and comes before the choice of entries."""

    model_name: str
    choices: Sequence[Choice]
    ports: tuple[Port, ...]

    def graph(self, translation: Translation, kept: Collection[str] = ()) -> Graph:
        """The steps whose names are `kept` stay steps of their own."""
        builder, parts = translation.builder, []
        for choice, port in zip(self.choices, self.ports, strict=True):
            x = lift(builder, translation.tensors[choice.tensor])
            if choice.add_softmax:
                x = x.flat.then(Softmax(x.size, x.size), x.shape)
            parts.append(x.view(x.places.ravel()[_entries(port)]))
        return fuse(builder.graph(lift(builder, assemble(parts, np.concatenate)).flat.value), kept)

    def runtime(self, runner: Runner, evaluate: Callable[[Array], Array] | None = None) -> Runtime:
        """`evaluate` is another way to compute what the runner does."""

        def run(rows: Array) -> Array:
            try:
                return self.chosen(runner, (evaluate or runner)(rows))
            except RuntimeFailureError as error:
                raise InputError(
                    f"{self.model_name}: onnxruntime fails on some inputs ({error}); "
                    "narrow the distribution to inputs that the model accepts"
                ) from error

        return Runtime(run, runner.precision)

    def chosen(self, runner: Runner, values: Array) -> Array:
        """From the entries of all the runner's outputs."""
        sizes = [prod(shape) for shape in runner.shapes.values()]
        starts, parts = dict(zip(runner.shapes, accumulate(sizes, initial=0), strict=False)), []
        for choice, port in zip(self.choices, self.ports, strict=True):
            start, size = starts[choice.tensor], prod(port.shape)
            part = values[:, start : start + size]
            if choice.add_softmax:
                with np.errstate(all="ignore"):
                    part = Softmax(size, size)(part)
            parts.append(part[:, _entries(port)])
        return np.concatenate(parts, axis=1)


def _entries(port: Port) -> slice | list[int]:
    return slice(None) if port.indices is None else list(port.indices)
