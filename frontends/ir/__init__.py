"""The intermediate representation (IR) of a network: a graph of affine maps and activations over tensors."""

from frontends.ir.arrays import Array, Shape
from frontends.ir.graph import INPUT, Builder, Graph, Rules, Step
from frontends.ir.linear import Convolution, Dense, Diagonal, Gather, Linear
from frontends.ir.nodes import Affine, Hinge, Maximum, Node, Scale, Smooth, Softmax
from frontends.ir.windows import Axis

__all__ = [
    "INPUT",
    "Affine",
    "Array",
    "Axis",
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
    "Rules",
    "Scale",
    "Shape",
    "Smooth",
    "Softmax",
    "Step",
]
