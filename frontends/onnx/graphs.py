"""Helpers that query, traverse and copy ONNX graphs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from onnx import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    defs,
    helper,
    numpy_helper,
    shape_inference,
)

from frontends.ir import Array
from frontends.onnx.limits import check_size

FLOATS: dict[int, str] = {
    TensorProto.FLOAT16: "float16",
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
}
"""The float types that a model may compute in, from the coarsest, with their NumPy names."""


def operator_set(names: str) -> frozenset[str]:
    return frozenset(names.split())


def type_name(element_type: int) -> str:
    if element_type not in TensorProto.DataType.values():
        return "unknown"
    return FLOATS.get(element_type) or TensorProto.DataType.Name(element_type).lower()


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def operator_name(node: NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if domain_of(node.domain) else node.op_type


def is_standard(node: NodeProto) -> bool:
    """Whether the ONNX standard defines the node's operator, in any opset."""
    return bool(defs.has(node.op_type, domain_of(node.domain)))


def opsets(model: ModelProto) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in model.opset_import}


def copied(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """Yield these nodes and, recursively, the nodes of their branches and loop bodies."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def all_graphs(graph: GraphProto) -> list[GraphProto]:
    return [graph, *(inner for node in all_nodes(graph.node) for inner in subgraphs(node))]


def all_tensors(model: ModelProto) -> Iterator[tuple[str, TensorProto]]:
    """Yield every stored tensor, with the name by which the graph refers to it."""
    for graph in all_graphs(model.graph):
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        yield from ((sparse.values.name, sparse.values) for sparse in graph.sparse_initializer)
    for node in all_nodes([*model.graph.node, *(node for f in model.functions for node in f.node)]):
        yield from ((node.output[0], a.t) for a in node.attribute if a.HasField("t") and node.output)


def reads(node: NodeProto) -> list[str]:
    """Return the names of the tensors that a node reads, including those read in its branches and loop bodies."""
    nodes = list(all_nodes([node]))
    names = [name for inner in nodes for name in inner.input]
    names += [value.name for inner in nodes for graph in subgraphs(inner) for value in graph.output]
    return [name for name in names if name]


def outer_reads(node: NodeProto) -> list[str]:
    """Return the names that a node reads from the graph around it, each once."""
    own: set[str] = set()
    for graph in (each for inner in all_nodes([node]) for each in subgraphs(inner)):
        own.update(each.name for each in (*graph.input, *graph.initializer))
        own.update(producers(graph))
    return [name for name in dict.fromkeys(reads(node)) if name in node.input or name not in own]


def producers(graph: GraphProto) -> dict[str, NodeProto]:
    return {name: node for node in graph.node for name in node.output if name}


def dependents(graph: GraphProto, source: str | None = None) -> set[str]:
    """Return the tensors that depend on the values (not just the shape) of `source`, or by default of the inputs."""
    readers = defaultdict(list)
    for node in graph.node:
        for name in reads(node) if node.op_type not in ("Shape", "Size") else ():
            readers[name].append(node)
    names, pending = set(), [source] if source else [value.name for value in graph.input]
    while pending:
        if (name := pending.pop()) and name not in names:
            names.add(name)
            pending += [result for node in readers[name] for result in node.output]
    return names


def attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: _attribute_value(attribute) for attribute in node.attribute}


def _dense(sparse: SparseTensorProto) -> Array:
    check_size(sparse.dims)
    values, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    array = np.zeros(tuple(sparse.dims), dtype=values.dtype)
    array[tuple(indices.T) if indices.ndim == 2 else np.unravel_index(indices, array.shape)] = values
    return array


def initializers(graph: GraphProto) -> dict[str, Array]:
    """Return the graph's initializers by name, as dense arrays."""
    arrays: dict[str, Array] = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return arrays | {sparse.values.name: _dense(sparse) for sparse in graph.sparse_initializer}


def exposing(model: ModelProto, tensors: Iterable[str]) -> ModelProto:
    """Return a copy of the model with these tensors appended to its outputs."""
    copy = copied(model)
    own = {value.name for value in copy.graph.output}
    for name in dict.fromkeys(tensors):
        if name and name not in own:
            copy.graph.output.add().name = name
    return copy


def float_shapes(model: ModelProto, inputs: dict[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    """Return the shapes of the float tensors that ONNX's shape inference can derive from these input shapes."""
    fixed = copied(model)
    for value in fixed.graph.input:
        for dimension, extent in zip(value.type.tensor_type.shape.dim, inputs[value.name], strict=True):
            dimension.dim_value = extent
    try:
        graph = shape_inference.infer_shapes(fixed, data_prop=True).graph
    except (shape_inference.InferenceError, ValueError, RuntimeError):
        return {}
    types = {value.name: value.type.tensor_type for value in (*graph.output, *graph.value_info, *graph.input)}
    return {
        name: tuple(dimension.dim_value for dimension in kind.shape.dim)
        for name, kind in types.items()
        if kind.elem_type in FLOATS
        and kind.HasField("shape")
        and all(d.dim_value > 0 for d in kind.shape.dim)
    }


def _attribute_value(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, SparseTensorProto):
        return _dense(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
