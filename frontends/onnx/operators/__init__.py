"""Translates ONNX operators to the IR, with one function for each. Importing a module registers its operators."""

from frontends.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    classical,
    conditions,
    control,
    convolution,
    copies,
    einsum,
    encoders,
    functions,
    indexing,
    layers,
    normalization,
    pools,
    quantization,
    recurrent,
    reductions,
    resizing,
    shapes,
    softmax,
    trees,
)
from frontends.onnx.operators.table import OPERATORS, Operator, find

__all__ = ["OPERATORS", "Operator", "find"]
