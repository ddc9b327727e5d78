"""Evaluates a graph in float64 as fast as NumPy can, with a bound on rounding that was worked out in advance."""

from functools import lru_cache

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import Graph
from verifier.robustness.rounding_errors import error_on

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

    def __call__(self, rows: Array) -> Array:
        blocks = np.array_split(rows, -(-len(rows) // self._rows))
        return np.concatenate([self._graph(block) for block in blocks])

    def error(self, *batches: Array) -> Array:
        """How far each output may be from the truth, for any of these finite rows."""
        beyond = max(
            float(sizes.max(initial=0, where=sizes > self._magnitude)) for sizes in map(np.abs, batches)
        )
        return self._error(
            beyond and float(np.ldexp(1.0, 4 * (np.frexp(beyond)[1] // 4 + 1)))
        )  # a power of 16

    def _error_within(self, size: float) -> Array:
        """For inputs that are no larger than a bounded side of the support allows, or than `size`."""
        reach = np.maximum(self._magnitude, size)
        return error_on(self._graph, Interval(-reach, reach))
