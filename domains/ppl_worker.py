"""Solves exact linear programs with PPL, as a process of its own. `linear_programs.PPLSolver` starts it.

Importing pplpy replaces the SIGINT handler, can change the rounding mode and fails off the main thread, and its
calls cannot be interrupted. None of that matters here. Only this file imports it.

Each request is (rows, objective), as tuples of integers with the constant first and every row >= 0. The answer
is "empty", "unbounded", or an optimal point as (numerators, denominator).
"""

import pickle
import sys
from contextlib import suppress

Integers = tuple[int, ...]


def maximise(rows: list[Integers], objective: Integers) -> str | tuple[Integers, int]:
    import ppl

    problem = ppl.MIP_Problem(len(objective) - 1)
    for row in rows:
        problem.add_constraint(ppl.Linear_Expression(row[1:], row[0]) >= 0)
    problem.set_objective_function(ppl.Linear_Expression(objective[1:], objective[0]))
    status = problem.solve()["status"]
    if status != "optimized":
        return {"unfeasible": "empty", "unbounded": "unbounded"}[status]
    point = problem.optimizing_point()
    numerators = tuple(int(c) for c in point.coefficients())
    return numerators + (0,) * (len(objective) - 1 - len(numerators)), int(point.divisor())


def serve() -> None:
    with suppress(EOFError):
        while True:
            pickle.dump(maximise(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
