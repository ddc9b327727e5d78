"""Importance sampling: draws pairs from the boxes not proved safe, and bounds the violation probability p."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from domains.rounding import Array
from verifier.costs import priced
from verifier.engine.input_splits import MOST_COORDINATES
from verifier.engine.workers import Workers
from verifier.probability.confidence import Tally
from verifier.probability.distributions.law import Draw, Pairs
from verifier.results import Probability
from verifier.search.partition import Draws, Strata
from verifier.search.question import Question
from verifier.search.violation_check import ViolationCheck
from verifier.search.violations import Sample, Violations
from verifier.search.witness import Witnesses

if TYPE_CHECKING:
    from verifier.search.slopes.sweep import Boxes, Sweep

_CHUNK_SECONDS = 0.015
DRAWS_ALONE = 2048
"""The number of first draws that run on the file one at a time: that, and not a batch, defines its outputs."""
_NORMALISER_ALPHA = 0.1  # the share of alpha for estimating the normaliser Z, where that is not known
_WORTH_COMPILING = 1.5  # seconds of sampling in NumPy; a tenth as many once bounds have loaded the compiler


class _Chunk(NamedTuple):
    accepted: int
    violations: int
    trusted: int
    doubtful: int
    seconds: float
    worst: tuple[Array, Array] | None = None
    some: Sample | None = None
    """Some of the violating pairs, chosen without regard to how much they violate."""


class Sampler:
    """Bounds the violation probability by sampling. Results do not depend on the thread count: each task has a seed."""

    def __init__(
        self,
        question: Question,
        check: ViolationCheck,
        witnesses: Witnesses,
        violations: Violations,
        workers: Workers,
        *,
        alpha: float,
        seed: int,
        quick: bool,
    ) -> None:
        """`alpha` is the allowed chance of error. `quick` lets `check` skip its slow methods and run in batches."""
        self._quick = quick
        self._question, self._check, self._witnesses, self._workers = question, check, witnesses, workers
        self._violations, self._seed, self._chunks = violations, seed, 0
        law = question.law
        self.spare_alpha = alpha / 64
        """The part of the error probability alpha that is kept for the lower bound from learned proposals."""
        self._tally = Tally(alpha if law.normalised else alpha * (1 - _NORMALISER_ALPHA), self.spare_alpha)
        self._normaliser = None if law.normalised else Tally(alpha * _NORMALISER_ALPHA)
        self._draw_seconds = priced(random_numbers=law.draw_cost * len(law.moving))
        self._pair_seconds = check.pair_seconds + self._draw_seconds
        width = len(law.moving) if question.graph is None else question.graph.width
        self._fewest = min(16, 1 + (1 << 20) // width)
        self._best_rows = None if question.graph is None else check.evaluator.best_rows
        self._draw_anywhere: Draw = law.draw_anywhere
        self.is_compiled = False
        self.sweep: Sweep | None = None
        """A faster, compiled way to draw and check many pairs at once, if the question allows one."""
        self.at_rows: Array | None = None
        """The outputs at every data row, cached once that is cheaper than evaluating each draw's row."""
        self.samples = self.violations = self.doubtful = 0
        self.spent = 0.0

    @property
    def rates(self) -> tuple[float, float]:
        """The sampled violation rate, with undecided pairs counted first as safe and then as violations.

        Both rates are multiplied by the input density's normalising constant.
        """
        exposure = max(self._tally.exposure, 1e-300)
        return self._tally.hits / exposure, self._tally.possible / exposure

    @property
    def _size(self) -> int:
        """The number of draws per task: a multiple of the SIMD width, and small at first in case few draws suffice."""
        most = 2048 if self.spent < 0.1 else 16384
        if self.spent >= 0.1 and self._best_rows is not None:
            return self._best_rows
        draws = np.clip(_CHUNK_SECONDS / self._pair_seconds, self._fewest, most)
        return self._fewest * int(draws // self._fewest)

    def sample(self, strata: Draws, seconds: float) -> float:
        """Draw and check pairs from `strata` for about `seconds`, and return the estimated seconds used.

        If the compiled sampler `sweep` is cheaper per pair, it draws one large batch instead, which can take longer.
        """
        wanted, sweep = self._exposure_to_settle, self.sweep
        ahead = wanted * strata.mass * self._pair_seconds
        worth_compiling = _WORTH_COMPILING / (1 if sweep is None else 10)
        if self._question.graph is not None:
            # NumPy is nearly as fast on large matrices, so compiled code has less to gain there.
            if min(ahead / (3 if self._best_rows else 1), 16 * self.spent) > worth_compiling:
                self.compile()
            self._evaluate_rows(strata, self._question.graph.output_size)
        before = self.spent
        if sweep is not None and isinstance(strata, Strata) and ahead > worth_compiling:
            exposure = sweep.next_round(strata, wanted, self.spent, self._pair_seconds)
            if exposure:
                self._sweep_round(sweep, strata, exposure)
                return self.spent - before
        size, whole = self._size, _is_whole(strata)
        count = 2 * max(1, round(min(seconds, self.spent) / (2 * size * self._pair_seconds)))
        work, cost = partial(self._chunk, strata, size), count * size * self._pair_seconds
        for chunk in self._counted(self._workers.spread("samples", work, self._streams(count), cost)):
            self._tally.add(strata.mass, size, chunk.trusted, chunk.violations + chunk.doubtful)
            if self._normaliser is not None and whole:
                self._normaliser.add(strata.mass, size, chunk.accepted, chunk.accepted)
        if not whole:
            self._sample_normaliser(count, size)
        self._pair_seconds = (self._pair_seconds + (self.spent - before) / (count * size)) / 2
        return self.spent - before

    def bounds(self, mass: float) -> Probability:
        """Return anytime-valid confidence bounds on the violation probability p.

        `mass` is a proved upper bound on p times the input density's normalising constant.
        """
        least, most, likely = 1.0, 1.0, 1.0
        if (z := self._normaliser) is not None:
            least, most = z.lower(), min(z.upper(), self._question.law.total)
            likely = z.hits / max(z.exposure, 1e-300)
        lower, upper = self._tally.bounds()
        upper = min(1.0, min(upper, mass) / least) if least else 1.0
        lower = min(lower / most, upper)
        if not (self._tally.draws and likely) or self._tally.possible > 2 * self._tally.hits + 10:
            return Probability(lower, None, upper)
        estimate = self._tally.hits / self._tally.exposure / likely
        return Probability(lower, min(max(estimate, lower), upper), upper)

    def seconds_to_settle(self, strata: Draws) -> float:
        """Estimate how many more seconds of sampling from `strata` it will take to reach a verdict."""
        exposure = self._exposure_to_settle
        plain = exposure * strata.mass * self._pair_seconds
        if self.sweep is None or not isinstance(strata, Strata) or exposure == np.inf:
            return plain
        return min(plain, self.sweep.seconds(strata, exposure))

    @property
    def _exposure_to_settle(self) -> float:
        z = self._normaliser
        scale = 1.0 if z is None or not z.hits else z.hits / z.exposure
        needed = self._tally.exposure_to_settle(self._question.eps * scale)
        return max(needed - self._tally.exposure, needed / 16)

    def compile(self) -> None:
        if not self.is_compiled:
            self._workers.compiled(self._check.compile)
            self._draw_anywhere, self.is_compiled = self._workers.compiled(self._question.law.compiled), True

    def _evaluate_rows(self, strata: Draws, outputs: int) -> None:
        """Cache the network's outputs at all data rows, once that is cheaper than evaluating each drawn row."""
        law = self._question.law
        if self.at_rows is not None or not law.around_rows:
            return
        likely = min(self._tally.draws + self._exposure_to_settle * strata.mass, 8 * self._tally.draws)
        if law.parts <= likely / 2 and law.parts * outputs <= MOST_COORDINATES:
            blocks = np.array_split(np.arange(law.parts), -(-law.parts // self._size))
            evaluator = self._check.evaluator
            found = self._workers.map(lambda part: evaluator(np.asarray(law.pinned(part))), blocks)
            self.at_rows = np.concatenate(list(found))
            self.spent += law.parts * evaluator.row_seconds

    def _sweep_round(self, sweep: "Sweep", strata: Strata, exposure: float) -> None:
        before, size, mass = self.spent, self._size, float(sweep.masses(strata).sum())
        draws = int(exposure * mass) + 1
        tasks = list(sweep.tasks(strata, draws, self._stream(self._streams(1)[0])))
        seeded = list(zip(tasks, self._streams(len(tasks)), strict=True))
        work = partial(self._screened, sweep, size, min(1.0, strata.mass / mass))
        outcomes = self._workers.spread("samples", work, seeded, sweep.seconds(strata, exposure))
        hits = possible = 0
        for chunk in self._counted(chain.from_iterable(outcomes)):
            hits, possible = hits + chunk.trusted, possible + chunk.violations + chunk.doubtful
        self._tally.add(mass, draws, hits, possible)
        sweep.record(strata, draws / mass, self.spent - before)

    def _screened(self, sweep: "Sweep", size: int, share: float, task: tuple["Boxes", int]) -> list[_Chunk]:
        """Draw one task's pairs, discard those that a fast float32 test proves safe, and check the rest for violations.

        `share` is the expected fraction of the draws that lie in the support. At most `size` pairs are checked at once.
        """
        suspects, seconds = sweep.suspects(task[0], self._stream(task[1]))
        x, x_prime, inside = suspects.x, suspects.x_prime, suspects.accepted
        # The screen does not say which of the draws that it clears lie in the support, so this is their mean.
        cleared = round((int(task[0].counts.sum()) - len(x)) * share)
        chunks = [_Chunk(cleared, 0, 0, 0, seconds)]
        for part in (slice(start, start + size) for start in range(0, len(x), size)):
            self._workers.check()
            pairs = Pairs(x[part], x_prime[part], inside[part])
            chunks.append(self._checked(pairs, inside[part], 0.0, self._quick))
        return chunks

    def _streams(self, count: int) -> range:
        self._chunks += count
        return range(self._chunks - count, self._chunks)

    def _stream(self, number: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, 0, number])

    def _chunk(self, strata: Draws, size: int, stream: int) -> _Chunk:
        rng, law = self._stream(stream), self._question.law
        quick = self._quick and (self._question.graph is not None or stream * size >= DRAWS_ALONE)
        if _is_whole(strata) and self._draw_anywhere != law.draw_anywhere:
            seconds = priced(program_random_numbers=size * len(law.moving))
            return self._checked(self._draw_anywhere(size, rng), np.ones(size, dtype=bool), seconds, quick)
        return self._checked(*strata.draw(size, rng), size * self._draw_seconds, quick)

    def _checked(self, pairs: Pairs, trusted: Array, seconds: float, quick: bool) -> _Chunk:
        kept = slice(None) if pairs.accepted.all() else pairs.accepted
        x, x_prime, trusted = pairs.x[kept], pairs.x_prime[kept], trusted[kept]
        part = None if pairs.part is None else pairs.part[kept]
        y = None if self.at_rows is None or part is None else self.at_rows[part]
        checked = self._check(x, x_prime, y, quick=quick)
        hits = np.flatnonzero(checked.violates)
        worst = hits[np.argsort(-checked.excess[hits], kind="stable")[:2]]
        return _Chunk(
            accepted=len(x),
            violations=len(hits),
            trusted=int(trusted[hits].sum()),
            doubtful=int(checked.doubtful.sum()),
            worst=(x[worst], x_prime[worst]) if len(hits) else None,
            some=Sample.of(x, x_prime, part).take(hits[: self._violations.capacity]) if len(hits) else None,
            seconds=priced(calls=50) + checked.seconds + seconds,
        )

    def _counted(self, chunks: Iterable[_Chunk]) -> Iterator[_Chunk]:
        """Yield each task's results, and add them to the totals. The worst violations are saved even after an error."""
        worst: list[tuple[Array, Array]] = []
        try:
            for chunk in chunks:
                self.samples += chunk.accepted
                self.violations += chunk.violations
                self.doubtful += chunk.doubtful
                self.spent += chunk.seconds
                worst += [chunk.worst] if chunk.worst and len(worst) < 2 else []
                if chunk.some:
                    self._violations.add(chunk.some)
                yield chunk
        finally:
            if worst:
                x, x_prime = map(np.concatenate, zip(*worst, strict=True))
                self.spent += self._witnesses.offer(x, x_prime, drawn=True)

    def _sample_normaliser(self, count: int, size: int) -> None:
        """Draw more pairs, without running the network, to estimate the distribution's normalising constant."""
        law, z = self._question.law, self._normaliser
        if z is None or z.hits > 10_000 + 20 * self._tally.possible:
            return
        work, cost = partial(self._accepted, size), count * size * self._draw_seconds
        for accepted in self._workers.spread("closeness", work, self._streams(count), cost):
            z.add(law.total, size, accepted, accepted)
            self.spent += size * self._draw_seconds

    def _accepted(self, size: int, stream: int) -> int:
        return int(self._question.law.draw_anywhere(size, self._stream(stream)).accepted.sum())


def _is_whole(strata: Draws) -> bool:
    return isinstance(strata, Strata) and strata.records is None
