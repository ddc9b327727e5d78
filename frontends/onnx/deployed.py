"""Reads a model for `--arithmetic deployed`: as a graph that holds every way in which a runtime may round it.

Only the operators that are listed here are read. Each is translated to steps that do the runtime's own operations, so
that `rounding_terms.py` can bound their errors. To list another, check that its translation does so too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import ModelProto, NodeProto

from frontends.ir import Graph
from frontends.network import Port
from frontends.onnx import graphs
from frontends.onnx.algebra import product
from frontends.onnx.decisions import LabelOutput
from frontends.onnx.folding import Rounded
from frontends.onnx.fusion import fuse
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.rounding_terms import with_roundings
from frontends.onnx.runtime_errors import Format
from frontends.onnx.selection import Selection
from frontends.onnx.tensors import REAL, Tensor, Variable
from frontends.onnx.translation import Scope, Translation

_MOVES = graphs.operator_set(
    "Concat DepthToSpace Dropout Expand Flatten Gather Identity Pad Reshape Shape Size Slice SpaceToDepth Split "
    "Squeeze Tile Transpose Unsqueeze"
)
"""These compute nothing. Only their first operand may depend on the input, apart from Concat's."""

_COVERED = graphs.operator_set(
    "Add AveragePool BatchNormalization Cast CastLike Conv ConvTranspose Div Gemm GlobalAveragePool MatMul Mean Mul "
    "Neg ReduceL1 ReduceMean ReduceSum Sub Sum "
    "Abs Clip GlobalMaxPool HardSigmoid LeakyRelu Max MaxPool Min PRelu ReduceMax ReduceMin Relu "
    "Elu Erf Exp Gelu LogSoftmax Selu Sigmoid Softmax Softplus Tanh"
)

_ONE_FACTOR = graphs.operator_set("Conv ConvTranspose Gemm MatMul")

_OF_CONSTANTS = graphs.operator_set(
    "Abs Add And Cast CastLike Ceil Div Equal Floor Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Neg Not "
    "Or Range ReduceMax ReduceMin ReduceProd ReduceSum Round Sign Sub Where"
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
        if any(
            node.op_type == "CastLike" for node in self.model.graph.node
        ):  # it may take any constant's type
            stored = {graphs.FLOATS.get(tensor.data_type) for _, tensor in graphs.all_tensors(self.model)}
            precision = next(name for name in graphs.FLOATS.values() if name in {precision, *stored})
        translation = _AsItRuns(self.model, self.inputs, precision)
        if translation.obstacles:
            return "; ".join(translation.obstacles)
        # Rounding may tie scores that the chosen output keeps apart, so they must come before it.
        if (label := self.label) and not {label.scores, *label.watched} <= translation.tensors.keys():
            return f"the output '{label.name}' (it depends on tensors after the chosen output)"
        try:
            return fuse(with_roundings(self.selection.unfused(translation), precision))
        except UnsupportedError as reason:
            return str(reason)


class _AsItRuns(Translation):
    """A translation that recognises no patterns, and refuses each node whose rounding it would hide."""

    def __init__(self, model: ModelProto, inputs: Sequence[Port], precision: str) -> None:
        self._precision = precision
        super().__init__(model, inputs)

    def _apply(self, node: NodeProto, scope: Scope) -> list[Tensor | None]:
        name, operands = graphs.operator_name(node), [scope.get(source) for source in node.input]
        variables = [each for each in operands if isinstance(each, Variable)]
        if name == "Mul" and len(variables) == 2:
            return [product(*variables)]
        results = super()._apply(node, scope)
        for result in (each for each in results if isinstance(each, Variable)):
            if result.dtype != REAL or result.masked.any():
                raise UnsupportedError("an infinite constant" if result.dtype == REAL else "")
        if name in _MOVES:
            if name != "Concat" and any(isinstance(each, Variable) for each in operands[1:]):
                raise UnsupportedError("its arguments depend on the input")
        elif any(isinstance(each, Variable) for each in results):
            self._check_variable(node, operands)
        elif name not in ("Constant", "ConstantOfShape") and any(each is not None for each in results):
            if name not in _OF_CONSTANTS:
                raise UnsupportedError
            if not all(map(self._is_exact, [*operands, *results])):
                raise UnsupportedError("it rounds a constant")
        return results

    def _check_variable(self, node: NodeProto, operands: list[Tensor | None]) -> None:
        name, attributes = graphs.operator_name(node), graphs.attributes(node)
        varies = [isinstance(each, Variable) for each in operands]
        if name not in _COVERED:
            raise UnsupportedError
        if (name in _ONE_FACTOR and all(varies[:2])) or (name in ("Div", "PRelu") and varies[1]):
            raise UnsupportedError("its second operand depends on the input")
        if name in ("BatchNormalization", "Clip") and any(varies[1:]):
            raise UnsupportedError("its parameters depend on the input")
        # The translation multiplies C by beta, which hides what flushing either of them to zero would do.
        beta = abs(attributes.get("beta", 1)) if name == "Gemm" else 1
        if (beta or any(varies[2:])) and not Format.of(self._precision).tiny <= beta <= 1:
            raise UnsupportedError(f"beta = {attributes['beta']:g}")

    def _is_exact(self, constant: Tensor | None) -> bool:
        """Whether the model's coarsest type holds a constant, with no subnormal entry."""
        if not isinstance(constant, np.ndarray) or constant.dtype.kind != "f":
            return True
        if isinstance(constant, Rounded):
            return False
        is_normal = (constant == 0) | (np.abs(constant) >= Format.of(self._precision).tiny)
        return bool(is_normal.all() and np.array_equal(constant.astype(self._precision), constant))
