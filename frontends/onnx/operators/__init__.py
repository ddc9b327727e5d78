"""One small function an ONNX operator. Importing a module here enters its operators in the table."""

from frontends.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    classical,
    convolution,
    copies,
    indexing,
    layers,
    pools,
    reductions,
    resizing,
    shapes,
)
from frontends.onnx.operators.table import OPERATORS, Operator, find

__all__ = ["OPERATORS", "Operator", "find"]
