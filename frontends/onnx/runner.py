"""Evaluates a model in onnxruntime on a (rows, inputs) array that has one flattened example in each row."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from onnx import ModelProto

from frontends.errors import InputError
from frontends.ir import Array
from frontends.network import Port, levels_of
from frontends.onnx import graphs
from frontends.onnx.precision import converted
from frontends.onnx.sessions import RuntimeFailureError, Session
from frontends.stopping import checkpoint

_BATCH_ENTRIES = 1 << 15  # input entries in one call: enough to amortise its overhead, with little memory

Tensors = dict[str, Array]
"""Outputs by name, each as (rows, entries) in its own type."""


def probes(inputs: Sequence[Port], count: int = 8) -> Array:
    """Return `count` fixed pseudo-random inputs of varied scale. They are exact in float16, so no model rounds them."""
    generator = np.random.default_rng(0)
    rows = generator.standard_normal((count, sum(port.size for port in inputs)))
    rows[::2] = generator.random(rows[::2].shape)
    scales = np.resize([1, 1, 1, 0.1, 0.01, 1, 255, 10], count)
    rounded: Array = (rows * scales[:, None]).astype(np.float16).astype(np.float64)
    for entry, values in levels_of(inputs).items():
        rounded[:, entry] = np.resize(generator.permutation(values), count)
    return rounded


class Runner:
    """Runs a model on rows of inputs. The constructor makes a trial run, and raises RuntimeFailureError if it fails."""

    def __init__(
        self,
        model: ModelProto,
        inputs: Sequence[Port],
        outputs: Sequence[str] | None = None,
        *,
        fixed_batch: int = 1,
        as_written: bool = False,
    ) -> None:
        """`outputs` names the tensors to return (default: all). `fixed_batch` is the model's required batch size."""
        self._session, self._inputs = Session(model, as_written=as_written), inputs
        self._outputs = list(dict.fromkeys(outputs or (value.name for value in model.graph.output)))
        self._fixed_batch = fixed_batch
        kinds = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
        self.types = [graphs.type_name(kinds[port.name]) for port in inputs]
        # Such an encoder fails on a value that is none of its categories, so it gets the nearest of them instead.
        encoders = (node for node in model.graph.node if node.op_type == "OneHotEncoder")
        is_strict = any(graphs.attributes(node).get("zeros") == 0 for node in encoders)
        self._levels = levels_of(inputs) if is_strict and any(port.levels for port in inputs) else {}
        self.size = sum(port.size for port in inputs)
        results = self.whole(probes(inputs, 1).repeat(fixed_batch, axis=0))
        self.shapes = {n: (1, *x.shape[1:]) if fixed_batch > 1 else x.shape for n, x in results.items()}
        self.dtypes = {name: result.dtype.name for name, result in results.items()}
        self._sizes = [result.size // fixed_batch for result in results.values()]

    def alone(self, rows: Array) -> Tensors:
        """Run each row in a call of its own, and return the outputs by name."""
        named, results = [], []
        for port, part in zip(self._inputs, self._typed(rows), strict=True):
            shaped = part.reshape(len(rows), *port.shape)
            copies = shaped.repeat(self._fixed_batch, axis=1) if self._fixed_batch > 1 else shaped
            named.append((port.name, copies))
        for number in range(len(rows)):
            checkpoint()
            results.append(self._session.run({n: part[number, ...] for n, part in named}, self._outputs))
        found = {}
        for place, (name, size) in enumerate(zip(self._outputs, self._sizes, strict=True)):
            try:
                stacked = np.array([result[place] for result in results], self.dtypes[name])
                found[name] = stacked.reshape(len(rows), self._fixed_batch * size)[:, :size]
            except ValueError:
                raise RuntimeFailureError("the size of an output depends on the input") from None
        return found

    def together(self, rows: Array) -> Tensors:
        """Run the rows in batches. The model must be known to keep examples independent along its first axis."""
        step, parts = max(1, _BATCH_ENTRIES // self.size), []
        for start in range(0, len(rows), step):
            checkpoint()
            count, results = len(rows[start : start + step]), self.whole(rows[start : start + step])
            if [result.size for result in results.values()] != [count * size for size in self._sizes]:
                raise RuntimeFailureError("the size of an output does not follow that of the batch")
            parts.append({name: result.reshape(count, -1) for name, result in results.items()})
        if not parts:
            return self.alone(rows)
        return {name: np.concatenate([part[name] for part in parts]) for name in self._outputs}

    def whole(self, rows: Array) -> dict[str, Array]:
        """Run all the rows in one call, and return the outputs in their own shapes. A non-tensor output is None."""
        feeds = {
            port.name: part.reshape(port.shape if len(rows) == 1 else (len(rows), *port.shape[1:]))
            for port, part in zip(self._inputs, self._typed(rows), strict=True)
        }
        results: list[Any] = self._session.run(feeds, self._outputs)
        arrays = (result if isinstance(result, np.ndarray) else np.array(None) for result in results)
        return dict(zip(self._outputs, arrays, strict=True))

    def at_levels(self, rows: Array, entries: Array | None = None) -> Array:
        """Move each value on which an encoder would fail to the nearest category. The columns may be `entries` only."""
        rows = np.array(rows, np.float64) if self._levels else rows
        for column, entry in (
            enumerate(range(self.size) if entries is None else entries) if self._levels else ()
        ):
            if len(known := np.array(self._levels.get(entry, ()))):
                nearest = known[np.searchsorted(known[:-1] / 2 + known[1:] / 2, rows[:, column])]
                rows[:, column] = np.where(np.isnan(rows[:, column]), np.nan, nearest)
        return rows

    def _typed(self, rows: Array) -> list[Array]:
        rows = self.at_levels(rows)
        ends = pairwise(accumulate((port.size for port in self._inputs), initial=0))
        parts = (rows[:, start:stop] for start, stop in ends)
        with np.errstate(over="ignore"):
            return list(map(_as_fed, parts, self._inputs, self.types))


def whole_numbers(values: Array, port: Port) -> Array:
    """Return the nearest numbers that a port of whole numbers or codes can take, as floats."""
    if port.categories:
        return np.asarray(np.rint(values).clip(0, len(port.categories) - 1))
    most = min(np.iinfo(port.dtype).max, 2**62)
    return np.asarray(np.rint(values).clip(-most, most))


def _as_fed(values: Array, port: Port, kind: str) -> Array:
    if not port.is_whole:
        return values.astype(kind, order="C")
    numbers = whole_numbers(values, port).astype(np.int64 if kind == "string" else kind, order="C")
    return np.array(port.categories, object)[numbers] if kind == "string" else numbers


def open_runner(
    model: ModelProto,
    inputs: Sequence[Port],
    outputs: Sequence[str] | None = None,
    *,
    fixed_batch: int = 1,
    as_written: bool = False,
) -> Runner:
    """Return a runner for the model, or for a float32 copy if onnxruntime lacks a kernel, as for float64 Conv."""
    try:
        return Runner(model, inputs, outputs, fixed_batch=fixed_batch, as_written=as_written)
    except RuntimeFailureError as error:
        if "Could not find an implementation" in str(error):
            with suppress(RuntimeFailureError):
                narrow = converted(model, "float32")
                return Runner(narrow, inputs, outputs, fixed_batch=fixed_batch, as_written=as_written)
        raise InputError(
            f"onnxruntime cannot run the model ({error}); "
            "export it again with standard operators and an older opset, or upgrade onnxruntime"
        ) from error
