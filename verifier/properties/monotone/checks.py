"""Decides whether raising given inputs moves an output the wrong way, in real arithmetic or in onnxruntime."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from domains.exact import rational
from domains.interval import Interval
from frontends.ir import Array
from verifier.costs import priced
from verifier.engine.evaluation import Evaluator
from verifier.engine.ibp import enclose
from verifier.engine.rounding_errors import with_error
from verifier.engine.signs import slopes_along
from verifier.search.file_check import Comparison, FileCheck
from verifier.search.violation_check import EXACT_SECONDS, CheckResults, ViolationCheck

if TYPE_CHECKING:
    from verifier.properties.monotone.question import Monotone, Rises

_ALLOWANCES = {"float16": 2.0**-7, "float32": 2.0**-16, "float64": 2.0**-40}


class MonotoneCheck(ViolationCheck):
    def __init__(self, question: "Monotone") -> None:
        assert question.graph is not None
        self._question, self._graph = question, question.graph
        self.evaluator = Evaluator(question.graph, question.law.support, question.typical_inputs)
        self._point_seconds = priced(
            entries=150 + 4 * question.graph.input_size
        ) + self.evaluator.row_seconds * (1 + 2 * self.evaluator.is_vague)
        self.pair_seconds = (1 + question.rises_each) * self._point_seconds

    def __call__(
        self, x: Array, x_prime: Array, y: Array | None = None, *, quick: bool = False
    ) -> CheckResults:
        blocks = (x_prime[block] for block in self._question.blocks(len(x)))
        parts = [
            CheckResults.of_none(),
            *(self.of_rises(each, self._question.rises(each)) for each in blocks),
        ]
        arrays = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("violates", "doubtful", "excess")
        )
        return CheckResults(next(arrays), next(arrays), next(arrays), sum(part.seconds for part in parts))

    def of_rises(self, points: Array, rises: "Rises") -> CheckResults:
        """Check these rises of the points, with slower methods where rounding leaves the answer in doubt."""
        violates, doubtful = np.zeros((2, len(points)), bool)
        excess, seconds = (
            np.full(len(points), -np.inf),
            (len(points) + len(rises.owner)) * self._point_seconds,
        )
        if not len(rises.owner):
            return CheckResults(violates, doubtful, excess, seconds)
        with np.errstate(all="ignore"):
            (y, own), (raised, theirs) = map(self._evaluated, (points, rises.points))
            falls, error = self._question.falls(y, raised, rises), 1.25 * (own + theirs)
            wrong, open_ = np.asarray((falls > error).any(axis=1)), ~(falls < -error)
            violates[rises.owner[wrong]] = True
            seconds += self._clear_level(points, rises, open_, ~violates[rises.owner])
            for way in (self._by_slopes, self._by_intervals, self._exactly):
                violates[rises.owner[wrong]] = True
                if not len(some := np.flatnonzero(open_.any(axis=1) & ~violates[rises.owner])):
                    break
                bounds, cost = way(points[rises.owner[some]], rises.points[some], rises.trend[some])
                wrong[some], seconds = (bounds.lower > 0).any(axis=1), seconds + cost
                open_[some] &= ~(bounds.upper <= 0)
            violates[rises.owner[wrong]] = True
            doubtful[rises.owner[open_.any(axis=1)]] = True
            lengths = np.abs(rises.points - points[rises.owner]).max(axis=1)
            np.fmax.at(excess, rises.owner, falls.max(axis=1) / lengths)
        return CheckResults(violates, doubtful & ~violates, excess, seconds)

    def _evaluated(self, points: Array) -> tuple[Array, Array]:
        """Return the outputs and a bound on their errors. Where a model jumps, that must come from the points."""
        evaluator = self.evaluator
        return (
            with_error(self._graph, points)
            if evaluator.is_vague
            else (evaluator(points), evaluator.error(points))
        )

    def _clear_level(self, points: Array, rises: "Rises", open_: Array, wanted: Array) -> float:
        """Where an output is level, bound only the longest doubtful rise, which holds the others. Return the cost."""
        some = np.flatnonzero(open_.any(axis=1) & wanted)[::-1]
        _, longest, places = np.unique(rises.trend[some] * len(points) + rises.owner[some], True, True)
        if len(longest) == len(some):
            return 0.0
        owner, raised, trends = rises.take(some[longest])
        bounds, seconds = self._by_slopes(points[owner], raised, trends)
        open_[some] &= ~(bounds.upper <= 0)[places]
        return seconds

    def _by_slopes(self, x: Array, raised: Array, trends: Array) -> tuple[Interval, float]:
        """Each method returns bounds with the sign of each output's fall, and its estimated seconds."""
        segments, directions = Interval(x, raised), self._question.directions[trends]
        parts = [
            slopes_along(self._graph, segments[some], directions[some], 0)
            for some in self._graph.blocks(len(x))
        ]
        slopes = Interval(np.concatenate([p.lower for p in parts]), np.concatenate([p.upper for p in parts]))
        return -slopes, 30 * len(x) * self._point_seconds

    def _by_intervals(self, x: Array, raised: Array, trends: Array) -> tuple[Interval, float]:
        gaps = enclose(self._graph, Interval.point(x)) - enclose(self._graph, Interval.point(raised))
        return gaps.where(self._rising(trends), -gaps), 20 * len(x) * self._point_seconds

    def _exactly(self, x: Array, raised: Array, trends: Array) -> tuple[Interval, float]:
        lower, upper = (np.full((len(x), self._graph.output_size), end) for end in (-1.0, 1.0))
        if (graph := self._question.rational) is None or not (
            count := min(len(x), int(EXACT_SECONDS / 2 / graph.row_seconds))
        ):
            return Interval(lower, upper), 0.0
        gaps = graph(rational(x[:count])) - graph(rational(raised[:count]))
        lower[:count] = upper[:count] = np.where(self._rising(trends[:count]), 1, -1) * (
            1.0 * (gaps > 0) - (gaps < 0)
        )
        return Interval(lower, upper), 2 * count * graph.row_seconds

    def _rising(self, trends: Array) -> Array:
        return np.asarray(self._question.directions.sum(axis=1)[trends, None] > 0)


class FileMonotoneCheck(FileCheck):
    """Rounding makes every file ripple, so an output must move the wrong way by more than its last few digits."""

    _question: "Monotone"

    def __init__(self, question: "Monotone") -> None:
        super().__init__(question)
        more = question.rises_each * priced(
            **self._runtime.work_in_batch if self._runtime.takes_batches else self._runtime.work_alone
        )
        self.pair_seconds, self.quick_seconds = self.pair_seconds + more, self.quick_seconds + more

    def rule(self, x: Array, x_prime: Array, y: Interval, y_prime: Interval) -> Comparison:
        own, blocks = y_prime.lower / 2 + y_prime.upper / 2, self._question.blocks(len(x))
        excess = np.concatenate([self._worst(x_prime[block], own[block]) for block in blocks])
        return Comparison(excess > 0, np.zeros(len(x), bool), excess)

    def is_near(self, x: Array, x_prime: Array, outputs: Array, gap: Array) -> bool:
        return False

    def _worst(self, points: Array, y: Array) -> Array:
        """Return how far each point's worst rise exceeds the allowance. One that does is run again by itself."""
        rises, excess = self._question.rises(points), np.full(len(points), -np.inf)
        if len(rises.owner):
            falls = self._excess(points, y, rises, together=True)
            worst = rises.best(falls)
            if len(again := worst[falls[worst] > 0]):
                falls[again] = self._excess(points, y, rises.take(again), together=False)
            excess[rises.owner[worst]] = falls[worst]
        return excess

    def _excess(self, points: Array, y: Array, rises: "Rises", *, together: bool) -> Array:
        question = self._question
        y, raised = (
            y[:, question.watched],
            self._runtime.run(rises.points, together=together)[:, question.watched],
        )
        allowance = _ALLOWANCES[self._runtime.precision] * np.maximum(np.abs(y[rises.owner]), self._scale)
        falls = question.falls(y, raised, rises)
        falls = question.explained(points, rises, falls)
        return np.asarray(np.where(np.isfinite(raised), falls - allowance, np.inf).max(axis=1))

    @cached_property
    def _scale(self) -> Array:
        outputs = self._question.evaluate(self._question.typical_inputs()[:32])
        return np.asarray(np.nan_to_num(np.abs(outputs), posinf=0).mean(axis=0))
