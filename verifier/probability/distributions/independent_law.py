"""Samples pairs (x, x') within distance delta, when each coordinate has an independent scipy.stats distribution."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from domains.interval import Interval
from domains.norms import length
from domains.rounding import Array
from verifier.probability.distributions import ties
from verifier.probability.distributions.axis_pairs import AxisPairs, distance_profile
from verifier.probability.distributions.ball import TOO_RARE, balanced_tilts, cost
from verifier.probability.distributions.boxed import BoxedLaw, product
from verifier.probability.distributions.law import Cells, Closeness, Pairs
from verifier.probability.distributions.marginals import Atoms, Density, Marginal, support_of
from verifier.probability.distributions.rejection import Rejection, acceptance, coin

_MOST_DIVISIBLE = 32
_LEAST_ACCEPTANCE = 0.1


class IndependentLaw(BoxedLaw):
    """The distribution of pairs (x, x') within distance delta, whose coordinates are drawn independently by rejection.

    Branch and bound splits boxes of x', not of midpoints, since each coordinate's sampler draws x' first and can keep
    it in an interval. Only a few continuous coordinates may be split, because a rejection in one of them rejects the
    whole pair, so their acceptance rates multiply. Any other coordinate is redrawn by itself until it is accepted.
    """

    anchor = 1.0

    def __init__(self, closeness: Closeness, marginals: Sequence[Marginal]) -> None:
        gaps = np.array([m.gap if isinstance(m, Atoms) else 0.0 for m in marginals])
        sketches = {m: m.sketch()[0] for m in set(marginals)}
        sizes = np.where(gaps > 0, 0.0, [np.median(np.abs(sketches[m])) for m in marginals])
        reaches, tied = (closeness.delta * closeness.units).tolist(), cache(_stretch)
        stretches = np.array([tied(*axis) for axis in zip(marginals, reaches, strict=True)])
        still = gaps / closeness.units > closeness.delta * stretches
        super().__init__(closeness, support_of(marginals), sizes, still=still)
        self._marginals, self._discrete = marginals, gaps > 0
        self.reach = self.reach * stretches
        if (self.moving & self._discrete).any():
            self.stretch = float(stretches[self.moving].max()) + ties.LEAST_SLACK
        alike: dict[tuple[Marginal, float], list[int]] = defaultdict(list)
        for axis, marginal in enumerate(marginals):
            alike[marginal, float(self.reach[axis])].append(axis)
        self._tilt = 0.0 if self.norm == "inf" else self._balanced_tilt(alike)
        tables = [(AxisPairs(*key, self.norm, self._tilt), np.array(axes)) for key, axes in alike.items()]
        self._share_out(tables)
        self.normalised = self.certain = not self._open
        width = 2 * closeness.size
        self._whole_pairs = None if self._open else Rejection(self._accepted_rows, width, TOO_RARE)
        if self._whole_pairs is None:
            acceptance(self._accepted_rows, width, TOO_RARE)
        slow = sum(isinstance(m, Density) and m.law.slow for m in marginals) / closeness.size
        self.draw_cost = (50 + 1000 * slow) / (self._whole_pairs.rate if self._whole_pairs else 1.0)

    def mass(self, cells: Cells) -> Interval:
        box, possible = self.clipped(cells)
        lower, upper = np.ones((2, len(cells), len(self._open)))
        for column, (axis, table) in enumerate(self._open.items()):
            share = table.mass(box[:, axis])
            lower[:, column], upper[:, column] = share.lower, share.upper
        return product(Interval(lower, upper), possible)

    def draw(self, cells: Cells, rng: np.random.Generator) -> Pairs:
        box, possible = self.clipped(cells)
        pairs = self._attempt(len(cells), box, rng) if self._open else self.draw_anywhere(len(cells), rng)
        return Pairs(pairs.x, pairs.x_prime, pairs.accepted & possible)

    def draw_anywhere(self, count: int, rng: np.random.Generator) -> Pairs:
        if self._whole_pairs is None:
            return self._attempt(count, None, rng)
        x, x_prime = np.hsplit(self._whole_pairs.draw(count, rng), 2)
        return Pairs(x.copy(), x_prime.copy(), np.ones(count, bool))

    def admits(self, x: Array, x_prime: Array) -> Array:
        admitted = super().admits(x, x_prime)
        for axis, marginal in enumerate(self._marginals):
            admitted &= marginal.holds(x[:, axis]) & marginal.holds(x_prime[:, axis])
        jumping = self.moving & self._discrete
        if self.stretch > 1:  # the caller stretches delta for all inputs alike, so check each one's own reach
            steps = (x_prime - x)[:, self.moving] / self.reach[self.moving]
            admitted &= length(steps, self.norm) <= 1 - ties.LEAST_SLACK / 4
        if self.norm != "inf" and (self.moving & ~self._discrete).any():
            # Discrete steps that use up all of delta leave the continuous inputs no room, and so no mass.
            admitted &= cost((x_prime - x)[:, jumping] / self.reach[jumping], self.norm) < 1 - 1e-9
        return admitted

    def _balanced_tilt(self, alike: dict[tuple[Marginal, float], list[int]]) -> float:
        count, power = int(self.moving.sum()), int(self.norm)
        distances = np.geomspace(0.02 / count, 1, 128)
        profiles = np.array([distance_profile(*key, distances) for key in alike if key[1]])
        repeats = np.array([len(axes) for key, axes in alike.items() if key[1]])
        costs = np.append(0.0, np.sqrt(distances[1:] * distances[:-1])) ** power

        def mean_cost(_: Array, tilts: Array) -> Array:
            weights = profiles * np.exp(-tilts[0] * costs)
            return np.array([repeats @ (weights @ costs / weights.sum(axis=1))])

        return float(balanced_tilts(mean_cost, 1, 2 * count / power)[0])

    def _share_out(self, tables: list[tuple[AxisPairs, Array]]) -> None:
        """Chooses the inputs on which the search may split boxes, preferring those whose samplers reject least."""
        self._open: dict[int, AxisPairs] = {}
        self._closed: list[tuple[Rejection, Array]] = []
        if (~self._discrete).sum() <= _MOST_DIVISIBLE:
            rng, joint = np.random.default_rng(0), 1.0
            rated = [(table.draw_anywhere(512, rng)[2].mean(), table, axes) for table, axes in tables]
            for rate, table, axes in sorted(rated, key=lambda entry: -entry[0]):
                for axis in axes[~self._discrete[axes]].tolist():
                    joint *= rate
                    if joint >= _LEAST_ACCEPTANCE:
                        self._open[axis] = table
        self.divisible = np.isin(np.arange(self.closeness.size), list(self._open))
        for table, axes in tables:
            if not self.divisible[axes].all():
                values = Rejection(partial(_accepted_values, table), 2, TOO_RARE)
                self._closed.append((values, axes[~self.divisible[axes]]))

    def _attempt(self, count: int, box: Interval | None, rng: np.random.Generator) -> Pairs:
        x, x_prime = np.empty((2, count, self.closeness.size))
        accepted = np.ones(count, bool)
        for axis, table in self._open.items():
            drawn = table.draw_anywhere(count, rng) if box is None else table.draw(box[:, axis], rng)
            x_prime[:, axis], x[:, axis] = drawn[:2]
            accepted &= drawn[2]
        for values, axes in self._closed:
            x_prime[:, axes], x[:, axes] = values.draw(count * len(axes), rng).T.reshape(2, count, len(axes))
        if self.norm != "inf":
            spare = 1 - cost((x_prime - x)[:, self.moving] / self.reach[self.moving], self.norm)
            accepted &= (spare >= 0) & coin(-self._tilt * spare, rng)
        return Pairs(x, x_prime, accepted)

    def _accepted_rows(self, count: int, rng: np.random.Generator) -> Array:
        pairs = self._attempt(count, None, rng)
        return np.hstack([pairs.x[pairs.accepted], pairs.x_prime[pairs.accepted]])


def _stretch(marginal: Marginal, reach: float) -> float:
    return ties.stretch(marginal.bins.lower, reach) if isinstance(marginal, Atoms) else 1.0


def _accepted_values(table: AxisPairs, count: int, rng: np.random.Generator) -> Array:
    first, second, accepted = table.draw_anywhere(count, rng)
    return np.stack([first[accepted], second[accepted]], axis=1)
