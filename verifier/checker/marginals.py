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
from verifier.checker.rounding import TINY, above, gamma, length, rational

_BINS, _MOST_VALUES = 4096, 1 << 18
_ACCURATE = {
    *("bernoulli", "binom", "categorical", "geom", "poisson", "randint"),
    *("beta", "expon", "gamma", "laplace", "logistic", "lognorm", "norm", "triang", "uniform", "weibull_min"),
}
"""With shape parameters from 1 / _MILD to _MILD, these families' cdfs are within a share _ERROR, or within _FLOOR."""
_MILD, _ERROR, _FLOOR = 1e4, 1e-9, 1e-15
_LARGEST_WHOLE = 2.0**40
_WIDEST_TIE = 1 + 2.0**-16
"""Discrete values that are not integers are rounded, so a distance of up to this times delta may count as close."""


def is_known(record: Mapping[str, Any]) -> bool:
    """Whether the record fully describes its distribution: a constant, categories, or a scipy.stats family."""
    family = getattr(stats, record.get("law", ""), None)
    is_listed = "constant" in record or record.get("law") == "categorical"
    return is_listed or isinstance(family, stats.rv_continuous | stats.rv_discrete)


_MOST_LIKELY = 1 << 18


class Marginal:
    """One input's distribution, truncated to bounds. A discrete one draws integers, which stand for their `value`."""

    def __init__(self, record: Mapping[str, Any], low: float, high: float) -> None:
        if "constant" in record:
            record = {"law": "randint", "low": 0, "high": 1, "loc": record["constant"]}
        self.table: Array | None = None
        """For categories, the value that each integer stands for. Otherwise that is the integer plus `offset`."""
        if record["law"] == "categorical":
            self.table, shares = _categories(record, low, high)
            family, record = (
                stats.rv_discrete(values=(np.arange(len(shares)), shares)),
                {"law": "categorical"},
            )
            low, high = 0, len(shares) - 1
        else:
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
        self._total = float(self._window(np.array(self.low), np.array(self.high))[1])
        if not self._total > 0:
            raise ValueError(f"{record['law']} has no mass within its bounds")
        self._shift, self.is_even = abs(given.get("loc", 0.0)), record["law"] == "uniform"
        # Past the peak c of a triangle, SciPy divides a difference that cancels by 1 - c.
        self._floor = _FLOOR / ((1 - given["c"]) or 1) if record["law"] == "triang" else _FLOOR
        shapes = [abs(value) for name, value in given.items() if name not in ("loc", "scale", "low", "high")]
        is_mild = all(not each or 1 / _MILD <= each <= _MILD for each in shapes)
        wholes = np.abs([self.offset, self.low, self.high])
        self.is_lattice = self.discrete and bool(((wholes < _LARGEST_WHOLE) | np.isinf(wholes)).all())
        """Whether it is discrete, with values that float64 keeps apart."""
        self.is_accurate = record["law"] in _ACCURATE and is_mild and self._total > 1e-3
        self.is_accurate &= self.is_lattice or not self.discrete

    @property
    def gap(self) -> float:
        """The least distance between two values of a discrete input."""
        return 1.0 if self.table is None else float(np.diff(self.table).min(initial=np.inf))

    def value(self, drawn: Array) -> Array:
        return drawn + self.offset if self.table is None else self.table.take(drawn.astype(int), mode="clip")

    def place(self, values: Array) -> Array:
        """Returns what is drawn for each value. Between two discrete values, that is the lower one's integer."""
        if self.table is not None:
            return np.searchsorted(self.table, values, "right") - 1.0
        nearest = np.rint(values - self.offset)
        return nearest - (self.value(nearest) > values) if self.discrete else values

    def values(self) -> Array | None:
        if not (self.is_lattice and self.high - self.low < _MOST_VALUES):
            return None
        places = np.arange(self.low, self.high + 1)
        return self.value(places[self._law.logpmf(places) > -np.inf])

    def likely_values(self) -> Array:
        """Lists the values of a discrete input, but for tails that are too improbable for float64 to draw."""
        centre, radius = float(self.single(np.array(0.5))), 64
        while self.is_lattice and radius <= _MOST_LIKELY:
            places = np.arange(max(self.low, centre - radius), min(self.high, centre + radius) + 1)
            chances = self._law.pmf(places)
            if (
                (places[[0, -1]] == (self.low, self.high)) | (chances[[0, -1]] <= 1e-30 * chances.max())
            ).all():
                return self.value(places)
            radius *= 4
        raise UndecidedError("A discrete input has too many values to list.")

    def masses(self, lower: Array, upper: Array) -> Array:
        """Returns a lower bound, an estimate and an upper bound for the probability of each closed interval.

        The ends of a discrete input's interval must be among its values.
        """
        sides = np.column_stack([self.place(lower), self.place(upper)]).view(complex)  # which sorts quickly
        distinct, inverse = np.unique(sides, return_inverse=True)
        lower, upper = distinct.real, distinct.imag
        # SciPy rounds as it shifts and scales an end, which is as if the end had moved a few floats.
        low, high = (
            gamma(0) * (np.nan_to_num(np.abs(end), posinf=0) + self._shift) * (not self.discrete)
            for end in (lower, upper)
        )
        ways = np.array([[1], [0], [-1]])
        start, mass = self._window(lower + ways * low, upper - ways * high)
        least_error = self._floor + self.discrete * _ERROR
        error = 4 * (_ERROR * (np.abs(start[2]) + mass[2]) + least_error) / self._total
        return np.asarray((mass / self._total - ways * error).clip(0, 1)[:, inverse.ravel()])

    def draw_in(self, lower: Array, upper: Array, rng: Generator) -> Array:
        return self.value(self._within(self.place(lower), self.place(upper), rng.random(len(lower))))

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
        at = self.place(np.array(value))
        dense = (self._law.pmf if self.discrete else self._law.pdf)(at) > 0
        return bool(self.low <= at <= self.high and self.value(at) == value and dense)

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


def _categories(record: Mapping[str, Any], low: float, high: float) -> tuple[Array, Array]:
    """Returns the values within the bounds that have a share, and their probabilities."""
    values, shares = np.array([record["values"], record["shares"]], float).reshape(2, -1)
    is_kept = (shares > 0) & (low <= values) & (values <= high)
    is_sound = (np.diff(values) > 0).all() and (np.abs(values) <= 1e300).all() and is_kept.any()
    if not (is_sound and (shares >= 0).all() and abs(shares.sum() - 1) < 1e-6):
        raise ValueError("the values of a categorical input do not rise, or their shares do not add up to 1")
    return values[is_kept], shares[is_kept] / shares[is_kept].sum()


class Independent(Law):
    """Independent inputs. Each input's two values are drawn separately, and pairs over delta apart are rejected."""

    stretch = 1 + 2.0**-44  # for the rounding of delta, the units and the norm

    def __init__(
        self, marginals: list[Marginal], closeness: Closeness, words: str, *, by_values: bool
    ) -> None:
        """With `by_values`, a box is cut between two values of a discrete input that is equal within a pair."""
        self._marginals, self._offsets = marginals, np.array([each.offset for each in marginals])
        self._discrete = np.array([each.discrete for each in marginals])
        stuck = self._discrete & (
            closeness.delta * closeness.units * _WIDEST_TIE < [each.gap for each in marginals]
        )
        low, high = np.array([each.value(np.array([each.low, each.high], float)) for each in marginals]).T
        super().__init__(low, high, replace(closeness, fixed=closeness.fixed | stuck), words)
        self.continuous = self.continuous & ~self._discrete
        if any(each.table is not None and moves for each, moves in zip(marginals, self.moving, strict=True)):
            raise UndecidedError("The checker has no pairs in which a categorical input differs.")
        self._stepped = np.array([each.is_lattice for each in marginals]) & ~self.moving & by_values
        self.has_cells = by_values and not closeness.delta and all(each.is_accurate for each in marginals)
        self.even = np.array([each.is_even for each in marginals])

    def values(self, axis: int) -> Array | None:
        return self._marginals[axis].values()

    def likely_values(self, axis: int) -> Array | None:
        return self._marginals[axis].likely_values() if self._discrete[axis] else None

    def either_side(self, axis: int, levels: Array) -> tuple[Array, Array]:
        if not self._stepped[axis]:
            return levels, levels
        places = (marginal := self._marginals[axis]).place(levels)
        return marginal.value(places), marginal.value(places + 1)

    def snapped(self, points: Array) -> Array:
        return self._valued(
            np.column_stack([m.place(each) for m, each in zip(self._marginals, points.T, strict=True)])
        )

    def masses(self, lower: Array, upper: Array) -> Array:
        return above(self._masses(lower, upper)[2], 4 * lower.shape[1])

    def least_masses(self, lower: Array, upper: Array) -> Array:
        return np.asarray(
            np.fmax(self._masses(lower, upper)[0] * (1 - gamma(4 * lower.shape[1])) - TINY, 0.0)
        )

    def draw_in(self, lower: Array, upper: Array, rng: Generator, poll: Poll) -> tuple[Array, Array, Array]:
        x = np.column_stack(
            [
                m.draw_in(low, high, rng)
                for m, low, high in zip(self._marginals, lower.T, upper.T, strict=True)
            ]
        )
        return x, x, self._masses(lower, upper)[1]

    def _masses(self, lower: Array, upper: Array) -> Array:
        sides = zip(self._marginals, lower.T, upper.T, strict=True)
        return np.asarray(np.prod([marginal.masses(low, high) for marginal, low, high in sides], axis=0))

    def _valued(self, drawn: Array) -> Array:
        return np.stack([each.value(drawn[..., axis]) for axis, each in enumerate(self._marginals)], axis=-1)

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
            x = self._valued(np.column_stack([each.single(rng.random(count)) for each in self._marginals]))
            return x, x
        pairs = self._valued(collected(count, poll, some))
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
        each = zip(x_prime - x, self._discrete & self.moving, strict=True)
        return np.array([round(step) if whole else step for step, whole in each], object)

    def _leaves_room(self, steps: Array) -> bool:
        """Whether the discrete part of x' - x is shorter than delta, so that the continuous inputs can differ too."""
        closeness = self.closeness
        if closeness.norm == "inf" or not (self.moving & self.continuous).any():
            return True
        jumps = np.where(self._discrete, steps, 0) / rational(closeness.units) * mpq(self.stretch)
        return bool(size(jumps, closeness.norm) < size(np.array([mpq(closeness.delta)]), closeness.norm))
