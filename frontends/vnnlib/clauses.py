"""Converts a specification to disjunctive normal form, in which each clause is a box and some inequalities."""

from itertools import product
from math import prod
from typing import NamedTuple

from frontends.errors import InputError
from frontends.stopping import with_checkpoints
from frontends.vnnlib.box import Box, check_size, empty_error, empty_side, half_space, meet
from frontends.vnnlib.formula import And, Formula, Inequality, Or, Specification

MAX_CLAUSES = 100_000
MAX_ENTRIES = 5_000_000
"""The most bounds and inequalities in all the clauses together. A box that clauses share counts once."""


class Clause(NamedTuple):
    """A conjunction of constraints: `box` has the bounds on single inputs, and `inequalities` has all the others."""

    box: Box
    inequalities: tuple[Inequality, ...]


def clauses(specification: Specification, inputs: int, outputs: int) -> list[Clause]:
    """Return the specification in disjunctive normal form, without the clauses whose input box is empty.

    Clauses with equal boxes share one object. Refuse a file with no clause left, or with the wrong number of variables.
    """
    name = specification.name
    check_size(name, "input", specification.input_size, inputs)
    check_size(name, "output", specification.output_size, outputs)
    found = _expanded(specification.formula, specification)
    distinct: dict[object, Box] = {}
    shared = {
        key: distinct.setdefault(frozenset(box.items()), box)
        for key, box in {id(clause.box): clause.box for clause in found}.items()
        if empty_side(box) is None
    }
    if not shared:
        raise empty_error(specification, [clause.box for clause in found])
    return [Clause(shared[id(box)], inequalities) for box, inequalities in found if id(box) in shared]


def _expanded(formula: Formula, specification: Specification) -> list[Clause]:
    name = specification.name
    match formula:
        case Inequality(coefficients):
            if len(coefficients) > 1 or any(variable.side == "Y" for variable in coefficients):
                return [Clause({}, (formula,))]
            return [Clause(box, ()) for box in half_space(formula, specification)]
        case Or(parts):
            found: list[Clause] = []
            for part in with_checkpoints(parts):
                found += _expanded(part, specification)
                _check_limits(name, len(found), 0)
            return found
        case And(parts):
            choices = [_expanded(part, specification) for part in with_checkpoints(parts)]
            common = _joined(tuple(choice[0] for choice in choices if len(choice) == 1))
            choices = [[common], *(choice for choice in choices if len(choice) != 1)]
            count = prod(map(len, choices))
            longest = (max((len(c.inequalities) for c in choice), default=0) for choice in choices)
            sides = [max((len(clause.box) for clause in choice), default=0) for choice in choices]
            copied = sum(sides) if sum(map(bool, sides)) > 1 else 0
            _check_limits(name, count, count * (sum(longest) + copied))
            return [_joined(choice) for choice in with_checkpoints(product(*choices))]


def _joined(parts: tuple[Clause, ...]) -> Clause:
    boxes = tuple(part.box for part in parts if part.box)
    return Clause(
        boxes[0] if len(boxes) == 1 else meet(boxes),
        tuple(inequality for part in parts for inequality in part.inequalities),
    )


def _check_limits(name: str, count: int, entries: int) -> None:
    if count > MAX_CLAUSES or entries > MAX_ENTRIES:
        limit = f"{MAX_CLAUSES:,} alternatives" if count > MAX_CLAUSES else f"{MAX_ENTRIES:,} inequalities"
        raise InputError(
            f"multiplied out, {name} has more than the limit of {limit}; split it into several files"
        )
