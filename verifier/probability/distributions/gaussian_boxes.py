"""Bounds the probability of boxes under a normal distribution, and draws points in them by rejection sampling.

Each draw may shift the mean by an offset. The bounds hold for every offset up to `sway` on each axis.
Covariances are matrices, or vectors of variances where the coordinates are independent.
"""

from typing import Protocol

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from verifier.probability.distributions import bell
from verifier.probability.distributions.parameters import blocks
from verifier.probability.distributions.rejection import coin

_MOST_AXES = 32


class GaussianBoxes(Protocol):
    slack: float
    """The relative error of a computed probability, for each axis on which the box has a finite end."""

    def log_mass(self, box: Interval) -> Array:
        """Returns the log of an upper bound on each box's probability."""

    def draw(self, box: Interval, offset: Array | float, rng: np.random.Generator) -> tuple[Array, Array]:
        """Proposes a point in each box, with the mean moved by `offset`, and says whether each is accepted."""

    def draw_anywhere(self, count: int, rng: np.random.Generator) -> Array:
        """Draws points from the unrestricted normal distribution, with no offset."""


def gaussian_boxes(mean: Array, cov: Array, sway: Array) -> GaussianBoxes:
    return (IndependentBoxes if cov.ndim == 1 else CorrelatedBoxes)(mean, cov, sway)


def is_cut(box: Interval) -> Array:
    return (box.lower > -np.inf) | (box.upper < np.inf)


def _standardised(box: Interval, mean: Array, std: Array) -> tuple[Array, Array, Array]:
    with np.errstate(over="ignore", invalid="ignore"):
        width = np.where(box.lower < box.upper, (box.upper - box.lower) / std, 0.0)
        return (box.lower - mean) / std, (box.upper - mean) / std, width


class IndependentBoxes:
    """Box probabilities and draws for independent normal inputs. Both are exact if the mean is fixed (`sway` = 0)."""

    slack = bell.MASS_ERROR

    def __init__(self, mean: Array, variance: Array, sway: Array) -> None:
        self._mean, self._std = mean, np.sqrt(variance)
        self._slide = sway / self._std

    def log_mass(self, box: Interval) -> Array:
        return self._over_cut_axes(box, self._mean, self._slide)

    def draw(self, box: Interval, offset: Array | float, rng: np.random.Generator) -> tuple[Array, Array]:
        mean = self._mean + offset
        lower, upper, width = _standardised(box, mean, self._std)
        points = (mean + self._std * bell.draw_between(lower, upper, rng)).clip(box.lower, box.upper)
        accepted = np.asarray((width > 0).all(axis=1))
        if self._slide.any():
            with np.errstate(invalid="ignore"):
                accepted &= coin(self._over_cut_axes(box, mean, 0 * self._slide) - self.log_mass(box), rng)
        return points, accepted

    def draw_anywhere(self, count: int, rng: np.random.Generator) -> Array:
        return self._mean + self._std * rng.standard_normal((count, len(self._std)))

    def _over_cut_axes(self, box: Interval, mean: Array, slide: Array) -> Array:
        rows, axes = at = np.nonzero(is_cut(box))
        sides = _standardised(box[at], np.broadcast_to(mean, box.lower.shape)[at], self._std[axes])
        logs = bell.largest_log_mass(*sides, slide[axes]) if slide.any() else bell.log_mass(*sides)
        return np.bincount(rows, logs, len(box)).astype(np.float64)


class CorrelatedBoxes:
    """Bounds the probability of a box under a correlated normal, and draws points in the box one axis at a time.

    Axes whose interval is least probable go first. The bound multiplies, over the axes, the largest probability of the
    axis's interval given any values of the earlier axes in the box. It becomes tight as the box shrinks.
    """

    def __init__(self, mean: Array, cov: Array, sway: Array) -> None:
        self._mean, self._std = mean, np.sqrt(np.diag(cov))
        self._correlation = cov / np.outer(self._std, self._std)
        self._factor = np.linalg.cholesky(self._correlation)
        self._slide = sway / self._std
        # An estimate, not a bound: the factors lose digits in step with the smallest conditional variance.
        self.slack = bell.MASS_ERROR + min(1e-13 / float(np.diag(self._factor).min()) ** 2, 1e-3)

    def log_mass(self, box: Interval) -> Array:
        logs = np.empty(len(box))
        for block in self._blocks(box):
            logs[block] = self._plan(box[block])[-1]
        return logs

    def draw(self, box: Interval, offset: Array | float, rng: np.random.Generator) -> tuple[Array, Array]:
        points, accepted = np.empty(box.lower.shape), np.empty(len(box), bool)
        means = np.broadcast_to(self._mean + offset, points.shape)
        for block in self._blocks(box):
            points[block], accepted[block] = self._draw_block(box[block], means[block], rng)
        return points, accepted

    def draw_anywhere(self, count: int, rng: np.random.Generator) -> Array:
        points: Array = self._mean + self._std * self._standard(count, rng)
        return points

    def _standard(self, count: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((count, len(self._std))) @ self._factor.T

    def _blocks(self, box: Interval) -> list[slice]:
        return list(blocks(len(box), max(len(self._std), min(len(self._std), _MOST_AXES) ** 2)))

    def _plan(self, box: Interval) -> tuple[Array, Array, Array]:
        """Returns for each box the order in which to draw axes, their whitening matrix, and a log probability bound."""
        sides, cut = _standardised(box, self._mean, self._std), is_cut(box)
        # Uncut axes come last and contribute 1, so a row's envelope does not depend on the other rows.
        rank = np.ones(cut.shape)
        rank[cut] = bell.log_mass(*(side[cut] for side in sides))
        depth = int(np.clip(cut.sum(axis=1).max(), 1, _MOST_AXES))
        order = np.argsort(rank, axis=1, kind="stable")[:, :depth]
        lower, upper, width = (np.take_along_axis(side, order, axis=1) for side in sides)
        factor = np.linalg.cholesky(self._correlation[order[:, :, None], order[:, None, :]])
        whiten = np.tril(np.linalg.inv(factor))
        own, earlier = np.einsum("rii->ri", whiten), np.tril(whiten, -1)
        bounded = np.isfinite(width) & (width > 0)
        centre = (np.where(bounded, lower, 0.0) + np.where(bounded, upper, 0.0)) / 2
        shift = np.einsum("rij,rj->ri", earlier, centre)
        slide = np.einsum("rij,rj->ri", np.abs(earlier), np.where(bounded, width / 2, 0.0))
        slide += np.einsum("rij,rj->ri", np.abs(whiten), self._slide[order])
        slide[((earlier != 0) & ~bounded[:, None, :]).any(axis=2)] = np.inf
        logs = bell.largest_log_mass(own * lower + shift, own * upper + shift, own * width, slide)
        return order, whiten, logs.sum(axis=1)

    def _draw_block(self, box: Interval, mean: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        order, whiten, log_envelope = self._plan(box)
        sides = _standardised(box, mean, self._std)
        lower, upper, width = (np.take_along_axis(side, order, axis=1) for side in sides)
        chosen, log_weight = np.zeros(order.shape), np.zeros(len(box))
        for i in range(order.shape[1]):
            own, shift = whiten[:, i, i], np.einsum("rj,rj->r", whiten[:, i, :i], chosen[:, :i])
            start, end = own * lower[:, i] + shift, own * upper[:, i] + shift
            chosen[:, i] = (bell.draw_between(start, end, rng) - shift) / own
            log_weight += bell.log_mass(start, end, own * width[:, i])
        # Draw the other axes given these: shift an unconditioned draw by its regression on the chosen values.
        free = self._standard(len(box), rng)
        miss = np.einsum("rij,rj->ri", whiten, chosen - np.take_along_axis(free, order, axis=1))
        pull, confined = np.zeros(free.shape), np.zeros(free.shape, bool)
        np.put_along_axis(pull, order, np.einsum("rij,ri->rj", whiten, miss), axis=1)
        np.put_along_axis(confined, order, True, axis=1)
        free += pull @ self._correlation
        np.put_along_axis(free, order, chosen, axis=1)
        points = mean + self._std * free
        with np.errstate(invalid="ignore"):
            accepted = coin(log_weight - log_envelope, rng) & (confined | box.contains(points)).all(axis=1)
        return points.clip(box.lower, box.upper), accepted
