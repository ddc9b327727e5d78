"""Checks that the IR computes what onnxruntime computes, so that a misread operator cannot lead to a proof.

If the outputs are close, the check passes. If not, the cause may still be rounding, but a bound on the rounding error
of a whole network is so wide that it would excuse any fault. So each node is then compared by itself, on the operands
that onnxruntime gave it, against a bound on the rounding error of that one node.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from frontends.ir import Affine, Array, Hinge, Maximum, Node, Product, Scale, Smooth, Softmax, Staircase
from frontends.network import Port
from frontends.onnx.batches import every_tensor
from frontends.onnx.precision import converted
from frontends.onnx.tensors import Variable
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
    translation = Translation(model, inputs)
    runs = [every_tensor(model, inputs, rows[[place]]) for place in worst]
    with np.errstate(all="ignore"):
        return next(filter(None, (_fault(node, model, translation, runs) for node in model.graph.node)), None)


def _fault(
    node: NodeProto, model: ModelProto, whole: Translation, runs: Sequence[Mapping[str, Array]]
) -> str | None:
    sources = [name for name in dict.fromkeys(node.input) if isinstance(whole.tensors.get(name), Variable)]
    results = [name for name in node.output if isinstance(whole.tensors.get(name), Variable)]
    if not (sources and results and whole.tensors.keys() >= set(filter(None, node.input))):
        return None
    alone = ModelProto(opset_import=model.opset_import)
    alone.graph.node.append(node)
    for name in sources:
        alone.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, runs[0][name].shape))
    alone.graph.output.extend(ValueInfoProto(name=name) for name in results)
    ports = [Port(name, runs[0][name].shape, "float32") for name in sources]
    constants = {name: whole.tensors[name] for name in node.input if name and name not in sources}
    part = Translation(alone, ports, constants)
    if part.obstacles:  # the node is in the IR only together with its neighbours, as a Normalizer is
        return None
    operands = np.array([np.concatenate([run[name].ravel() for name in sources]) for run in runs], np.float64)
    for name in results:
        result, theirs = part.tensors[name], np.array([run[name].ravel() for run in runs], np.float64)
        assert isinstance(result, Variable)
        if result.shape != runs[0][name].shape:
            return f"{node.op_type} '{name}' is read with shape {list(result.shape)}, but runs with another"
        graph = part.builder.graph(result.flat.value)
        start = _Bounded(operands, np.zeros(operands.shape))
        ours, error = graph.forward(start, dict.fromkeys(get_args(Node), _bounded))
        comparable = np.isfinite(theirs) & np.isfinite(operands).all(axis=1, keepdims=True)
        wrong = comparable & (np.abs(ours - theirs) > error)
        if wrong.any():
            read, run = ours[wrong][0], theirs[wrong][0]
            return f"{node.op_type} '{name}' is read as {read:.7g} where onnxruntime gives {run:.7g}"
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
        error = node(argument + inherited) - node(argument - inherited)
    elif isinstance(node, Smooth):
        steepest = np.abs([node.slope(argument + side * inherited) for side in (-1, 0, 1)]).max(axis=0)
        error = 2 * steepest * inherited + _APPROXIMATION * (1 + np.abs(argument) + np.abs(values))
    else:
        assert isinstance(node, Softmax)
        error = 2 * inherited + _APPROXIMATION * (1 + np.abs(argument))
        error = error.max(axis=1, keepdims=True) + node.width * _ROUNDING
    return _Bounded(values, error + 8 * _ROUNDING * np.abs(values) + _UNDERFLOW)
