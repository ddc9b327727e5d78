"""Gradient ascent on the network's slope, with smoothed activations whose smoothing is annealed away."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from domains.norms import DUAL, length
from domains.rounding import TINY, Array
from verifier.costs import priced
from verifier.engine.gradients import Smoothed, aligned
from verifier.probability.distributions.law import Pairs
from verifier.search.rare.guide import Resumable, typical_spread
from verifier.search.slopes.question import SlopeQuestion

_SCHEDULES = ((24, 3e-2), (64, 1e-4), (128, 1e-8))  # moves, and the last temperature
_SCATTERS = 8
_MOVE_SECONDS = 2e-3


class Slopes(NamedTuple):
    """The network's slope at each of some points, or of the secant from data row number `part` to each point."""

    slope: Array
    """The slope in the user's units. It is a floating-point estimate, not a bound."""
    point: Array
    gradient: Array
    """The gradient of the steepest combination of outputs, per unit of each input that may be perturbed."""
    part: Array

    def take(self, places: Array) -> "Slopes":
        return Slopes(*(field[places] for field in self))

    def steepest(self, most: int) -> "Slopes":
        return self.take(np.argsort(-self.slope, kind="stable")[:most])

    def keep_steeper(self, other: "Slopes") -> None:
        better = other.slope > self.slope * (1 + 1e-9)  # on a plateau, the first point is the likeliest
        for mine, theirs in zip(self, other, strict=True):
            mine[better] = theirs[better]


class Steepest(NamedTuple):
    slope: float
    point: Array


def steepest_slope(
    question: SlopeQuestion, seconds: float = 1.0, seed: int = 0, poll: Callable[[], None] = lambda: None
) -> Steepest:
    """Return the steepest slope that gradient ascent finds in about `seconds` (estimated), and where it lies.

    If inputs are drawn around data rows, this is the slope at a row, or the secant slope from a row to a close point.
    """
    rng = np.random.default_rng([seed, 2])
    ascent = GradientAscent(question, rng)
    best = Steepest(-np.inf, np.zeros(0))

    def search() -> Resumable[None]:
        nonlocal best
        for turn in count():
            seen = ascent.look(question.law.draw_anywhere(ascent.crowd, rng))
            yield ascent.look_seconds
            found = yield from ascent.climb(seen, turn)
            if len(found.slope) and found.slope[0] > best.slope:
                best = Steepest(float(found.slope[0]), found.point[0])
            if spent >= seconds:
                return

    spent = 0.0
    for cost in search():
        spent += cost
        poll()
    return best


class GradientAscent:
    """Searches by gradient ascent for the points where the network is steepest. It needs a parsed graph."""

    def __init__(self, question: SlopeQuestion, rng: np.random.Generator) -> None:
        assert question.graph is not None, "only a graph in the IR has gradients"
        self._question, self._rng, law = question, rng, question.law
        self.pinned = law.around_rows
        self._scales = typical_spread(question, rng)
        with np.errstate(all="ignore"):
            self.network = Smoothed(question.graph, self._scales)

    @property
    def crowd(self) -> int:
        """The number of pairs to draw, from which one ascent chooses its starting points."""
        return self.network.rows_within(4 * _MOVE_SECONDS, min(16, self.network.block), 1024)

    @property
    def look_seconds(self) -> float:
        return 3 * self.network.seconds(self.crowd)

    def climb(self, seen: Slopes, turn: int) -> Resumable[Slopes]:
        """Run gradient ascent from points in `seen`, and return the steepest points found. `turn` counts the calls."""
        # The steepest starts, and as many others, since a plateau's edge may be steeper still.
        half = self.network.rows_within(_MOVE_SECONDS / 6, 2, 32)
        steepest = np.argsort(-seen.slope, kind="stable")[:half]
        best = seen.take(np.union1d(steepest, np.arange(len(seen.slope))[:half]))
        if not len(best.slope):
            return best
        moves, coldest = _SCHEDULES[0 if self.pinned else turn % len(_SCHEDULES)]
        hottest = np.exp(self._rng.uniform(np.log(0.1), np.log(4), (len(best.slope), 1)))
        ascend = self._around_rows if self.pinned else self._anywhere
        path, size = ascend(best, np.geomspace(hottest, coldest, moves)), len(best.slope)
        for _ in range(moves):
            with np.errstate(all="ignore"):
                best.keep_steeper(next(path))
            yield priced(calls=20) + self.network.seconds(2 * size) + self.network.seconds(size)
        best = best.steepest(4)
        for _ in range(0 if self.pinned else _SCATTERS):
            with np.errstate(all="ignore"):
                best = self._scattered(best)
            yield self.look_seconds / 4
        return best

    def look(self, pairs: Pairs) -> Slopes:
        """Estimate the slopes at these pairs' midpoints, or at random data rows if the pairs are around data."""
        law = self._question.law
        part = self._rng.integers(law.parts, size=pairs.accepted.sum())
        points = law.pinned(part)
        if points is None:
            points = (pairs.x / 2 + pairs.x_prime / 2)[pairs.accepted]
        if not len(points):
            return Slopes(np.zeros(0), points, points, part)
        with np.errstate(all="ignore"):
            # One round of the power method picks the outputs, from the pairs' own steps.
            steps = (pairs.x_prime - pairs.x)[pairs.accepted]
            return self.slopes(points, self._secants(points, steps / 64, 0.0)[0], part)

    def slopes(self, points: Array, weights: Array, part: Array) -> Slopes:
        """Return the slope of the weighted sum of the outputs at each point. `weights` must have dual norm 1."""
        gradient = self.network(points).gradient(weights) * self._question.step_scales
        gradient = np.nan_to_num(gradient, posinf=0, neginf=0)
        return Slopes(length(gradient, DUAL[self._question.norm]), points, gradient, part)

    def _secants(self, points: Array, steps: Array, temperature: Array | float) -> tuple[Array, Array, Array]:
        """Evaluate the network f at `points` +- `steps`, the two ends of a secant.

        Return the output weights w for which w . f rises most along the secant, and the gradient of w . f at each end.
        """
        outputs, gradient = self.network(np.vstack([points - steps, points + steps]), temperature)
        before, after = np.split(outputs, 2)
        jump = np.nan_to_num(after - before)
        weights = aligned(self._random_if_zero(jump), DUAL[self._question.norm])
        first, second = np.split(np.nan_to_num(gradient(np.vstack([weights, weights]))), 2)
        return weights, first, second

    def _random_if_zero(self, rows: Array) -> Array:
        return np.where(rows.any(axis=1, keepdims=True), rows, self._rng.standard_normal(rows.shape))

    def _scattered(self, best: Slopes) -> Slopes:
        """Move each point to the steepest of some random neighbours, as ascent misses thin, steep regions."""
        question, support, each = self._question, self._question.law.support, max(1, self.crowd // 16)
        near = best.take(np.arange(len(best.slope)).repeat(each))
        distances = 10 ** self._rng.uniform(-3, 0, (len(near.slope), 1)) / np.sqrt(len(self._scales))
        points = near.point + distances * self._scales * self._rng.standard_normal(near.point.shape)
        points = points.clip(support.lower, support.upper)
        steps = aligned(near.gradient, question.norm) * question.step_scales * question.delta / 1024
        found = self.slopes(points, self._secants(points, steps, 0.0)[0], near.part)
        steepest = found.slope.reshape(-1, each).argmax(axis=1) + each * np.arange(len(best.slope))
        best.keep_steeper(found.take(steepest))
        return best.steepest(len(best.slope))

    def _anywhere(self, start: Slopes, temperatures: Array) -> Iterator[Slopes]:
        """Move points uphill on the slope of a short secant through each, and yield their slopes after every move."""
        question, scales, support = self._question, self._scales, self._question.law.support
        points, heading = start.point.copy(), np.zeros(start.point.shape)
        gradient, stride = self._random_if_zero(start.gradient), temperatures[0].clip(max=1)
        for temperature in temperatures:
            steps = aligned(gradient * question.law.moving, question.norm) * question.step_scales
            deviations = length(steps / np.where(scales > 0, scales, np.inf), "2")[:, None]
            steps *= temperature / 64 / (deviations + TINY)
            weights, first, second = self._secants(points, steps, np.vstack([temperature, temperature]))
            # The gradient of a secant's slope is the difference of the gradients at its ends.
            gradient, rise = (first + second) * question.step_scales, (second - first) * scales
            rise[np.where(rise > 0, points >= support.upper, points <= support.lower)] = 0
            rise = aligned(rise, "2")
            # The stride grows while the way is straight, and shrinks where it turns back.
            straight = (rise * heading).sum(axis=1, keepdims=True) >= 0
            stride = (stride * np.where(straight, 1.25, 0.6)).clip(temperature / 16, np.sqrt(len(scales)) / 2)
            heading = (heading + rise) / 2
            points = np.clip(points + np.nan_to_num(stride * heading * scales), support.lower, support.upper)
            yield self.slopes(points, weights, start.part)

    def _around_rows(self, start: Slopes, temperatures: Array) -> Iterator[Slopes]:
        """Maximise |y' - y| / |x' - x| by the Frank-Wolfe method, with x a data row and x' within delta of it."""
        question, support, rows = self._question, self._question.law.support, start.point.copy()
        radius = question.delta * (1 - 2.0**-16) * self._rng.choice([1, 1, 0.5, 0.1], (len(rows), 1))
        signs = self._rng.choice([-1, 1], (len(rows), 1))
        points, gradient, at_rows = rows, signs * start.gradient, self.network(rows).outputs
        for move, temperature in enumerate(temperatures):
            gradient = self._random_if_zero(gradient)
            blocked = np.where(gradient > 0, rows >= support.upper, rows <= support.lower)
            direction = aligned(np.where(blocked | ~question.law.moving, 0, gradient), question.norm)
            goal = rows + radius * direction * question.step_scales
            points = np.clip(points + (goal - points) * 2 / (2 + move % 8), support.lower, support.upper)
            soft = self._secants((rows + points) / 2, (points - rows) / 2, np.vstack([temperature] * 2))[2]
            gradient = soft * question.step_scales
            jump, step = self.network(points).outputs - at_rows, (points - rows) / question.units
            ratio = length(jump, question.norm) / length(step, question.norm)
            yield Slopes(np.nan_to_num(ratio, posinf=0), points, gradient, start.part)
