"""Computes a discrete function of the outputs, such as a label, using slower arithmetic where rounding hides it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple

import numpy as np

from domains.distinct import distinct_rows
from domains.exact import rational
from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import Graph
from frontends.ir.rectify import with_relus
from verifier.costs import priced
from verifier.engine.drift import executions, executions_seconds
from verifier.engine.evaluation import Evaluator
from verifier.engine.ibp import enclose
from verifier.engine.rounding_errors import with_error
from verifier.search.question import Question
from verifier.search.violation_check import EXACT_SECONDS, LARGE_GRAPH, PROBED

UNKNOWN = np.iinfo(np.int64).min
"""The value for a label that rounding leaves undecided. It is not -1, as a file's own labels may be negative."""

Rule = Callable[[Array, Interval], Array]
"""Maps points and bounds on their outputs, both floats or both rationals, to an integer each or UNKNOWN."""


class Readings(NamedTuple):
    values: Array
    outputs: Array
    """The outputs as computed in floating point."""
    seconds: float


class _Way(NamedTuple):
    read: Callable[[Array], Array]
    seconds: float
    """The estimated seconds to evaluate one point by this method."""
    most: int | None = None


class Reader:
    """Computes a label or other discrete function of the network's outputs, soundly despite rounding. Thread-safe."""

    def __init__(self, question: Question) -> None:
        assert question.graph is not None
        self._question, self._graph = question, question.graph
        self.evaluator = Evaluator(question.graph, question.law.support, question.typical_inputs)

    @property
    def point_seconds(self) -> float:
        return priced(entries=150) + self.evaluator.row_seconds

    def __call__(
        self, points: Array, rule: Rule, outputs: Array | None = None, *, quick: bool = False
    ) -> Readings:
        """Apply `rule` to bounds on each point's outputs, and retry in more exact arithmetic where it gives UNKNOWN.

        `outputs` are the floating-point outputs, if known. `quick` skips the retries where they look hopeless.
        """
        seconds = len(points) * self.point_seconds
        with np.errstate(all="ignore"):
            outputs = self.evaluator(points) if outputs is None else outputs
            values = rule(points, Interval.around(outputs, self.evaluator.error(points)))
            ways = self._ways(self._graph, rule, points, values, quick)
            while len(open_ := np.flatnonzero(values == UNKNOWN)) and (way := next(ways, None)):
                # Around data, the same point comes many times.
                first, places = distinct_rows(points[open_])
                distinct = points[open_[first]]
                found = np.full(len(distinct), UNKNOWN)
                if count := len(distinct[: way.most]):
                    found[:count] = way.read(distinct[:count])
                values[open_] = found[places.ravel()]
                seconds += count * way.seconds
        return Readings(values, outputs, seconds)

    def exactly(self, points: Array, rule: Rule) -> Array:
        """Apply `rule` in exact arithmetic to float or rational points. The graph must have rational constants."""
        assert self._question.rational is not None
        exact = rational(points)
        return rule(exact, Interval.point(self._question.rational(exact)))

    @cached_property
    def _with_relus(self) -> Graph:
        return with_relus(self._graph)

    def _ways(self, graph: Graph, rule: Rule, points: Array, values: Array, quick: bool) -> Iterator[_Way]:
        def by_own_error(some: Array) -> Array:
            return rule(some, Interval.around(*with_error(graph, some)))

        def by_intervals(some: Array) -> Array:
            return rule(some, enclose(graph, Interval.point(some)))

        each, open_ = self.point_seconds, values == UNKNOWN
        ways = [_Way(by_own_error, 2 * each), _Way(by_intervals, 10 * each)]
        # On a deep network every error bound is vast, and at a tie only intervals are exact. A few points show which.
        if quick and graph.operations > LARGE_GRAPH and open_.mean() > 0.5:
            probes = points[np.flatnonzero(open_)[:PROBED]]
            ways = list(dropwhile(lambda way: (way.read(probes) == UNKNOWN).all(), ways))
        yield from ways
        if self._question.is_deployed:
            yield _Way(lambda some: rule(some, executions(self._with_relus, some)), executions_seconds(graph))
        if ways and self._question.rational is not None:
            seconds = self._question.rational.row_seconds
            yield _Way(lambda some: self.exactly(some, rule), seconds, most=int(EXACT_SECONDS / seconds))
