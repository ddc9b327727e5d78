"""Classifies ONNX operators by their role in a layer, and tracks which axis of a tensor indexes the neurons."""

from collections.abc import Mapping
from math import prod

from onnx import NodeProto

from frontends.layers import Channels
from frontends.onnx.graphs import attributes, operator_set

Shape = tuple[int, ...]

CONVOLUTIONS = operator_set("Conv ConvTranspose ConvInteger DeformConv QLinearConv FusedConv")
PRODUCTS = operator_set(
    "Gemm MatMul MatMulInteger QLinearMatMul QGemm FusedGemm FusedMatMul MatMulNBits Einsum"
)
WHOLE = operator_set("Softmax LogSoftmax LSTM GRU RNN Attention LinearClassifier LinearRegressor")
"""The operators that form a whole layer by themselves."""
POOLS = operator_set("MaxPool AveragePool LpPool GlobalMaxPool GlobalAveragePool GlobalLpPool")
REDUCTIONS = operator_set("ReduceMean ReduceMax")

ACTIVATIONS = operator_set(
    "Relu LeakyRelu PRelu ThresholdedRelu Clip Max Min Abs Sign Elu Selu Celu Softplus Softsign Sigmoid Tanh "
    "HardSigmoid HardSwish Swish Mish Gelu FastGelu QuickGelu BiasGelu Erf Sin Cos Atan Shrink"
)
SUMS = operator_set("Add Sub Sum")
ADJUSTMENTS = SUMS | operator_set(
    "Mul Div Neg BatchNormalization InstanceNormalization LayerNormalization GroupNormalization "
    "RMSNormalization DequantizeLinear"
)
RESHAPES = operator_set("Reshape Flatten Squeeze Unsqueeze")
COPIES = RESHAPES | operator_set("Transpose Identity Dropout Cast CastLike QuantizeLinear")
PARTS = operator_set("Pow Sqrt Reciprocal Exp Log ReduceMean Greater GreaterOrEqual Less LessOrEqual Where")
"""Further operators that exporters use when they write an activation or a normalisation out as several nodes."""


def is_weighted(node: NodeProto, shapes: Mapping[str, Shape]) -> bool:
    """Whether a node is a convolution or a product with constant weights. `shapes` has the non-constant tensors."""
    second = node.input[3:4] if node.op_type in ("QLinearMatMul", "QGemm") else node.input[1:2]
    factors = sum(name in shapes for name in (*node.input[:1], *second))
    return node.op_type in CONVOLUTIONS or (node.op_type in PRODUCTS and factors == 1 and bool(second))


def is_pool(node: NodeProto, shapes: Mapping[str, Shape], known: Mapping[str, Channels]) -> bool:
    """Whether a node is a pooling layer. A reduction to one value per channel counts, as it is a global pool."""
    if node.op_type not in REDUCTIONS or (channels := known.get(node.input[0])) is None:
        return node.op_type in POOLS
    before, after = shapes[node.input[0]], shapes[node.output[0]]
    axis = _axis(channels, before)
    kept = axis is not None and (len(after) < len(before) or after[axis] == channels.width)
    return kept and channels.positions > 1 and prod(after) == channels.width


def channels_of(
    node: NodeProto, name: str, shapes: Mapping[str, Shape], known: Mapping[str, Channels]
) -> Channels | None:
    """Return how the entries of the node's output `name` group into neurons (channels), or None if that is unclear.

    `known` has the groupings of earlier tensors.
    """
    shape = shapes[name]
    if node.op_type in CONVOLUTIONS | POOLS:
        return _around(shape, 1)
    if is_weighted(node, shapes):
        weights_first = node.input[0] not in shapes and node.op_type != "Einsum"
        return _around(shape, -2 if weights_first and len(shape) > 1 else -1)
    if is_pool(node, shapes, known):
        return Channels(1, prod(shape), 1)
    source = next((source for source in node.input if source in known), None)
    if source is None or (node.op_type in WHOLE and "Softmax" not in node.op_type):
        return _around(shape, -1) if node.op_type in WHOLE else None
    channels, before = known[source], shapes[source]
    axis = _axis(channels, before)
    if channels.size == prod(shape) and (node.op_type != "Transpose" or channels.positions == 1):
        return channels
    if axis is None or len(shape) != len(before):
        return None
    if node.op_type == "Transpose":
        axis = list(attributes(node).get("perm", reversed(range(len(shape))))).index(axis)
    return _around(shape, axis)


def _around(shape: Shape, axis: int) -> Channels:
    """Return a layout with one neuron for each index on `axis`. In a row or column vector, each entry is a neuron."""
    if axis >= len(shape) or len(shape) < 2 or (axis != 1 and max(shape) == prod(shape)):
        return Channels(1, prod(shape), 1)
    axis %= len(shape)
    return Channels(prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :]))


def _axis(channels: Channels, shape: Shape) -> int | None:
    fitting = (a for a in range(len(shape)) if (prod(shape[:a]), shape[a]) == channels[:2])
    return max(fitting, default=None)
