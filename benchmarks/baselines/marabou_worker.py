"""Runs in Marabou's own environment: reads a query from the JSON file named, and writes the answer over it.

Is there a close pair with y'_i - y_i >= k t + margin for some output i, where t >= |x'_j - x_j| for every j?
Swapping x and x' gives the other sign. The inputs are x and the step, so that Marabou's bounds see how the two
copies are related.
"""

import json
import sys
import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from maraboupy import MarabouCore


def encode(task: dict[str, Any]) -> tuple[Any, list[int], list[int]]:
    """Encode the task as a Marabou query, and return it with the variables of x and of x'."""
    query, numbers = MarabouCore.InputQuery(), count()
    low, high, delta, layers = task["low"], task["high"], task["delta"], task["layers"]
    outputs = len(layers[-1][1])
    query.setNumberOfVariables(3 * len(low) + 1 + sum(4 * len(b) for _, b in layers[:-1]) + 3 * outputs)

    def bound(variable: int, least: float, most: float) -> int:
        query.setLowerBound(variable, least)
        query.setUpperBound(variable, most)
        return variable

    def row(kind: Any, factors: Sequence[float], variables: Sequence[int], constant: float) -> Any:
        equation = MarabouCore.Equation(kind)
        for factor, variable in zip(factors, variables, strict=True):
            if factor:
                equation.addAddend(factor, variable)
        equation.setScalar(constant)
        return equation

    def affine(factors: Sequence[float], variables: Sequence[int], constant: float = 0.0) -> int:
        result = next(numbers)
        query.addEquation(row(MarabouCore.Equation.EQ, [*factors, -1], [*variables, result], -constant))
        return result

    def relu(argument: int) -> int:
        result = next(numbers)
        query.setLowerBound(result, 0)
        MarabouCore.addReluConstraint(query, argument, result)
        return result

    x = [bound(next(numbers), a, b) for a, b in zip(low, high, strict=True)]
    step = [bound(next(numbers), -delta, delta) for _ in x]
    length = bound(next(numbers), 0, delta)
    for place, variable in enumerate([*x, *step, length]):
        query.markInputVariable(variable, place)
    x_prime = [bound(affine([1, 1], [x[j], step[j]]), low[j], high[j]) for j in range(len(x))]
    copies = [x, x_prime]
    for depth, (weights, biases) in enumerate(layers):
        if depth:
            copies = [[relu(variable) for variable in copy] for copy in copies]
        copies = [[affine(w, copy, b) for w, b in zip(weights, biases, strict=True)] for copy in copies]
    excess = [affine([-1, 1, -task["k"]], [y, y_prime, length]) for y, y_prime in zip(*copies, strict=True)]
    for place, variable in enumerate(excess):
        query.markOutputVariable(variable, place)
    for variable in step:
        for sign in (-1, 1):
            query.addEquation(row(MarabouCore.Equation.LE, [sign, -1], [variable, length], 0))
    if outputs == 1:
        query.setLowerBound(excess[0], task["margin"])
    else:
        cases = [[row(MarabouCore.Equation.GE, [1], [variable], task["margin"])] for variable in excess]
        MarabouCore.addDisjunctionConstraint(query, cases)
    return query, x, x_prime


def main() -> None:
    task = json.loads(Path(sys.argv[1]).read_text())
    query, x, x_prime = encode(task)
    # Only the command line can set beta, and its settings stay in force after it has printed the version.
    MarabouCore.maraboupyMain(["Marabou", "--mcmc-beta", task["beta"], "--version"])
    options = MarabouCore.Options()
    options._verbosity, options._splittingStrategy = 0, task["branching"]
    start = time.perf_counter()
    status, values, _ = MarabouCore.solve(query, options, "")
    answer = {
        "status": status,
        "seconds": time.perf_counter() - start,
        "pair": [[values[variable] for variable in point] for point in (x, x_prime)] if values else None,
    }
    Path(sys.argv[1]).write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
