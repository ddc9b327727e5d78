"""The checker's own normal distributions, and mixtures of them."""

from itertools import product

import numpy as np
from numpy.random import Generator
from scipy.special import erf, erfinv, ndtr, ndtri

from frontends.ir import Array
from verifier.checker.laws import Closeness, Law, Separable, collected
from verifier.checker.outcomes import Poll
from verifier.checker.rounding import TINY, above, gamma

_TAIL_ERROR = 1e-11
"""The relative error allowed for `ndtr` and its argument. At 40 standard deviations, each is about 1e-13."""


def _support(mean: Array, varies: Array) -> tuple[Array, Array]:
    return np.where(varies, -np.inf, mean), np.where(varies, np.inf, mean)


class Normal(Separable):
    """Two nearby inputs x, x' from a Gaussian with diagonal covariance. Their midpoint is independent of x' - x."""

    def __init__(self, mean: Array, std: Array, closeness: Closeness, words: str) -> None:
        super().__init__(*_support(mean, std > 0), closeness, words)
        self.mean, self.std = mean, std
        self._spread = std / np.sqrt(2) if closeness.delta else std

    def masses(self, lower: Array, upper: Array) -> Array:
        first, last, _ = self._tails(lower, upper)
        return above(above(last - first + _TAIL_ERROR * last).prod(axis=1), lower.shape[1])

    def least_masses(self, lower: Array, upper: Array) -> Array:
        first, last, _ = self._tails(lower, upper)
        sides = (last - first - _TAIL_ERROR * last).clip(min=0)
        return np.asarray(np.fmax(sides.prod(axis=1) * (1 - gamma(2 * lower.shape[1])) - TINY, 0.0))

    def _tails(self, lower: Array, upper: Array) -> tuple[Array, Array, Array]:
        """Returns a pair midpoint's cdf at each interval's ends, and a sign: -1 if the interval was mirrored first."""
        sign = np.where(lower > self.mean, -1.0, 1.0)  # in the upper tail the cdf would round to 1
        ends = [ndtr(sign * (end - self.mean) / self._spread) for end in (lower, upper)]
        first, last = np.sort(ends, axis=0)
        return np.where(self.std > 0, first, 0.0), np.where(self.std > 0, last, 1.0), sign

    def _in_cube(self, count: int, rng: Generator) -> Array:
        most = np.where(self.moving, erf(self.reach / (2 * self.std)), 0)
        steps: Array = 2 * self.std * erfinv(rng.uniform(-1, 1, (count, len(most))) * most)
        return steps

    def _step_density(self, steps: Array) -> Array:
        density: Array = np.exp(-np.square(steps / (2 * self.std))[:, self.moving].sum(axis=1))
        return density

    def _midpoints(self, lower: Array, upper: Array, steps: Array, rng: Generator) -> tuple[Array, Array]:
        first, last, sign = self._tails(lower, upper)
        deviations = ndtri(first + (last - first) * rng.random(lower.shape)).clip(-40, 40)
        return (self.mean + sign * self._spread * deviations).clip(lower, upper), (last - first).prod(axis=1)


class Mixture(Law):
    """Pairs of nearby inputs from a Gaussian mixture with full covariance matrices."""

    def __init__(self, weights: Array, means: Array, covs: Array, closeness: Closeness, words: str) -> None:
        weights, means, covs = (part[weights > 0] for part in (weights, means, covs))
        self._varies = np.diagonal(covs[0]) > 0
        super().__init__(*_support(means[0], self._varies), closeness, words)
        self.weights, self._means = weights / weights.sum(), means[:, self._varies]
        self.moments = list(zip(means, covs, strict=True))
        self._covs = covs[:, self._varies][:, :, self._varies]
        self._roots = np.linalg.cholesky(self._covs)

    def draw(self, roots: Array, count: int, rng: Generator, poll: Poll) -> tuple[Array, Array]:
        def single() -> Array:
            counts = enumerate(rng.multinomial(count, self.weights))
            return self._whole(rng.permutation(np.concatenate([self._from(*each, rng) for each in counts])))

        def by_waiting() -> Array:
            pairs = np.stack([single(), single()], axis=1)
            steps = pairs[:, 1] - pairs[:, 0]
            return pairs.compress(self._fits_ball(steps) & ~steps[:, ~self.moving].any(axis=1), axis=0)

        if not self.closeness.delta:
            return (x := single()), x
        pairs = collected(count, poll, lambda: self._by_steps(count, rng, poll), by_waiting)
        return pairs[:, 0], pairs[:, 1]

    def admits(self, x: Array, x_prime: Array) -> bool:
        return self._holds(x) and self._holds(x_prime)

    def _by_steps(self, count: int, rng: Generator, poll: Poll) -> Array:
        """Draws close pairs: picks two components, draws x' - x by rejection from the ball, then x given x' - x."""
        both = list(product(range(len(self.weights)), repeat=2))
        spreads = np.array([np.linalg.slogdet(self._covs[a] + self._covs[b])[1] for a, b in both])
        peaks = np.log(np.outer(self.weights, self.weights)).ravel() - spreads / 2
        chances, found = np.exp(peaks - peaks.max()), []
        for (a, b), some in zip(both, rng.multinomial(count, chances / chances.sum()), strict=True):
            poll()
            steps, total = self._in_ball(some, rng)[:, self._varies], self._covs[a] + self._covs[b]
            off = steps - (self._means[b] - self._means[a])
            steps = steps[rng.random(some) < np.exp(-(off * np.linalg.solve(total, off.T).T).sum(axis=1) / 2)]
            # Shifting an unconditioned pair by its regression on the step conditions it on the wanted step.
            x, free = self._from(a, len(steps), rng), self._from(b, len(steps), rng)
            x += (free - x - steps) @ np.linalg.solve(total, self._covs[a])
            found.append(np.stack([self._whole(x), self._whole(x + steps)], axis=1))
        return rng.permutation(np.concatenate(found))

    def _from(self, component: int, count: int, rng: Generator) -> Array:
        noise = rng.standard_normal((count, self._means.shape[1]))
        points: Array = self._means[component] + noise @ self._roots[component].T
        return points

    def _whole(self, varying: Array) -> Array:
        points = self.lower.repeat(len(varying), 0)
        points[:, self._varies] = varying
        return points
