"""Draws from a normal distribution truncated to the unit ball, with the rejection sampler that accepts most often.

Covariances are matrices, or vectors of variances where the coordinates are independent.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from domains.norms import DUAL, Norm, length
from domains.rounding import Array
from verifier.probability.distributions import bell
from verifier.probability.distributions.ball import (
    BELL,
    LEAST_TILT,
    ShapedSteps,
    cost,
    log_volume,
    uniform_in_ball,
)
from verifier.probability.distributions.rejection import Rejection, coin

TOO_ENTANGLED = (
    "close pairs of this normal law are too rare to draw exactly ({found}), as many inputs depend on each "
    "other at the scale of delta; use the 2-norm, a smaller delta, or independent inputs"
)
_BLOCK = 32


class Envelope(Protocol):
    """A rejection sampler for a normal distribution on the unit ball.

    On the ball, the normal density is exp(log_mass) times the density of proposing a point and accepting it.
    """

    log_mass: float

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Returns `count` proposed steps, and whether each is accepted."""


def envelopes(mean: Array, cov: Array, norm: Norm) -> list[Envelope]:
    """Returns the rejection samplers that draw this normal within the unit ball, the cheapest per proposal first."""
    factor = factor_of(cov)
    found: list[Envelope] = [_Flat(mean, factor, norm)]
    if norm == "2":
        return [*found, _Ellipsoid(mean, factor, np.ones(len(mean)), norm)]
    if norm == "1" and cov.ndim == 2:
        # No correlation exceeds 1, so with M the matrix of them t'M t <= (sum |t_i|)^2.
        found.append(_Ellipsoid(mean, factor, factor.T / length(factor, "2"), norm))
    return [*found, _Sequential(mean, cov, norm)]


def lightest_envelope(mean: Array, cov: Array, norm: Norm) -> Envelope:
    found = envelopes(mean, cov, norm)
    least = min(envelope.log_mass for envelope in found)
    return next(envelope for envelope in found if envelope.log_mass <= least + 0.1)


def centred_steps(cov: Array, norm: Norm) -> tuple[Callable[[int, np.random.Generator], Array], float]:
    """Returns a sampler of Normal(0, cov) truncated to the unit ball, and the acceptance rate of its rejection loop."""
    if cov.ndim == 1:
        steps = ShapedSteps(BELL, np.sqrt(cov), norm)
        return steps.draw, steps.rate
    if norm == "2":
        axes, scales = _principal(np.linalg.cholesky(cov))
        steps = ShapedSteps(BELL, scales, norm)
        return lambda count, rng: times(axes, steps.draw(count, rng)), steps.rate
    envelope = lightest_envelope(np.zeros(len(cov)), cov, norm)

    def attempt(count: int, rng: np.random.Generator) -> Array:
        proposed, accepted = envelope.propose(count, rng)
        return proposed[accepted]

    rejection = Rejection(attempt, len(cov), TOO_ENTANGLED)
    return rejection.draw, rejection.rate


def times(matrix: Array, rows: Array) -> Array:
    """Applies the matrix to each row. A 1-D `matrix` stands for a diagonal one."""
    return rows * matrix if matrix.ndim == 1 else rows @ matrix.T


def diagonal(matrix: Array) -> Array:
    return matrix if matrix.ndim == 1 else np.diag(matrix)


def factor_of(cov: Array) -> Array:
    """Returns the Cholesky factor of a covariance matrix, or the standard deviations if `cov` is a variance vector."""
    return np.sqrt(cov) if cov.ndim == 1 else np.linalg.cholesky(cov)


def _inverse(factor: Array) -> Array:
    if factor.ndim == 1:
        return 1 / factor
    scales = length(factor, "2")
    return np.tril(np.linalg.inv(factor / scales[:, None])) / scales


def _principal(factor: Array) -> tuple[Array, Array]:
    """Returns a normal's principal axes and their standard deviations, from its covariance's Cholesky factor."""
    if factor.ndim == 1:
        return np.ones(len(factor)), factor
    axes, scales, _ = np.linalg.svd(factor)  # better conditioned than the covariance itself
    return axes, scales.clip(min=1e-150)


def _widest_first(cov: Array) -> Array:
    """Orders the coordinates by largest conditional variance first, as a pivoted Cholesky factorisation does."""
    left, rows = np.diag(cov).copy(), np.zeros(cov.shape)
    order = np.empty(len(cov), np.intp)
    for i in range(len(cov)):
        order[i] = pivot = left.argmax()
        if left[pivot] > 0:
            rows[i] = (cov[pivot] - rows[:i, pivot] @ rows[:i]) / np.sqrt(left[pivot])
        left -= rows[i] ** 2
        left[pivot] = -np.inf
    return order


def _best_tilt(log_mass: Callable[[float], float]) -> float:
    """Finds the exponential tilt minimising the convex `log_mass` by ternary search. Any tilt gives exact draws."""
    low, high = math.log(LEAST_TILT), math.log(1e9)
    while high - low > 1e-3:
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        low, high = (low, right) if log_mass(math.exp(left)) < log_mass(math.exp(right)) else (left, high)
    return math.exp(low)


class _Flat:
    """A rejection sampler with uniform proposals on the unit ball, for a normal that is much wider than the ball.

    With W the whitening matrix and b = W'W mean, the log density at a point t is its value at 0 plus b.t - |W t|^2 / 2.
    On the ball, b.t is at most the dual norm of b.
    """

    def __init__(self, mean: Array, factor: Array, norm: Norm) -> None:
        self._whiten, self._norm = _inverse(factor), norm
        white = times(self._whiten, mean)
        self._slope = times(self._whiten.T, white)
        self._rise = float(length(self._slope, DUAL[norm]))
        at_zero = len(mean) * bell.LOG_PEAK - np.log(diagonal(factor)).sum() - white @ white / 2
        self.log_mass = float(log_volume(len(mean), norm) + at_zero + self._rise)

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        steps = uniform_in_ball(count, len(self._slope), self._norm, rng)
        return steps, coin(steps @ self._slope - self._rise - cost(times(self._whiten, steps), "2") / 2, rng)


class _Ellipsoid:
    """A rejection sampler for a normal on the unit ball. The ellipsoid {t: |metric t|_2 <= 1} must contain the ball.

    It proposes from the density times exp(tilt (1 - |metric t|^2)), a Gaussian that bounds the density on the ball.
    """

    def __init__(self, mean: Array, factor: Array, metric: Array, norm: Norm) -> None:
        axes, scales = _principal(times(metric, factor.T).T)
        centre = times(axes.T, times(metric, mean))
        self._norm = norm
        self._back = (axes.T / metric).T if metric.ndim == 1 else np.linalg.solve(metric, axes)

        def log_mass(tilt: float) -> float:
            growth = 2 * tilt * scales**2
            return float(tilt - (np.log1p(growth) / 2 + tilt * centre**2 / (1 + growth)).sum())

        self._tilt = _best_tilt(log_mass)
        self.log_mass = log_mass(self._tilt)
        shrink = 1 + 2 * self._tilt * scales**2
        self._centre, self._scales = centre / shrink, scales / np.sqrt(shrink)

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        turned = self._centre + self._scales * rng.standard_normal((count, len(self._centre)))
        steps = times(self._back, turned)
        return steps, (cost(steps, self._norm) <= 1) & coin(self._tilt * (cost(turned, "2") - 1), rng)


class _Sequential:
    """A rejection sampler for a normal on the unit ball that draws each coordinate t given those before it.

    Each conditional density is truncated to [-1, 1] or, in the 1-norm, multiplied by exp(-tilt |t|). The mass left is
    largest when the conditional mean is 0, so the bound uses the mean nearest to 0 that any point of the ball gives.
    """

    def __init__(self, mean: Array, cov: Array, norm: Norm) -> None:
        # The ball cuts wide coordinates most, so they are drawn first.
        order = np.arange(len(cov)) if cov.ndim == 1 else _widest_first(cov)
        factor = np.sqrt(cov) if cov.ndim == 1 else np.linalg.cholesky(cov[np.ix_(order, order)])
        mean, self._places = mean[order], np.argsort(order)
        self._norm, self._scales = norm, diagonal(factor)
        self._regression = (
            None if factor.ndim == 1 else -np.tril(self._scales[:, None] * _inverse(factor), -1)
        )
        if self._regression is None:
            self._centres = nearest = mean
        else:
            self._centres = mean - self._regression @ mean
            nearest = (np.abs(self._centres) - length(self._regression, DUAL[norm])).clip(min=0)

        def log_mass(tilt: float) -> float:
            return tilt + float(self._log_kept(nearest, tilt).sum())

        self._tilt = 0.0 if norm == "inf" else _best_tilt(log_mass)
        self.log_mass = log_mass(self._tilt)
        self._most_kept = self._log_kept(nearest, self._tilt)

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        if self._regression is None:
            steps = self._draw(np.tile(self._centres, (count, 1)), self._scales, rng)
            accepted = np.ones(count, bool)
        else:
            steps, accepted = self._in_turn(self._regression, count, rng)
        if self._norm == "inf":
            return steps, accepted
        spare = 1 - cost(steps, "1")
        return steps, accepted & (spare >= 0) & coin(-self._tilt * spare, rng)

    def _in_turn(self, regression: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Proposes correlated points one coordinate at a time, and rejects early, after each block of coordinates."""
        size = len(self._centres)
        alive, steps = np.arange(count), np.zeros((count, size), order="F")
        for start in range(0, size, _BLOCK):
            block = slice(start, start + _BLOCK)
            centres = self._centres[block] + steps[:, :start] @ regression[block, :start].T
            for i in range(size)[block]:
                centres[:, i - start] += steps[:, start:i] @ regression[i, start:i]
                steps[:, i] = self._draw(centres[:, i - start], self._scales[i], rng)
            log_chances = self._log_kept(centres, self._tilt, block) - self._most_kept[block]
            kept = coin(log_chances.sum(axis=1), rng)
            alive, steps = alive[kept], np.asfortranarray(steps[kept])
            if not len(alive):
                break
        whole, accepted = np.zeros((count, size)), np.zeros(count, bool)
        whole[alive], accepted[alive] = steps[:, self._places], True
        return whole, accepted

    def _log_kept(self, centres: Array, tilt: float, block: slice = slice(None)) -> Array:
        scales = self._scales[block]
        if self._norm == "inf":
            return bell.log_mass((-1 - centres) / scales, (1 - centres) / scales, 2 / scales)
        sides = (bell.log_damped(sign * centres / scales, tilt * scales) for sign in (1, -1))
        return np.logaddexp(*sides)

    def _draw(self, centres: Array, scales: Array, rng: np.random.Generator) -> Array:
        if self._norm == "inf":
            standard = bell.draw_between((-1 - centres) / scales, (1 - centres) / scales, rng)
            cut: Array = (centres + scales * standard).clip(-1, 1)
            return cut
        centre, rate = centres / scales, self._tilt * scales
        right, left = bell.log_damped(centre, rate), bell.log_damped(-centre, rate)
        sign = np.where(coin(right - np.logaddexp(right, left), rng), 1.0, -1.0)
        damped: Array = sign * scales * bell.draw_excess(rate - sign * centre, rng)
        return damped
