"""Solves linear programs with integer coefficients exactly. Large feasibility problems are tried in floats first.

There are two solvers: PPL, which is optional because of its licence, and a simplex method that needs nothing.
"""

import os
import pickle
import select
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq, mpz

from domains.exact import Rational, rational
from domains.rounding import Array

Integers = tuple[int, ...]
"""An affine form: its constant, then a coefficient for each variable."""

_SCREEN_FROM = 400  # rows times variables, above which a floating-point solve is the quicker
_CLEAR_MARGIN = 1e-6


class OverBudgetError(Exception):
    """The solver was asked for more work than it was allowed."""


class Optimum(NamedTuple):
    value: Rational
    """The maximum, or `math.inf` for an unbounded program, whose `point` is then empty."""
    point: Array


class Solver(ABC):
    """Solves exact linear programs, and counts its work in estimated seconds. It is not thread-safe.

    `poll` is called before and during each solve, and may raise to abandon it. `priced` turns counts of operations into
    estimated seconds, and by default prices each at one.
    """

    def __init__(
        self,
        poll: Callable[[], None] = lambda: None,
        priced: Callable[..., float] = lambda **counts: sum(counts.values()),
    ) -> None:
        self._priced = priced
        self.spent = 0.0
        self._limit = inf
        self._poll = poll

    @contextmanager
    def budget(self, seconds: float) -> Iterator[None]:
        """Within this context, the solver raises OverBudgetError before its estimated work would exceed `seconds`."""
        self._limit = self.spent + seconds
        try:
            yield
        finally:
            self._limit = inf

    def maximise(self, rows: Sequence[Integers], objective: Integers) -> Optimum | None:
        """Maximises `objective` exactly, subject to each affine form in `rows` being >= 0. None means infeasible."""
        bits = sum(entry.bit_length() for row in rows for entry in row)
        self.charge(self._priced(calls=30, exact_program_entries=len(rows) * (len(objective) * bits) ** 0.5))
        answer = self._optimal_point(rows, objective)
        if isinstance(answer, str):
            return None if answer == "empty" else Optimum(inf, np.empty(0))
        point = np.array(answer, dtype=object)
        return Optimum(objective[0] + sum(point * objective[1:]), point)

    def deepest(self, rows: Sequence[Integers], strict: Sequence[bool], dimension: int) -> Array | None:
        """Returns a point at which each affine form in `rows` is >= 0, and those marked `strict` are well above 0.

        None proves that there is no such point. A large program is first solved in floats, and a point found that way
        is only approximate.
        """
        depths = [sum(map(abs, row[1:])) if open_ else 0 for row, open_ in zip(rows, strict, strict=True)]
        lifted = [(*row, -depth) for row, depth in zip(rows, depths, strict=True)]
        margin, cap = (0,) * (dimension + 1) + (1,), (1,) + (0,) * dimension + (-1,)
        if len(rows) * dimension > _SCREEN_FROM:
            self.charge(self._priced(linear_programs=1, linear_program_entries=len(rows) * dimension))
            point, binding = _screen([*lifted, cap])
            if point is not None:
                return rational(point[:-1])
            # If the rows that bind in floating point leave no room exactly, then all the rows leave none.
            best = self.maximise([*(row for row, b in zip(lifted, binding, strict=False) if b), cap], margin)
            if best is None or best.value <= 0:
                return None
        best = self.maximise([*lifted, cap], margin)
        return None if best is None or best.value <= 0 else best.point[:-1]

    def charge(self, seconds: float) -> None:
        """Counts work that is about to be done, or raises OverBudgetError if the budget does not cover it."""
        self._poll()
        if self.spent + seconds > self._limit or seconds == inf:
            raise OverBudgetError
        self.spent += seconds

    def close(self) -> None:  # noqa: B027
        """Ends the solver's process, if it has one."""

    @abstractmethod
    def _optimal_point(self, rows: Sequence[Integers], objective: Integers) -> list[Rational] | str:
        """Returns a point that maximises the objective, or else "empty" or "unbounded"."""


class SimplexSolver(Solver):
    """The two-phase simplex method, in pure Python. Its table holds integers that share one denominator.

    Each row of the table gives a quantity as an affine form of the nonbasic variables, which are 0 at the current
    point. From the top, these are: the basic variables, which must stay >= 0; the program's own variables; and the
    objectives of the two phases. The first phase minimises a shortfall that is added to every constraint.
    """

    def _optimal_point(self, rows: Sequence[Integers], objective: Integers) -> list[Rational] | str:
        size, count = len(objective) - 1, len(rows)
        units = np.eye(size + 2, dtype=int).tolist()
        forms = [*((*row, 1) for row in rows), *units[1:-1], [-u for u in units[-1]], (*objective, 0)]
        table, denominator = np.array([list(map(mpz, form)) for form in forms], dtype=object), mpz(1)
        # Variables are numbered: 1 to `size` are the program's own, then come the shortfall and the slacks.
        nonbasic, basic = np.arange(size + 2), size + 2 + np.arange(count)

        def pivot(row: int, column: int) -> None:
            """Does a fraction-free pivot (Bareiss, 1968). Entries are minors of the first table, so `//` is exact."""
            nonlocal denominator
            self._poll()
            sign = 1 if table[row, column] > 0 else -1
            across, down = table[row].copy(), sign * table[:, column]
            changed = (down != 0) | (down[row] != denominator)
            table[changed] = (table[changed] * down[row] - np.outer(down[changed], across)) // denominator
            table[row], table[:, column] = -sign * across, down
            table[row, column], denominator = sign * denominator, down[row]
            basic[row], nonbasic[column] = nonbasic[column], basic[row]

        if count and min(table[:count, 0]) < 0:
            pivot(int(table[:count, 0].argmin()), size + 1)
        for phase in (-2, -1):
            stalled = False
            while True:
                # The program's own variables are free in sign, so negate any whose decrease improves the objective.
                table[:, (nonbasic > 0) & (nonbasic <= size) & (table[phase] < 0)] *= -1
                gains = np.flatnonzero((nonbasic > 0) & (table[phase] > 0) & (table[-2] >= 0))
                if not len(gains):
                    break
                # After a step of length 0, Bland's rule picks the lowest numbers, which cannot cycle.
                column = min(gains, key=lambda c: nonbasic[c] if stalled else -table[phase, c])
                blocking = np.flatnonzero((basic > size) & (table[:count, column] < 0))
                if not len(blocking):
                    return "unbounded"
                row = min(blocking, key=lambda r: (mpq(table[r, 0], -table[r, column]), basic[r]))
                stalled = table[row, 0] == 0
                pivot(int(row), int(column))
            if table[-2, 0] < 0:
                return "empty"
        return [mpq(value, denominator) for value in table[count:-2, 0]]


class PPLSolver(Solver):
    """Solves with the Parma Polyhedra Library, in a process of its own. It needs the extra `ppl`."""

    _worker: subprocess.Popen[bytes] | None = None

    def close(self) -> None:
        if self._worker is not None:
            worker, self._worker = self._worker, None
            with suppress(BrokenPipeError), worker:
                worker.kill()

    def _optimal_point(self, rows: Sequence[Integers], objective: Integers) -> list[Rational] | str:
        answer = self._ask((list(rows), objective))
        return answer if isinstance(answer, str) else [mpq(numerator, answer[1]) for numerator in answer[0]]

    def _ask(self, request: object) -> Any:
        if self._worker is None:
            self._worker = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("ppl_worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,  # keeps the terminal's Ctrl-C from reaching the worker
            )
        requests, answers, errors = self._worker.stdin, self._worker.stdout, self._worker.stderr
        assert requests is not None and answers is not None and errors is not None  # noqa: PT018
        try:
            requests.write(pickle.dumps(request))
            requests.flush()
            while not select.select([answers], [], [], 0.05)[0]:
                self._poll()
            return pickle.load(answers)
        except (EOFError, BrokenPipeError) as error:
            reason = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            self.close()
            raise RuntimeError(f"the PPL process ended: {reason or 'it gave no reason'}") from error
        except BaseException:
            self.close()  # its answer would be taken for that of the next request
            raise


def _screen(rows: list[Integers]) -> tuple[Array | None, Array]:
    """Maximises the last variable by a float LP. Returns (optimal point, or None if not clearly > 0; binding rows)."""
    from scipy.optimize import linprog

    scales = (max(map(abs, row)) or 1 for row in rows)
    table = np.array([[entry / scale for entry in row] for row, scale in zip(rows, scales, strict=True)])
    objective = np.zeros(table.shape[1] - 1)
    objective[-1] = -1
    solution = linprog(objective, A_ub=-table[:, 1:], b_ub=table[:, 0], bounds=(None, None))
    if solution.status != 0:
        return None, np.ones(len(rows), dtype=bool)
    return solution.x if solution.x[-1] > _CLEAR_MARGIN else None, solution.ineqlin.marginals != 0
