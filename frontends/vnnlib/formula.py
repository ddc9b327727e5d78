"""What a VNN-LIB file says: linear inequalities over inputs and outputs, joined by `and` and `or`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, NamedTuple

from frontends.vnnlib.tensors import Tensor


class Variable(NamedTuple):
    """An entry of the flat input, X, or of the flat output, Y."""

    side: Literal["X", "Y"]
    position: int

    def __str__(self) -> str:
        return f"{self.side}_{self.position}"


@dataclass(frozen=True, slots=True)
class Inequality:
    """The sum of coefficient * variable is at most `bound`, or below it if `strict`. No coefficient is 0."""

    coefficients: Mapping[Variable, Fraction]
    bound: Fraction
    strict: bool
    line: int


@dataclass(frozen=True, slots=True)
class And:
    parts: tuple["Formula", ...]


@dataclass(frozen=True, slots=True)
class Or:
    parts: tuple["Formula", ...]


Formula = Inequality | And | Or


@dataclass(frozen=True)
class Specification:
    """A file's assertions. Together they describe the unsafe inputs and outputs."""

    name: str
    sha256: str
    input_size: int
    output_size: int
    formula: And
    tensors: tuple[Tensor, ...]
    """The declarations of a VNN-LIB 2 file, in its order. A file of version 1 has none."""
    stored: bytes = field(repr=False, compare=False)
    """The bytes of the file as it is stored."""

    def name_of(self, variable: Variable) -> str:
        """Return what the file calls a variable, for messages."""
        for tensor in self.tensors:
            if tensor.side == variable.side and variable.position in tensor.positions:
                return tensor.entry(tensor.positions.index(variable.position))
        return str(variable)
