"""For pairs of nearby inputs, bounds the probability that the midpoint is in a half-space, and draws such pairs."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from domains.norms import DUAL, length_above
from domains.rounding import TINY, Array, gamma, padded, up
from verifier.engine.crown.noise import log_growth
from verifier.probability.distributions.boxed import SMALLEST_MASS, BoxedLaw
from verifier.probability.distributions.law import Pairs
from verifier.probability.distributions.rejection import coin


class HalfSpace(NamedTuple):
    """The pairs whose midpoint m has normal . (m - centre) >= offset. Fields may have a leading batch axis."""

    normal: Array
    offset: Array
    tilt: Array
    """The sampler's parameter: an exponential tilt for uniform inputs, or the offset in deviations for normal ones."""
    least_mass: Array
    mass: Array
    """A bound on the half-space's probability, rounded up. `least_mass` is the same bound rounded down."""


class Tails(ABC):
    """Bounds the probability of the close pairs whose midpoint m lies in a half-space, and samples those pairs.

    The distribution must be `normalised` and sub-Gaussian: Pr(a . (m - centre) > t deviation(a)) <= exp(-t^2 / 2).
    """

    def __init__(self, law: BoxedLaw, centre: Array, drift: Array) -> None:
        """The distribution's true centre must be within `drift` of `centre`, on each axis."""
        self._law, self.centre, self._drift = law, centre, drift

    @abstractmethod
    def deviation(self, normals: Array) -> Array:
        """Returns an upper bound on the sub-Gaussian scale of dot(a, pair midpoint), for each row a of `normals`."""

    @abstractmethod
    def whitened(self, normals: Array) -> Array:
        """Maps each vector a linearly, so that its 2-norm is about the sub-Gaussian scale of dot(a, pair midpoint)."""

    def sway(self, normals: Array) -> Array:
        """For each vector a, bounds |dot(a, y - (x + x') / 2)| over all y on the segment between close inputs x, x'."""
        along = length_above(normals * up(self._law.reach), DUAL[self._law.norm]) / 2
        # The second term covers the gap between `centre` and the distribution's true centre.
        return padded(along + np.abs(normals) @ self._drift, len(self.centre) + 2)

    def met_by_segments(self, normal: Array, offset: float) -> HalfSpace | None:
        """Returns a half-space that contains the midpoint of each close pair whose segment meets the given half-space.

        The given one is normal . (y - centre) >= offset. Returns None if the result would contain the centre, so that
        such pairs are not rare, or if a number overflows.
        """
        relaxed = math.nextafter(offset - float(self.sway(normal)), -math.inf)
        deviation = float(self.deviation(normal))
        if not (0 < relaxed < math.inf and deviation < math.inf):
            return None
        # A smaller offset only adds pairs, and at 40 deviations the mass already underflows.
        return self._half_space(normal, min(relaxed, 40 * deviation), deviation)

    def draw(self, spaces: HalfSpace, rng: np.random.Generator) -> Pairs:
        """Draws a pair in each half-space H, so that H.mass Pr(accepted and in A) = P(A and H) for any event A."""
        free = self._law.draw_anywhere(len(spaces.mass), rng)
        steps = free.x_prime - free.x
        shifts, accepted = self._shifts(spaces, free.x + steps / 2 - self.centre, steps, rng)
        return self._law.pairs_about(self.centre + shifts, steps, accepted)

    @abstractmethod
    def _half_space(self, normal: Array, offset: float, deviation: float) -> HalfSpace: ...

    @abstractmethod
    def _shifts(
        self, spaces: HalfSpace, free: Array, steps: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Proposes a midpoint in each half-space, relative to the centre. Also returns which proposals are accepted."""


class UniformTails(Tails):
    """Pairs of uniform inputs with midpoint m in a half-space: Chernoff's bound, and draws by exponential tilting.

    Given d = x' - x, m - centre is uniform within half[i] - |d[i]| / 2 on each axis, for `half` the box's half-widths.
    With v = tilt normal, proposals have that density times exp(v . (m - centre) - tilt offset), which is at least 1 on
    the half-space. Their integral is largest at d = 0, where it is exp(-tilt offset) prod(sinh(v half) / (v half)).
    """

    _TILTS = 2.0 ** np.arange(0, 24, 0.25)

    def __init__(self, law: BoxedLaw) -> None:
        box = law.support
        self._half = (box.upper - box.lower) / 2
        centre = np.where(law.divisible, box.lower / 2 + box.upper / 2, box.lower)
        super().__init__(law, centre, np.where(law.divisible, gamma(1) * box.magnitude, 0.0))

    def deviation(self, normals: Array) -> Array:
        # sinh(v) / v <= exp(v^2 / 6), term by term.
        return padded(length_above(self.whitened(normals), "2"), 4)

    def whitened(self, normals: Array) -> Array:
        scaled: Array = normals * self._half / math.sqrt(3)
        return scaled

    def _half_space(self, normal: Array, offset: float, deviation: float) -> HalfSpace:
        """Returns the half-space with the best Chernoff bound on its probability over a grid of exponential tilts."""
        tilts = offset / deviation / deviation * self._TILTS
        rates = tilts[:, None] * np.abs(normal) * self._half
        logs = log_growth(rates).sum(axis=1) - tilts * offset
        errors = gamma(len(normal) + 64) * ((1 + rates).sum(axis=1) + tilts * offset)
        best = np.argmin(logs + errors)
        with np.errstate(under="ignore"):
            least, most = np.exp([logs[best] - errors[best], logs[best] + errors[best]])
        return HalfSpace(normal, np.array(offset), tilts[best], least, most + SMALLEST_MASS)

    def _shifts(
        self, spaces: HalfSpace, free: Array, steps: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        pull = spaces.tilt[:, None] * np.abs(spaces.normal)
        room = (self._half - np.abs(steps) / 2).clip(min=0)
        rates = pull * room + TINY
        shares = 1 + np.log1p(rng.random(room.shape) * np.expm1(-2 * rates)) / rates
        shifts = np.copysign(room, spaces.normal) * shares
        excess = (spaces.normal * shifts).sum(axis=1) - spaces.offset
        shortfall = (log_growth(rates) - log_growth(pull * self._half)).sum(axis=1)
        return shifts, (excess >= 0) & coin(shortfall - spaces.tilt * excess, rng)
