"""Linear programs over integer rows: exact through PPL, with a floating-point screen for the large ones."""

import os
import pickle
import select
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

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
    """`math.inf` for an unbounded program, which has no point."""
    point: Array


class Solver:
    """Solves programs, and counts the work in nominal seconds. Not for several threads at once.

    `poll` is called before and during each solve, and may raise to abandon it.
    """

    def __init__(self, poll: Callable[[], None] = lambda: None) -> None:
        self.spent = 0.0
        self._limit = inf
        self._poll = poll
        self._worker: subprocess.Popen[bytes] | None = None

    @contextmanager
    def budget(self, seconds: float) -> Iterator[None]:
        """Raise OverBudgetError instead of doing more than this much work."""
        self._limit = self.spent + seconds
        try:
            yield
        finally:
            self._limit = inf

    def maximise(self, rows: Sequence[Integers], objective: Integers) -> Optimum | None:
        """The exact optimum over the points at which every row is >= 0, or None if there is none."""
        bits = sum(entry.bit_length() for row in rows for entry in row)
        self.charge(3e-4 + 8e-7 * len(rows) * (len(objective) * bits) ** 0.5)  # a fit to measured times
        answer = self._ask((list(rows), objective))
        if isinstance(answer, str):
            return None if answer == "empty" else Optimum(inf, np.empty(0))
        point = np.array([mpq(numerator, answer[1]) for numerator in answer[0]], dtype=object)
        return Optimum(objective[0] + sum(point * objective[1:]), point)

    def deepest(self, rows: Sequence[Integers], strict: Sequence[bool], dimension: int) -> Array | None:
        """A point at which the `strict` rows are > 0, by a wide margin, and the others >= 0.

        None is exact evidence that there is no such point. A point from the screen is only approximate.
        """
        depths = [sum(map(abs, row[1:])) if open_ else 0 for row, open_ in zip(rows, strict, strict=True)]
        lifted = [(*row, -depth) for row, depth in zip(rows, depths, strict=True)]
        margin, cap = (0,) * (dimension + 1) + (1,), (1,) + (0,) * dimension + (-1,)
        if len(rows) * dimension > _SCREEN_FROM:
            self.charge(3e-3 + 5e-7 * len(rows) * dimension)
            point, binding = _screen([*lifted, cap])
            if point is not None:
                return rational(point[:-1])
            # If the rows that bind in floating point leave no room exactly, then all the rows leave none.
            best = self.maximise([*(row for row, b in zip(lifted, binding, strict=False) if b), cap], margin)
            if best is None or best.value <= 0:
                return None
        best = self.maximise([*lifted, cap], margin)
        return None if best is None or best.value <= 0 else best.point[:-1]

    def close(self) -> None:
        if self._worker is not None:
            worker, self._worker = self._worker, None
            with suppress(BrokenPipeError), worker:
                worker.kill()

    def charge(self, seconds: float) -> None:
        """Count work that is about to be done."""
        self._poll()
        if self.spent + seconds > self._limit or seconds == inf:
            raise OverBudgetError
        self.spent += seconds

    def _ask(self, request: object) -> Any:
        if self._worker is None:
            self._worker = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("ppl_worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,  # Ctrl-C at the terminal is for us to act on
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
    """Maximise the last variable in floating point: the point if that is clearly positive, and the binding rows."""
    from scipy.optimize import linprog

    scales = (max(map(abs, row)) or 1 for row in rows)
    table = np.array([[entry / scale for entry in row] for row, scale in zip(rows, scales, strict=True)])
    objective = np.zeros(table.shape[1] - 1)
    objective[-1] = -1
    solution = linprog(objective, A_ub=-table[:, 1:], b_ub=table[:, 0], bounds=(None, None))
    if solution.status != 0:
        return None, np.ones(len(rows), dtype=bool)
    return solution.x if solution.x[-1] > _CLEAR_MARGIN else None, solution.ineqlin.marginals != 0
