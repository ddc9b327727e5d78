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
from verifier.checker.rounding import TINY, above, gamma, length
from verifier.checker.substitution import Forms

MARGIN = 1e-9
"""A relative error far above that of the special functions here, and of a sum of a million terms."""

_BOX, _STEP = (
    0.02,
    0.03,
)  # the shares of the probability for leaving the box, and for a step that is too short
_DUAL = {"inf": "1", "2": "2", "1": "inf"}
_ROUNDS = 4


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


class Likely:
    """Bounds on forms of one component of a distribution, which all hold except on pairs of this `probability`."""

    def __init__(self, component: Component, probability: float) -> None:
        self._of, self._surprise = component, component.log_weight - log(probability)
        self.lower, self.upper = component.lower, component.upper
        if component.is_normal:
            moved = component.drift + (0 if component.step is None else component.step[0])
            radius = above(component.scales * np.sqrt(2 * self._level(_BOX / 2 / len(moved))) + moved)
            self.lower = np.maximum(self.lower, np.nextafter(component.centre - radius, -np.inf))
            self.upper = np.minimum(self.upper, np.nextafter(component.centre + radius, np.inf))
        self.shortest = component.shortest(self._level(_STEP))

    def most(self, forms: Forms, share: float) -> Array:
        own, sizes, count = self._of, abs(forms), len(self.lower)
        error = sizes @ (
            gamma(count) * np.maximum(-self.lower, self.upper) + gamma(count) * np.abs(own.centre)
        )
        rising = (forms + sizes) / 2
        worst = rising @ self.upper + (forms - rising) @ self.lower
        reach = (self._normal if own.is_normal else self._uniform)(forms, self._level(share))
        likely = forms @ own.centre + above(reach + sizes @ own.drift, count)
        return np.asarray(np.fmin(worst, likely) + 2 * error + TINY)

    def _level(self, share: float) -> float:
        """Returns K such that exp(-K) is this share of the probability, allowing for the component's weight."""
        return max(self._surprise - log(share), 0.0) * (1 + MARGIN) + MARGIN

    def _normal(self, forms: Forms, level: float) -> Array:
        own, count = self._of, len(self.lower)
        if own.covariance is None:
            variance = (forms * own.scales) ** 2 @ np.ones(count)
        else:
            forms = _dense(forms)
            variance = (
                np.vecdot(forms @ own.covariance, forms) + gamma(2 * count) * (abs(forms) @ own.scales) ** 2
            )
        moved = 0 if own.step is None else length(_dense(forms) * own.step[0], _DUAL[own.step[1]])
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


def _dense(forms: Forms) -> Array:
    return np.asarray(forms.toarray() if sparse.issparse(forms) else forms)
