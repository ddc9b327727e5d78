"""Exact sets of inputs and outputs: unions of clauses, each a box of inputs and some inequalities (*rows*)."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from frontends import vnnlib
from frontends.vnnlib import Box


class Row(NamedTuple):
    """A linear inequality on v, the outputs followed by the inputs: sum of `coefficients[i] v[i]` <= a bound.

    It is < if `strict`. The bound lies between `least` and `most`, which differ only if it is irrational.
    """

    coefficients: Mapping[int, Fraction]
    least: Fraction
    most: Fraction
    strict: bool


class Clause(NamedTuple):
    """A box of inputs and a conjunction of inequalities. Clauses with equal boxes should share the same object."""

    box: Box
    rows: tuple[Row, ...]


def of_specification(clauses: Sequence[vnnlib.Clause], outputs: int) -> list[Clause]:
    def row(inequality: vnnlib.Inequality) -> Row:
        coefficients = {
            variable.position + outputs * (variable.side == "X"): value
            for variable, value in inequality.coefficients.items()
        }
        return Row(coefficients, inequality.bound, inequality.bound, inequality.strict)

    return [Clause(box, tuple(map(row, inequalities))) for box, inequalities in clauses]
