"""Rejection sampling loops. Each is exact, and raises InputError where it would otherwise run for hours."""

from collections.abc import Callable

import numpy as np

from domains.rounding import Array
from frontends.errors import InputError
from frontends.stopping import checkpoint

Attempt = Callable[[int, np.random.Generator], Array]
"""A function that makes a given number of independent proposals, and returns the rows that it accepts."""

_MOST_ROUNDS = 20_000
_BATCH_NUMBERS = 2**19
_PILOT_NUMBERS = 2**23
_PILOT_HITS = 16


def coin(log_chance: Array, rng: np.random.Generator) -> Array:
    """True with probability exp(log_chance), entry by entry."""
    return -rng.standard_exponential(log_chance.shape) <= log_chance


def retry(count: int, attempt: Callable[[Array | slice], tuple[Array, Array]]) -> Array:
    """Fills an array of `count` values by rejection sampling. Each entry may have its own distribution.

    `attempt(indices)` returns a proposal for each of those entries, and whether each is accepted.
    """
    values, accepted = attempt(slice(0, count))
    waiting = np.flatnonzero(~accepted)
    for _ in range(_MOST_ROUNDS):
        if not waiting.size:
            return values
        checkpoint()
        values[waiting], accepted = attempt(waiting)
        waiting = waiting[~accepted]
    raise InputError("close pairs are too rare to draw from this distribution; try another delta or norm")


def acceptance(attempt: Attempt, width: int, refusal: str) -> float:
    """Estimates the acceptance rate from a pilot run with a fixed seed. Raises InputError(refusal) if it is too low."""
    rng = np.random.default_rng(0)
    tried = hits = 0
    while hits < _PILOT_HITS and tried < max(_PILOT_NUMBERS // width, 4096):
        checkpoint()
        count = min(max(tried, 32), max(_BATCH_NUMBERS // width, 32))
        hits += len(attempt(count, rng))
        tried += count
    if hits < _PILOT_HITS // 4:
        raise InputError(refusal.format(found=f"{hits} in {tried:,} tries"))
    return hits / tried


class Rejection:
    """Draws independent rows by rejection sampling. If too few are accepted, raises InputError with text `refusal`."""

    def __init__(self, attempt: Attempt, width: int, refusal: str) -> None:
        self._attempt, self._width, self._refusal = attempt, width, refusal
        self.rate = acceptance(attempt, width, refusal)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        rows = np.empty((count, self._width))
        tried = hits = 0
        while hits < count:
            if tried * self.rate > 100 * (hits + 20):
                raise InputError(self._refusal.format(found=f"{hits} in {tried:,} tries"))
            checkpoint()
            rate = (hits + _PILOT_HITS) / (tried + _PILOT_HITS / self.rate)
            batch = min(int((count - hits) / rate * 1.02) + 4, max(_BATCH_NUMBERS // self._width, 32))
            found = self._attempt(batch, rng)[: count - hits]
            rows[hits : hits + len(found)] = found
            tried, hits = tried + batch, hits + len(found)
        return rows
