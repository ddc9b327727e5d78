"""For pairs of nearby Gaussian inputs, bounds the chance that the midpoint is in a half-space, and draws such pairs."""

import numpy as np

from domains.rounding import UNIT, Array, gamma, padded, up
from verifier.probability.distributions import bell
from verifier.probability.distributions.boxed import SMALLEST_MASS, BoxedLaw
from verifier.probability.distributions.gaussian_steps import times
from verifier.probability.distributions.tails import HalfSpace, Tails


class NormalTails(Tails):
    """Pairs of normal inputs with their midpoint in a half-space: closed-form probabilities, and no rejected draws."""

    def __init__(self, law: BoxedLaw, mean: Array, cov: Array) -> None:
        super().__init__(law, mean, np.zeros(len(mean)))
        self._cov = cov / 2
        if cov.ndim == 1:
            self._factor = np.sqrt(self._cov)
        else:
            varying, self._factor = np.ix_(law.divisible, law.divisible), np.zeros(cov.shape)
            self._factor[varying] = np.linalg.cholesky(self._cov[varying]).T

    def deviation(self, normals: Array) -> Array:
        sizes = np.abs(normals)
        error = gamma(2 * len(self.centre) + 4) * (sizes * times(np.abs(self._cov), sizes)).sum(axis=-1)
        return up(np.sqrt(padded(self._variance(normals) + error, 2)))

    def whitened(self, normals: Array) -> Array:
        return times(self._factor, normals)

    def _variance(self, normals: Array) -> Array:
        variance: Array = (normals * times(self._cov, normals)).sum(axis=-1)
        return variance

    def _half_space(self, normal: Array, offset: float, deviation: float) -> HalfSpace:
        """Returns the half-space normal . (midpoint - centre) >= offset, with its probability.

        `deviation` is the left side's standard deviation. An overestimate is sound, as it only enlarges the half-space.
        """
        level = np.array(offset / deviation * (1 - 4 * UNIT))
        mass = np.exp(bell.log_mass(level, np.array(np.inf), np.array(np.inf)))
        ends = mass * (1 - bell.MASS_ERROR), mass * (1 + bell.MASS_ERROR) + SMALLEST_MASS
        return HalfSpace(normal, level * np.sqrt(np.abs(self._variance(normal))), level, *ends)

    def _shifts(
        self, spaces: HalfSpace, free: Array, steps: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Draws a midpoint in each half-space, relative to the centre, by moving the plain draw `free` there."""
        variance = self._variance(spaces.normal)
        wanted = (spaces.tilt + bell.draw_excess(spaces.tilt, rng)) * np.sqrt(variance)
        missing = (wanted - (spaces.normal * free).sum(axis=1)) / variance
        return free + missing[:, None] * times(self._cov, spaces.normal), np.ones(len(free), dtype=bool)
