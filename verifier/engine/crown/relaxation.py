"""Linear bounds on a graph over one box, by back-substitution, for many objectives and cases at once.

A *case* is a ReLU that the box leaves undecided. A subproblem fixes the signs of some. It may choose any slope from
0 to 1 for the line under each of the others, and may subtract any multiple, 0 or more, of what it knows to be
positive. Every choice gives a valid bound, and `subproblems` looks for good ones.

Rounding is paid for a priori: each step adds to a running size the sum of its terms' magnitudes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from domains.ball import Ball
from domains.interval import Interval
from domains.rounding import TINY, Array, gamma, up
from frontends.ir import Affine, Graph, Hinge, Scale, Smooth
from frontends.stopping import checkpoint
from verifier.engine.ibp import VALUES, slope_range
from verifier.engine.workers import Workers

_PIECES = 32  # of a curve's range, on each of which its distance from a line is enclosed
_TASK_SECONDS = 0.02
_NEGLIGIBLE = 1e-100


class Choices(NamedTuple):
    """(subproblem, case)."""

    signs: Array
    """1 for a ReLU that is on, -1 for one that is off, and else 0."""
    slopes: Array
    multipliers: Array


class Descent(NamedTuple):
    """For each objective."""

    bound: Array
    point: Array
    """The input at which the relaxed network is least."""
    weights: Array
    """Of each case's ReLU in the objective, when the substitution reached it."""
    lines: dict[int, tuple[Array, Array]]
    """By the number of a value: the slopes and offsets that stood for its open entries."""


class _Lines(NamedTuple):
    """A nonlinear node. The `open_` entries lie between two lines, and the others are `stable` times their argument."""

    stable: Array
    open_: Array
    below: tuple[Array, Array]
    above: tuple[Array, Array]
    cases: slice | None = None


class Relaxation:
    """For a graph whose only case is the ReLU, and a bounded box. Threads can share it once it is built."""

    def __init__(self, graph: Graph, box: Interval, ball: Ball | None) -> None:
        self.graph, self.box, self._ball = graph, box, None if ball is None or ball.norm == "inf" else ball
        self._ranges, self._sizes = [box], [box.magnitude]
        self._lines: dict[int, _Lines] = {}
        self._slack = gamma(graph.operations + graph.entries + 64)
        self.heights = np.zeros(0)
        """For each case, the widest gap between its ReLU and the line above it."""
        self.is_rough = False
        """Whether a longer `build` might give narrower ranges."""
        self.pass_seconds = 8e-11 * graph.operations + 6e-9 * (graph.input_size + graph.entries)
        """The nominal cost of one objective."""

    @property
    def output_sizes(self) -> Array:
        return self._ranges[-1].magnitude

    def range_of(self, value: int) -> Interval:
        return self._ranges[value]

    def build(self, workers: Workers, seconds: float = np.inf) -> Iterator[float]:
        """Bound each value in turn, by intervals alone if more would cost over `seconds`. Yields the nominal cost."""
        for number, step in enumerate(self.graph.steps, 1):
            checkpoint()
            node, source = step.node, step.sources[0]
            if not isinstance(node, Affine | Scale):
                yield from self._tighten(source, isinstance(node, Hinge), workers, seconds)
            with np.errstate(all="ignore"):
                ranges = [self._ranges[each] for each in step.sources]
                self._ranges.append(VALUES[type(node)](node, *(each[None] for each in ranges))[0])
                if isinstance(node, Affine):
                    terms = (
                        op.absolute(r.magnitude[None])[0]
                        for op, r in zip(node.operators, ranges, strict=True)
                    )
                    self._sizes.append(np.abs(node.bias) + sum(terms))
                elif isinstance(node, Scale):
                    self._sizes.append(np.abs(node.factor) * ranges[0].magnitude)
                else:
                    self._relax(number, node, ranges[0])
            yield 3e-4 + 8 * self.pass_seconds / len(self.graph.steps)

    def first_choices(self, count: int) -> Choices:
        slopes = np.concatenate(
            [np.zeros(0), *(lines.below[0] for lines in self._lines.values() if lines.cases)]
        )
        shape = (count, len(slopes))
        return Choices(np.zeros(shape, np.int8), np.tile(slopes, (count, 1)), np.zeros(shape))

    def descend(self, objectives: Array, choices: Choices | None = None, value: int | None = None) -> Descent:
        """Lower bounds on some combinations of the outputs, or of an earlier value."""
        steps, count = self.graph.steps, len(objectives)
        value = len(steps) if value is None else value
        pending, used = {value: objectives}, {}
        constant, size, weights = np.zeros(count), np.zeros(count), np.zeros((count, len(self.heights)))
        for number in range(value, 0, -1):
            if (factors := pending.pop(number, None)) is None:
                continue
            checkpoint()
            node, sources = steps[number - 1].node, steps[number - 1].sources
            size += np.abs(factors) @ self._sizes[number]
            if isinstance(node, Affine):
                constant += factors @ node.bias
                parts = [
                    op.transposed(factors, len(self._ranges[source]))
                    for op, source in zip(node.operators, sources, strict=True)
                ]
            elif isinstance(node, Scale):
                parts = [node(factors)]
            else:
                lines = self._lines[number]
                weight, parts = factors[:, lines.open_], [factors * lines.stable]
                slope, offset = used[number] = _chosen(lines, weight, choices)
                constant += (weight * offset).sum(axis=1)
                through = weight * slope
                if choices is not None and lines.cases:
                    known = choices.signs[:, lines.cases] * choices.multipliers[:, lines.cases]
                    through -= known
                    size += np.abs(known) @ self._sizes[number][lines.open_]
                    weights[:, lines.cases] = weight
                parts[0][:, lines.open_] = through
            for source, part in zip(sources, parts, strict=True):
                pending[source] = pending[source] + part if source in pending else part
        least, point = self._lowest(pending.get(0, np.zeros((count, len(self.box)))))
        error = self._slack * size + TINY * (1 + sum(float(each.sum()) for each in self._sizes))
        bound = constant + least - error - self._slack * np.abs(least)
        return Descent(np.where(np.isfinite(bound), bound, -np.inf), point, weights, used)

    def ascend(self, points: Array, lines: dict[int, tuple[Array, Array]]) -> tuple[Array, Array]:
        """Run the network with the lines of a descent for its open entries: the cases' arguments, and the outputs."""
        values, arguments = [points], np.zeros((len(points), len(self.heights)))
        for number, step in enumerate(self.graph.steps, 1):
            checkpoint()
            if (own := self._lines.get(number)) is None:
                values.append(step.node(*(values[source] for source in step.sources)))
                continue
            argument, value = values[step.sources[0]][:, own.open_], values[step.sources[0]] * own.stable
            value[:, own.open_] = argument * lines[number][0] + lines[number][1]
            values.append(value)
            if own.cases:
                arguments[:, own.cases] = argument
        return arguments, values[-1]

    def _lowest(self, forms: Array) -> tuple[Array, Array]:
        corner = np.where(forms > 0, self.box.lower, self.box.upper)
        least = np.einsum("ri,ri->r", forms, corner) - self._slack * (np.abs(forms) @ self._sizes[0])
        if self._ball is None:
            return least, corner
        within, point = self._ball.lowest(forms, self.box)
        return np.fmax(least, within), point

    def _tighten(self, value: int, only_signs: bool, workers: Workers, seconds: float) -> Iterator[float]:
        """Narrow a value's range by back-substitution: where its sign is open, or everywhere."""
        known = self._ranges[value]
        entries = np.flatnonzero(self._is_undecided(known) if only_signs else known.lower < known.upper)
        each = 2 * self.pass_seconds * value / len(self.graph.steps)
        if not len(entries) or (self._ball is None and self._is_one_layer(value)):
            return
        if len(entries) * each > seconds:
            self.is_rough = True
            return

        def bound(some: Array) -> Array:
            units = np.zeros((len(some), len(known)))
            units[np.arange(len(some)), some] = 1
            with np.errstate(all="ignore"):
                return self.descend(np.vstack([units, -units]), None, value).bound.reshape(2, -1)

        tasks = np.array_split(entries, min(len(entries), 1 + int(len(entries) * each / _TASK_SECONDS)))
        lower, upper = known.lower.copy(), known.upper.copy()
        for start in range(0, len(tasks), 8):
            turn = tasks[start : start + 8]
            for some, (least, negated) in zip(turn, workers.map(bound, turn), strict=True):
                lower[some], upper[some] = np.maximum(lower[some], least), np.minimum(upper[some], -negated)
            yield each * sum(map(len, turn))
        self._ranges[value] = Interval(lower, upper)

    def _is_one_layer(self, value: int) -> bool:
        """Whether intervals are exact for it: one affine map of inputs that are at most scaled and shifted."""
        nodes = [step.node for step in self.graph.steps[:value]]
        return not self._lines and sum(isinstance(node, Affine) and node.fan_in > 2 for node in nodes) <= 1

    def _is_undecided(self, argument: Interval) -> Array:
        astray = np.minimum(argument.upper, -argument.lower)
        return np.asarray(astray > np.minimum(self._slack * argument.magnitude, 1e300) + _NEGLIGIBLE)

    def _relax(self, number: int, node: object, argument: Interval) -> None:
        image = self._ranges[number]
        if isinstance(node, Hinge):
            open_ = np.flatnonzero(self._is_undecided(argument))
            low, high = argument.lower[open_], argument.upper[open_]
            # Any slope at or above high / (high - low) bounds the ReLU from above.
            slope = np.nan_to_num(high / (high - low) * (1 + gamma(2)) + TINY, nan=2.0, posinf=2.0)
            slope = np.where(np.isfinite(high - low), slope, 1.0)
            cases = slice(len(self.heights), len(self.heights) + len(open_))
            below, above = (1.0 * (high > -low), np.zeros(len(open_))), (slope, up(slope * -low))
            lines = _Lines(1.0 * (argument.upper > -argument.lower), open_, below, above, cases)
            self.heights = np.concatenate([self.heights, above[1]])
        else:
            flat = np.zeros(len(image))
            below, above = (
                _tangents(node, argument)
                if isinstance(node, Smooth)
                else ((flat, image.lower), (flat, image.upper))
            )
            lines = _Lines(flat, np.arange(len(image)), below, above)
        # A ReLU that is all but decided counts as decided, and the difference as rounding.
        astray = np.minimum(argument.upper, -argument.lower).clip(min=0)
        size = np.where(lines.stable > 0, argument.magnitude, 0.0) + 2 * astray / self._slack
        steepest = np.maximum(1, np.maximum(np.abs(below[0]), np.abs(above[0])))
        size[lines.open_] = steepest * argument.magnitude[lines.open_] + np.abs(below[1]) + np.abs(above[1])
        self._lines[number] = lines
        self._sizes.append(size)


def _chosen(lines: _Lines, weight: Array, choices: Choices | None) -> tuple[Array, Array]:
    """The slope and offset of the line that bounds each open entry, times its weight, from below."""
    rising = weight >= 0
    if choices is None or not lines.cases:
        slope = np.where(rising, lines.below[0], lines.above[0])
        return slope, np.where(rising, lines.below[1], lines.above[1])
    signs = choices.signs[:, lines.cases]
    slope = np.where(signs == 0, np.where(rising, choices.slopes[:, lines.cases], lines.above[0]), signs > 0)
    return slope, np.where(rising | (signs != 0), 0.0, lines.above[1])


def _tangents(node: Smooth, argument: Interval) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """A line below each curve and one above it: of a few slopes, those that are nearest to it at the middle."""
    shares = np.linspace(0, 1, _PIECES + 1)[:, None]
    knots = (argument.lower + shares * (argument.upper - argument.lower)).clip(argument.lower, argument.upper)
    knots[0], knots[-1] = argument.lower, argument.upper
    pieces = Interval(knots[:-1], knots[1:])
    middles, reaches = pieces.centred()
    heights, bends = VALUES[Smooth](node, Interval.point(middles)), slope_range(node, pieces)
    chord = (node(knots[-1]) - node(knots[0])) / (knots[-1] - knots[0])
    tangents = slope_range(node, Interval.point(knots[:: _PIECES // 8])).lower
    slopes = np.nan_to_num(np.vstack([0 * chord, chord, tangents]), posinf=0, neginf=0)
    tilts = Interval.point(slopes[:, None])
    # By the mean value theorem on each piece.
    gaps = heights - Interval.point(middles) * tilts + (bends - tilts) * Interval(-reaches, reaches)
    lowest, highest = gaps.lower.min(axis=1), gaps.upper.max(axis=1)
    image = VALUES[Smooth](node, argument)
    lowest[0], highest[0] = image.lower, image.upper
    at_middle, entries = slopes * knots[_PIECES // 2], np.arange(len(argument))
    under = np.nan_to_num(at_middle + lowest, nan=-np.inf).argmax(axis=0)
    over = np.nan_to_num(at_middle + highest, nan=np.inf).argmin(axis=0)
    return (slopes[under, entries], lowest[under, entries]), (slopes[over, entries], highest[over, entries])
