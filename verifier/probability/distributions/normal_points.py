"""Single inputs from a normal distribution, or from a mixture of them."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from domains.interval import Interval
from domains.rounding import Array, padded
from verifier.probability.distributions.boxed import product, within
from verifier.probability.distributions.gaussian_boxes import gaussian_boxes, is_cut
from verifier.probability.distributions.gaussian_steps import diagonal
from verifier.probability.distributions.law import Cells, Components, Pairs
from verifier.probability.distributions.normal_law import normal_noise, restricted
from verifier.probability.distributions.points import PointLaw, alone

if TYPE_CHECKING:
    from verifier.probability.distributions.latent import Latent


class NormalPoints(PointLaw):
    """Single inputs from a normal distribution, whose covariance is a matrix or a vector of variances."""

    def __init__(self, mean: Array, cov: Array) -> None:
        varies = diagonal(cov) > 0
        super().__init__(Interval(np.where(varies, -np.inf, mean), np.where(varies, np.inf, mean)))
        spread = restricted(cov, np.flatnonzero(varies))
        self._mean, self.moments, self.divisible = mean, (mean, cov), varies
        self._boxes = gaussian_boxes(mean[varies], spread, np.zeros(varies.sum()))
        self.tight = self.certain = spread.ndim == 1

    def components(self) -> Components:
        return Components.of([1.0], partial(normal_noise, [self.moments], alone=True))

    def latent(self) -> "Latent":
        from verifier.probability.distributions.latent import NormalPointLatent  # SciPy is slow to import

        return NormalPointLatent(
            self._mean, restricted(self.moments[1], np.flatnonzero(self.divisible)), self.divisible
        )

    def mass(self, cells: Cells) -> Interval:
        box = cells.box[:, self.divisible]
        masses = within(np.exp(self._boxes.log_mass(box)), self._boxes.slack * is_cut(box).sum(axis=1))
        return product(masses[:, None], self.solid(cells.box))

    def draw(self, cells: Cells, rng: np.random.Generator) -> Pairs:
        return self._placed(*self._boxes.draw(cells.box[:, self.divisible], 0.0, rng))

    def draw_anywhere(self, count: int, rng: np.random.Generator) -> Pairs:
        return self._placed(self._boxes.draw_anywhere(count, rng), np.ones(count, bool))

    def _placed(self, varying: Array, accepted: Array) -> Pairs:
        x = np.tile(self._mean, (len(varying), 1))
        x[:, self.divisible] = varying
        return alone(x, accepted)


class MixturePoints(PointLaw):
    """Single inputs from a mixture of normal distributions that all have the same support."""

    def __init__(self, weights: Array, components: Sequence[NormalPoints]) -> None:
        super().__init__(components[0].support, self._mixed)
        self._weights, self._components = weights / weights.sum(), components

    @property
    def continuous(self) -> Array:
        return self._components[0].continuous

    def components(self) -> Components:
        noise = partial(normal_noise, [law.moments for law in self._components], alone=True)
        return Components.of(padded(self._weights, len(self._weights)), noise)

    def reaches(self, boxes: Interval) -> Array:
        return np.asarray(np.any([law.reaches(boxes) for law in self._components], axis=0))

    def _mixed(self, count: int, rng: np.random.Generator) -> Array:
        counts = rng.multinomial(count, self._weights)
        rows = [law.draw_anywhere(n, rng).x for law, n in zip(self._components, counts, strict=True)]
        return rng.permutation(np.concatenate(rows))
