"""The intermediate representation (IR) of a network: a graph of affine maps and activations over tensors."""

from frontends.ir.arrays import Array, Shape
from frontends.ir.forest import Forest
from frontends.ir.graph import INPUT, Builder, Graph, Rules, Step
from frontends.ir.linear import Convolution, Dense, Diagonal, Gather, Linear
from frontends.ir.nodes import (
    Affine,
    Chord,
    Curved,
    Elementwise,
    Hinge,
    Maximum,
    Node,
    Product,
    Scale,
    Smooth,
    Softmax,
    Staircase,
)
from frontends.ir.rounding import Rounding
from frontends.ir.windows import Axis

__all__ = [
    "INPUT",
    "Affine",
    "Array",
    "Axis",
    "Builder",
    "Chord",
    "Convolution",
    "Curved",
    "Dense",
    "Diagonal",
    "Elementwise",
    "Forest",
    "Gather",
    "Graph",
    "Hinge",
    "Linear",
    "Maximum",
    "Node",
    "Product",
    "Rounding",
    "Rules",
    "Scale",
    "Shape",
    "Smooth",
    "Softmax",
    "Staircase",
    "Step",
]
