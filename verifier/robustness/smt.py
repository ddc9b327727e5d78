"""Asks z3 for a violating pair of the product network, in exact arithmetic."""

from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np
import z3
from gmpy2 import mpq

from domains.norms import Norm
from domains.polyhedron import Polyhedron
from domains.rounding import Array
from verifier.robustness.clock import Clock
from verifier.robustness.product import PairSpace
from verifier.robustness.rational import Folded

Term = Any

_STEPS_A_SECOND = 1_000_000  # z3 counts its work, so a limit on it repeats where a time limit would not


class Answer(NamedTuple):
    """`safe` is a proof that no pair violates. Without it or a pair, z3 gave up."""

    safe: bool
    pair: Array | None
    seconds: float


def ask(space: PairSpace, network: Folded, pairs: Polyhedron, clock: Clock, seconds: float) -> Answer:
    """Look for a violation among `pairs`, for at most about `seconds` of counted work."""
    question, context = space.question, z3.Context()
    solver = z3.Solver(ctx=context)
    solver.set(ctrl_c=False, rlimit=int(min(seconds * _STEPS_A_SECOND, 2**32 - 1)))

    def number(value: Any) -> Term:
        return z3.RealVal(str(mpq(value)), context)

    def affine(form: Any) -> Term:
        clock.check()
        return z3.Sum(
            [number(form[0]), *(number(c) * v for c, v in zip(form[1:], variables, strict=False) if c)]
        )

    variables = [z3.Real(f"v{i}", context) for i in range(network.inputs + len(network.cases))]
    for z, case in zip(variables[network.inputs :], network.cases, strict=True):
        argument = affine(case)
        solver.add(z >= 0, z >= argument, z3.Or(z <= 0, z <= argument))
    solver.add(*(affine(row.form) > 0 if row.strict else affine(row.form) >= 0 for row in pairs.rows))
    step = _measure([affine(form) for form in space.step], question.norm)
    jump = _measure([affine(form) for form in network.outputs], question.norm)
    power = 2 if question.norm == "2" else 1
    solver.add(step <= number(mpq(question.delta) ** power), jump > number(mpq(question.k) ** power) * step)

    outcome = _check(solver, clock)
    counts = solver.statistics()
    spent = dict(counts[i] for i in range(len(counts))).get("rlimit count", 0) / _STEPS_A_SECOND
    if outcome != z3.sat:
        return Answer(bool(outcome == z3.unsat), None, spent)
    values = (solver.model().eval(v, model_completion=True) for v in variables[: network.inputs])
    fractions = ((v.approx(30) if z3.is_algebraic_value(v) else v).as_fraction() for v in values)
    return Answer(False, np.array([mpq(f) for f in fractions], dtype=object), spent)


def _measure(entries: list[Term], norm: Norm) -> Term:
    """The norm, or for the 2-norm its square."""
    if norm == "2":
        return z3.Sum([entry * entry for entry in entries])
    sizes = [z3.If(entry >= 0, entry, -entry) for entry in entries]
    if norm == "1":
        return z3.Sum(sizes)
    largest = sizes[0]
    for size in sizes[1:]:
        largest = z3.If(size > largest, size, largest)
    return largest


def _check(solver: Any, clock: Clock) -> Any:
    """Solve on another thread, so that this one stays free to notice the time limit and Ctrl-C."""
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(solver.check)
        try:
            while not wait([outcome], timeout=0.05).done:
                clock.check()
        finally:
            while not outcome.done():
                solver.ctx.interrupt()
                wait([outcome], timeout=0.05)
        return outcome.result()
