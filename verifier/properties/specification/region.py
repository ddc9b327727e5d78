"""Works out a specification's input region from its clauses, and the uniform distribution on that region."""

from collections.abc import Sequence
from fractions import Fraction
from math import isfinite

import numpy as np
from gmpy2 import mpq

from domains import polyhedron
from domains.exact import identity
from domains.interval import Interval
from domains.linear_programs import SimplexSolver, Solver
from frontends.errors import InputError
from frontends.stopping import with_checkpoints
from frontends.vnnlib import Box
from verifier.engine.clock import Clock
from verifier.probability.distributions.law import PairLaw
from verifier.probability.distributions.points import Anywhere
from verifier.probability.distributions.region import Cuts, RegionPoints
from verifier.search.targets.clauses import Clause, Row
from verifier.search.targets.target import Target

_FAR = Fraction(10**300)
_MOST_INPUTS = 64  # up to this many, linear programs find the box around a polytope


def boxed(clauses: Sequence[Clause], inputs: int, outputs: int, name: str, clock: Clock) -> list[Clause]:
    """Fill in each clause's missing input bounds from its inequalities, and drop the clauses that no input meets."""
    found: dict[object, Box | None] = {}
    kept, solver = [], SimplexSolver(clock.check)
    for clause in clauses:
        rows = _on_inputs(clause, outputs)
        if (key := _key(clause.box, rows)) not in found:
            found[key] = _around(clause.box, rows, inputs, outputs, solver)
        if (box := found[key]) is not None:
            kept.append(Clause(box, clause.rows))
    if not kept:
        raise InputError(f"no input meets the constraints of {name}; correct the file")
    return kept


def uniform_on(clauses: Sequence[Clause], inputs: int, outputs: int) -> PairLaw:
    """Return the uniform distribution on the inputs that some clause allows, whatever their outputs."""
    return RegionPoints(*parts_of(clauses, inputs, outputs))


def parts_of(clauses: Sequence[Clause], inputs: int, outputs: int) -> tuple[Interval, list[Cuts | None]]:
    """Return the clauses' distinct input regions in floats. Each is a box, and maybe linear constraints within it."""
    parts = {_key(c.box, rows := _on_inputs(c, outputs)): Clause(c.box, rows) for c in clauses}
    # Rounded to the nearest, so that two boxes which share an end neither overlap nor leave a gap.
    ends = np.full((2, len(parts), inputs), np.inf)
    for number, clause in enumerate(parts.values()):
        for (axis, sign), (end, _) in with_checkpoints(clause.box.items()):
            ends[int(sign > 0), number, axis] = float(max(min(end, _FAR), -_FAR))
    return Interval(-ends[0], ends[1]), [_cuts(clause.rows, inputs, outputs) for clause in parts.values()]


def anywhere_in(clauses: Sequence[Clause], inputs: int, outputs: int) -> PairLaw:
    distinct = {id(clause.box): Clause(clause.box, ()) for clause in clauses}
    boxes = Target(list(distinct.values()), inputs, outputs).boxes
    return Anywhere(Interval(boxes.lower.min(axis=0), boxes.upper.max(axis=0)))


def _on_inputs(clause: Clause, outputs: int) -> tuple[Row, ...]:
    return tuple(row for row in clause.rows if min(row.coefficients) >= outputs)


def _key(box: Box, rows: tuple[Row, ...]) -> object:
    return id(box), frozenset((frozenset(row.coefficients.items()), row.most, row.strict) for row in rows)


def _cuts(rows: tuple[Row, ...], inputs: int, outputs: int) -> Cuts | None:
    matrix, bounds = np.zeros((len(rows), inputs)), np.zeros(len(rows))
    for number, row in enumerate(rows):
        largest = max(abs(value) for value in row.coefficients.values())
        bounds[number] = float(max(min(row.most / largest, _FAR), -_FAR))
        for place, value in row.coefficients.items():
            matrix[number, place - outputs] = float(value / largest)
    return (matrix, bounds) if rows else None


def _around(box: Box, rows: tuple[Row, ...], inputs: int, outputs: int, solver: Solver) -> Box | None:
    """Fill in the box's missing ends from the inequalities `rows`, by linear programs. None if the set is empty."""
    if not rows or inputs > _MOST_INPUTS:
        return box

    def row(coefficients: dict[int, Fraction], bound: Fraction, strict: bool) -> polyhedron.Row:
        form = [mpq(bound), *(-mpq(coefficients.get(i, 0)) for i in range(inputs))]
        return polyhedron.Row.of(form, strict=strict)

    sides = (row({axis: Fraction(sign)}, end, not closed) for (axis, sign), (end, closed) in box.items())
    cuts = (row({i - outputs: v for i, v in r.coefficients.items()}, r.most, r.strict) for r in rows)
    region = polyhedron.Polyhedron.of(inputs, (*sides, *cuts))
    if region.is_empty(solver):
        return None
    loose = [axis for axis in range(inputs) if (axis, 1) not in box or (axis, -1) not in box]
    if not loose:
        return box
    ends = region.bounds(identity(1 + inputs)[1:][loose], solver)
    found = {
        (axis, sign): (Fraction(end), True)
        for sign, side in ((1, ends.upper), (-1, -ends.lower))
        for axis, end in zip(loose, side.tolist(), strict=True)
        if isfinite(end)
    }
    return found | box
