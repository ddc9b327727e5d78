"""Steers learned proposals toward pairs that break a Lipschitz bound. A pair's score is |y' - y| / |x' - x|."""

from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from domains.norms import DUAL, length
from domains.rounding import Array
from verifier.engine.gradients import Smoothed, aligned
from verifier.probability.proposals import Component
from verifier.search.rare.guide import Guide, Resumable
from verifier.search.rare.learning import Learner
from verifier.search.slopes.rare.climbing import GradientAscent, Slopes
from verifier.search.slopes.rare.probing import offer
from verifier.search.slopes.state import SlopeState

if TYPE_CHECKING:
    from verifier.probability.distributions.latent import Image

_TEMPERATURES = (0.05, None, 1.0, None, 0.3)
"""The smoothing of the network that guides each attempt in turn. None starts from a point found by ascent."""


class RatioGuide(Guide):
    def __init__(self, state: SlopeState, rng: np.random.Generator) -> None:
        self._state, self._question, self._rng, self.level = state, state.question, rng, state.question.k

    @property
    def network(self) -> Smoothed:
        return self._ascent.network

    def first_violation(self) -> Resumable[None]:
        turns = count()
        while not self._state.witnesses.found:
            yield from self._steep_points(next(turns))

    def starts(self, learner: Learner, turn: int) -> Resumable[tuple[list[Component], float]]:
        pinned = self._ascent.pinned
        temperature = 0.2 * (turn % 3 == 2) if pinned else _TEMPERATURES[turn % len(_TEMPERATURES)]
        if temperature is None:
            steep = yield from self._steep_points(turn, to_the_top=True)
            return [learner.at(point, gradient) for _, point, gradient, _ in zip(*steep, strict=True)], 0.01
        starts = yield from learner.nearest(temperature)
        if pinned:  # around a data row, a step and its opposite are two places to learn
            starts = [each for start in starts for each in (start, start.mirrored(learner.latent.step))]
        return starts, temperature

    def is_flat(self, scores: Array) -> bool:
        return bool(16 * np.median(scores) < self.level) and not self._ascent.pinned

    def scores(self, image: "Image", temperature: float) -> Array:
        before, after = (self.network(end, temperature).outputs for end in image[:2])
        return np.nan_to_num(length(after - before, self._question.norm) / self._lengths(image), posinf=0)

    def gradients(self, image: "Image", temperature: float) -> tuple[Array, Array]:
        question, lengths = self._question, self._lengths(image)[:, None]
        before, after = (self.network(end, temperature) for end in image[:2])
        jump = after.outputs - before.outputs
        weights = aligned(jump, DUAL[question.norm]) / lengths
        ratios = (weights * jump).sum(axis=1)
        # In the max norm the length hardly varies, and its gradient is a spike on a random input.
        outward = aligned((image.x_prime - image.x) / question.units, DUAL[question.norm]) / question.units
        longer = (question.norm != "inf") * ratios[:, None] / lengths * outward
        gradients = image.pull(longer - before.gradient(weights), after.gradient(weights) - longer)
        return ratios, np.nan_to_num(gradients, posinf=0, neginf=0)

    def _lengths(self, image: "Image") -> Array:
        return length((image.x_prime - image.x) / self._question.units, self._question.norm)

    @cached_property
    def _ascent(self) -> GradientAscent:
        return GradientAscent(self._question, self._rng)

    def _steep_points(self, turn: int, *, to_the_top: bool = False) -> Resumable[Slopes]:
        state, ascent = self._state, self._ascent
        seen = ascent.look(state.partition.strata.draw(ascent.crowd, self._rng)[0])
        yield ascent.look_seconds + offer(state, seen.steepest(4))
        if to_the_top or not state.witnesses.found:
            seen = yield from ascent.climb(seen, turn)
            yield offer(state, seen)
        return seen.take(seen.slope > self.level)
