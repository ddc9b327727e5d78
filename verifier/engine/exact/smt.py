"""Encodes a network exactly for the SMT solver z3. Subclasses add the queries."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import z3
from gmpy2 import mpq

from domains.exact import Rational
from domains.linear_programs import OverBudgetError
from domains.polyhedron import Polyhedron, Row
from domains.rounding import Array
from verifier.costs import priced
from verifier.engine.exact.rational import Folded

Term = Any

# z3 counts its steps, so a limit on them repeats where a time limit would not. Long numbers make a step slower.
_BITS_TO_HALVE = 48  # z3 takes twice as long for a step on numbers of this length


class Encoding:
    """A z3 encoding of a network's unstable ReLUs on a polyhedron of inputs, in a z3 context of its own.

    A query raises OverBudgetError if z3 gives up, or if the time used, as estimated from z3's step count, reaches
    `seconds`. `poll` is called while z3 runs, and may raise to stop the query.
    """

    def __init__(self, network: Folded, inputs: Polyhedron, poll: Callable[[], None], seconds: float) -> None:
        self._network, self._inputs, self._poll, self._seconds = network, inputs, poll, seconds
        self._context = z3.Context()
        self._solver = z3.Solver(ctx=self._context)
        count = network.inputs + len(network.cases)
        self._variables = [z3.Real(f"v{i}", self._context) for i in range(count)]
        self._arguments = [self._affine(case) for case in network.cases]
        for z, argument in zip(self._variables[network.inputs :], self._arguments, strict=True):
            self._solver.add(z >= 0, z >= argument, z3.Or(z <= 0, z <= argument))
        self._solver.add(*map(self._row, inputs.rows))
        forms = (*network.cases, *network.outputs)
        bits = max(mpq(entry).numerator.bit_length() for form in forms for entry in form)
        self._pace = 1 / priced(solver_steps=1 + bits / _BITS_TO_HALVE)
        self.spent = 0.0

    def _satisfiable(self, *assumed: Term) -> bool:
        """Run z3 on another thread, so that this one stays free to notice the time limit and Ctrl-C."""
        steps = (self._seconds - self.spent) * self._pace
        self._solver.set(ctrl_c=False, rlimit=0 if steps >= 2**32 else max(1, int(steps)))
        with ThreadPoolExecutor(1) as pool:
            outcome = pool.submit(self._solver.check, *assumed)
            try:
                while not wait([outcome], timeout=0.05).done:
                    self._poll()
            finally:
                while not outcome.done():
                    self._context.interrupt()
                    wait([outcome], timeout=0.05)
        counts = self._solver.statistics()
        self.spent = dict(counts[i] for i in range(len(counts))).get("rlimit count", 0) / self._pace
        if outcome.result() == z3.unknown:
            raise OverBudgetError
        return bool(outcome.result() == z3.sat)

    def _point(self) -> Array:
        model = self._solver.model()
        values = (model.eval(v, model_completion=True) for v in self._variables[: self._network.inputs])
        near = (value.approx(30) if z3.is_algebraic_value(value) else value for value in values)
        return np.array([mpq(value.as_string()) for value in near], dtype=object)

    def _row(self, row: Row) -> Term:
        return self._affine(row.form) > 0 if row.strict else self._affine(row.form) >= 0

    def _affine(self, form: Sequence[Rational] | Array) -> Term:
        self._poll()
        terms = (self._number(c) * v for c, v in zip(form[1:], self._variables, strict=False) if c)
        return z3.Sum([self._number(form[0]), *terms])

    def _number(self, value: Rational) -> Term:
        return z3.RealVal(str(mpq(value)), self._context)
