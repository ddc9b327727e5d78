"""Pairs of nearby inputs x, x' from Normal(mean, S). Their midpoint is Normal(mean, S / 2), independent of x' - x."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from verifier.engine.crown.noise import NormalNoise
from verifier.probability.distributions.boxed import BoxedLaw, product, within
from verifier.probability.distributions.gaussian_boxes import gaussian_boxes, is_cut
from verifier.probability.distributions.gaussian_steps import centred_steps, diagonal
from verifier.probability.distributions.latent import Latent, NormalLatent
from verifier.probability.distributions.law import Cells, Closeness, Components, Pairs
from verifier.probability.distributions.normal_tails import NormalTails


def restricted(cov: Array, axes: Array) -> Array:
    """Returns the covariance of some of the axes, as a vector of variances if they are independent."""
    if cov.ndim == 1:
        return cov[axes]
    block: Array = cov[np.ix_(axes, axes)]
    return np.diag(block) if np.count_nonzero(block) == len(block) else block


def unit_step_law(mean: Array, cov: Array, reach: Array) -> tuple[Array, Array, float]:
    """Returns the mean and covariance of (x' - x) / reach, given that the Gaussian x' - x is 0 wherever `reach` is 0.

    Also returns the log density of that condition, up to a constant. Axes on which `reach` is 0 are dropped.
    """
    free = reach > 0
    white: Array
    if cov.ndim == 1:
        pivots, white = np.sqrt(cov[~free]), mean[~free] / np.sqrt(cov[~free])
        centre, spread = mean[free], cov[free] / reach[free] ** 2
    else:
        # With the held axes first, the rest of the Cholesky factor belongs to the conditional law.
        order, held = np.argsort(free, kind="stable"), int((~free).sum())
        factor: Array = np.linalg.cholesky(cov[np.ix_(order, order)])
        pivots = np.diag(factor)[:held]
        white = np.linalg.solve(factor[:held, :held] / pivots[:, None], mean[~free] / pivots)
        rest = factor[held:, held:] / reach[free, None]
        centre, spread = mean[free] - factor[held:, :held] @ white, rest @ rest.T
    spread = restricted(spread, np.arange(len(spread)))
    return centre / reach[free], spread, float(-np.log(pivots).sum() - white @ white / 2)


def normal_noise(moments: Sequence[tuple[Array, Array]], part: Array, *, alone: bool = False) -> NormalNoise:
    """Returns the normal distributions with the indices `part`. Each is a mean, with a covariance or variances.

    `alone` says that an input has exactly that distribution, and is not conditioned on being close to another.
    """
    means, covs = zip(*(moments[i] for i in part), strict=True)
    centre, variances = np.array(means), np.array([diagonal(cov) for cov in covs])
    is_correlated = any(cov.ndim == 2 for cov in covs)
    matrices = np.array([np.diag(c) if c.ndim == 1 else c for c in covs]) if is_correlated else None
    support = Interval(np.where(variances > 0, -np.inf, centre), np.where(variances > 0, np.inf, centre))
    return NormalNoise(
        support,
        centre,
        np.zeros(centre.shape),
        variances,
        matrices,
        is_independent=alone and not is_correlated,
    )


class GaussianLaw(BoxedLaw):
    """The base for pairs from a normal or a mixture of normals. The support is unbounded, except in constant inputs."""

    def __init__(self, closeness: Closeness, mean: Array, std: Array) -> None:
        support = Interval(np.where(std > 0, -np.inf, mean), np.where(std > 0, np.inf, mean))
        super().__init__(closeness, support, np.abs(mean) + 4 * std)
        self.require_spread(std)

    def varying(self, cells: Cells) -> tuple[Interval, Array]:
        """Returns the cells' boxes without the constant inputs, and whether each has positive probability."""
        box, possible = self.clipped(cells)
        return box[:, self.divisible], possible

    def enclosed(self, masses: Array, box: Interval, possible: Array, slack: float) -> Interval:
        return product(within(masses, slack * is_cut(box).sum(axis=1))[:, None], possible)

    def completed(self, middle: Array) -> Array:
        """Inserts the constant inputs into midpoints that have only the varying ones."""
        if self.divisible.all():
            return middle
        whole = np.tile(self.support.lower, (len(middle), 1))
        whole[:, self.divisible] = middle
        return whole


class NormalLaw(GaussianLaw):
    def __init__(self, closeness: Closeness, mean: Array, cov: Array) -> None:
        super().__init__(closeness, mean, np.sqrt(diagonal(cov)))
        self._moments = mean, cov
        mean, cov = mean[self.divisible], restricted(cov, self.divisible)
        zero = np.zeros(len(mean))
        self._middles = gaussian_boxes(mean, cov / 2, zero)
        self._step_cov = unit_step_law(zero, 2 * cov, self.reach[self.divisible])[1]
        self._steps, rate = centred_steps(self._step_cov, self.norm)
        self.certain = cov.ndim == 1
        self.draw_cost = (3 if self.certain else 10) / rate

    def mass(self, cells: Cells) -> Interval:
        box, possible = self.varying(cells)
        return self.enclosed(np.exp(self._middles.log_mass(box)), box, possible, self._middles.slack)

    def draw(self, cells: Cells, rng: np.random.Generator) -> Pairs:
        box, possible = self.varying(cells)
        middle, accepted = self._middles.draw(box, 0.0, rng)
        step = self.scaled(self._steps(len(cells), rng))
        return self.pairs_about(self.completed(middle), step, possible & accepted)

    def draw_anywhere(self, count: int, rng: np.random.Generator) -> Pairs:
        middle = self._middles.draw_anywhere(count, rng)
        return self.pairs_about(self.completed(middle), self.scaled(self._steps(count, rng)))

    def components(self) -> Components:
        """x is the midpoint less half of x' - x. That step is normal within a ball, and so no less concentrated."""
        return Components.of([2.0], partial(normal_noise, [self._moments]))

    def tails(self) -> NormalTails:
        return NormalTails(self, *self._moments)

    def latent(self) -> Latent:
        mean, cov = self._moments
        return NormalLatent(self, mean, restricted(cov, self.divisible), self._step_cov)
