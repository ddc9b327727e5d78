"""Evaluates a graph in float64 in NumPy or compiled, with a bound on rounding that was worked out in advance."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import Graph
from verifier.robustness.assembly import assembled, assembled_steps
from verifier.robustness.rounding_errors import error_on
from verifier.robustness.workers import Workers

_CACHED = 1 << 15  # numbers in one value: a few such fit in a core's cache
_FEWEST_ROWS = 64  # with fewer, a product of matrices waits on its weights
_MOST_NUMBERS = 1 << 18


class Evaluator:
    """Its results depend on the rows alone, so threads can share it."""

    def __init__(self, graph: Graph, support: Interval) -> None:
        self._graph = graph
        self._magnitude = np.where(np.isfinite(support.magnitude), support.magnitude, 0.0)
        self._rows = max(_CACHED // graph.width, min(_FEWEST_ROWS, 1 + _MOST_NUMBERS // graph.width))
        self._error = lru_cache(maxsize=None)(self._error_within)
        self._compiled: Callable[[Array], Array] | None = None
        self._entries = sum(step.node.size for step in graph.steps)
        self.row_seconds = 6e-11 * graph.operations + 2e-9 * self._entries

    def compile(self, workers: Workers) -> None:
        """From now on run compiled code, if the graph allows."""
        if self._compiled is None and assembled_steps(self._graph):
            self._compiled = workers.compiled(lambda: assembled(self._graph))
            self.row_seconds = 5e-11 * self._graph.operations + 3e-10 * self._entries

    def __call__(self, rows: Array) -> Array:
        if self._compiled is not None:
            return self._compiled(rows)
        blocks = np.array_split(rows, -(-len(rows) // self._rows))
        return np.concatenate([self._graph(block) for block in blocks])

    def error(self, *batches: Array) -> Array:
        """How far each output may be from the truth, for any of these finite rows."""
        beyond = max(map(self._beyond, batches))
        power_of_16 = np.ldexp(1.0, 4 * (np.frexp(beyond)[1] // 4 + 1))
        return self._error(float(power_of_16) if beyond else 0.0)

    def _beyond(self, rows: Array) -> float:
        """A size that holds the entries that the support does not, or 0 if there are none."""
        largest = float(max(rows.max(), -rows.min()))
        return 0.0 if largest <= self._magnitude.min() or (np.abs(rows) <= self._magnitude).all() else largest

    def _error_within(self, size: float) -> Array:
        """For inputs that are no larger than a bounded side of the support allows, or than `size`."""
        reach = np.maximum(self._magnitude, size)
        return error_on(self._graph, Interval(-reach, reach))
