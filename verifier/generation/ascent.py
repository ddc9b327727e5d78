"""Perturbs inputs to raise coverage and cause model failures, by signed gradient steps with momentum (MI-FGSM)."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from frontends.ir import Array
from verifier.engine.workers import Workers
from verifier.generation.aims import Aim
from verifier.generation.constraints import Walk
from verifier.generation.gradients import Gradients, Linearisation
from verifier.generation.panel import Judged, Panel

_MOMENTUM = 0.6
_FIRST_BALANCE, _RISE, _FALL = 0.1, 1.6, 1.3
_SWEEP_ROWS = 128


class Best:
    """Keeps the best input found from each seed. It prefers a model failure, then more coverage, then less change."""

    def __init__(self, panel: Panel, aims: Sequence[Aim], numbers: Array, workers: Workers) -> None:
        self._panel, self._aims, self._numbers, self._workers = panel, aims, numbers, workers
        self.inputs = panel.seeds[numbers]
        self._merits = np.full((len(numbers), 3), -np.inf)
        self.offer(self.inputs, np.arange(len(numbers)))

    @property
    def found(self) -> Array:
        return np.asarray(self._merits[:, 0] > 0)

    def offer(self, inputs: Array, places: Array) -> Judged:
        """Evaluate candidate inputs, and keep any that beat their seed's best. `places` has each one's seed index."""
        judged = self._panel.judge(inputs, self._numbers[places], self._workers, quick=True)
        gains = sum(aim.gains(states) for aim, states in zip(self._aims, judged.states, strict=True))
        merits = np.column_stack([judged.finds, gains, -self._panel.changes(inputs, self._numbers[places])])
        for row in np.flatnonzero(judged.valid):
            if merits[row].tolist() > self._merits[places[row]].tolist():
                self._merits[places[row]], self.inputs[places[row]] = merits[row], inputs[row]
        return judged


def ascend(
    panel: Panel,
    gradients: Sequence[Gradients | None],
    aims: Sequence[Aim],
    walk: Walk,
    numbers: Array,
    steps: int,
    generator: np.random.Generator,
    workers: Workers,
) -> Array:
    """Run gradient ascent from the seed inputs whose indices are `numbers`, and return the best input for each."""
    best, space, places = Best(panel, aims, numbers, workers), panel.space, np.arange(len(numbers))
    inputs, ascent = space.snapped(walk.start(), walk.room), np.zeros(walk.seeds.shape)
    # The weight of the oracle's term against coverage. It rises until the input causes a failure, and then falls.
    balance = np.full((len(numbers), 1), _FIRST_BALANCE)
    for step in range(steps):
        judged = best.offer(inputs, places)
        if best.found.all() and all(aim.is_idle for aim in aims):
            return best.inputs
        balance = np.where(judged.finds[:, None], balance / _FALL, balance * _RISE).clip(1e-3, 1e3)
        gradient = _gradient(panel, gradients, aims, inputs, judged, numbers, balance, workers)
        noise = generator.normal(size=gradient.shape)
        gradient = np.where(gradient.any(axis=1, keepdims=True), gradient, noise)
        ascent = _MOMENTUM * ascent + gradient / np.abs(gradient).mean(axis=1, keepdims=True)
        inputs = space.snapped(walk.advance(ascent, step / steps), walk.room)
    best.offer(inputs, places)
    sweep = walk.sweep()
    while len(left := np.flatnonzero(~best.found)) and (
        tries := list(islice(sweep, 1 + _SWEEP_ROWS // len(left)))
    ):
        candidates = np.vstack([space.snapped(each[left], walk.room[left]) for each in tries])
        best.offer(candidates, np.tile(left, len(tries)))
    return best.inputs


def _gradient(
    panel: Panel,
    gradients: Sequence[Gradients | None],
    aims: Sequence[Aim],
    inputs: Array,
    judged: Judged,
    numbers: Array,
    balance: Array,
    workers: Workers,
) -> Array:
    """Return the gradient of the objective with respect to the inputs, in the data's units."""
    units, guided = panel.space.units, [model for model, each in enumerate(gradients) if each is not None]
    points = units.to_model(inputs)

    def forward(model: int) -> tuple[Linearisation, Array]:
        of_model = gradients[model]
        assert of_model is not None
        slope = of_model(points)
        return slope, aims[model].weights(slope.margins)

    passes = dict(zip(guided, workers.map(forward, guided), strict=True))
    scores = [passes[model][0].scores if model in passes else None for model in range(len(gradients))]
    spreads = [1.0 if each is None else each.score_spread for each in gradients]
    of_scores = panel.oracle.weights(scores, spreads, judged.outputs, numbers)
    size = sum(np.abs(weights).sum(axis=1, keepdims=True) for _, weights in passes.values()) + 1e-30

    def backward(model: int) -> Array:
        slope, of_margins = passes[model]
        return slope.gradient(of_margins / size, balance * of_scores[model])

    total = sum(workers.map(backward, guided), np.zeros(points.shape))
    return np.asarray(total * units.multiplier / units.divisor)
