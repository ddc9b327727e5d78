"""Reads something discrete off the outputs, such as a label: fast for most points, and with care for the doubtful."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from domains.distinct import distinct_rows
from domains.exact import rational
from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import Graph
from verifier.robustness import measured
from verifier.robustness.evaluator import Evaluator
from verifier.robustness.intervals import enclose
from verifier.robustness.jitter import with_jitter
from verifier.robustness.judge import EXACT_SECONDS, LARGE_GRAPH, PROBED
from verifier.robustness.question import Question
from verifier.robustness.rational import OPERATION_SECONDS
from verifier.robustness.rounding_errors import with_error

UNKNOWN = -1

Rule = Callable[[Array, Interval], Array]
"""From points and bounds on their outputs, both floats or both rationals, to whole numbers or UNKNOWN."""


class Readings(NamedTuple):
    values: Array
    certain: Array
    """Whether each rests on exact or outward-rounded arithmetic."""
    outputs: Array
    """Near the true ones."""
    seconds: float


class _Way(NamedTuple):
    read: Callable[[Array], Array]
    seconds: float
    """For each point."""
    certain: bool = True
    most: int | None = None


class Reader:
    """Threads can share it."""

    def __init__(self, question: Question) -> None:
        self._question, network = question, question.network
        if question.graph is None:
            assert network._finest is not None
            self.fallback = network._finest.precision
        else:
            self.evaluator, self.fallback = Evaluator(question.graph, question.law.support), "float64"

    @property
    def point_seconds(self) -> float:
        if self._question.graph is None:
            return 2 * measured.row_seconds(self._question.network)
        return 1.5e-7 + self.evaluator.row_seconds

    def __call__(
        self, points: Array, rule: Rule, outputs: Array | None = None, *, quick: bool = False
    ) -> Readings:
        """`outputs` and `quick` are as for a Judge."""
        graph, seconds = self._question.graph, len(points) * self.point_seconds
        with np.errstate(all="ignore"):
            if graph is None:
                outputs, error = measured.quickly(self._question.network, (points,))
            else:
                outputs, error = (
                    self.evaluator(points) if outputs is None else outputs,
                    self.evaluator.error(points),
                )
            values = rule(points, Interval.around(outputs, error))
            certain = np.full(len(points), graph is not None)
            ways = (
                self._by_runtime(rule)
                if graph is None
                else self._by_graph(graph, rule, points, values, quick)
            )
            while len(open_ := np.flatnonzero(values == UNKNOWN)) and (way := next(ways, None)):
                # Around data, the same point comes many times.
                first, places = distinct_rows(points[open_])
                distinct = points[open_[first]]
                found = np.full(len(distinct), UNKNOWN)
                if count := len(distinct[: way.most]):
                    found[:count] = way.read(distinct[:count])
                values[open_], certain[open_] = found[places.ravel()], way.certain
                seconds += count * way.seconds
        return Readings(values, certain, outputs, seconds)

    def exactly(self, points: Array, rule: Rule) -> Array:
        """For floats or rationals, if the question's graph is rational."""
        assert self._question.rational is not None
        exact = rational(points)
        return rule(exact, Interval.point(self._question.rational(exact)))

    def _by_graph(
        self, graph: Graph, rule: Rule, points: Array, values: Array, quick: bool
    ) -> Iterator[_Way]:
        def by(bounds: Callable[[Graph, Array], tuple[Array, Array]]) -> Callable[[Array], Array]:
            return lambda some: rule(some, Interval.around(*bounds(graph, some)))

        each, open_ = self.point_seconds, values == UNKNOWN
        # On a deep network every error bound is vast, which a few points are enough to show.
        large = quick and graph.operations > LARGE_GRAPH and open_.mean() > 0.5
        if not large or (by(with_error)(points[open_][:PROBED]) != UNKNOWN).any():
            yield _Way(by(with_error), 2 * each)
            yield _Way(lambda some: rule(some, enclose(graph, Interval.point(some))), 10 * each)
            if self._question.rational is not None:
                seconds = OPERATION_SECONDS * self._question.rational.graph.operations
                yield _Way(lambda some: self.exactly(some, rule), seconds, most=int(EXACT_SECONDS / seconds))
        yield _Way(by(with_jitter), 3 * each, certain=False)

    def _by_runtime(self, rule: Rule) -> Iterator[_Way]:
        def read(some: Array) -> Array:
            return rule(some, Interval.around(*measured.finely(self._question.network, (some,))))

        yield _Way(read, measured.RUNS * self.point_seconds, certain=False)
