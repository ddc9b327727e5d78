"""Inputs from a user's sampling function, of which neither the density nor the support is known."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from domains.interval import Interval
from domains.norms import length
from domains.rounding import Array
from frontends.errors import InputError
from verifier.forks import Lock
from verifier.probability.distributions import ties
from verifier.probability.distributions.boxed import BoxedLaw
from verifier.probability.distributions.law import Cells, Closeness, Distribution, PairLaw, Pairs
from verifier.probability.distributions.parameters import (
    Bounds,
    as_units,
    limits,
    numbers,
    recorded_bounds,
    require_width,
    widened_box,
    worded_bounds,
)
from verifier.probability.distributions.points import Opaque
from verifier.probability.distributions.rejection import Rejection, acceptance

_PILOT_ROWS = 4096
_SCREENED_AXES = 3
_OUT_OF_BOUNDS = "the sampler's rows rarely lie within its bounds ({found}); widen the bounds"
_TOO_RARE = (
    "close pairs are too rare among the sampler's draws ({found}); raise delta, or describe the inputs with "
    "Uniform, Normal, Mixture, Independent or Data"
)
_NEVER_DIFFER = (
    "close pairs of the sampler's draws that differ are too rare ({found}); raise delta above the gaps "
    "between its values, or use Data"
)


@dataclass(frozen=True, eq=False, init=False)
class Sampler(Distribution):
    """Inputs from `draw(count, rng)`, which returns `count` independent rows. `rng` is a NumPy generator.

    With `bounds` = (low, high), rows outside them are discarded. Calls never overlap.
    """

    draw: Callable[[int, np.random.Generator], ArrayLike]
    _limits: Interval = field(repr=False)
    _lock: Lock = field(repr=False)

    def __init__(
        self, draw: Callable[[int, np.random.Generator], ArrayLike], *, bounds: Bounds | None = None
    ) -> None:
        if not callable(draw):
            raise InputError(
                "the sampler cannot be called; give a function draw(count, rng) that returns rows"
            )
        vars(self).update(draw=draw, _limits=limits(bounds), _lock=Lock())

    def _rows(self, count: int, size: int, rng: np.random.Generator) -> Array:
        """Draws `count` rows from the user's function, validates them, and returns those within the bounds."""
        with self._lock:
            try:
                drawn = self.draw(count, rng)
            except Exception as error:
                cause = " ".join(f"{type(error).__name__}: {error}".split())
                raise InputError(f"the sampler raised {cause}; make draw(count, rng) return rows") from error
            rows = numbers(drawn, "what the sampler returned")  # copies, in case it reuses a buffer
        if rows.shape[:1] != (count,):
            raise InputError(
                f"the sampler returned shape {rows.shape} for {count} rows; return one row a draw"
            )
        rows = rows.reshape(count, -1)
        require_width(rows.shape[1], size, "each row of the sampler")
        inside = widened_box(self._limits, size, "each of the bounds").contains(rows)
        return rows if inside.all() else rows[inside.all(axis=1)]

    def _pilot(self, size: int) -> Array:
        """Draws a pilot sample with fixed seeds, and refuses a sampler that returns the same rows on every call."""
        source = Rejection(lambda count, rng: self._rows(count, size, rng), size, _OUT_OF_BOUNDS)
        first, second = (source.draw(_PILOT_ROWS // 2, np.random.default_rng(seed)) for seed in (1, 2))
        if np.array_equal(first, second):
            raise InputError(
                "the sampler returns the same rows on every call; draw them from the rng it is given"
            )
        return np.vstack([first, second])

    def _pair_law(self, closeness: Closeness) -> PairLaw:
        return _SamplerLaw(closeness, self)

    def _point_law(self, size: int) -> PairLaw:
        self._pilot(size)
        # The sampler may sort a batch, and only part of one may be used, so shuffle it.
        source = Rejection(
            lambda count, rng: rng.permutation(self._rows(count, size, rng)), size, _OUT_OF_BOUNDS
        )
        return Opaque(widened_box(self._limits, size, "each of the bounds"), source.draw)

    def _spread(self, kind: Literal["range", "std"], size: int) -> Array:
        if kind == "std":
            rows = self._pilot(size)
            return as_units((rows - rows[0]).std(axis=0), kind)  # exactly 0 for a constant
        box = widened_box(self._limits, size, "each of the bounds")
        return as_units(box.upper - box.lower, kind)

    def _record(self) -> dict[str, Any]:
        name = getattr(self.draw, "__name__", type(self.draw).__name__)
        return {
            "kind": "sampler",
            "description": f"drawn by the sampler {name}{worded_bounds(self._limits)}",
            "sampler": name,
            "bounds": recorded_bounds(self._limits),
        }


class _SamplerLaw(BoxedLaw):
    """Pairs of nearby inputs from a user's sampler: it draws x and x' independently, and keeps them if within delta."""

    def __init__(self, closeness: Closeness, sampler: Sampler) -> None:
        size = closeness.size
        typical = np.median(np.abs(sampler._pilot(size)), axis=0)
        super().__init__(closeness, widened_box(sampler._limits, size, "each of the bounds"), typical)
        self._sampler, self.divisible = sampler, np.zeros(size, bool)
        self.stretch = 1 + 2 * ties.MOST_SLACK
        self.reach = self.reach * self.stretch
        self._pairs = Rejection(self._close, 2 * size, _TOO_RARE)
        acceptance(self._close_and_different, 2 * size, _NEVER_DIFFER)
        self.draw_cost = 5 / self._pairs.rate

    def mass(self, cells: Cells) -> Interval:
        return Interval.point(np.ones(len(cells)))

    def draw(self, cells: Cells, rng: np.random.Generator) -> Pairs:
        return self.draw_anywhere(len(cells), rng)

    def draw_anywhere(self, count: int, rng: np.random.Generator) -> Pairs:
        x, x_prime = np.hsplit(self._pairs.draw(count, rng), 2)
        return Pairs(x.copy(), x_prime.copy(), np.ones(count, bool))

    def admits(self, x: Array, x_prime: Array) -> Array:
        """Returns False for every pair: the sampler's support is unknown, so no pair is certainly possible."""
        return np.zeros(len(x), bool)

    def _close(self, count: int, rng: np.random.Generator) -> Array:
        size, closeness = self.closeness.size, self.closeness
        longest = closeness.delta * (1 + ties.MOST_SLACK)
        rows = self._sampler._rows(2 * count, size, rng)
        # A sampler may return its rows sorted or grouped, so neighbours are not independent until shuffled.
        couples = rng.permutation(len(rows))[: len(rows) // 2 * 2].reshape(-1, 2)
        for axis in range(min(size, _SCREENED_AXES)):  # cheaply drops most pairs, and none that is close
            column = rows[:, axis]
            apart = np.abs(column[couples[:, 1]] - column[couples[:, 0]]) / closeness.units[axis]
            couples = couples[np.flatnonzero(apart <= longest)]
        pairs = rows[couples].reshape(-1, 2 * size)
        steps = pairs[:, size:] - pairs[:, :size]
        least = (np.abs(steps) - sum(map(ties.rounding, np.hsplit(pairs, 2)))).clip(min=0)
        close = length(least / closeness.units, closeness.norm) <= closeness.delta * (1 + ties.LEAST_SLACK)
        close &= length(steps / closeness.units, closeness.norm) <= longest
        return pairs[close & ~steps[:, closeness.fixed].any(axis=1)]

    def _close_and_different(self, count: int, rng: np.random.Generator) -> Array:
        x, x_prime = np.hsplit(self._close(count, rng), 2)
        kept: Array = x[(x != x_prime).any(axis=1)]
        return kept
