"""Opens a model in onnxruntime, on one thread and without logging, but otherwise with the default settings."""

import os
import re
from collections.abc import Sequence
from typing import Any

from onnx import ModelProto, NodeProto, defs

from frontends.onnx import graphs
from frontends.onnx.gemm import GENERAL_GEMM, without_general_gemm

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads this once, when it is imported

import onnxruntime

_FATAL_ONLY = 4


class RuntimeFailureError(Exception):
    """onnxruntime cannot open or run a model. The message is its reason, on one line."""


class Session:
    """A single-threaded onnxruntime session. Any number of threads may call `run` at once."""

    def __init__(self, model: ModelProto, *, as_written: bool = False) -> None:
        """`as_written` turns off node fusion, which is on by default and changes what a quantized graph computes."""
        self._as_written = as_written
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        if as_written:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        while True:
            try:
                self._serialized = model.SerializeToString()
                self._session = onnxruntime.InferenceSession(
                    self._serialized, options, providers=["CPUExecutionProvider"], enable_fallback=False
                )
                return
            except Exception as error:  # its exceptions share no narrower base
                if (older := _relabelled(model, str(error))) is None:
                    raise RuntimeFailureError(
                        _unknown_operator(model, str(error)) or _reason(error)
                    ) from error
                model = older

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self._serialized, self._as_written)

    def run(self, feeds: dict[str, Any], outputs: Sequence[str] | None = None) -> list[Any]:
        try:
            results: list[Any] = self._session.run(outputs, feeds)
            return results
        except Exception as error:
            raise RuntimeFailureError(_reason(error)) from error


def _reopened(serialized: bytes, as_written: bool) -> Session:
    return Session(ModelProto.FromString(serialized), as_written=as_written)


def _relabelled(model: ModelProto, complaint: str) -> ModelProto | None:
    """Return a copy of the model that declares the older IR version or opset that onnxruntime's `complaint` asks for.

    Return None if the complaint is about something else, or if an operator means something else in that opset.
    """
    older = graphs.copied(model)
    if found := re.search(r"max supported IR version: (\d+)", complaint):
        older.ir_version = int(found[1])
        return older if older.ir_version < model.ir_version else None
    if found := re.search(r"support for domain (\S*) is till opset (\d+)", complaint):
        domain, newest = graphs.domain_of(found[1]), int(found[2])
        current = graphs.opsets(model).get(domain, 0)
        nodes = [n for n in graphs.all_nodes(model.graph.node) if graphs.domain_of(n.domain) == domain]
        if newest < current and all(_same_meaning(node, newest, current) for node in nodes):
            for entry in older.opset_import:
                entry.version = newest if graphs.domain_of(entry.domain) == domain else entry.version
            return without_general_gemm(older) if not domain and newest < GENERAL_GEMM <= current else older
    return None


def _same_meaning(node: NodeProto, old: int, new: int) -> bool:
    """Whether the node is valid in opset `old`, with the same inputs and attribute defaults as in opset `new`."""
    try:
        before, now = (defs.get_schema(node.op_type, v, graphs.domain_of(node.domain)) for v in (old, new))
    except defs.SchemaError:
        return False
    defaults = {name: attribute.default_value for name, attribute in now.attributes.items()}
    return (
        [port.name for port in before.inputs] == [port.name for port in now.inputs]
        and all(attribute.name in before.attributes for attribute in node.attribute)
        and all(defaults.get(name) == each.default_value for name, each in before.attributes.items())
    )


def _unknown_operator(model: ModelProto, complaint: str) -> str | None:
    """Name the operator that onnxruntime's `complaint` is about, if it is none of the standard's."""
    if not re.search("is not a registered function/op|No Op registered for|No opset import for", complaint):
        return None
    nodes = (node for node in graphs.all_nodes(model.graph.node) if not graphs.is_standard(node))
    named = (node for node in nodes if re.search(rf"\b{re.escape(node.op_type)}\b", complaint))
    return next((f"{graphs.operator_name(node)} is not a standard ONNX operator" for node in named), None)


def _reason(error: Exception) -> str:
    text = " ".join(str(error).split())
    if found := re.search(r"support for domain \S* is till opset (\d+)", text):
        return f"it knows opsets up to {found[1]}"
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
    text = re.sub(r"^This is an invalid model\. (?:In Node, .* , Error )?", "", text)
    # Remove the source location and the C++ signature that onnxruntime puts into its messages.
    text = re.sub(r"\S+\.(?:cc|h):\d+ (?:[^()]*\([^()]*(?:\([^()]*\)[^()]*)*\)(?: const)?|\w+) ", "", text)
    return text[:300].rstrip(". ")
