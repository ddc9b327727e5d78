"""VNN-LIB 1, the property format of VNN-COMP, with its numbers kept exact."""

from frontends.vnnlib.box import input_box
from frontends.vnnlib.formula import And, Formula, Inequality, Or, Specification, Variable
from frontends.vnnlib.reader import read_vnnlib

__all__ = ["And", "Formula", "Inequality", "Or", "Specification", "Variable", "input_box", "read_vnnlib"]
