"""Steers learned proposals toward wrong labels or unsafe outputs. A pair's score is how deep x' is in the target."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from domains.distinct import distinct_rows
from domains.rounding import Array
from verifier.engine.gradients import Smoothed
from verifier.probability.proposals import Component
from verifier.search.rare.guide import Guide, Resumable, typical_spread
from verifier.search.rare.learning import Learner
from verifier.search.targets.state import ReachState

if TYPE_CHECKING:
    from verifier.probability.distributions.latent import Image

_TEMPERATURES = (0.02, 0.3, 0.1, 1.0)  # the smoothing of the network that guides each attempt in turn


class DepthGuide(Guide):
    level = 0.0

    def __init__(self, state: ReachState, rng: np.random.Generator) -> None:
        self._state, self._question, self._rng = state, state.question, rng

    @cached_property
    def network(self) -> Smoothed:
        assert self._question.graph is not None
        with np.errstate(all="ignore"):
            return Smoothed(self._question.graph, typical_spread(self._question, self._rng))

    @property
    def is_ready(self) -> bool:
        return self._state.witnesses.found or not self._question.law.fills_balls

    def first_violation(self) -> Resumable[None]:
        yield from ()  # PGD finds it, or where the noise fills no ball for PGD to search, a proposal does

    def starts(self, learner: Learner, turn: int) -> Resumable[tuple[list[Component], float]]:
        temperature, law = _TEMPERATURES[turn % len(_TEMPERATURES)], self._question.law
        # Where x is random too, labels differ on a thin band, and no score rises as the pair moves beyond it.
        if law.moving.any() and not law.around_rows:
            return (yield from learner.nearest(temperature)), temperature
        return (yield from learner.design_points(temperature)), _TEMPERATURES[0]

    def scores(self, image: "Image", temperature: float) -> Array:
        outputs = self.network(image.x_prime, temperature).outputs
        return self._question.depth(image.x_prime, self._before(image, outputs), outputs).value

    def gradients(self, image: "Image", temperature: float) -> tuple[Array, Array]:
        outputs, gradient = self.network(image.x_prime, temperature)
        depth = self._question.depth(image.x_prime, self._before(image, outputs), outputs)
        slopes = gradient(depth.of_outputs) + depth.of_inputs
        return depth.value, np.nan_to_num(image.pull(np.zeros(slopes.shape), slopes), posinf=0, neginf=0)

    def _before(self, image: "Image", outputs: Array) -> Array:
        """Return the outputs at x, which are not smoothed, since they say which label x' must keep."""
        if image.x is image.x_prime:
            return outputs
        first, copies = distinct_rows(image.x)
        return self.network(image.x[first]).outputs[copies]
