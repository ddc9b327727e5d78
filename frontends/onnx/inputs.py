"""Reads and validates the types and shapes of a model's inputs."""

from collections.abc import Mapping

from onnx import GraphProto, TensorProto, ValueInfoProto

from frontends.errors import InputError
from frontends.network import Port
from frontends.onnx import graphs
from frontends.onnx.dimensions import shown
from frontends.onnx.graphs import FLOATS, type_name
from frontends.onnx.limits import check_size

_OF_TABLES = {TensorProto.INT32: "int32", TensorProto.INT64: "int64", TensorProto.BOOL: "bool"}


def read_inputs(graph: GraphProto, categories: Mapping[str, tuple[str, ...]] = {}) -> tuple[Port, ...]:
    """Return the name, shape and type of each input. A first axis of variable size is taken to be the batch axis.

    `categories` has those of the inputs that were texts, and that the graph takes as codes.
    """
    if not graph.input:
        raise InputError("the model has no inputs; export it with the data as an input, not as a constant")
    indices = {node.input[1] for node in graphs.all_nodes(graph.node) if node.op_type == "Gather"}
    ports = tuple(_port(value, categories.get(value.name), value.name in indices) for value in graph.input)
    check_size([sum(port.size for port in ports)], "the joint input")
    return ports


def leading_extent(graph: GraphProto) -> int | None:
    """Return the size of the first axis of the inputs: None if it is variable, and 0 if the inputs disagree on it."""
    shapes = [value.type.tensor_type.shape.dim for value in graph.input]
    extents = {(shape[0].dim_value or None) if shape else 0 for shape in shapes}
    return extents.pop() if len(extents) == 1 else 0


def _port(value: ValueInfoProto, categories: tuple[str, ...] | None, is_index: bool) -> Port:
    kind = value.type.tensor_type
    is_column = kind.elem_type in _OF_TABLES and len(kind.shape.dim) <= 2 and not is_index
    if kind.elem_type not in FLOATS and not is_column:
        what = f"holds {type_name(kind.elem_type)}" if value.type.HasField("tensor_type") else "is no tensor"
        raise InputError(
            f"the input '{value.name}' {what}, and only floats and the columns of a table can be verified; "
            "export the part of the model that takes floats"
        )
    if not kind.HasField("shape"):
        raise InputError(
            f"the input '{value.name}' has no shape; give it with --input-shape, such as 1,3,32,32"
        )
    for axis, dimension in enumerate(kind.shape.dim):
        if dimension.dim_value > 0:
            continue
        if axis > 0:
            example = ",".join(str(max(d.dim_value, 0) or "SIZE") for d in kind.shape.dim[1:])
            raise InputError(
                f"the input '{value.name}' has shape {shown(value)}, with open sizes after the batch axis; fix "
                f"them with --input-shape {value.name}={example}, or give --data that has a fitting shape"
            )
        dimension.dim_param = dimension.dim_param or "batch"  # some exporters write 0 or -1
    shape = tuple(dimension.dim_value or 1 for dimension in kind.shape.dim)
    check_size(shape, f"the input '{value.name}'")
    dtype = "string" if categories else (FLOATS | _OF_TABLES)[kind.elem_type]
    return Port(value.name, shape, dtype, categories=("False", "True") if dtype == "bool" else categories)
