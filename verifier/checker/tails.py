"""Tail bounds on linear forms of a random input, which back-substitution uses in place of their worst case.

Each form depends only on earlier bounds, and never on the random input. So all the bounds on the neurons hold unless
one of the forms exceeds its tail bound, and the probabilities of those events add up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import log

import numpy as np
from scipy import sparse

from frontends.ir import Array
from verifier.checker.lines import Forms, dense
from verifier.checker.rounding import TINY, above, gamma, length

MARGIN = 1e-9
"""A relative error far above that of the special functions here, and of a sum of a million terms."""

_BOX, _STEP = 0.02, 1 / 8  # shares of the probability: for leaving the box, and for too short a step
_DUAL = {"inf": "1", "2": "2", "1": "inf"}
_ROUNDS, _DRAWS = 4, 128


@dataclass(frozen=True)
class Component:
    """A random input with light tails, which lies between `lower` and `upper`. Its mean is within `drift` of `centre`.

    If it falls outside a convex set with chance q, that accounts for at most a share exp(`log_weight`) q of all pairs.
    """

    log_weight: float
    lower: Array
    upper: Array
    centre: Array
    drift: Array
    scales: Array
    """The half-width of each independent uniform entry or, if `is_normal`, its sub-Gaussian deviation."""
    is_normal: bool = False
    covariance: Array | None = None
    step: tuple[Array, str] | None = None
    """The half-axes and the norm of a ball of further moves, all of which the bounds must allow."""
    shortest: Callable[[float], float] = lambda _: 0.0
    """Takes K, and returns a distance from the data row that the input is within with chance at most exp(-K)."""
    is_independent: bool = False
    """Whether the entries are independent. If not, the bounds on linear forms hold for another reason."""


class Likely:
    """Bounds on forms of one component of a distribution, which all hold except on pairs of this `probability`."""

    def __init__(self, component: Component, probability: float, *, with_step: bool = True) -> None:
        """`with_step` spends a part of the probability on `shortest`. All other shares are of the rest."""
        self._of, self._surprise = component, component.log_weight - log(probability)
        self.shortest = component.shortest(self.level(_STEP)) if with_step else 0.0
        self._surprise -= log(1 - _STEP * with_step)
        self.lower, self.upper = component.lower, component.upper
        if component.is_normal:
            moved = component.drift + (0 if component.step is None else component.step[0])
            radius = above(component.scales * np.sqrt(2 * self.level(_BOX / 2 / len(moved))) + moved)
            self.lower = np.maximum(self.lower, np.nextafter(component.centre - radius, -np.inf))
            self.upper = np.minimum(self.upper, np.nextafter(component.centre + radius, np.inf))
        variances = above(component.scales**2 / (1 if component.is_normal else 3))
        self.variances = variances if component.is_independent else None
        """The sub-Gaussian variance of each entry, if they are independent."""

    def typical(self) -> Array:
        own = self._of
        steps = np.random.default_rng(0).uniform(-1, 1, (_DRAWS, len(own.centre))) * own.scales
        return own.centre + steps * (3**0.5 if own.is_normal else 1)

    def most(self, forms: Forms, share: float) -> Array:
        sizes, count = abs(forms), len(self.lower)
        rising = (forms + sizes) / 2
        worst = rising @ self.upper + (forms - rising) @ self.lower
        worst += above(sizes @ (gamma(count) * np.maximum(-self.lower, self.upper)))
        reach = (self._normal if self._of.is_normal else self._uniform)(forms, self.level(share))
        return np.asarray(np.fmin(worst, self.mean(forms) + above(reach, count)))

    def mean(self, forms: Forms) -> Array:
        """Bounds the mean of each form from above, with room for a few more roundings."""
        own, count = self._of, len(self.lower)
        error = abs(forms) @ (own.drift + gamma(count) * np.abs(own.centre))
        return np.asarray(forms @ own.centre + above(error, count))

    def level(self, share: float) -> float:
        """Returns K such that exp(-K) is this share of the probability, allowing for the component's weight."""
        return max(self._surprise - log(share), 0.0) * (1 + MARGIN) + MARGIN

    def _normal(self, forms: Forms, level: float) -> Array:
        own, count = self._of, len(self.lower)
        if own.covariance is None:
            variance = (forms * own.scales) ** 2 @ np.ones(count)
        else:
            forms = dense(forms)
            variance = (
                np.vecdot(forms @ own.covariance, forms) + gamma(2 * count) * (abs(forms) @ own.scales) ** 2
            )
        moved = 0 if own.step is None else length(dense(forms) * own.step[0], _DUAL[own.step[1]])
        return np.asarray(np.sqrt(2 * level * above(variance, count)) + moved)

    def _uniform(self, forms: Forms, level: float) -> Array:
        """Applies Chernoff's bound, (K + the sum of log(sinh(t c) / (t c))) / t, to terms uniform on [-c, c].

        It holds for every tilt t > 0. The best t makes the tilted distribution's relative entropy K, which is about
        the sum of log(1 + (t c)^2 / 3) / 2. A few steps of Newton's method on log t find it.
        """
        spans = sparse.csr_array(abs(forms) * self._of.scales)
        rows = np.arange(spans.shape[0]).repeat(np.diff(spans.indptr))

        def summed(terms: Array) -> Array:
            return np.bincount(rows, terms, spans.shape[0]) + TINY

        tilts = np.sqrt(6 * level / summed(spans.data**2))
        for _ in range(_ROUNDS):
            squares = (tilts[rows] * spans.data) ** 2 / 3
            entropy, slope = summed(np.log1p(squares)) / 2, summed(squares / (1 + squares))
            tilts *= np.exp(((level - entropy) / slope).clip(-2, 2))
        rates = tilts[rows] * spans.data + TINY
        growth = summed(rates + np.log(-np.expm1(-2 * rates) / (2 * rates)))
        return np.asarray((level + growth + gamma(len(self.lower) + 64) * summed(1 + rates)) / tilts)
