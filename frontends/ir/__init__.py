"""The conditional-affine IR: a graph of affine maps and cases over flat vectors."""

from frontends.ir.graph import INPUT, Builder, Graph, Step
from frontends.ir.linear import Array, Convolution, Dense, Diagonal, Gather, Linear, sliding_windows
from frontends.ir.nodes import Affine, Hinge, Maximum, Node, Scale, Smooth, Softmax

__all__ = [
    "INPUT",
    "Affine",
    "Array",
    "Builder",
    "Convolution",
    "Dense",
    "Diagonal",
    "Gather",
    "Graph",
    "Hinge",
    "Linear",
    "Maximum",
    "Node",
    "Scale",
    "Smooth",
    "Softmax",
    "Step",
    "sliding_windows",
]
