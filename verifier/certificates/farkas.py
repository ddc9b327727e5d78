"""Proves a box safe exactly: splits on its unstable ReLUs, and finds Farkas multipliers for each case with z3."""

from collections.abc import Callable
from typing import Any

import numpy as np
import z3
from gmpy2 import mpq

from verifier.checker import exact
from verifier.checker.exact import Box, Row
from verifier.checker.properties import Property


def cases_for(prop: Property, box: Box, root: int, may_go_on: Callable[[], bool]) -> dict[str, Any] | None:
    """Proves a box safe in exact arithmetic, and returns Farkas multipliers for each sign pattern of unstable ReLUs.

    Returns None if there is no such proof, or once `may_go_on` returns False.
    """
    graph, context = prop.rational, z3.Context()
    found: dict[str, Any] = {}
    assert graph is not None

    def is_leaf(signs: str) -> bool:
        if not may_go_on():
            return True
        rows, outputs = exact.case_of(graph, box, signs, open_=prop.ignores_thin_sets)
        if (proof := _multipliers(rows, box, context)) is not None:
            found[signs] = {"empty": proof}
        elif outputs is not None:
            obligations = prop.obligations(outputs, box, root)
            if None not in (proofs := [_multipliers(rows + more, box, context) for more in obligations]):
                found[signs] = {"linear": proofs}
        return proof is not None or outputs is not None

    return found if all(signs in found for signs in exact.leaves(is_leaf)) else None


def _multipliers(rows: list[Row], box: Box, context: z3.Context) -> list[str] | None:
    """Returns Farkas (Motzkin) multipliers that prove the linear constraints `rows` infeasible on the box, or None."""
    if not rows:
        return None
    unit = np.eye(len(rows[0].form), dtype=int).astype(object)
    faces = [
        Row(sign * (unit[0] * mpq(end) - unit[1 + axis]), False)
        for sign, ends in zip((-1, 1), box, strict=True)
        for axis, end in enumerate(ends)
        if np.isfinite(end) and any(row.form[1 + axis] for row in rows)
    ]
    every, zero = rows + faces, z3.RealVal(0, context)
    factors = [z3.Real(f"m{number}", context) for number in range(len(every))]
    constant, *slopes = (
        z3.Sum([zero, *(z3.RealVal(str(a), context) * m for a, m in zip(column, factors, strict=True) if a)])
        for column in zip(*(row.form for row in every), strict=True)
    )
    strict = z3.Sum([zero, *(m for m, row in zip(factors, every, strict=True) if row.strict)])
    solver = z3.SolverFor("QF_LRA", ctx=context)
    solver.set(ctrl_c=False, rlimit=2_000_000)
    solver.add(*(m >= 0 for m in factors), *(slope == 0 for slope in slopes))
    solver.add(constant <= 0, strict - constant == 1)
    if solver.check() != z3.sat:
        return None
    model = solver.model()
    return [model.eval(m, model_completion=True).as_string() for m in factors[: len(rows)]]
