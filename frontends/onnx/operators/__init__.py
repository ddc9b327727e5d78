"""Translates ONNX operators to the IR, with one function for each. Importing a module registers its operators."""

from frontends.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    classical,
    convolution,
    copies,
    functions,
    indexing,
    layers,
    pools,
    recurrent,
    reductions,
    resizing,
    shapes,
)
from frontends.onnx.operators.table import OPERATORS, Operator, find

__all__ = ["OPERATORS", "Operator", "find"]
