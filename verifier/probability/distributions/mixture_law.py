"""The distribution of two nearby inputs from a Gaussian mixture, which is itself a mixture over pairs of components."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from domains.interval import Interval
from domains.norms import DUAL, Norm, length
from domains.rounding import Array, gamma, padded, up
from frontends.stopping import checkpoint
from verifier.engine.crown.noise import Noise
from verifier.probability.distributions.gaussian_boxes import gaussian_boxes
from verifier.probability.distributions.gaussian_steps import TOO_ENTANGLED, lightest_envelope, times
from verifier.probability.distributions.law import Cells, Closeness, Components, Pairs
from verifier.probability.distributions.normal_law import GaussianLaw, normal_noise, restricted, unit_step_law
from verifier.probability.distributions.rejection import acceptance


class _Couple:
    """The distribution of nearby inputs x and x' from two mixture components, Normal(a, A) and Normal(b, B).

    The step d = x' - x is Normal(b - a, A + B). With G = (B - A) (A + B)^-1 / 2, the midpoint given d is
    Normal((a + b) / 2 + G (d - (b - a)), A (A + B)^-1 B).
    """

    def __init__(self, means: Array, first: Array, second: Array, reach: Array, norm: Norm) -> None:
        if first.ndim != second.ndim:
            first, second = (np.diag(cov) if cov.ndim == 1 else cov for cov in (first, second))
        apart, both = means[1] - means[0], first + second
        if both.ndim == 1:
            self.gain, spread = (second - first) / both / 2, first / both * second
            sway = np.abs(self.gain) * reach
        else:
            scales = np.outer(*[np.sqrt(np.diag(both))] * 2)
            inverse = np.linalg.inv(both / scales) / scales
            self.gain, spread = (second - first) @ inverse / 2, first @ inverse @ second
            spread, sway = (spread + spread.T) / 2, length(self.gain * reach, DUAL[norm])
        self.middles = gaussian_boxes(means.mean(axis=0) - times(self.gain, apart), spread, sway)
        centre, cov, log_held = unit_step_law(apart, both, reach)
        self.steps = lightest_envelope(centre, cov, norm)
        self.log_mass = log_held + self.steps.log_mass


_Placer = Callable[[_Couple, Array, Array], tuple[Array, Array | bool]]


class MixtureLaw(GaussianLaw):
    """Draws pairs of nearby inputs from a Gaussian mixture. It uses rejection, as Pr(nearby) has no closed form."""

    normalised = False
    certain = False

    def __init__(
        self, closeness: Closeness, weights: Array, means: Array, stds: Array, covs: Sequence[Array]
    ) -> None:
        farthest = means[np.abs(means).argmax(axis=0), np.arange(closeness.size)]
        super().__init__(closeness, farthest, stds.max(axis=0))
        axes, self._moments = self.divisible, list(zip(means, covs, strict=True))
        means, covs = means[:, axes], [restricted(cov, axes) for cov in covs]
        couples, logs = [], []
        for a, b in combinations_with_replacement(range(len(weights)), 2):
            checkpoint()
            couples.append(_Couple(means[[a, b]], covs[a], covs[b], self.reach[axes], self.norm))
            # The couple (b, a) is (a, b) with its ends swapped.
            logs.append(couples[-1].log_mass + np.log(weights[[a, b]]).sum() + math.log(1 + (a != b)))
        log_shares = np.array(logs) - np.logaddexp.reduce(logs)
        kept = np.flatnonzero(log_shares > -750)  # the others underflow, which `SMALLEST_MASS` covers
        self._couples, self._log_shares = [couples[i] for i in kept], log_shares[kept]
        self.draw_cost = 15
        acceptance(self._accepted_inputs, closeness.size, TOO_ENTANGLED)

    def components(self) -> Components:
        """A pair lies in a set, widened by delta, unless x and x' are both outside the sets of their own components.

        For densities f and g, and any step d, the Cauchy-Schwarz inequality bounds the integral of f(x) g(x + d) over
        such pairs by the integrals of f^2 and g^2 outside the sets. f^2 is a normal density with half the covariance S.
        By Jensen's inequality, close pairs have at least exp(-E[d' S^-1 d] / 4) of the weight that they have at d = 0.
        """
        size, axes = int(self.moving.sum()), self.divisible
        mean_square = {"inf": 1 / 3, "2": 1 / (size + 2), "1": 2 / (size + 1) / (size + 2)}[self.norm]
        traces = [self.reach[axes] ** 2 @ _precisions(restricted(cov, axes)) for _, cov in self._moments]
        excess = padded(np.full(len(traces), np.max(traces) * mean_square / 4), len(axes) + 16)
        halved = [(mean, cov / 2) for mean, cov in self._moments]

        def noise(part: Array) -> Noise:
            step = np.where(self.moving, up(self.reach), 0.0)
            return replace(normal_noise(halved, part), step=step, norm=self.norm)

        return Components(np.ones(len(traces)), noise, excess)

    def mass(self, cells: Cells) -> Interval:
        box, possible = self.varying(cells)
        slack = max(couple.middles.slack for couple in self._couples)
        return self.enclosed(np.exp(self._log_masses(box)).sum(axis=0), box, possible, slack)

    def draw(self, cells: Cells, rng: np.random.Generator) -> Pairs:
        box, possible = self.varying(cells)
        logs = self._log_masses(box)
        chosen = (logs + rng.gumbel(size=logs.shape)).argmax(axis=0)
        pairs = self._draw(
            chosen, lambda couple, rows, offset: couple.middles.draw(box[rows], offset, rng), rng
        )
        return Pairs(pairs.x, pairs.x_prime, pairs.accepted & possible)

    def draw_anywhere(self, count: int, rng: np.random.Generator) -> Pairs:
        def place(couple: _Couple, rows: Array, offset: Array) -> tuple[Array, bool]:
            return couple.middles.draw_anywhere(len(rows), rng) + offset, True

        return self._draw(rng.choice(len(self._couples), count, p=np.exp(self._log_shares)), place, rng)

    def _log_masses(self, box: Interval) -> Array:
        logs = np.array([couple.middles.log_mass(box) for couple in self._couples])
        weighted: Array = logs + self._log_shares[:, None]
        return weighted

    def _draw(self, chosen: Array, place: _Placer, rng: np.random.Generator) -> Pairs:
        count = len(chosen)
        middle, step = np.zeros((count, self.divisible.sum())), np.zeros((count, self.closeness.size))
        accepted = np.zeros(count, bool)
        for index in np.unique(chosen):
            couple, rows = self._couples[index], np.flatnonzero(chosen == index)
            unit_steps, close = couple.steps.propose(len(rows), rng)
            rows = rows[close]
            step[rows] = self.scaled(unit_steps[close])
            offset = times(couple.gain, step[rows][:, self.divisible])
            middle[rows], accepted[rows] = place(couple, rows, offset)
        step *= rng.choice([-1.0, 1.0], (count, 1))
        return self.pairs_about(self.completed(middle), step, accepted)


def _precisions(cov: Array) -> Array:
    """Bounds the diagonal of the inverse of a covariance matrix, or of a vector of variances, up to one rounding."""
    if cov.ndim == 1:
        return 1 / cov
    scales = np.ldexp(1.0, -np.frexp(np.sqrt(np.diag(cov)))[1])  # powers of two, which scale exactly
    matrix = cov * np.outer(scales, scales)
    inverse = np.linalg.inv(matrix)
    size = 2 * np.linalg.norm(inverse)
    residual = 2 * np.linalg.norm(np.eye(len(cov)) - inverse @ matrix)
    residual += gamma(len(cov)) * size * np.linalg.norm(matrix)
    # With X M = I - R and |R| < 1/2, the true inverse is within 2 |X| |R| of X.
    return np.asarray(scales**2 * (np.diag(inverse) + (size * residual if residual < 0.5 else np.inf)))
