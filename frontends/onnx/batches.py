"""Finds out whether the first axis of a model is a batch axis, and makes a fixed batch size variable."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from frontends.errors import InputError
from frontends.ir import Array
from frontends.network import Port
from frontends.onnx import graphs
from frontends.onnx.independence import keeps_rows_apart
from frontends.onnx.inputs import leading_extent
from frontends.onnx.limits import check_size
from frontends.onnx.runner import Runner, open_runner, probes
from frontends.onnx.sessions import RuntimeFailureError

_TRIAL_BATCH = 3


def one_example(model: ModelProto, inputs: Sequence[Port]) -> tuple[ModelProto, tuple[Port, ...]] | None:
    """Convert a model with a fixed batch size above 1 to take one example, or return None if examples may interact."""
    extent = leading_extent(model.graph) or 0
    if extent < 2 or any(len(port.shape) < 2 for port in inputs):
        return None
    shapes = graphs.float_shapes(model, {port.name: port.shape for port in inputs})
    used = {name for node in model.graph.node for name in node.input} | {v.name for v in model.graph.output}
    for name in graphs.dependents(model.graph) & used:
        # If the first axis moves or merges with another, it may well be part of one example and no batch axis.
        if shapes.get(name, ())[:1] != (extent,):
            return None
        check_size(shapes[name], f"the tensor '{name}'")
    single = _with_open_batch(model, extent)
    ports = tuple(replace(port, shape=(1, *port.shape[1:])) for port in inputs)
    return (single, ports) if _is_batch_of(single, model, ports, extent) else None


def batch_runner(model: ModelProto, inputs: Sequence[Port], *, as_written: bool = False) -> Runner | None:
    """Return a runner that takes batches if the graph provably computes each example independently, or else None."""
    extent = leading_extent(model.graph)
    if extent not in (None, 1):
        return None
    batched = _with_open_batch(model, 1)
    if not _is_batch_of(model, batched, inputs, _TRIAL_BATCH):
        return None
    return open_runner(batched, inputs, as_written=as_written)


def every_tensor(model: ModelProto, inputs: Sequence[Port], rows: Array) -> dict[str, Array]:
    """Run the model once on all the rows, with node fusion off, and return every tensor by name."""
    return graphs.initializers(model.graph) | _exposed(model, inputs, len(rows)).whole(rows)


def _exposed(model: ModelProto, inputs: Sequence[Port], count: int) -> Runner:
    names = [value.name for value in model.graph.input]
    names += [name for node in model.graph.node for name in node.output]
    fixed_batch = count if leading_extent(model.graph) == count else 1
    return open_runner(graphs.exposing(model, names), inputs, fixed_batch=fixed_batch, as_written=True)


def _is_batch_of(single: ModelProto, batched: ModelProto, inputs: Sequence[Port], count: int) -> bool:
    """Whether `batched`, a copy of the one-example model `single`, computes `count` examples independently."""
    rows = probes(inputs, 1)
    try:
        runner, stored = _exposed(batched, inputs, count), graphs.initializers(batched.graph)
        many = stored | runner.whole(rows.repeat(count, axis=0))
        is_open = leading_extent(batched.graph) is None
        one = stored | runner.whole(rows) if is_open else {}
        if not (is_open and single.graph.node == batched.graph.node):
            one |= every_tensor(single, inputs, rows)
    except (InputError, RuntimeFailureError):
        return False
    return keeps_rows_apart(batched.graph, one, many, count)


def _with_open_batch(model: ModelProto, extent: int) -> ModelProto:
    """Return a copy of the model whose batch size, now `extent`, is variable in its inputs, shapes and initial states.

    The caller must check that the copy computes the same function.
    """
    copy = graphs.copied(model)
    for value in copy.graph.input:
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    stored, varying = dict(graphs.all_tensors(copy)), graphs.dependents(copy.graph)
    nodes: list[NodeProto] = []
    for node in copy.graph.node:
        if node.op_type == "Reshape" and node.input[0] in varying and node.input[-1] in stored:
            if (shape := _open_shape(numpy_helper.to_array(stored[node.input[-1]]), extent)) is not None:
                node.input[1] = f"{node.output[0]} (shape for any batch of {extent})"
                node.ClearField("attribute")  # without allowzero, a 0 keeps the input's extent
                copy.graph.initializer.append(numpy_helper.from_array(shape, node.input[1]))
        elif node.op_type in ("GRU", "LSTM", "RNN") and extent == 1:
            nodes += _repeated_states(node, stored, copy.graph)
        nodes.append(node)
    if len(nodes) > len(copy.graph.node):
        copy.graph.ClearField("node")
        copy.graph.node.extend(nodes)
    return copy


def _open_shape(shape: Array, extent: int) -> Array | None:
    """Return a Reshape's target with the likely batch axis left open, or None if there is no need or no such axis."""
    if shape.size and shape[0] == extent:
        return np.append(0, shape[1:])
    # Recurrent layers put time first, and the batch after it.
    if extent in shape and (shape > 0).all():
        return np.where(np.arange(shape.size) == np.argmax(shape == extent), -1, shape)
    return None


def _repeated_states(
    node: NodeProto, stored: Mapping[str, TensorProto], graph: GraphProto
) -> list[NodeProto]:
    """Make a recurrent node start every example from its constant initial states. Return the nodes to put before it."""
    places = [place for place in (5, 6) if place < len(node.input) and node.input[place] in stored]
    if not places:
        return []
    prefix = f"{next(filter(None, node.output))} (for any batch)"
    shape, mask, rest, extents, wanted = (
        f"{prefix} {name}" for name in ("shape", "mask", "rest", "extents", "wanted")
    )
    # The states have their batch on the same axis as the input. Expanding to 1 leaves the other axes as they are.
    is_batch = (np.arange(3) == 1 - graphs.attributes(node).get("layout", 0)).astype(np.int64)
    graph.initializer.extend(
        [numpy_helper.from_array(is_batch, mask), numpy_helper.from_array(1 - is_batch, rest)]
    )
    nodes = [
        helper.make_node("Shape", node.input[:1], [shape]),
        helper.make_node("Mul", [shape, mask], [extents]),
        helper.make_node("Add", [extents, rest], [wanted]),
    ]
    for place in places:
        nodes.append(helper.make_node("Expand", [node.input[place], wanted], [f"{prefix} state {place}"]))
        node.input[place] = nodes[-1].output[0]
    return nodes
