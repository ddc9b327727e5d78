"""Validates a model and simplifies it: inlines local functions, sorts the nodes and drops the unused ones."""

from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, checker, defs, numpy_helper

from frontends.errors import InputError
from frontends.onnx import graphs
from frontends.onnx.graphs import operator_set

OLDEST_OPSET = 7

_RANDOM = operator_set("Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
_WEIGHTED = operator_set("Add BatchNormalization Conv ConvTranspose Div Gemm MatMul Mul PRelu Sub")
_KEEPS_MASKS = operator_set("Add Cast CastLike Flatten Identity Reshape Transpose Where")
_DAMAGED = "the model is damaged, so export it again"


def check_opset(model: ModelProto) -> None:
    opset = graphs.opsets(model).get("")
    standard = any(not graphs.domain_of(node.domain) for node in model.graph.node)
    if opset is None or not standard:
        return
    if opset < OLDEST_OPSET:
        raise InputError(
            f"opset {opset} is older than {OLDEST_OPSET}, the oldest that is read; "
            "export the model again, or upgrade it with onnx.version_converter"
        )
    if opset > (newest := defs.onnx_opset_version()):
        raise InputError(
            f"opset {opset} is newer than {newest}, the newest that the installed onnx knows; "
            "upgrade onnx and onnxruntime, or export with an older opset"
        )


def inline_functions(model: ModelProto) -> ModelProto:
    if not model.functions:
        return model
    from onnx import inliner

    try:
        inlined = inliner.inline_local_functions(model)
    except (RuntimeError, ValueError, checker.ValidationError):
        return model  # onnxruntime may still run it, with the functions as operators outside the IR
    imported = graphs.opsets(inlined)
    for function in model.functions:
        for entry in function.opset_import:
            if imported.setdefault(graphs.domain_of(entry.domain), -1) == -1:
                inlined.opset_import.append(entry)
                imported[graphs.domain_of(entry.domain)] = entry.version
    return inlined


def prune(model: ModelProto, outputs: Sequence[str]) -> None:
    """Edit the model so that the named tensors are its outputs, and remove everything that they do not depend on."""
    graph = model.graph
    stored = {tensor.name for tensor in graph.initializer} | {s.values.name for s in graph.sparse_initializer}
    nodes = _needed_nodes(graph, outputs, stored | {value.name for value in graph.input})
    used = {*outputs, *(name for node in nodes for name in graphs.reads(node))}
    graph.ClearField("node")
    graph.node.extend(nodes)
    _keep(graph.initializer, lambda tensor: tensor.name in used)
    _keep(graph.sparse_initializer, lambda sparse: sparse.values.name in used)
    # An input that has an initializer becomes a constant.
    _keep(graph.input, lambda value: value.name not in stored)
    _keep(graph.input, lambda v: v.name in used or v.type.tensor_type.elem_type in graphs.FLOATS)
    # Declared shapes are often stale, and onnxruntime works out the true ones.
    graph.ClearField("value_info")
    graph.ClearField("output")
    for name in dict.fromkeys(outputs):
        graph.output.add().name = name
    model.ir_version = max(
        model.ir_version, 4
    )  # the first version in which an initializer need not be an input


def check_deterministic(model: ModelProto, constants: Mapping[str, Any]) -> None:
    """Refuse a graph that draws random numbers. `constants` has the values of its constant-folded tensors.

    The check reads the graph, because two trial runs could agree by chance.
    """
    nodes = list(graphs.all_nodes(model.graph.node))
    if drawn := sorted({node.op_type for node in nodes} & _RANDOM):
        raise InputError(
            f"the model draws random numbers ({', '.join(drawn)}), so it is not a function of its input; "
            "export it without the sampling, or choose an earlier tensor with --output"
        )
    stored = list(graphs.all_tensors(model))
    inner = [graph for node in nodes for graph in graphs.subgraphs(node)]
    computed = {name for node in nodes if node.op_type != "Constant" for name in node.output}
    computed |= {value.name for graph in inner for value in graph.input}

    def is_zero(name: str) -> bool:
        """Whether the tensor `name` is a constant of all zeros, in every subgraph that defines it."""
        if isinstance(value := constants.get(name), np.ndarray):
            return not value.any()
        values = [numpy_helper.to_array(tensor) for each, tensor in stored if each == name]
        return bool(values) and name not in computed and not any(value.any() for value in values)

    for node in nodes:
        # Dropouts of other domains, such as BiasDropout, also have the ratio and the mode as their last inputs.
        at = 3 if node.op_type.endswith("BiasDropout") else 1
        ratio, mode = [*node.input[at : at + 2], "", ""][:2]
        if node.op_type.endswith("Dropout") and mode and not is_zero(mode) and not is_zero(ratio):
            raise InputError(
                f"the {node.op_type} '{node.output[0]}' may be in training mode, so the model is not a function of "
                "its input; export it in inference mode"
            )


def check_weights(model: ModelProto) -> None:
    """Refuse NaN in any stored tensor, and infinite weights. Infinite Clip bounds and attention masks are allowed."""
    nodes = list(graphs.all_nodes(model.graph.node))
    weights = {name for node in nodes if node.op_type in _WEIGHTED for name in node.input}
    masks = {name for node in nodes if node.op_type == "Softmax" for name in node.input}
    for node in reversed(nodes):
        if node.op_type in _KEEPS_MASKS and not masks.isdisjoint(node.output):
            masks.update(node.input)
    # In these a NaN is a separator or a key.
    tables = {
        name for node in nodes if node.op_type in ("LabelEncoder", "TreeEnsemble") for name in node.output
    }
    for name, tensor in graphs.all_tensors(model):
        values = _values(name, tensor)
        if tensor.data_type not in graphs.FLOATS or name in tables or np.isfinite(values).all():
            continue
        infinite = np.isposinf(values) if name in masks else np.isinf(values)
        if np.isnan(values).any() or (name in weights and infinite.any()):
            raise InputError(
                f"the tensor '{name}' holds NaN or infinite weights; "
                "training has probably diverged, so export an earlier checkpoint"
            )


def _values(name: str, tensor: TensorProto) -> Any:
    try:
        return numpy_helper.to_array(tensor)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the data of tensor '{name}' does not fit its shape or type; {_DAMAGED}") from error


def _needed_nodes(graph: GraphProto, outputs: Sequence[str], given: set[str]) -> list[NodeProto]:
    """Return the nodes that the outputs depend on, in topological order."""
    nodes = list(graph.node)
    maker = {name: number for number, node in enumerate(nodes) for name in node.output if name}
    if len(maker) != sum(bool(name) for node in nodes for name in node.output) or given & maker.keys():
        raise InputError(f"two tensors have the same name; {_DAMAGED}")
    sources: dict[int, list[int]] = {}
    pending = list(outputs)
    while pending:
        name = pending.pop()
        if name not in maker and name not in given:
            raise InputError(f"nothing computes the tensor '{name}'; {_DAMAGED}")
        if name in maker and (number := maker[name]) not in sources:
            node = nodes[number]
            outer = [read for read in graphs.reads(node) if read in maker or read in node.input]
            sources[number] = [maker[read] for read in outer if read in maker]
            pending += outer
    if all(source < number for number in sources for source in sources[number]):
        return [nodes[number] for number in sorted(sources)]
    try:
        return [nodes[number] for number in TopologicalSorter(sources).static_order()]
    except CycleError as error:
        raise InputError(f"the graph has a cycle; {_DAMAGED}") from error


def _keep(entries: Any, wanted: Callable[[Any], bool]) -> None:
    for number in reversed(range(len(entries))):
        if not wanted(entries[number]):
            del entries[number]
