"""Which k holds at which eps: a sample for the curve, a bound on the slope, and searches for what those leave open."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from verifier.distributions.law import Draw
from verifier.results import NOTHING_KNOWN, Evidence, Point, Probability, Progress, Stop, Threshold, Work
from verifier.robustness.clock import Clock, StoppedError
from verifier.robustness.judge import ENCLOSED
from verifier.robustness.lipschitz.band import Band, rounded_up
from verifier.robustness.lipschitz.constant import Constant
from verifier.robustness.lipschitz.judge import RatioJudge
from verifier.robustness.lipschitz.question import Lipschitz
from verifier.robustness.lipschitz.ratios import Ratios, ratios
from verifier.robustness.search import provided, search
from verifier.robustness.settings import Settings
from verifier.robustness.state import Means

# Shares of the time limit. A k that took no more than these to find leaves `verify` ample time to confirm it.
_SAMPLING, _BOUNDING, _PROBE = 1 / 8, 1 / 8, 1 / 8
_LONGEST = 3600.0  # stands in for no limit
_FEWEST_DRAWS, _HITS_WANTED, _HITS_NEEDED = 20_000, 300, 10
_MOST_PROBES, _MOST_UNKNOWN, _NEAR = 6, 2, 1.05
_CHUNK_SECONDS = 0.015


class Findings(NamedTuple):
    points: tuple[Point, ...]
    thresholds: tuple[Threshold, ...]
    steepest: float
    bound: float | None
    stopped: Stop
    arithmetic: str
    work: Work


def profile(question: Lipschitz, levels: Sequence[float], settings: Settings, clock: Clock) -> Findings:
    """The question's own k and eps play no part. Half of alpha is for the band, and half for the searches."""
    profiler = _Profiler(question, levels, settings, clock)
    stopped: Stop = "settled"
    try:
        profiler.run()
    except StoppedError as stop:
        stopped = stop.reason
    return profiler.findings(stopped)


class _Profiler:
    def __init__(
        self, question: Lipschitz, levels: Sequence[float], settings: Settings, clock: Clock
    ) -> None:
        self._question, self._levels, self._settings, self._clock = question, levels, settings, clock
        self._seconds, self._alpha = min(clock.timeout, _LONGEST), 1 - settings.confidence
        self._band, self._judge = Band(self._alpha / 2, levels), RatioJudge(question)
        self._constant: Constant | None = None
        self._holding: list[tuple[float, float, Evidence]] = []  # (k, eps, evidence)
        self._violated: list[tuple[float, float]] = []
        self._certain, self._searched, self._stage = question.graph is not None, Work(), "sampling"
        if (report := settings.progress) is not None:
            clock.on_tick = lambda: report(Progress(NOTHING_KNOWN, self._work, clock.is_paused, self._stage))

    def run(self) -> None:
        with provided(self._settings, self._clock) as means:
            self._sample(means)
            if self._question.graph is None:
                return
            self._stage, self._constant = (
                "bounding the slope",
                Constant(self._question, means, self._band.largest),
            )
            self._constant.narrow(_BOUNDING * self._seconds)
        open_ = [
            eps for eps in sorted(self._levels, reverse=True) if eps > 0 and self._band.holding(eps) is None
        ]
        for place, eps in enumerate(open_):
            self._stage = f"searching at eps {eps:g}"
            self._bisect(eps, self._alpha / 2 / len(open_) / _MOST_PROBES, len(open_) - place)

    def findings(self, stopped: Stop) -> Findings:
        bound = self._bound
        points = tuple(
            Point(point.k, Probability(0.0, 0.0, 0.0)) if bound is not None and point.k >= bound else point
            for point in self._band.points()
        )
        steepest = self._band.largest if self._constant is None else self._constant.steepest
        thresholds = tuple(map(self._threshold, self._levels))
        arithmetic = ENCLOSED if self._certain else self._judge.fallback
        return Findings(
            points, thresholds, min(steepest, bound or steepest), bound, stopped, arithmetic, self._work
        )

    @property
    def _bound(self) -> float | None:
        return None if self._constant is None or self._constant.bound == np.inf else self._constant.bound

    @property
    def _work(self) -> Work:
        band, cells = self._band, self._constant.boxes if self._constant else 0
        own = Work(samples=band.draws, doubtful=band.lost, cells=cells)
        return replace(own + self._searched, seconds=self._clock.elapsed)

    def _threshold(self, eps: float) -> Threshold:
        """What holds at a smaller eps holds here, and what is violated at a larger one is violated here."""
        holding = [(k, evidence) for k, level, evidence in self._holding if level <= eps]
        if self._bound is not None:
            holding.append((rounded_up(self._bound), "proof"))
        if (sampled := self._band.holding(eps)) is not None:
            holding.append((sampled, "statistical"))
        k, evidence = min(holding, default=(None, None))
        violated = [self._band.violated(eps), *(k for k, level in self._violated if level >= eps)]
        return Threshold(eps, k, evidence, max((each for each in violated if each is not None), default=None))

    def _sample(self, means: Means) -> None:
        """Until the smallest eps that is within reach has some hundreds of ratios beyond it."""
        law, band, judge = self._question.law, self._band, self._judge
        budget, spent, chunks = _SAMPLING * self._seconds, 0.0, 0
        draw: Draw = law.draw_anywhere
        draw_seconds, compiled = law.draw_cost * len(law.moving), self._question.graph is None

        def chunk(size: int, number: int) -> Ratios:
            pairs = draw(size, np.random.default_rng([self._settings.seed, 6, number]))
            return ratios(self._question, judge, pairs.x[pairs.accepted], pairs.x_prime[pairs.accepted])

        while spent < budget:
            affordable = band.draws * budget / spent if spent else np.inf
            wanted = [
                _HITS_WANTED / eps for eps in self._levels if eps > 0 and eps * affordable > _HITS_NEEDED
            ]
            if band.draws >= (goal := max([_FEWEST_DRAWS, *wanted])):
                return
            if not compiled and band.draws and goal * spent / band.draws > 3 and budget > 3:
                means.workers.compiled(judge.compile)
                draw, compiled = means.workers.compiled(law.compiled), True
            each = 2 * judge.evaluator.row_seconds if self._question.graph is not None else judge.pair_seconds
            size, count = int(np.clip(_CHUNK_SECONDS / (each + draw_seconds), 16, 8192)), min(2 + chunks, 16)
            chunks += count
            for found in means.workers.map(partial(chunk, size), range(chunks - count, chunks)):
                band.add(found.bounds)
                self._certain &= found.certain
                spent += 1e-3 + found.seconds * each / judge.pair_seconds + size * draw_seconds

    def _bisect(self, eps: float, alpha: float, left: int) -> None:
        """A search that runs out of time counts as one that fails, and only a few may."""
        assert self._constant is not None
        known, steepest = self._threshold(eps), max(self._constant.steepest, self._band.largest)
        low, high = known.violated or max(self._band.largest / 2, steepest / 1000), known.k or np.inf
        # Where the bound on the slope is loose, the first try is an easy k. If that fails, no smaller one will hold.
        easy = max(steepest, 2 * self._band.largest)
        patience = 1 if _NEAR * easy < high else _MOST_UNKNOWN
        for probe in range(_MOST_PROBES):
            k = rounded_up(easy if patience == 1 and not probe else (low * high) ** 0.5)
            if not (0 < low < k < high and _NEAR * low < high):
                return
            seconds = min(_PROBE * self._seconds, self._clock.remaining / left / 2)
            settings = replace(self._settings, confidence=1 - alpha, progress=None, diagnose=False)
            seed = int(np.random.default_rng([settings.seed, 7, left, probe]).integers(2**63))
            found = search(
                replace(self._question, k=k, eps=eps), replace(settings, seed=seed), self._clock.part(seconds)
            )
            self._searched += found.work
            self._certain &= found.arithmetic == ENCLOSED
            verdict, evidence, _ = found.standing
            if verdict == "holds" and evidence is not None:
                self._holding.append((k, eps, evidence))
                high = k
            elif verdict == "violated":
                self._violated.append((k, eps))
            self._clock.check()
            if verdict != "holds":
                low, patience = k, patience - (verdict == "unknown")
            if not patience or high == np.inf:
                return
