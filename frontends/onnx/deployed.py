"""Reads a model for `--arithmetic deployed`: as a graph that holds every way in which a runtime may round it.

Only the operators that are listed here are read. Each is translated to steps that do the runtime's own operations, so
that `rounding_terms.py` can bound their errors. To list another, check that its translation does so too, and
if it does not, write one in `plain_operators.py`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations, starmap
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto

from frontends.ir import INPUT, Affine, Graph
from frontends.network import Port
from frontends.onnx import graphs
from frontends.onnx.decisions import LabelOutput
from frontends.onnx.folding import Rounded
from frontends.onnx.fusion import fuse
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.operators import Operator
from frontends.onnx.plain_operators import PlainOperators
from frontends.onnx.rounding_terms import with_roundings
from frontends.onnx.runtime_errors import POWER_ERRORS, Format
from frontends.onnx.selection import Selection
from frontends.onnx.tensors import REAL, Tensor, Variable
from frontends.onnx.translation import Scope, Translation

_MOVES = graphs.operator_set(
    "Concat DepthToSpace Dropout Expand Flatten Gather GatherElements GatherND Identity If Loop Pad Reshape "
    "ReverseSequence Shape Size Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze "
    "ai.onnx.ml.ArrayFeatureExtractor"
)
"""These compute nothing. The nodes inside an If or a Loop are checked one by one."""

_COVERED = graphs.operator_set(
    "Add AveragePool BatchNormalization Cast CastLike Conv ConvTranspose Div Gemm GlobalAveragePool MatMul Mean Mul "
    "Neg ReduceL1 ReduceMean ReduceSum Sub Sum "
    "Abs Clip GlobalMaxPool HardSigmoid LeakyRelu Max MaxPool Min PRelu ReduceMax ReduceMin Relu "
    "Celu Cos Elu Erf Exp Gelu HardSwish Log LogSoftmax Mish Selu Sigmoid Sin Softmax Softplus Softsign Swish Tanh "
    "Pow Reciprocal ReduceL2 ReduceSumSquare Sqrt "
    "And Ceil Equal Floor Greater GreaterOrEqual Less LessOrEqual Not Or Round Sign Where Xor "
    "GroupNormalization InstanceNormalization LayerNormalization LpNormalization RMSNormalization "
    "Attention GRU LSTM RNN RotaryEmbedding ai.onnx.ml.Imputer ai.onnx.ml.LinearClassifier "
    "ai.onnx.ml.LinearRegressor ai.onnx.ml.Normalizer ai.onnx.ml.Scaler"
)

_ONLY_FIRST_VARIES = (_MOVES - {"Concat", "Loop"}) | graphs.operator_set(
    "GroupNormalization InstanceNormalization LayerNormalization Pow RMSNormalization RotaryEmbedding"
)
_PLAIN_ACTIVATIONS = {b"relu", b"sigmoid", b"tanh"}

_OF_CONSTANTS = graphs.operator_set(
    "Abs Add And Cast CastLike Ceil Div Equal Floor Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Neg Not "
    "Or Range ReduceMax ReduceMin ReduceProd ReduceSum Round Sign Sub Where Xor"
)
"""These may compute constants, as long as they never have to round."""


@dataclass(frozen=True, eq=False)
class Deployment:
    """The model behind the graph `real`, which is translated a second time if a question needs its rounding."""

    real: Graph
    model: ModelProto
    inputs: Sequence[Port]
    selection: Selection
    label: LabelOutput | None
    precision: str

    @cached_property
    def graph(self) -> Graph | str:
        """The graph with its `Rounding` nodes, or else the operators that have no model of rounding."""
        precision = self.precision
        if whole := [port.name for port in self.inputs if port.is_whole]:
            return f"the input '{whole[0]}' (it holds whole numbers or texts)"
        # A CastLike may take any constant's type.
        if any(node.op_type == "CastLike" for node in graphs.all_nodes(self.model.graph.node)):
            stored = {graphs.FLOATS.get(tensor.data_type) for _, tensor in graphs.all_tensors(self.model)}
            precision = next(name for name in graphs.FLOATS.values() if name in {precision, *stored})
        translation = _AsItRuns(self.model, self.inputs, precision)
        if translation.obstacles:
            return "; ".join(translation.obstacles)
        # Rounding may tie scores that the chosen output keeps apart, so they must come before it.
        if (label := self.label) and not {label.scores, *label.watched} <= translation.tensors.keys():
            return f"the output '{label.name}' (it depends on tensors after the chosen output)"
        try:
            steps = self.selection.unfused(translation)
            return fuse(with_roundings(steps, precision, may_hold_gelu=translation.plain.has_products))
        except UnsupportedError as reason:
            return str(reason)


class _AsItRuns(Translation):
    """A translation that recognises no patterns, and refuses each node whose rounding it would hide."""

    def __init__(self, model: ModelProto, inputs: Sequence[Port], precision: str) -> None:
        self._precision, self.plain = precision, PlainOperators(precision)
        self._is_fixed = [False]
        super().__init__(model, inputs)

    def _call(
        self, node: NodeProto, operator: Operator, inputs: Sequence[Tensor | None], scope: Scope
    ) -> list[Tensor | None]:
        is_folded = operator.takes_constants and not any(isinstance(each, Variable) for each in inputs)
        if not is_folded and (function := self.plain.functions.get(graphs.operator_name(node))):
            operator = replace(operator, function=function)
        return super()._call(node, operator, inputs, scope)

    def _apply(self, node: NodeProto, scope: Scope) -> list[Tensor | None]:
        name, operands = graphs.operator_name(node), [scope.get(source) for source in node.input]
        results = super()._apply(node, scope)
        varies = [isinstance(each, Variable) for each in operands]
        if all(each is None for each in results):
            return results
        if name in _ONLY_FIRST_VARIES and any(varies[1:]):
            raise UnsupportedError("its parameters depend on the input")
        if name in _MOVES:
            return results
        if any(isinstance(each, Variable) for each in results):
            self._check_variable(node, operands)
            self.plain.note(name, operands, results[0])
        elif name not in ("Constant", "ConstantOfShape"):
            if name not in _OF_CONSTANTS:
                raise UnsupportedError
            # The result of x < infinity is true of every real number, but not of an overflow.
            if any(varies) and name != "CastLike":
                raise UnsupportedError("its result hides an overflow")
            if not all(map(self._is_exact, [*operands, *results])):
                raise UnsupportedError("it rounds a constant")
        return results

    def _check_variable(self, node: NodeProto, operands: list[Tensor | None]) -> None:
        name, attributes = graphs.operator_name(node), graphs.attributes(node)
        if name not in _COVERED:
            raise UnsupportedError
        if isinstance(x := operands[0], Variable) and x.dtype == REAL and _casts_to_integers(node, operands):
            raise UnsupportedError("to an integer, which may overflow")
        if name in ("Mul", "Div") and any(starmap(self._may_be_folded, permutations(operands))):
            raise UnsupportedError("by a constant that is computed with rounding")
        if name == "Pow" and not np.isin(np.asarray(operands[1]), [1, *POWER_ERRORS]).all():
            raise UnsupportedError("its exponent")
        # The translation multiplies C by beta, which hides what flushing either of them to zero would do.
        beta = abs(attributes.get("beta", 1)) if name == "Gemm" else 1
        has_term = beta or any(isinstance(each, Variable) for each in operands[2:])
        if has_term and not Format.of(self._precision).tiny <= beta <= 1:
            raise UnsupportedError(f"beta = {attributes['beta']:g}")
        # A GRU's state is translated as n + z (h - n), and runs as (1 - z) n + z h. That errs by at most
        # 3 u (|n| + |z n| + |z h|), which is within the error terms of the translation's two sums and its product.
        if not {each.lower() for each in attributes.get("activations", ())} <= _PLAIN_ACTIVATIONS:
            raise UnsupportedError("its activations")
        for key in ("stash_type", "softmax_precision"):
            if attributes.get(key, TensorProto.FLOAT) not in (TensorProto.FLOAT, TensorProto.DOUBLE):
                raise UnsupportedError(f"{key} = {attributes[key]}")
        if name == "Attention":
            _check_attention(operands, attributes)

    def _may_be_folded(self, factor: Tensor | None, x: Tensor | None) -> bool:
        """Whether `factor` is a computed constant that may become part of the weights of the layer that gives x.

        onnxruntime does that with a scalar beside a MatMul, and with any factor after a Conv. The error then grows
        with that layer's terms, and the term that a product of two tensors gets here would be too small.
        """
        if not (isinstance(factor, Variable) and isinstance(x, Variable)):
            return False
        fits = factor.shape in ((), (1,)) or x.ndim > 2
        return fits and self._is_constant(factor) and not self._is_constant(x)

    def _is_constant(self, x: Variable) -> bool:
        """Whether the steps that compute x start only from stored constants."""
        for step in self.builder.steps[len(self._is_fixed) - 1 :]:
            node = step.node
            is_lifted = (
                step.sources == (INPUT,) and isinstance(node, Affine) and not node.operators[0].weights.any()
            )
            self._is_fixed.append(is_lifted or all(self._is_fixed[source] for source in step.sources))
        return self._is_fixed[x.value]

    def _is_exact(self, constant: Tensor | None) -> bool:
        """Whether the model's coarsest type holds a constant, with no subnormal entry."""
        if not isinstance(constant, np.ndarray) or constant.dtype.kind != "f":
            return True
        if isinstance(constant, Rounded):
            return False
        is_normal = (constant == 0) | (np.abs(constant) >= Format.of(self._precision).tiny)
        return bool(is_normal.all() and np.array_equal(constant.astype(self._precision), constant))


def _casts_to_integers(node: NodeProto, operands: list[Tensor | None]) -> bool:
    if node.op_type == "CastLike":
        return operands[1] is not None and operands[1].dtype.kind in "iu"
    return node.op_type == "Cast" and graphs.attributes(node)["to"] not in (*graphs.FLOATS, TensorProto.BOOL)


def _check_attention(operands: list[Tensor | None], attributes: Mapping[str, Any]) -> None:
    """Make sure that every query sees the first key. Runtimes differ on a row that is all masked."""
    mask, _, _, lengths = [*operands, None, None, None, None][3:7]
    if lengths is not None or attributes.get("left_window_size", -1) >= 0:
        raise UnsupportedError("lengths or a window")
    if isinstance(mask, Variable):
        raise UnsupportedError("its mask depends on the input")
    if mask is not None and not (mask[..., 0] if mask.dtype == bool else np.isfinite(mask[..., 0])).all():
        raise UnsupportedError("its mask hides the first key")
