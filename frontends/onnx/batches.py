"""Models that were exported with a fixed number of examples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from onnx import ModelProto, NodeProto, numpy_helper

from frontends.ir import Array
from frontends.network import Port
from frontends.onnx import graphs
from frontends.onnx.inputs import leading_extent
from frontends.onnx.precision import roughly_equal
from frontends.onnx.runner import Runner, probes
from frontends.onnx.sessions import RuntimeFailureError

# These can mix the entries along an axis and still keep the shape.
_DEFAULT_AXIS = {"Gather": 0, "GatherElements": 0, "ScatterElements": 0}
_UNKNOWN_AXIS = {
    "CumSum",
    "Einsum",
    "GatherND",
    "If",
    "Loop",
    "ReverseSequence",
    "Scan",
    "ScatterND",
    "Trilu",
}


def with_open_batch(model: ModelProto, extent: int) -> ModelProto:
    """A copy whose first axis is open, also where a Reshape spells out its extent. It may be wrong."""
    copy = graphs.copied(model)
    for value in copy.graph.input:
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    stored, varying = dict(graphs.all_tensors(copy)), graphs.dependents(copy.graph)
    for node in copy.graph.node:
        if node.op_type == "Reshape" and node.input[0] in varying and node.input[-1] in stored:
            shape = numpy_helper.to_array(stored[node.input[-1]])
            if shape.size and shape[0] == extent:
                node.input[1] = f"{node.output[0]} (open shape)"
                node.ClearField("attribute")  # without allowzero, a 0 keeps the input's extent
                copy.graph.initializer.append(numpy_helper.from_array(np.append(0, shape[1:]), node.input[1]))
    return copy


def one_example(model: ModelProto, inputs: Sequence[Port]) -> tuple[ModelProto, tuple[Port, ...]] | None:
    """The model of a single example, if a fixed first axis above 1 is certain to count examples.

    It is certain when every tensor that depends on the input keeps that axis first and apart, no node works
    along it, and onnxruntime gives each row the same outputs alone as among the others.
    """
    extent = leading_extent(model.graph) or 0
    if extent < 2 or any(len(port.shape) < 2 for port in inputs):
        return None
    single = with_open_batch(model, extent)
    ports = tuple(replace(port, shape=(1, *port.shape[1:])) for port in inputs)
    many = graphs.float_shapes(model, {port.name: port.shape for port in inputs})
    one = graphs.float_shapes(single, {port.name: port.shape for port in ports})
    varying = graphs.dependents(model.graph)
    used = {name for node in model.graph.node for name in node.input} | {v.name for v in model.graph.output}
    for name in varying & used:
        if name not in one or one[name][:1] != (1,) or many.get(name) != (extent, *one[name][1:]):
            return None
    stored = dict(graphs.all_tensors(model))
    for node in model.graph.node:
        if node.input and varying.intersection(node.output):
            lists = [numpy_helper.to_array(stored[n]) if n in stored else None for n in node.input[1:] if n]
            if _may_mix_rows(node, len(many.get(node.input[0], ())), lists):
                return None
    rows = probes(sum(port.size for port in ports))
    try:
        together, alone = Runner(model, ports, fixed_batch=extent), Runner(single, ports)
        same = together.shapes == alone.shapes and roughly_equal(together(rows), alone(rows), alone.precision)
        return (single, ports) if same else None
    except RuntimeFailureError:
        return None


def _may_mix_rows(node: NodeProto, rank: int, lists: Sequence[Array | None]) -> bool:
    if node.op_type in _UNKNOWN_AXIS:
        return True
    if node.op_type in ("Slice", "Pad"):  # reversing the rows, or shifting them
        if any(entries is None for entries in lists):
            return True
        known = [entries.ravel().tolist() for entries in lists if entries is not None]
        if node.op_type == "Slice":
            return len(known) == 4 and any(
                a in (0, -rank) and s != 1 for a, s in zip(*known[2:], strict=True)
            )
        return len(known) == 3 or (known[0] if known else graphs.attributes(node)["pads"])[0] != 0
    return graphs.attributes(node).get("axis", _DEFAULT_AXIS.get(node.op_type)) in (0, -rank)
