"""Finds the float type that a model computes in, and converts a model to another float type."""

from collections.abc import Iterable

import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from frontends.onnx import graphs

_CODES = {name: code for code, name in graphs.FLOATS.items()}
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")
_SCALED = ("Resize", "Upsample")


def coarsest(model: ModelProto, output_types: Iterable[str]) -> str:
    """Return the least precise float type among the inputs, the outputs and the casts."""
    codes = [value.type.tensor_type.elem_type for value in model.graph.input]
    for node in graphs.all_nodes(model.graph.node):
        codes += [a.i for a in node.attribute if node.op_type == "Cast" and a.name == "to"]
        if node.domain == "ai.onnx.ml":  # whose attributes and results are float32
            codes.append(TensorProto.FLOAT)
    names = {*output_types, *(graphs.FLOATS.get(code) for code in codes)}
    return next(name for name in graphs.FLOATS.values() if name in names)


def converted(model: ModelProto, precision: str) -> ModelProto:
    """Return a copy of the model in which every float has this type. onnxruntime may not be able to run it."""
    copy, code = graphs.copied(model), _CODES[precision]
    nodes = list(graphs.all_nodes(copy.graph.node))
    for node in nodes:
        _convert_attributes(node, code)
    scales = {name for node in nodes if node.op_type in _SCALED for name in node.input[1:]}  # always float32
    for name, tensor in graphs.all_tensors(copy):
        if tensor.data_type in graphs.FLOATS and name not in scales:
            with np.errstate(over="ignore"):
                values = numpy_helper.to_array(tensor).astype(precision)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for graph in graphs.all_graphs(copy.graph):
        for value in (*graph.input, *graph.output, *graph.value_info):
            if value.type.tensor_type.elem_type in graphs.FLOATS:
                value.type.tensor_type.elem_type = code
    return copy


def _convert_attributes(node: NodeProto, code: int) -> None:
    """Set a node's float dtype attributes to `code`. Implicitly float32 constants become tensors, to convert later."""
    if node.op_type == "ConstantOfShape" and not node.attribute:
        node.attribute.append(_tensor_attribute([0.0]))
    for attribute in node.attribute:
        if attribute.name in _TYPE_ATTRIBUTES and attribute.i in graphs.FLOATS:
            attribute.i = code
        elif node.op_type == "Constant" and attribute.name in ("value_float", "value_floats"):
            attribute.CopyFrom(_tensor_attribute(helper.get_attribute_value(attribute)))


def _tensor_attribute(values: float | list[float]) -> AttributeProto:
    return helper.make_attribute("value", numpy_helper.from_array(np.array(values, dtype=np.float32)))
