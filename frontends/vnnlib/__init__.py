"""Reads VNN-LIB 1 and 2, the property format of VNN-COMP. Numbers are kept as exact rationals."""

from frontends.vnnlib.box import Box, input_box
from frontends.vnnlib.clauses import Clause, clauses
from frontends.vnnlib.formula import And, Formula, Inequality, Or, Specification, Variable
from frontends.vnnlib.joining import joint_network
from frontends.vnnlib.networks import Declaration
from frontends.vnnlib.reader import declared_networks, open_vnnlib, parse_vnnlib, read_region, read_vnnlib
from frontends.vnnlib.tensors import Tensor

__all__ = [
    "And",
    "Box",
    "Clause",
    "Declaration",
    "Formula",
    "Inequality",
    "Or",
    "Specification",
    "Tensor",
    "Variable",
    "clauses",
    "declared_networks",
    "input_box",
    "joint_network",
    "open_vnnlib",
    "parse_vnnlib",
    "read_region",
    "read_vnnlib",
]
