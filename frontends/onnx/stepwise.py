"""Runs a graph a node at a time, so that each gets the finest precision it can, and can be given errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper

from frontends.ir import Array
from frontends.onnx import graphs
from frontends.onnx.precision import converted
from frontends.onnx.sessions import RuntimeFailureError, Session
from frontends.onnx.shaking import SEALED, Rounding, Shaker, largest_of, rounding_of

Kernel = Callable[[Sequence[Any]], list[Any]]


def _erf(values: Array) -> Array:
    from scipy.special import erf

    return np.asarray(erf(values))


_IN_NUMPY: dict[str, Callable[[Array], Array]] = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Erf": _erf,
    "Sinh": np.sinh,
    "Softplus": lambda values: np.logaddexp(0, values),
    "Softsign": lambda values: values / (1 + np.abs(values)),
    "Tan": np.tan,
}
"""Functions of one entry that onnxruntime has in float32 only."""

_STASHED = ("GroupNormalization", "RMSNormalization")  # which take float64, and compute in float32


@dataclass(frozen=True)
class _Step:
    operator: str
    kernel: Kernel
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    precision: str
    rounding: Rounding
    shaken_reads: frozenset[str]
    """The operands that need errors of their own, to stand for the rounding inside the node."""
    largest: float | None
    """For a node with branches or a body, the largest constant in reach of them."""


class Stepwise:
    """Making one runs the graph on `feeds`, and raises RuntimeFailureError if some node cannot run alone."""

    def __init__(self, model: ModelProto, feeds: dict[str, Array]) -> None:
        model = converted(model, "float64")
        graph = model.graph
        self._header = ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
        self._sessions: dict[bytes, Session] = {}
        self._outputs = [value.name for value in graph.output]
        self._constants: dict[str, Any] = graphs.initializers(graph)
        self._varying = graphs.dependents(graph)
        self._shaken: dict[str, str] = {}
        """The precision whose errors each tensor already carries."""
        self._steps: list[_Step] = []
        values = self._constants | feeds
        for node in graph.node:
            with np.errstate(all="ignore"):
                step, results = self._step(node, values)
            values.update(zip(step.writes, results, strict=True))
            if all(name in self._constants for name in step.reads):
                self._constants.update(zip(step.writes, results, strict=True))
            else:
                self._steps.append(step)
        self._last_use = {name: step for step in self._steps for name in step.reads}
        narrow = any(step.precision == "float32" and step.rounding != "none" for step in self._steps)
        self.precision = "float32" if narrow else "float64"

    def run(self, feeds: dict[str, Array], shaker: Shaker | None = None) -> list[Any]:
        values = self._constants | feeds
        with np.errstate(all="ignore"):
            for step in self._steps:
                operands = [values[name] for name in step.reads]
                if shaker is None or step.rounding == "none":
                    results = step.kernel(operands)
                else:
                    results = _shaken(step, operands, shaker)
                values.update(zip(step.writes, results, strict=True))
                for name in step.reads:
                    if self._last_use[name] is step and name not in self._outputs:
                        del values[name]
        return [values[name] for name in self._outputs]

    def _step(self, node: NodeProto, values: dict[str, Any]) -> tuple[_Step, list[Any]]:
        reads = tuple(name for name in dict.fromkeys(graphs.reads(node)) if name in values)
        writes = tuple(name for name in node.output if name)
        operator, operands = graphs.operator_name(node), [values[name] for name in reads]
        precision = "float32" if operator in _STASHED or graphs.domain_of(node.domain) else "float64"
        rounding, sealed = rounding_of(operator), any(graphs.subgraphs(node))
        try:
            kernel = self._kernel(node, reads, operands, "float64")
            results = kernel(operands)
        except RuntimeFailureError:
            kernel = self._kernel(node, reads, operands, "float32")
            results, precision = kernel(operands), "float32"
            rounding = "relative" if rounding == "none" else rounding
        varying = [name for name in reads if name in self._varying]
        if self._varying.isdisjoint(writes):  # an error in a computed shape would be no small one
            rounding = "none"
        carried = {self._shaken.get(name) for name in varying if _is_float(values[name])}
        if rounding != "none":
            self._shaken.update(dict.fromkeys(writes, precision))
        elif len(carried) == 1 and (common := carried.pop()):
            self._shaken.update(dict.fromkeys(writes, common))
        shaken = frozenset(
            name
            for name in (reads if rounding == "terms" else varying)
            if _is_float(values[name]) and (sealed or precision != "float64" or name not in self._shaken)
        )
        largest = None
        if sealed:
            inner = graphs.all_arrays(ModelProto(graph=GraphProto(node=[node])))
            largest = largest_of([*inner, *(self._constants.get(name) for name in reads)])
        return _Step(operator, kernel, reads, writes, precision, rounding, shaken, largest), results

    def _kernel(self, node: NodeProto, reads: Sequence[str], operands: list[Any], precision: str) -> Kernel:
        """From operands to results, with floats in float64 at both ends."""
        if (function := _IN_NUMPY.get(graphs.operator_name(node))) and _is_float(operands[0]):
            return lambda given: [np.asarray(function(given[0]))]
        alone = graphs.copied(self._header)
        copy = alone.graph.node.add()
        copy.CopyFrom(node)
        names = list(reads)
        if not any(graphs.subgraphs(node)):  # without its names, a node shares a session with its like
            names = [f"in{place}" for place in range(len(reads))]
            copy.name = copy.doc_string = ""
            copy.input[:] = [name and names[reads.index(name)] for name in node.input]
            copy.output[:] = [name and f"out{place}" for place, name in enumerate(node.output)]
        alone.graph.name = "step"
        alone.graph.input.extend(map(_declared, names, operands))
        alone.graph.output.extend(ValueInfoProto(name=name) for name in copy.output if name)
        if precision != "float64":
            alone = converted(alone, precision)
        key = alone.SerializeToString()
        if key not in self._sessions:
            self._sessions[key] = Session(alone)
        session = self._sessions[key]

        def kernel(given: Sequence[Any]) -> list[Any]:
            if precision != "float64":
                given = [_retyped(operand, precision) for operand in given]
            return [
                _retyped(result, "float64") for result in session.run(dict(zip(names, given, strict=True)))
            ]

        return kernel


def _shaken(step: _Step, operands: list[Any], shaker: Shaker) -> list[Any]:
    def shake(operand: Array) -> Array:
        if step.largest is None:
            return shaker.relative(operand, step.precision)
        return shaker.before_sealed(operand, step.precision, step.largest)

    named = zip(step.reads, operands, strict=True)
    results = step.kernel(
        [shake(operand) if name in step.shaken_reads else operand for name, operand in named]
    )
    times = 1.0 if step.largest is None else SEALED
    if step.precision != "float64" and _is_float(results[0]):
        times *= max(1, sqrt(_terms(step, operands, results[0])) / 8)  # the errors of a long sum add up
    return [shaker.result(r, step.precision, step.rounding, times) if _is_float(r) else r for r in results]


def _terms(step: _Step, operands: list[Any], result: Array) -> float:
    """About how many terms one entry of the result adds up."""
    if step.operator in ("Conv", "ConvTranspose"):
        return float(operands[-1 if len(operands) < 3 else 1].size / max(result.shape[1], 1))
    return float(np.size(operands[0]) / max(result.size, 1))


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def _retyped(value: Any, precision: str) -> Any:
    return value.astype(precision, copy=False) if _is_float(value) else value


def _declared(name: str, value: Any) -> ValueInfoProto:
    if isinstance(value, np.ndarray):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), None)
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        kind = helper.np_dtype_to_tensor_dtype(value[0].dtype)
        return helper.make_tensor_sequence_value_info(name, kind, None)
    raise RuntimeFailureError(f"the type of '{name}' cannot be told from its value")
