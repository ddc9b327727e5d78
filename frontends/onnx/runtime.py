"""Runs the user's ONNX file in onnxruntime, in its own float types, for sampling and for replaying examples."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod

import numpy as np
from onnx import ModelProto

from frontends.errors import InputError
from frontends.ir import Array
from frontends.network import Port
from frontends.onnx import agreement, graphs
from frontends.onnx.batches import batch_runner
from frontends.onnx.decisions import LabelOutput
from frontends.onnx.precision import coarsest
from frontends.onnx.runner import Runner, whole_numbers
from frontends.onnx.selection import Selection
from frontends.onnx.sessions import RuntimeFailureError


class OnnxRuntime:
    """Evaluates a network in onnxruntime. `runner` runs the file's graph, and `model` is a pruned one-example copy."""

    def __init__(
        self,
        runner: Runner,
        model: ModelProto,
        inputs: Sequence[Port],
        selection: Selection,
        label: LabelOutput | None,
        work: tuple[int, int],
    ) -> None:
        """`work` is the estimated cost of evaluating one example, as (multiply-adds, tensor entries)."""
        self._runner, self._model, self._inputs = runner, model, inputs
        self._selection, self._label = selection, label
        self._batches: list[Runner | None] = []
        nodes = list(graphs.all_nodes(model.graph.node))
        self.is_exact_copy = runner.types == [port.dtype for port in inputs]
        self.precision = coarsest(model, [*runner.dtypes.values(), *runner.types])
        self.is_quantized = any("Quantize" in node.op_type or "QLinear" in node.op_type for node in nodes)
        weights = sum(prod(tensor.dims) for _, tensor in graphs.all_tensors(model))
        self.work_in_batch = {
            "runtime_rows": 1,
            "runtime_multiply_adds": max(work[0], weights),
            "runtime_entries": work[1],
        }
        self.work_alone = self.work_in_batch | {"runtime_calls": 1, "runtime_nodes": len(nodes)}

    @property
    def takes_batches(self) -> bool:
        if not self._batches:  # a race here is harmless, since all threads compute the same
            self._batches.append(batch_runner(self._model, self._inputs))
        return self._batches[0] is not None

    def run(self, rows: Array, *, together: bool = False) -> Array:
        tensors = None
        if together and self.takes_batches and self._batches[0] is not None:
            with suppress(RuntimeFailureError):
                tensors = self._batches[0].together(rows)
        try:
            tensors = tensors or self._runner.alone(rows)
        except RuntimeFailureError as error:
            raise InputError(
                f"{self._selection.model_name}: onnxruntime fails on some inputs ({error}); "
                "narrow the distribution to inputs that the model accepts"
            ) from error
        if self._label is None:
            return self._selection.chosen(tensors)
        labels = self._label.numbers(tensors)[:, None]
        return np.hstack([self._selection.chosen(tensors) if self._selection.choices else labels, labels])

    def rounded(self, rows: Array, within: tuple[Array, Array] | None = None) -> Array:
        known, found, start = self._runner.at_levels(rows), np.empty(rows.shape), 0
        for port, kind in zip(self._inputs, self._runner.types, strict=True):
            span, start = slice(start, start + port.size), start + port.size
            with np.errstate(over="ignore"):
                near = whole_numbers(known[:, span], port) if port.is_whole else known[:, span].astype(kind)
                if within is not None:
                    low, high = (np.broadcast_to(end, rows.shape)[:, span] for end in within)
                    ways = np.where(near < low, np.inf, -np.inf).astype(near.dtype)
                    other = near + np.sign(ways) if port.is_whole else np.nextafter(near, ways)
                    near = np.where((near < low) | (near > high), other, near)
                    near = np.where((near < low) | (near > high) | np.isinf(near), rows[:, span], near)
            found[:, span] = near
        return found

    def rounded_at(self, rows: Array, columns: Array) -> Array:
        found = np.asfortranarray(self._runner.at_levels(rows[:, columns], columns))
        ports = np.searchsorted(np.cumsum([port.size for port in self._inputs]), columns, side="right")
        with np.errstate(over="ignore"):
            for number, (port, kind) in enumerate(zip(self._inputs, self._runner.types, strict=True)):
                part = found[:, ports == number]
                found[:, ports == number] = whole_numbers(part, port) if port.is_whole else part.astype(kind)
        return found

    def misreading(self, rows: Array, read: Array, run: Array) -> str | None:
        try:
            return agreement.misreading(self._model, self._inputs, rows, read, run[:, : read.shape[1]])
        except (InputError, RuntimeFailureError):
            return "its outputs differ from onnxruntime's, which cannot run it node by node to show why"
