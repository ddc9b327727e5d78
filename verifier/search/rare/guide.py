"""What the learning of proposals must know about a property: a score that is high where pairs violate."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from domains.rounding import Array
from verifier.engine.gradients import Smoothed
from verifier.probability.proposals import Component
from verifier.search.question import Question

if TYPE_CHECKING:
    from verifier.probability.distributions.latent import Image
    from verifier.search.rare.learning import Learner

Found = TypeVar("Found")
Resumable = Generator[float, None, Found]
"""A generator that does a computation in steps, yields the estimated seconds of each, and returns its result."""


class Guide(ABC):
    """Scores pairs on a smoothed network. The scores only steer the proposals, and no bound depends on them."""

    level: float
    """The score above which a pair violates, if the network is not smoothed."""

    @property
    @abstractmethod
    def network(self) -> Smoothed: ...

    @property
    def is_ready(self) -> bool:
        """Whether `first_violation` can run now, or must wait for another strategy."""
        return True

    @abstractmethod
    def first_violation(self) -> Resumable[None]:
        """Look for a first violating pair, if that is up to the guide. Without one, learning is likely to be wasted."""

    @abstractmethod
    def starts(self, learner: "Learner", turn: int) -> Resumable[tuple[list[Component], float]]:
        """Return initial Gaussians for fitting a proposal, and how much to smooth the network during the fit."""

    @abstractmethod
    def scores(self, image: "Image", temperature: float) -> Array: ...

    @abstractmethod
    def gradients(self, image: "Image", temperature: float) -> tuple[Array, Array]:
        """Return each pair's score, and its gradient in the Gaussian variables that generate the pair."""

    def is_flat(self, scores: Array) -> bool:
        """Whether pairs with these scores lie where the direction of x' - x does not matter yet."""
        return False


def typical_spread(question: Question, rng: np.random.Generator) -> Array:
    """Estimate each input's standard deviation, or around data that of its noise. It sets the width of smoothing."""
    law = question.law
    pairs = law.draw_anywhere(64, rng)
    with np.errstate(all="ignore"):
        spread = pairs.x_prime - pairs.x if law.around_rows else pairs.x
        scales = spread[pairs.accepted].std(axis=0) if pairs.accepted.sum() > 1 else question.units
        return np.where(law.moving | law.divisible, np.nan_to_num(scales), 0.0)
