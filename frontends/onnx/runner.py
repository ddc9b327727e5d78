"""Evaluating rows of flat inputs through onnxruntime."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from onnx import ModelProto

from frontends.ir import Array
from frontends.network import Port
from frontends.onnx import graphs
from frontends.onnx.inputs import leading_extent
from frontends.onnx.precision import coarsest, roughly_equal
from frontends.onnx.sessions import RuntimeFailureError, Session

_BATCH_ENTRIES = 1 << 16  # inputs in one call: enough to hide its cost, few enough to bound its memory

Engine = Callable[[dict[str, Array]], list[Any]]
"""Stands in for a session of the model, and takes its inputs in float64."""


def probes(size: int, count: int = 8) -> Array:
    """Seeded inputs of several kinds and scales. Each is a float16, so no model rounds it."""
    generator = np.random.default_rng(0)
    rows = generator.standard_normal((count, size))
    rows[::2] = generator.random(rows[::2].shape)
    scales = np.resize([1, 1, 1, 0.1, 0.01, 1, 255, 10], count)
    rounded: Array = (rows * scales[:, None]).astype(np.float16).astype(np.float64)
    return rounded


class Runner:
    """A model as a function from (rows, inputs) to (rows, entries of all its outputs), in float64.

    Making one runs the model once, and raises RuntimeFailureError if it cannot.
    """

    def __init__(self, model: ModelProto, inputs: Sequence[Port], *, fixed_batch: int = 1) -> None:
        self._session, self._inputs, self._fixed_batch = Session(model), inputs, fixed_batch
        self._types = [graphs.FLOATS[value.type.tensor_type.elem_type] for value in model.graph.input]
        self._open = leading_extent(model.graph) is None
        self.size = sum(port.size for port in inputs)
        results = self._run(self._trial_rows())
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.dtypes: dict[str, str] = {}
        for value, result in zip(model.graph.output, results, strict=True):
            self.shapes[value.name] = (1, *result.shape[1:]) if fixed_batch > 1 else result.shape
            self.dtypes[value.name] = result.dtype.name
        self._sizes = [result.size // fixed_batch for result in results]
        self.precision = coarsest(model, self.dtypes.values())

    @property
    def model(self) -> ModelProto:
        return self._session.model

    def __call__(self, rows: Array) -> Array:
        return self.through(None, rows)

    def trial_feeds(self) -> dict[str, Array]:
        """Inputs for an engine, on which the model is known to run."""
        return self._feeds(self._trial_rows(), wide=True)

    def through(self, engine: Engine | None, rows: Array) -> Array:
        step = self._fixed_batch
        if len(rows) > 1 and self.takes_batches:
            step = max(1, _BATCH_ENTRIES // self.size)
        values = np.empty((len(rows), sum(self._sizes)))
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            filled = part if self._fixed_batch == 1 else np.resize(part, (step, self.size))
            values[start : start + step] = self._together(filled, engine)[: len(part)]
        return values

    def tensors(self, rows: Array) -> dict[str, Array]:
        """Each output as (rows, entries), in its own type. For a model that has no fixed batch."""
        if len(rows) == 1 or self.takes_batches:
            return dict(zip(self.shapes, self._apart(rows), strict=True))
        singles = zip(*(self._apart(row[None]) for row in rows), strict=True)
        return dict(zip(self.shapes, map(np.concatenate, singles), strict=True))

    @cached_property
    def takes_batches(self) -> bool:
        """Whether the first axis is open, and rows get the same outputs together as they do alone."""
        if not self._open:
            return False
        rows = probes(self.size, 7)
        try:
            alone = np.concatenate([self._together(row[None]) for row in rows])
            batches = [slice(None), slice(1, 3)]
            return all(roughly_equal(self._together(rows[b]), alone[b], self.precision) for b in batches)
        except RuntimeFailureError:
            return False

    def _together(self, rows: Array, engine: Engine | None = None) -> Array:
        return np.concatenate(self._apart(rows, engine), axis=1, dtype=np.float64)

    def _apart(self, rows: Array, engine: Engine | None = None) -> list[Array]:
        results = self._run(rows, engine)
        if [result.size for result in results] != [len(rows) * size for size in self._sizes]:
            raise RuntimeFailureError("the size of an output depends on the input")
        if len(rows) > 1 and any(result.shape[:1] != (len(rows),) for result in results):
            raise RuntimeFailureError("an output does not have the examples along its first axis")
        return [result.reshape(len(rows), -1) for result in results]

    def _trial_rows(self) -> Array:
        return np.repeat(probes(self.size, 1), self._fixed_batch, axis=0)

    def _feeds(self, rows: Array, *, wide: bool) -> dict[str, Array]:
        feeds, start = {}, 0
        for port, dtype in zip(self._inputs, self._types, strict=True):
            shape = port.shape if len(rows) == 1 else (len(rows), *port.shape[1:])
            with np.errstate(over="ignore"):
                part = rows[:, start : start + port.size].astype("float64" if wide else dtype)
            feeds[port.name] = part.reshape(shape)
            start += port.size
        return feeds

    def _run(self, rows: Array, engine: Engine | None = None) -> list[Array]:
        results = (engine or self._session.run)(self._feeds(rows, wide=engine is not None))
        return [result if isinstance(result, np.ndarray) else np.array(None) for result in results]
