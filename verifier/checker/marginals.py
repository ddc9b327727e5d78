"""Independent inputs with distributions from scipy.stats, whose functions the checker trusts."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from math import floor
from typing import Any

import numpy as np
from gmpy2 import mpq
from numpy.random import Generator
from scipy import stats

from frontends.ir import Array
from frontends.stopping import in_pieces
from verifier.checker.laws import Closeness, Law, collected
from verifier.checker.norms import size
from verifier.checker.outcomes import Poll, UndecidedError
from verifier.checker.rounding import length, rational

_BINS = 4096
_WIDEST_TIE = 1 + 2.0**-16
"""Discrete values that are not integers are rounded, so a distance of up to this times delta may count as close."""


def is_known(record: Mapping[str, Any]) -> bool:
    """Whether the record fully describes its distribution: it is a constant, or names a scipy.stats family."""
    family = getattr(stats, record.get("law", ""), None)
    return "constant" in record or isinstance(family, stats.rv_continuous | stats.rv_discrete)


class Marginal:
    """One input's distribution, truncated to bounds. A discrete one draws integers, to which callers add `offset`."""

    def __init__(self, record: Mapping[str, Any], low: float, high: float) -> None:
        if "constant" in record:
            record = {"law": "randint", "low": 0, "high": 1, "loc": record["constant"]}
        family = getattr(stats, record["law"])
        given = {name: float(value) for name, value in record.items() if name != "law"}
        self.discrete = isinstance(family, stats.rv_discrete)
        self.offset = given.pop("loc", 0.0) if self.discrete else 0.0
        if self.discrete:
            given = {name: int(value) if value.is_integer() else value for name, value in given.items()}
            low, high = np.ceil(low - self.offset - 1e-9), np.floor(high - self.offset + 1e-9)
        self._law = law = family(**given)
        self._cdf, self._sf, self._ppf, self._isf = map(in_pieces, (law.cdf, law.sf, law.ppf, law.isf))
        self.low, self.high = max(low, self._law.support()[0]), min(high, self._law.support()[1])
        if not self._window(np.array(self.low), np.array(self.high))[1] > 0:
            raise ValueError(f"{record['law']} has no mass within its bounds")

    def single(self, shares: Array) -> Array:
        return self._within(np.array(self.low), np.array(self.high), shares)

    def pairs(self, reach: float, count: int, rng: Generator, poll: Poll) -> Array:
        """Draws pairs of independent values conditioned to differ by at most `reach`, by rejection on quantile bins."""
        if not (self.discrete or reach):
            raise UndecidedError(
                "The checker cannot draw pairs in which a continuous scipy.stats input is fixed."
            )
        if not self.discrete and reach <= 2.0**-46 * abs(self._edges[_BINS // 2]):
            raise UndecidedError("The steps of an input are lost in rounding.")
        reach = floor(reach) if self.discrete else reach
        ceilings = self._window(self._edges[:-1] - reach, self._edges[1:] + reach)[1]

        def some() -> Array:
            bins = rng.choice(_BINS, count, p=ceilings / ceilings.sum())
            x = self.single((bins + rng.random(count)) / _BINS)
            x = x[rng.random(count) * ceilings[bins] < self._window(x - reach, x + reach)[1]]
            return np.column_stack([x, self._within(x - reach, x + reach, rng.random(len(x)))])

        return collected(count, poll, some)

    def has(self, value: float) -> bool:
        at = round(value - self.offset) if self.discrete else value
        dense = (self._law.pmf if self.discrete else self._law.pdf)(at) > 0
        return bool(self.low <= at <= self.high and at + self.offset == value and dense)

    @cached_property
    def _edges(self) -> Array:
        return np.concatenate([[self.low], self.single(np.arange(1, _BINS) / _BINS), [self.high]])

    def _window(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Returns P(X < low) and P(low <= X <= high). In the upper tail the first has 1 subtracted, for precision."""
        low, high = low.clip(min=self.low) - self.discrete, high.clip(max=self.high)
        upper_tail = self._cdf(low) > 0.5
        start, end = (np.where(upper_tail, -self._sf(at), self._cdf(at)) for at in (low, high))
        return start, end - start

    def _within(self, low: Array, high: Array, shares: Array) -> Array:
        start, mass = self._window(low, high)
        levels = start + mass * shares
        points = np.where(start < 0, self._isf(-levels), self._ppf(levels))
        inside: Array = points.clip(low.clip(min=self.low), high.clip(max=self.high))
        return inside


class Independent(Law):
    """Independent inputs. Each input's two values are drawn separately, and pairs over delta apart are rejected."""

    stretch = 1 + 2.0**-44  # for the rounding of delta, the units and the norm

    def __init__(self, marginals: list[Marginal], closeness: Closeness, words: str) -> None:
        self._marginals, self._offsets = marginals, np.array([each.offset for each in marginals])
        self._discrete = np.array([each.discrete for each in marginals])
        stuck = self._discrete & (closeness.delta * closeness.units * _WIDEST_TIE < 1)
        low, high = np.array([(each.low, each.high) for each in marginals], float).T + self._offsets
        super().__init__(low, high, replace(closeness, fixed=closeness.fixed | stuck), words)
        self.continuous = self.continuous & ~self._discrete

    def draw(self, roots: Array, count: int, rng: Generator, poll: Poll) -> tuple[Array, Array]:
        closeness, reaches = self.closeness, self.reach * np.where(self._discrete, _WIDEST_TIE, 1)

        def some() -> Array:
            each = zip(self._marginals, reaches, strict=True)
            pairs = np.stack([marginal.pairs(reach, count, rng, poll) for marginal, reach in each], axis=2)
            steps = pairs[:, 1] - pairs[:, 0]
            jumps = length(steps * self._discrete / closeness.units, closeness.norm) / closeness.delta
            if (self._offsets % 1).any() and ((jumps > self.stretch) & (jumps <= _WIDEST_TIE)).any():
                raise UndecidedError(
                    "Some discrete values are too nearly delta apart to tell if they are close."
                )
            close = jumps <= self.stretch if closeness.norm == "inf" else self._fits_ball(steps)
            return pairs.compress(close, axis=0)

        if not closeness.delta:
            x = np.column_stack([each.single(rng.random(count)) for each in self._marginals]) + self._offsets
            return x, x
        pairs = collected(count, poll, some) + self._offsets
        return pairs[:, 0], pairs[:, 1]

    def is_close(self, x: Array, x_prime: Array) -> bool:
        """Decides exactly whether |x' - x| <= delta, with a small allowance for rounding on discrete inputs only."""
        steps = self._steps(x, x_prime)
        return super().is_close(x, x + np.where(self._discrete, steps, steps * mpq(self.stretch)))

    def admits(self, x: Array, x_prime: Array) -> bool:
        ends = zip(self._marginals * 2, (*x, *x_prime), strict=True)
        possible = all(float(value) == value and marginal.has(float(value)) for marginal, value in ends)
        return possible and self._leaves_room(self._steps(x, x_prime))

    def _steps(self, x: Array, x_prime: Array) -> Array:
        """Returns x' - x. Discrete inputs differ by integers, so their entries are rounded to remove float error."""
        each = zip(x_prime - x, self._discrete, strict=True)
        return np.array([round(step) if whole else step for step, whole in each], object)

    def _leaves_room(self, steps: Array) -> bool:
        """Whether the discrete part of x' - x is shorter than delta, so that the continuous inputs can differ too."""
        closeness = self.closeness
        if closeness.norm == "inf" or not (self.moving & self.continuous).any():
            return True
        jumps = np.where(self._discrete, steps, 0) / rational(closeness.units) * mpq(self.stretch)
        return bool(size(jumps, closeness.norm) < size(np.array([mpq(closeness.delta)]), closeness.norm))
