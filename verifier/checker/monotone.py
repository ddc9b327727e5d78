"""Monotonicity: raising one of some inputs never moves a watched output against that input's trend."""

from functools import cached_property

import numpy as np

from frontends.ir import Affine, Array, Gather, Graph, Smooth, Softmax
from frontends.network import Network
from verifier.checker import exact, points, signs
from verifier.checker.boxes import Boxes
from verifier.checker.exact import Box, Row
from verifier.checker.graphs import without_last
from verifier.checker.laws import Law
from verifier.checker.points import Ends
from verifier.checker.properties import Bounded, Property, near
from verifier.checker.rounding import above, rational, sum_above
from verifier.checker.runs import InFile, is_broken
from verifier.checker.trends import Trend, Trends
from verifier.checker.variants import verdict

_MOST_COMPARED = 64  # values of an input. With more, only slopes are bounded.
_LADDER = 4.0 ** np.arange(-8, 11)  # multiples of a step, up to the whole range
_IN_FILE = np.array([4.0**6])  # the file's rounding would hide the effect of a shorter step
_NOISE = 2.0**-44  # a share of an output that float64's rounding hardly reaches
_ALLOWANCES = {"float16": 2.0**-7, "float32": 2.0**-16, "float64": 2.0**-40}


class Monotone(Property):
    """A box is safe if the outputs' slopes have the right sign, from the box up to where its inputs are raised.

    If all of a region must be safe, a box need only reach the next one: a rise is then a chain of short ones.
    """

    of_inputs = has_shares = ignores_thin_sets = True
    has_tails = False

    def __init__(self, graph: Graph, law: Law, trends: Trends) -> None:
        super().__init__(_watched(graph, trends.watched), law)
        self._trends, self.runs = trends, trends.runs
        are_continuous = all(law.continuous[trend.axis] for trend in trends.each)
        self.has_cases = trends.covers_region and are_continuous and self.graph.is_piecewise_linear

    @property
    def is_settled(self) -> bool:
        lower, upper = self.law.lower.min(axis=0)[None], self.law.upper.max(axis=0)[None]
        for trend in self._trends.each:
            upper[0, trend.axis] = max(upper[0, trend.axis], trend.top)
        ranges = signs.by_intervals(self.graph, lower, upper)
        return all((self._slopes(ranges, trend, 1)[0] >= 0).all() for trend in self._trends.each)

    def bound(self, lower: Array, upper: Array, roots: Array) -> Bounded:
        found = Bounded.none(lower)
        found.safe[:] = True
        for trend in self._trends.each:
            axis, wide = trend.axis, upper.copy()
            wide[:, axis] = np.maximum(upper[:, axis], self._highest(upper[:, axis], trend))
            right, wrong, boxes = self._by_slopes(lower, wide, trend)
            # An input at the top cannot rise. If it is continuous, that has probability 0.
            wrong &= (lower if self.law.continuous[axis] else upper)[:, axis] < trend.top
            is_all = trend.is_listed or not self._trends.covers_region
            if (
                0 < len(trend.values) <= _MOST_COMPARED
                and is_all
                and len(left := np.flatnonzero(~right & ~wrong))
            ):
                right[left], wrong[left], influence = self._by_values(
                    lower[left], upper[left], wide[left, axis], trend
                )
                boxes.influence[left] += influence
            found.safe[~right], found.shares[wrong] = False, 1
            found.unstable[~right] += boxes.unstable[~right] + (not self.has_cases)
            found.influence[~right] += boxes.influence[~right]
        found.safe[self.law.misses(lower, upper, roots)] = True
        return found

    def obligations(self, outputs: Array, box: Box, root: int) -> list[list[Row]]:
        return (
            []
            if all((trend.sign * outputs[1 + trend.axis] >= 0).all() for trend in self._trends.each)
            else [[]]
        )

    def classify(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        must, may = np.zeros((2, len(x)), bool)
        for trend, owner, raised in self._trends.rises(x_prime, np.ones(1)):
            if len(left := np.flatnonzero(~must[owner])):
                falls, may_fall = self._compared(x_prime[owner[left]], raised[left], trend)
                must[owner[left[falls]]] = may[owner[left[may_fall]]] = True
        return must, may | must

    def violates(self, x: Array, x_prime: Array) -> bool | None:
        point, answers = x_prime.astype(float)[None], set[bool | None]()
        if (point[0] != x_prime).any():
            return None
        for trend, owner, raised in self._trends.rises(point, np.ones(1)):
            for each in raised[self._compared(point[owner], raised, trend)[1]]:
                if found := self._falls(x_prime, rational(each), trend):
                    return True
                answers.add(found)
        return None if None in answers else False

    def is_shown_by(self, point: Array, partner: Array) -> bool | None:
        trend = self._trends.between(point, partner)
        falls = trend is not None and self._falls(point, partner, trend)
        if falls and self._trends.covers_region:
            return True
        return self.violates(point, point) or (False if falls is False else None)

    def _falls(self, point: Array, raised: Array, trend: Trend) -> bool | None:
        """Whether one rise of a rational point goes wrong."""
        if self.rational is not None:
            y, y_raised = exact.evaluate(self.rational, np.array([point, raised]))
            return bool((trend.sign * (y - y_raised) > 0).any())
        return verdict(*self._compared(point[None], raised[None], trend))

    def _compared(self, x: Array, raised: Array, trend: Trend) -> tuple[Array, Array]:
        """Marks the rises that certainly go wrong, and those that may. Slopes decide where the outputs hardly move."""
        start, end = near(x), near(raised)
        y, y_raised = points.evaluate(self.graph, start), points.evaluate(self.graph, end)
        right, wrong = _ordered((y.lower, y.upper), (y_raised.lower, y_raised.upper), trend)
        if len(left := np.flatnonzero(~right.all(axis=1) & ~wrong.any(axis=1))):
            ranges = signs.by_intervals(self.graph, start.ends[0][left], end.ends[1][left])
            least, most = self._slopes(ranges, trend, len(left))
            right[left] |= least >= 0
            wrong[left] |= most < 0
        return np.asarray(wrong.any(axis=1)), ~np.asarray(right.all(axis=1))

    def _highest(self, upper: Array, trend: Trend) -> Array:
        """Returns how far up the slope must be right, for the inputs up to `upper`."""
        if self._trends.covers_region:
            following = self.law.either_side(trend.axis, upper)[1]
            if trend.is_listed:
                following = trend.values.take(np.searchsorted(trend.values, upper, "right"), mode="clip")
            return np.asarray(np.fmin(following, self.law.upper[0, trend.axis]))
        return (
            np.fmin(sum_above(upper, np.array(trend.step)), trend.top)
            if trend.step
            else np.full(len(upper), trend.top)
        )

    def _slopes(self, ranges: signs.Arguments, trend: Trend, count: int) -> Ends:
        """Bounds each output's slope along a trend's input, times the trend's sign."""
        moves = np.zeros((count, self.graph.input_size))
        moves[:, trend.axis] = trend.sign
        return signs.slopes(self.graph, ranges, (moves, moves))

    def _by_slopes(self, lower: Array, upper: Array, trend: Trend) -> tuple[Array, Array, Boxes]:
        """Marks the boxes in which every rise is right, and those in which every rise is wrong."""
        boxes = Boxes(lower, upper, 1.0 * (np.arange(lower.shape[1]) == trend.axis))
        linear, rest = boxes.changes(boxes.run(self.graph))
        (least, most), middle = (
            self._slopes(boxes.arguments, trend, len(lower)),
            trend.sign * linear[:, trend.axis],
        )
        right = ((least >= 0) | (middle > above(rest))).all(axis=1) | (lower == upper)[:, trend.axis]
        return right, np.asarray(((most < 0) | (middle < -above(rest))).any(axis=1)), boxes

    def _by_values(
        self, lower: Array, upper: Array, highest: Array, trend: Trend
    ) -> tuple[Array, Array, Array]:
        """As `_by_slopes`, but compares each box with each larger value in turn. Also returns the inputs' influence."""
        axis, count = trend.axis, len(lower)
        right, wrong, boxes = np.ones(count, bool), np.zeros(count, bool), Boxes(lower, upper)
        *own, spans = boxes.range(boxes.run(self.graph))
        for value in trend.values:
            if len(some := np.flatnonzero((lower[:, axis] < value) & (value <= highest))):
                low, high = lower[some], upper[some]
                high[:, axis] = value
                has_slope = self._by_slopes(low, high, trend)[0]
                raised = Boxes(np.where(np.arange(low.shape[1]) == axis, value, low), high)
                keeps, breaks = _ordered(
                    (own[0][some], own[1][some]), raised.range(raised.run(self.graph))[:2], trend
                )
                right[some] &= has_slope | keeps.all(axis=1)
                wrong[some] |= breaks.any(axis=1) & (value > upper[some, axis])
        return right, wrong, np.nansum(spans / spans.sum(axis=(1, 2), keepdims=True), axis=2)


def _ordered(own: Ends, raised: Ends, trend: Trend) -> tuple[Array, Array]:
    """Marks the outputs that certainly keep a trend, and those that certainly break it, from their two ranges."""
    first, second = (own, raised) if trend.sign > 0 else (raised, own)
    return first[1] < second[0], first[0] > second[1]


def _watched(graph: Graph, watched: list[int]) -> Graph:
    """Returns a graph whose outputs rise and fall just as the watched ones do, without a last sigmoid or softmax."""
    last, places = graph.steps[-1].node if graph.steps else None, np.array(watched)[:, None]
    if isinstance(last, Softmax) and last.size == last.width == 2:
        # Each output rises with its lead over the other.
        leads = Gather(np.tile([1.0, -1.0], (len(places), 1)), np.hstack([places, 1 - places]))
        return without_last(graph).then(Affine((leads,), np.zeros(len(places))))
    if isinstance(last, Smooth) and last.function in ("sigmoid", "tanh"):
        graph = without_last(graph)
    return graph.then(Affine((Gather.of(places),), np.zeros(len(places))))


class MonotoneInFile(InFile):
    """Rounding makes every file ripple, so an output must move the wrong way by more than its last few digits."""

    of_inputs = True

    def __init__(self, network: Network, law: Law, trends: Trends) -> None:
        super().__init__(network, law)
        self._trends, self._multiples = trends, _LADDER if trends.covers_region else _IN_FILE
        self.runs = trends.runs + len(self._multiples) * sum(bool(trend.step) for trend in trends.each)

    def breaks(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        found = is_broken(y_prime)
        for trend, owner, raised in self._trends.rises(x_prime, self._multiples):
            if len(left := np.flatnonzero(~found[owner])):
                # A batch is quicker, but may round differently. So each point's worst rise is run again by itself.
                falls = self._excess(x_prime, y_prime, owner[left], raised[left], trend, together=True)
                worst = left[np.argsort(-falls)[: (falls > 0).sum()]]
                if len(worst := worst[np.unique(owner[worst], return_index=True)[1]]):
                    found[owner[worst]] = (
                        self._excess(x_prime, y_prime, owner[worst], raised[worst], trend) > 0
                    )
        return found

    def excess(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        """The outputs at an input do not tell how near it is to a violation."""
        return np.zeros(len(x))

    def is_shown_by(self, point: Array, partner: Array) -> bool | None:
        if (trend := self._trends.between(point, partner)) is not None and self._trends.covers_region:
            y, y_raised = self.run(np.array([point, partner], float))[:, None]
            if self._falls(y, y_raised, trend)[0] > 0:
                return True
        return self.violates(point, point) or (False if trend is None else None)

    def _excess(
        self, x: Array, y: Array, owner: Array, raised: Array, trend: Trend, *, together: bool = False
    ) -> Array:
        """As `_falls`, but the real function says what the longer step and the allowance would hide or make up."""
        x, y, watched, graph = x[owner], y[owner], self._trends.watched, self.network._graph
        y_raised = self.network._runtime.run(raised, together=True) if together else self.run(raised)
        excess = self._falls(y, y_raised, trend)
        if graph is None or not trend.step or self._trends.covers_region:
            return excess
        real, ends = graph(x)[:, watched], (raised, x + (raised - x) / _IN_FILE)
        far, near = (trend.sign * (real - graph(each)[:, watched]) for each in ends)
        falls, is_wrong = trend.sign * (y - y_raised)[:, watched], near > _NOISE * np.abs(real)
        is_made_up = (~is_wrong & (far > falls / 2) | (falls <= 0)).all(axis=1) & np.isfinite(excess)
        return np.where((is_wrong & (falls >= 0)).any(axis=1), np.inf, np.where(is_made_up, -np.inf, excess))

    def _falls(self, y: Array, y_raised: Array, trend: Trend) -> Array:
        """Returns by how much more than the allowance each rise moves some output the wrong way."""
        y, y_raised = y[:, self._trends.watched], y_raised[:, self._trends.watched]
        allowance = _ALLOWANCES[self.network._runtime.precision] * np.maximum(np.abs(y), self._scale)
        return np.asarray(
            np.where(np.isfinite(y_raised), trend.sign * (y - y_raised) - allowance, np.inf).max(axis=1)
        )

    @cached_property
    def _scale(self) -> Array:
        outputs = self.run(self.law.pilot[:32])[:, self._trends.watched]
        return np.asarray(np.nan_to_num(np.abs(outputs), posinf=0).mean(axis=0))
