"""Turns points where the slope exceeds the Lipschitz bound into violating pairs, and reruns those in onnxruntime."""

import numpy as np

from domains.exact import nearest, rational
from domains.norms import DUAL, Norm, gain_above, length
from domains.rounding import Array
from verifier.costs import priced
from verifier.engine.gradients import Smoothed, aligned
from verifier.results import Counterexample
from verifier.search.slopes.question import SlopeQuestion
from verifier.search.witness import Witnesses

_TRIED = 4  # of the points probed at once, the most that are followed up
_STEPS = 2.0 ** -np.arange(0, 40, 2.0)  # the shares of delta to try along a steep direction
_LONG = 5  # this many steps go first, as the shorter ones may take exact arithmetic to check
_JACOBIAN_SECONDS = 0.5  # the most for the finite differences at one point, which take a pass for each input
_POWER_ROUNDS = 3


class RatioWitnesses(Witnesses):
    _question: SlopeQuestion

    def offer_exact(self, pair: Array, part: int) -> float:
        """Try to turn a solver's rational violating pair into a counterexample in floats. Return the estimated cost."""
        x, x_prime = np.split(nearest(pair), 2)
        inward = 2.0 ** -np.arange(4, 52, 6.0)[:, None]
        with np.errstate(all="ignore"):
            middle = self._inside(x + (x_prime - x) / 2, self._question.delta * self._question.units * inward)
            steps = (1 - 2 * inward) * (x_prime - x)
            return self.offer(*self._around(middle, steps, np.repeat(part, len(inward))))

    def probe(self, points: Array, reach: Array, part: Array) -> float:
        """Estimate the Jacobian at each point, and seek violations where it is steepest. Return the estimated cost."""
        question, moving = self._question, np.flatnonzero(self._question.law.moving)
        each = (len(moving) + 1) * self._check.pair_seconds / 2
        with np.errstate(all="ignore"):
            nudge = np.minimum(reach, question.delta * question.units) / 64
            if each <= _JACOBIAN_SECONDS:
                jacobians, seconds = self._jacobians(points, nudge, moving), len(points) * each
            else:
                jacobians, seconds = self._steepest_rows(points, nudge)
            jacobians = np.nan_to_num(jacobians, posinf=0, neginf=0)
            gains = gain_above(jacobians, np.zeros(jacobians.shape[:2]), question.norm)
        steep = [i for i in np.argsort(-gains, kind="stable")[:_TRIED] if gains[i] > question.k]
        return priced(calls=100) + seconds + sum(self.follow(points[i], jacobians[i], part[i]) for i in steep)

    @np.errstate(all="ignore")
    def follow(self, point: Array, jacobian: Array, part: int) -> float:
        """Seek a violating pair at `point` in the steepest direction of `jacobian`. Return the estimated cost."""
        direction = _steepest_direction(jacobian, self._question.norm)
        seconds = self.offer(*self._steps_from(point, _STEPS[:_LONG, None] * direction, part))
        if self.proves:
            return seconds
        x, x_prime = self._steps_from(point, _STEPS[_LONG:, None] * direction, part)
        # Short steps take exact arithmetic to check. Where few of them can violate, float64 picks those first.
        if self._is_cut_short(direction, jacobian, part):
            question, seconds = self._question, seconds + len(x) * self._check.pair_seconds
            jumps = question.evaluate(x_prime) - question.evaluate(x)
            steep = self._may_violate(jumps, (x_prime - x) / question.units)
            x, x_prime = x[steep], x_prime[steep]
        return seconds + self.offer(x, x_prime)

    def _is_cut_short(self, direction: Array, jacobian: Array, part: int) -> bool:
        """Return whether a data row lies on bounds that leave no steep step along `direction`, forward or back."""
        law, steps = self._question.law, np.array([direction, -direction])
        if (row := law.pinned(np.array([part]))) is None:
            return False
        support, start = law.support[law.moving], row[:, law.moving]
        steps *= np.where(steps > 0, start < support.upper, start > support.lower)
        return not self._may_violate(steps @ jacobian.T, steps).any()

    def _may_violate(self, jumps: Array, steps: Array) -> Array:
        """Mark the steps whose change of the outputs is not clearly within the Lipschitz bound."""
        norm, nearly_k = self._question.norm, 0.999 * self._question.k
        return ~(length(jumps, norm) <= nearly_k * length(steps, norm))

    def _steps_from(self, point: Array, unit_steps: Array, part: int) -> tuple[Array, Array]:
        question = self._question
        steps = np.zeros((len(unit_steps), len(question.units)))
        steps[:, question.law.moving] = unit_steps
        steps *= (1 - 2.0**-16) * question.delta * question.units
        if question.law.pinned(np.array([part])) is not None:
            steps = np.vstack([steps, -steps])
        middle = self._inside(np.broadcast_to(point, steps.shape), np.abs(steps) / 1024)
        return self._around(middle, steps, np.repeat(part, len(steps)))

    def _described(self, pair: Array) -> Counterexample:
        question, runtime = self._question, self._question.network._runtime
        outputs, run = question.outputs(pair), runtime.run(pair)[:, : question.network.output_size]
        replayed = self._ratio(runtime.rounded(pair), run)
        x, x_prime, y, y_prime = (tuple(row.tolist()) for row in (*pair, *outputs))
        return Counterexample(
            x=x,
            y=y,
            x_prime=x_prime,
            y_prime=y_prime,
            ratio=replayed if question.graph is None else self._real_ratio(pair, outputs),
            ratio_runtime=replayed if np.isfinite(replayed) else None,
            confirmed=question.graph is not None,
            replays=bool(replayed > question.k or not np.isfinite(run).all()),
        )

    def note_slope(self, point: Array, gradient: Array, part: int) -> None:
        """Save a pair of inputs around `point`, nearly delta apart along `gradient`, to test later in onnxruntime."""
        question, step = self._question, np.zeros((1, len(point)))
        with np.errstate(all="ignore"):
            step[0, question.law.moving] = _steepest_direction(np.nan_to_num(gradient)[None], question.norm)
            step *= (1 - 2.0**-16) * question.delta * question.units
            self.note(*(end[0] for end in self._around(point[None], step, np.array([part]))))

    def _around(self, middle: Array, steps: Array, part: Array) -> tuple[Array, Array]:
        rows = self._question.law.pinned(part)
        if rows is None:
            return self._inside(middle - steps / 2, 0), self._inside(middle + steps / 2, 0)
        return rows, np.where(steps == 0, rows, self._inside(rows + steps, 0))

    def _inside(self, points: Array, margin: Array | float) -> Array:
        support = self._question.law.support
        margin = np.minimum(margin, (support.upper / 4 - support.lower / 4))
        lower = np.nextafter(support.lower + margin, support.upper)
        return np.clip(points, lower, np.nextafter(support.upper - margin, support.lower))

    def _jacobians(self, points: Array, nudge: Array, moving: Array) -> Array:
        """Estimate scaled Jacobians by finite differences. The result has shape (point, output, input in `moving`)."""
        base, columns = self._question.evaluate(points), []
        for axes in np.array_split(moving, -(-len(moving) // 64)):
            moved = np.repeat(points[:, None], len(axes), axis=1)
            moved[:, np.arange(len(axes)), axes] += nudge[:, axes]
            outputs = self._question.evaluate(moved.reshape(-1, points.shape[1]))
            changes = outputs.reshape(*moved.shape[:2], -1) - base[:, None]
            columns.append(changes * (self._question.units[axes] / nudge[:, axes])[:, :, None])
        return np.concatenate(columns, axis=1).swapaxes(1, 2)

    def _steepest_rows(self, points: Array, nudge: Array) -> tuple[Array, float]:
        """Find each point's steepest gradient by power iteration on the Jacobian. Also return the estimated seconds."""
        question = self._question
        assert question.graph is not None, "only a graph in the IR has boxes to probe"
        network = Smoothed(question.graph, question.units)
        outputs, gradient = network(points)
        rows = np.ones(points.shape) * question.law.moving
        for _ in range(_POWER_ROUNDS):
            jump = question.evaluate(points + aligned(rows, question.norm) * nudge) - outputs
            rows = gradient(aligned(jump, DUAL[question.norm])) * question.step_scales
        return rows[:, None, question.law.moving], (2 + _POWER_ROUNDS) * network.seconds(len(points))

    def _real_ratio(self, pair: Array, outputs: Array) -> float:
        """Return the pair's ratio |y' - y| / |x' - x|. A small network is evaluated exactly, to avoid cancellation."""
        exact = self._question.rational
        if exact is None or exact.graph.operations > 100_000:
            return self._ratio(pair, outputs)
        jump = nearest(np.subtract(*exact(rational(pair))))
        return self._ratio(pair, np.array([np.zeros(len(jump)), jump * self._question.output_units]))

    def _ratio(self, pair: Array, outputs: Array) -> float:
        question = self._question
        jump = length((outputs[1] - outputs[0]) / question.output_units, question.norm)
        return float(jump / length((pair[1] - pair[0]) / question.units, question.norm))


def _steepest_direction(jacobian: Array, norm: Norm) -> Array:
    scaled = jacobian / (np.abs(jacobian).max() or 1)
    if norm == "2":
        return np.asarray(np.linalg.svd(scaled, full_matrices=False)[2][0])
    if norm == "inf":
        return np.asarray(np.sign(scaled[np.abs(scaled).sum(axis=1).argmax()]))
    return np.asarray(np.eye(1, scaled.shape[1], np.abs(scaled).sum(axis=0).argmax())[0])
