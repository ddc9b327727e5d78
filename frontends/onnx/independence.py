"""Decides from a graph's structure whether the examples of a batch are computed independently of one another.

The graph is run on one example and on a batch, only to learn the shapes of its tensors and the values of its constants.
Every other tensor must grow along exactly one axis, its batch axis, and no node may operate along that axis. No value
that depends on the input is looked at, so a Clip or ReLU cannot hide that examples are mixed. An operator that is not
listed here is assumed to mix them.
"""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto

from frontends.ir import Array
from frontends.onnx import graphs

_RESHAPES = {"Flatten", "Reshape", "Squeeze", "Unsqueeze"}

# If one of these worked along the batch axis, that axis would vanish or change its extent.
_SHOWN_BY_SHAPES = graphs.operator_set(
    """Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh Cast CastLike Ceil Celu Clip Concat Cos Cosh Div
    Dropout Elu Equal Erf Exp Expand Floor Gelu Gemm Greater GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN
    LeakyRelu Less LessOrEqual Log MatMul Max Mean Min Mish Mod Mul Neg Not Or Pow PRelu Reciprocal ReduceL1 ReduceL2
    ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Round Selu
    Shrink Sigmoid Sign Sin Sinh Softplus Softsign Split Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu Tile
    Transpose Where Xor ai.onnx.ml.Binarizer ai.onnx.ml.LabelEncoder"""
)

# These take a batch along the first axis of their first input, and parameters in the others.
_BATCH_FIRST = graphs.operator_set(
    """AveragePool BatchNormalization Conv ConvInteger ConvTranspose DepthToSpace DequantizeLinear GlobalAveragePool
    GlobalLpPool GlobalMaxPool GroupNormalization InstanceNormalization LpPool LRN MatMulInteger MaxPool QLinearConv
    QLinearMatMul QuantizeLinear SpaceToDepth ai.onnx.ml.Imputer ai.onnx.ml.LinearClassifier ai.onnx.ml.LinearRegressor
    ai.onnx.ml.Normalizer ai.onnx.ml.OneHotEncoder ai.onnx.ml.Scaler ai.onnx.ml.SVMClassifier ai.onnx.ml.SVMRegressor
    ai.onnx.ml.TreeEnsemble ai.onnx.ml.TreeEnsembleClassifier ai.onnx.ml.TreeEnsembleRegressor"""
)

# These work along their `axis`, and some of them along all that follow it.
_FROM_AN_AXIS = graphs.operator_set(
    "Hardmax LayerNormalization LogSoftmax LpNormalization RMSNormalization Softmax TopK"
)

_SHAPE_INPUTS = {"Reshape": 1, "Expand": 1, "Resize": 3}


class _Layout(NamedTuple):
    """Where a tensor holds a batch's examples: each has `stretch` consecutive indices along `axis`.

    `stretch` is above 1 when, for instance, the batch axis is merged with the attention heads.
    """

    axis: int
    stretch: int


def keeps_rows_apart(
    graph: GraphProto, one: Mapping[str, Array], many: Mapping[str, Array], count: int
) -> bool:
    """Whether the graph computes each example of a batch independently of the others.

    `one` and `many` hold every tensor by name, from a run on one example and a run on `count` examples.
    """
    varying, layouts = graphs.dependents(graph), {value.name: _Layout(0, 1) for value in graph.input}
    for node in graph.node:
        if varying.isdisjoint(node.output):
            continue
        sources = [name for name in node.input if name in varying]
        fixed = (
            _is_same_for_all(one[name], many[name])
            for place, name in enumerate(node.input)
            if name and name not in varying and place != _SHAPE_INPUTS.get(node.op_type)
        )
        if not (sources and all(fixed) and _spares_batch_axis(node, sources, layouts, many)):
            return False
        for name in filter(None, node.output):
            if (axis := _batch_axis(one[name].shape, many[name].shape, count)) is None:
                return False
            if (layout := _layout(node, layouts[sources[0]], one[sources[0]], one[name], axis)) is None:
                return False
            layouts[name] = layout
    # Each output must hold the examples one after the other.
    return all(
        (layout := layouts.get(value.name)) is not None
        and _span(layout, one[value.name]) == one[value.name].size
        for value in graph.output
    )


def _is_same_for_all(one: Array, many: Array) -> bool:
    """Whether a constant's value in a batched run (`many`) is its value for one example (`one`), perhaps repeated."""
    repeated = one.ndim == many.ndim and all(a in (1, b) for a, b in zip(one.shape, many.shape, strict=True))
    return repeated and one.dtype == many.dtype and bool((one == many).all())


def _batch_axis(one: tuple[int, ...], many: tuple[int, ...], count: int) -> int | None:
    grown = [axis for axis, (a, b) in enumerate(zip(one, many, strict=False)) if a != b]
    is_batch = len(one) == len(many) and len(grown) == 1 and many[grown[0]] == count * one[grown[0]]
    return grown[0] if is_batch and 0 not in one else None


def _span(layout: _Layout, tensor: Array) -> int:
    """Return how many consecutive entries of the flattened tensor belong to one example."""
    return layout.stretch * prod(tensor.shape[layout.axis + 1 :])


def _layout(node: NodeProto, before: _Layout, source: Array, result: Array, axis: int) -> _Layout | None:
    if graphs.operator_name(node) not in _RESHAPES:
        return _Layout(axis, before.stretch) if result.shape[axis] == source.shape[before.axis] else None
    # A change of shape keeps the order of the entries, and so the span.
    stretch, rest = divmod(_span(before, source), prod(result.shape[axis + 1 :]))
    return _Layout(axis, stretch) if stretch and not rest and not result.shape[axis] % stretch else None


def _spares_batch_axis(
    node: NodeProto, sources: list[str], layouts: Mapping[str, _Layout], many: Mapping[str, Array]
) -> bool:
    """Whether the node computes each example of a batch independently. The caller checks the shape of its result."""
    operator, attributes = graphs.operator_name(node), graphs.attributes(node)
    axis, rank = layouts[sources[0]].axis, many[sources[0]].ndim
    # Broadcasting aligns the last axes, and must pair each example with itself.
    placed = {
        (layouts[n].axis - many[n].ndim, layouts[n].stretch, many[n].shape[layouts[n].axis]) for n in sources
    }
    if len(placed) > 1 or (operator == "Expand" and sources != node.input[:1]):
        return False
    if operator in _SHOWN_BY_SHAPES:
        return True
    if operator in ("GRU", "LSTM", "RNN"):
        states = {node.input[0], *node.input[5:7]}
        return set(sources) <= states and axis == 1 - attributes.get("layout", 0)
    if operator == "Attention":
        return sources == node.input[:3] and axis == 0
    if operator in ("Gather", "ai.onnx.ml.ArrayFeatureExtractor") and sources == node.input[1:]:
        return True  # a look-up in a constant table
    if sources != node.input[:1]:
        return False
    if operator in _BATCH_FIRST:
        # In training, BatchNormalization averages over the batch. MaxPool's indices include the offset in the batch.
        single = operator not in ("BatchNormalization", "MaxPool") or not any(node.output[1:])
        is_flat_example = rank == 1 and operator.startswith(("ai.onnx.ml", "MatMul", "QLinear"))
        return axis == 0 and single and not is_flat_example and not attributes.get("training_mode")
    if operator in _FROM_AN_AXIS:
        return bool(axis < attributes.get("axis", min(1, rank - 1)) % rank)
    constants = [many[name] if name else np.zeros(0) for name in node.input[1:]]
    match operator:
        case "CumSum":
            return bool(axis != constants[0].item() % rank)
        case "Trilu":
            return axis < rank - 2
        case "Gather":
            return bool(axis != attributes.get("axis", 0) % rank)
        case "ai.onnx.ml.ArrayFeatureExtractor":
            return axis != rank - 1
        case "Slice":  # with a negative step it can reverse the examples and keep their number
            if len(constants) < 4 or not constants[3].size:
                return True
            axes = constants[2] if constants[2].size else np.arange(constants[3].size)
            return bool((constants[3][axes % rank == axis] > 0).all())
        case "Pad":  # a negative pad can keep the extent and shift the examples
            return bool((np.asarray(constants[0] if constants else attributes["pads"]) >= 0).all())
        case "Resize":
            scales = [each for each in constants if each.dtype.kind == "f" and each.size]
            return "axes" not in attributes and all(each.size == rank and each[axis] == 1 for each in scales)
    return operator in _RESHAPES
