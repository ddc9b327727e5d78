"""Checks that the IR computes what onnxruntime computes, so that a misread operator cannot lead to a proof.

If the outputs are close, the check passes. If not, the cause may still be rounding, but a bound on the rounding error
of a whole network is so wide that it would excuse any fault. So each node is then compared by itself, on the operands
that onnxruntime gave it, against a bound on the rounding error of that one node.

The translation joins some nodes, such as a comparison and its Where. So each node's own translation is also compared
with the whole IR, on the operands that the IR gave it.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, get_args

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from frontends.ir import (
    Affine,
    Array,
    Forest,
    Graph,
    Hinge,
    Maximum,
    Node,
    Product,
    Scale,
    Smooth,
    Softmax,
    Staircase,
)
from frontends.network import Port
from frontends.onnx import graphs
from frontends.onnx.batches import every_tensor
from frontends.onnx.folding import Rounded
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.precision import converted
from frontends.onnx.tensors import Tensor, Variable, lift
from frontends.onnx.translation import Translation

_ROUNDING, _UNDERFLOW = 2.0**-23, 2.0**-120  # float32's relative and underflow errors, with room to spare
_APPROXIMATION = 2.0**-17  # onnxruntime's smooth functions are taken to err by at most this times 1 + |x|
_OF_SIZE, _OF_SPREAD = 2.0**-17, 2.0**-12  # tolerances, relative to the outputs' magnitude and range
_MOST_ROWS = 3


class _Bounded(NamedTuple):
    """Reference values, and a bound on how far float32 arithmetic can be from them in any order of summation."""

    values: Array
    error: Array


def misreading(model: ModelProto, inputs: Sequence[Port], rows: Array, read: Array, run: Array) -> str | None:
    """Describe the first node on which the IR and onnxruntime disagree beyond rounding, or return None.

    `read` holds the IR's outputs for the input `rows`, and `run` holds onnxruntime's.
    """
    finite = np.flatnonzero(np.isfinite(read).all(axis=1) & np.isfinite(run).all(axis=1))
    rows, read, run = rows[finite], read[finite], run[finite]
    if not len(rows):
        return None
    with np.errstate(all="ignore"):
        size = np.abs(read).max(axis=1)
        allowed = _OF_SIZE * size + _OF_SPREAD * np.minimum(size, np.ptp(read, axis=0).max()) + _UNDERFLOW
        gaps = np.abs(read - run).max(axis=1) / allowed
    worst = [place for place in np.argsort(-gaps, kind="stable")[:_MOST_ROWS] if gaps[place] > 1]
    if not worst:
        return None
    # Float16 is too coarse to show a small fault, and onnxruntime has few kernels for float64.
    model = converted(model, "float32")
    for node in model.graph.node:
        # The bound on a recurrence's error grows with each time step, so only the first steps can show a fault.
        if node.op_type in ("GRU", "LSTM", "RNN") and not node.output[0]:
            node.output[0] = f"{node.output[-1]} (at every time step)"
    translation = Translation(model, inputs)
    runs = [every_tensor(model, inputs, rows[[place]]) for place in worst]
    with np.errstate(all="ignore"):
        own = _tensors_of(translation, rows[worst])
        faults = (_fault(node, model, translation, runs, own) for node in model.graph.node)
        return next(filter(None, faults), None)


def _tensors_of(whole: Translation, rows: Array) -> dict[str, Array]:
    """Return the IR's value of each tensor that it computes, as (rows, entries)."""
    variables = {name: x for name, tensor in whole.tensors.items() if (x := _computed(tensor)) is not None}

    def evaluate(node: Node, *sources: Array) -> Array:
        stands_in = isinstance(node, Smooth) and node.is_guard  # for an unsupported operator
        return np.full((len(rows), node.size), np.nan) if stands_in else node(*sources)

    graph = Graph(whole.builder.input_shape, tuple(whole.builder.steps))
    values = list(graph.values(rows.astype(np.float64), dict.fromkeys(get_args(Node), evaluate)))
    return {name: _viewed(x, values[x.value]) for name, x in variables.items()}


def _computed(tensor: Tensor | None) -> Variable | None:
    if isinstance(tensor, Rounded):
        with suppress(UnsupportedError):
            return tensor.exact()
    return tensor if isinstance(tensor, Variable) else None


def _viewed(x: Variable, underlying: Array) -> Array:
    places = x.places.ravel()
    return np.where(places < 0, np.where(x.masked.ravel(), -np.inf, 0), underlying[:, np.maximum(places, 0)])


def _fault(
    node: NodeProto,
    model: ModelProto,
    whole: Translation,
    runs: Sequence[Mapping[str, Array]],
    own: Mapping[str, Array],
) -> str | None:
    """Compare a node's translation by itself with onnxruntime's `runs`, and with the tensors of the `whole` IR."""
    reads = graphs.outer_reads(node)
    sources = [name for name in reads if name in own]
    results = [name for name in node.output if isinstance(whole.tensors.get(name), Variable)]
    if not (sources and results and whole.tensors.keys() >= set(reads)):
        return None
    alone = ModelProto(opset_import=model.opset_import)
    alone.graph.node.append(node)
    ports = [Port(name, runs[0][name].shape, runs[0][name].dtype.name) for name in sources]
    for port in ports:
        kind = helper.np_dtype_to_tensor_dtype(runs[0][port.name].dtype)
        alone.graph.input.append(helper.make_tensor_value_info(port.name, kind, port.shape))
    alone.graph.output.extend(ValueInfoProto(name=name) for name in results)
    masks = {name: x.masked for name in sources if isinstance(x := whole.tensors[name], Variable)}
    part = Translation(alone, ports, {name: whole.tensors[name] for name in reads if name not in own}, masks)
    if part.obstacles:  # the node is in the IR only together with its neighbours
        return None

    def observed(name: str) -> Array:
        return np.vstack([*(run[name].ravel() for run in runs), own[name]]).astype(np.float64)

    operands = np.hstack([np.where(np.ravel(masks.get(name, False)), 0, observed(name)) for name in sources])
    for name in results:
        if (shape := whole.tensors[name].shape) != runs[0][name].shape:
            return f"{node.op_type} '{name}' is read with shape {list(shape)}, but runs with another"
        result, theirs = lift(part.builder, part.tensors[name]), observed(name)
        graph = part.builder.graph(result.unmasked().flat.value)
        start = _Bounded(operands, np.zeros(operands.shape))
        ours, error = graph.forward(start, dict.fromkeys(get_args(Node), _bounded))
        ours = np.where(result.masked.ravel(), -np.inf, ours)
        comparable = np.isfinite(theirs) & np.isfinite(operands).all(axis=1, keepdims=True)
        for row, entry in np.argwhere(comparable & (np.abs(ours - theirs) > error))[:1]:
            other = "onnxruntime gives" if row < len(runs) else "with its neighbours it is read as"
            return f"{node.op_type} '{name}' is read as {ours[row, entry]:.7g} where {other} {theirs[row, entry]:.7g}"
    return None


def _bounded(node: Node, *sources: _Bounded) -> _Bounded:
    values, (argument, inherited) = node(*(source.values for source in sources)), sources[0]
    if isinstance(node, Affine):
        # The error of a sum of n terms is at most about n unit roundoffs times the sum of their magnitudes.
        share = (node.fan_in + 4) * _ROUNDING
        terms = zip(node.operators, sources, strict=True)
        error = share * np.abs(node.bias) + sum(
            operator.absolute(source.error + share * np.abs(source.values)) for operator, source in terms
        )
    elif isinstance(node, Maximum):
        error = node(inherited)
    elif isinstance(node, Scale):
        error = np.abs(node.factor) * inherited
    elif isinstance(node, Hinge):
        error = np.maximum(np.abs(node.below), np.abs(node.above)) * inherited
    elif isinstance(node, Product):
        sizes = [np.abs(source.values) + source.error for source in sources]
        error = node(inherited + node.inner * _ROUNDING * sizes[0], sizes[1]) + node(
            sizes[0], sources[1].error
        )
    elif isinstance(node, Staircase):
        jumps = node(argument + inherited) - node(argument - inherited)
        return _Bounded(values, jumps)
    elif isinstance(node, Forest):
        return _Bounded(values, np.abs(node(argument + inherited) - node(argument - inherited)))
    elif isinstance(node, Smooth):
        steepest = np.abs([node.slope(argument + side * inherited) for side in (-1, 0, 1)]).max(axis=0)
        # A power is accurate relative to its size, and the square of a small deviation must be held to that.
        sizes = [np.abs(values)] if node.exponent else [1 + np.abs(argument), np.abs(values)]
        error = 2 * steepest * inherited + _APPROXIMATION * sum(sizes)
    else:
        assert isinstance(node, Softmax)
        error = 2 * inherited + _APPROXIMATION * (1 + np.abs(argument))
        error = error.max(axis=1, keepdims=True) + node.width * _ROUNDING
    if isinstance(node, Affine) and node.is_entrywise and not any(source.error.any() for source in sources):
        exact = np.concatenate([node.constants, *(outputs for outputs, _, _ in node.copies)])
        return _Bounded(
            values, (error + 8 * _ROUNDING * np.abs(values) + _UNDERFLOW) * ~np.isin(range(node.size), exact)
        )
    return _Bounded(values, error + 8 * _ROUNDING * np.abs(values) + _UNDERFLOW)
