"""A sequential test of the violation probability p against eps, on fresh draws from the boxes not proved safe.

If those have probability q, a draw violates ("hits") with chance p / q. Let r = eps / q. For a number t (a "tilt"),

    exp(t hits) / (1 + r (exp(t) - 1)) ** draws

is a supermartingale from 1 if t < 0 and p >= eps, and if t > 0 and p <= eps. So is an average over such tilts. By
Ville's inequality it ever reaches 1 / alpha with a chance of alpha at most, so the test may look whenever it likes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from math import log

import numpy as np

from frontends.ir import Array
from verifier.checker.laws import Law
from verifier.checker.outcomes import Poll
from verifier.checker.pieces import Pieces
from verifier.checker.properties import Property
from verifier.checker.rounding import above, rational
from verifier.checker.safety import Map

_TILTS = 2.0 ** np.arange(5, -11, -1)
# The largest tilt gets half the weight, since it is the best test when no draw violates.
_WEIGHTS = np.append(0.5, np.full(len(_TILTS) - 1, 0.5 / (len(_TILTS) - 1)))
_MARGIN = 1e-6  # for rounding, in the logarithms and in the draws
_CHUNK_NUMBERS, _MOST_CHUNKS = 1 << 15, 256
_EXACT_OPERATIONS = 200_000  # the budget for deciding a chunk's doubtful pairs in rationals


class Strata:
    """Samples pairs from the unproved boxes of a certificate's partition, where all violations lie.

    If the distribution cannot bound box probabilities, it samples the whole root boxes that contain unproved ones.
    """

    def __init__(self, law: Law, open_: Pieces) -> None:
        self._law, self._cells, self._roots = law, open_, np.unique(open_.root)
        self._masses = law.masses(open_.lower, open_.upper) if law.has_cells and open_.size else None
        self.mass = law.mass_of_roots(self._roots)
        """The sampled region's probability, rounded up. It bounds the violation probability if all else is safe."""
        if self._masses is not None:
            self._cumulative = np.cumsum(self._masses)
            self.mass = float(above(self._masses.sum(), open_.size))
        if self.mass >= 1:
            self._masses, self.mass = None, 1.0

    def draw(self, size: int, rng: np.random.Generator, poll: Poll) -> tuple[Array, Array]:
        """Proposes `size` pairs and returns those accepted. Rejection corrects for overestimated box probabilities."""
        if self._masses is None:
            return self._law.draw(self._roots, size, rng, poll)
        picked = np.searchsorted(self._cumulative[:-1], rng.random(size) * self._cumulative[-1], "right")
        cells = self._cells.take(picked)
        x, x_prime, weights = self._law.draw_in(cells.lower, cells.upper, rng, poll)
        kept = rng.random(size) * self._masses[picked] < weights
        return x[kept], x_prime[kept]


@dataclass
class Tally:
    draws: int = 0
    hits: int = 0
    doubtful: int = 0
    """The count of pairs that rounding leaves in doubt. They count as violations to show p < eps, but not p > eps."""

    def shows_below(self, rate: float, alpha: float) -> bool:
        return self._rejects(-_TILTS, self.hits + self.doubtful, rate * (1 - _MARGIN), alpha)

    def shows_above(self, rate: float, alpha: float) -> bool:
        return rate * (1 + _MARGIN) < 1 and self._rejects(_TILTS, self.hits, rate * (1 + _MARGIN), alpha)

    def _rejects(self, tilts: Array, hits: int, rate: float, alpha: float) -> bool:
        growth = np.logaddexp(np.log1p(-rate), np.log(rate) + tilts)
        return bool(np.logaddexp.reduce(np.log(_WEIGHTS) + tilts * hits - self.draws * growth) >= -log(alpha))


def counted(prop: Property, rows: Array, each: Map) -> tuple[int, int]:
    """Returns how many of these inputs certainly violate, and how many may."""
    size = max(16, _CHUNK_NUMBERS // prop.graph.width)
    chunks = [rows[start : start + size] for start in range(0, len(rows), size)]
    must, may = np.hstack(list(each(lambda some: _judged(prop, some, some, size), chunks))).sum(axis=1)
    return int(must), int(may)


def _judged(prop: Property, x: Array, x_prime: Array, most_exact: int) -> tuple[Array, Array]:
    """As `Property.classify`, but decides up to `most_exact` of the doubtful pairs in rationals."""
    must, may = prop.classify(x, x_prime)
    for place in np.flatnonzero(may & ~must)[: most_exact if prop.rational else 0]:
        if (found := prop.violates(rational(x[place]), rational(x_prime[place]))) is not None:
            must[place] = may[place] = found
    return must, may


def tallies(prop: Property, strata: Strata, seed: list[int], each: Map, poll: Poll) -> Iterator[Tally]:
    """Samples pairs without end, and yields running counts of the draws and of the violations among them."""
    size, total = max(16, _CHUNK_NUMBERS // prop.graph.width), Tally()

    def chunk(number: int) -> tuple[int, int]:
        poll()
        x, x_prime = strata.draw(size, np.random.default_rng([*seed, number]), poll)
        if not len(x):
            return 0, 0
        must, may = _judged(prop, x, x_prime, _EXACT_OPERATIONS // (20 + prop.graph.operations * prop.runs))
        blurred = prop.law.is_blurred(x, x_prime)
        return int((must & ~blurred).sum()), int((may & ~must | blurred).sum())

    for turn in count(1):
        first = total.draws // size
        # Batches are counted in a fixed order, so the timing of threads cannot bias the test.
        for hits, doubtful in each(chunk, list(range(first, first + min(turn, _MOST_CHUNKS)))):
            total = Tally(total.draws + size, total.hits + hits, total.doubtful + doubtful)
        yield total
