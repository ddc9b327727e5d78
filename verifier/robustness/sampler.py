"""Importance sampling: draws pairs from the cells that are left, and bounds p from how many violate."""

from functools import partial
from typing import NamedTuple

import numpy as np

from domains.rounding import Array
from verifier.results import Probability
from verifier.robustness.confidence import Tally
from verifier.robustness.judge import ENCLOSED, Judge
from verifier.robustness.partition import Strata
from verifier.robustness.question import Question
from verifier.robustness.witness import Witnesses
from verifier.robustness.workers import Workers

_CHUNK_SECONDS = 0.01
_NORMALISER_ALPHA = 0.1  # the share of alpha that goes to Z, where the law does not know it


class _Chunk(NamedTuple):
    accepted: int
    violations: int
    trusted: int
    doubtful: int
    guessed: bool
    worst: tuple[Array, Array]
    seconds: float


class Sampler:
    """Each chunk of draws has a random stream of its own, so the number of threads changes nothing."""

    def __init__(
        self,
        question: Question,
        judge: Judge,
        witnesses: Witnesses,
        workers: Workers,
        *,
        alpha: float,
        seed: int,
    ) -> None:
        self._question, self._judge, self._witnesses, self._workers = question, judge, witnesses, workers
        self._seed, self._chunks = seed, 0
        law = question.law
        self._tally = Tally(alpha if law.normalised else alpha * (1 - _NORMALISER_ALPHA))
        self._normaliser = None if law.normalised else Tally(alpha * _NORMALISER_ALPHA)
        self._draw_seconds = law.draw_cost * len(law.moving)
        self._pair_seconds = judge.pair_seconds + self._draw_seconds
        width = len(law.moving) if question.graph is None else question.graph.width
        self._size = int(np.clip(_CHUNK_SECONDS / self._pair_seconds, min(16, 1 + (1 << 20) // width), 2048))
        self.samples = self.violations = self.doubtful = 0
        self.spent = 0.0
        self.arithmetic = ENCLOSED if question.graph is not None else judge.fallback

    def sample(self, strata: Strata, seconds: float) -> float:
        """Draw for about this much work, and return what it came to."""
        before = self.spent
        count = 2 * max(1, round(min(seconds, self.spent) / (2 * self._size * self._pair_seconds)))
        worst = []
        try:
            for chunk in self._workers.map(partial(self._chunk, strata), self._streams(count)):
                self._count(strata, chunk)
                worst.append(chunk.worst)
        finally:
            if worst:
                self.spent += self._witnesses.offer(
                    *map(np.concatenate, zip(*worst, strict=True)), drawn=True
                )
        if strata.records is not None:
            self._sample_normaliser(count)
        self._pair_seconds = max(self._pair_seconds / 2, self.spent / self._tally.draws)
        return self.spent - before

    def bounds(self, mass: float) -> Probability:
        """Valid at the stated confidence at all times at once, given that Z p is at most `mass`."""
        least, most, likely = 1.0, 1.0, 1.0
        if (z := self._normaliser) is not None:
            least, most = z.lower(), min(z.upper(), self._question.law.total)
            likely = z.hits / max(z.exposure, 1e-300)
        upper = min(1.0, min(self._tally.upper(), mass) / least) if least else 1.0
        lower = min(self._tally.lower() / most, upper)
        if not (self._tally.draws and likely) or self._tally.possible > 2 * self._tally.hits + 10:
            return Probability(lower, None, upper)
        return Probability(
            lower, min(max(self._tally.hits / self._tally.exposure / likely, lower), upper), upper
        )

    def seconds_to_settle(self, strata: Strata) -> float:
        """A guess at the nominal work that would settle eps with these strata."""
        z = self._normaliser
        scale = 1.0 if z is None or not z.hits else z.hits / z.exposure
        needed = self._tally.exposure_to_settle(self._question.eps * scale)
        return max(needed - self._tally.exposure, needed / 8) * strata.mass * self._pair_seconds

    def _streams(self, count: int) -> list[np.random.Generator]:
        self._chunks += count
        return [np.random.default_rng([self._seed, 0, n]) for n in range(self._chunks - count, self._chunks)]

    def _chunk(self, strata: Strata, rng: np.random.Generator) -> _Chunk:
        pairs, trusted = strata.draw(self._size, rng)
        x, x_prime = pairs.x[pairs.accepted], pairs.x_prime[pairs.accepted]
        if not (np.isfinite(x).all() and np.isfinite(x_prime).all()):
            raise RuntimeError("the distribution gave a pair that is not finite")
        rulings = self._judge(x, x_prime)
        hits = np.flatnonzero(rulings.violates)
        worst = hits[np.argsort(-rulings.excess[hits], kind="stable")[:2]]
        return _Chunk(
            accepted=len(x),
            violations=len(hits),
            trusted=int(trusted[pairs.accepted][hits].sum()),
            doubtful=int(rulings.doubtful.sum()),
            guessed=bool((~rulings.certain & ~rulings.doubtful).any()),
            worst=(x[worst], x_prime[worst]),
            seconds=5e-4 + rulings.seconds + self._size * self._draw_seconds,
        )

    def _count(self, strata: Strata, chunk: _Chunk) -> None:
        self._tally.add(strata.mass, self._size, chunk.trusted, chunk.violations + chunk.doubtful)
        if self._normaliser is not None and strata.records is None:
            self._normaliser.add(strata.mass, self._size, chunk.accepted, chunk.accepted)
        self.samples += chunk.accepted
        self.violations += chunk.violations
        self.doubtful += chunk.doubtful
        self.spent += chunk.seconds
        if chunk.guessed:
            self.arithmetic = self._judge.fallback

    def _sample_normaliser(self, count: int) -> None:
        """Keep Z known several times more closely than Z p. That needs no evaluation of the network."""
        law, z = self._question.law, self._normaliser
        if z is None or z.hits > 10_000 + 20 * self._tally.possible:
            return
        draws = self._workers.map(lambda rng: law.draw_anywhere(self._size, rng), self._streams(count))
        for accepted in (int(pairs.accepted.sum()) for pairs in draws):
            z.add(law.total, self._size, accepted, accepted)
            self.spent += self._size * self._draw_seconds
