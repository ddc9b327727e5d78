"""The plain Monte Carlo baseline, with its back end and batch size tuned for each shape of network."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.baselines import pairs, stopping
from benchmarks.baselines.evaluators import Evaluator, evaluators
from benchmarks.machine import CORES
from benchmarks.networks import Array
from benchmarks.questions import Box, Question

_BATCHES = (8, 32, 128, 512, 2048, 8192)
_LONGEST_BATCH = 0.02  # seconds; larger batches are no faster


@dataclass(frozen=True)
class Setup:
    """`streams` threads each draw and evaluate `batch` pairs at a time. The other cores go to the evaluator."""

    evaluator: str
    streams: int
    batch: int


class Stream:
    """A sampler for one thread. Each call draws a batch of close pairs and returns |y' - y| / |x' - x| for each."""

    def __init__(self, question: Question, evaluate: Evaluator, dtype: type, batch: int, seed: int) -> None:
        self._inputs, self._delta, self._evaluate = question.inputs, question.delta, evaluate
        self._rng = np.random.Generator(np.random.SFC64(seed))
        self._order = np.arange(batch)
        self.points: Array
        """The last batch. For a box it holds every x and then every x'; for data rows it holds only every x'."""
        if isinstance(self._inputs, Box):
            self.points = np.empty((2 * batch, len(self._inputs.low)), dtype)
        else:
            self._rows: Array = self._inputs.rows.astype(dtype)
            self._outputs = evaluate(self._rows)
            self.points = np.empty((batch, self._rows.shape[1]), dtype)

    def __call__(self) -> Array:
        inputs, points, batch = self._inputs, self.points, len(self._order)
        if isinstance(inputs, Box):
            x, x_prime = points[:batch], points[batch:]
            counter = np.uint64(self._rng.bit_generator.random_raw())
            pairs.draw_in_box(inputs.low, inputs.high, self._delta, counter, x, x_prime)
            y = self._evaluate(points)
            return pairs.ratios(x, y[:batch], self._order, x_prime, y[batch:])
        chosen = self._rng.integers(len(self._rows), size=batch)
        noise = self._rng.bit_generator.random_raw(points.size // 2).view(np.int32).reshape(points.shape)
        pairs.draw_in_balls(self._rows, chosen, inputs.low, inputs.high, self._delta, noise, points)
        return pairs.ratios(self._rows, self._outputs, chosen, points, self._evaluate(points))


class MonteCarlo:
    """Samples close pairs on all cores, and counts the draws and the violations (`hits`)."""

    def __init__(self, question: Question, dtype: type, setup: Setup, seed: int = 0) -> None:
        self._question, self._setup = question, setup
        build = evaluators(question.model, dtype)[setup.evaluator]
        self._streams = [
            Stream(question, build(CORES // setup.streams), dtype, setup.batch, seed * setup.streams + n)
            for n in range(setup.streams)
        ]
        for stream in self._streams:
            stream()  # compiles and allocates
        self.draws = self.hits = 0

    def rate(self, seconds: float) -> float:
        """Sample for this many seconds, and return the number of pairs drawn per second."""
        with threadpool_limits(CORES // len(self._streams)), ThreadPoolExecutor(len(self._streams)) as pool:
            deadline = time.perf_counter() + seconds
            return self._round(pool, lambda _: time.perf_counter() > deadline)

    def decide(self) -> tuple[str, float]:
        """Sample until the stopping rule gives a verdict, and return it with the seconds spent on sampling."""
        eps, verdict = self._question.eps, "unknown"
        spent = 0.0
        step = len(self._streams) * self._setup.batch
        enough_without_hits = stopping.draws_to_settle(0, eps)
        with threadpool_limits(CORES // len(self._streams)), ThreadPoolExecutor(len(self._streams)) as pool:
            while verdict == "unknown":
                goal = 1.1 * self.draws if self.hits else min(4 * self.draws, enough_without_hits)
                batches = ceil((goal - self.draws) / step)
                start = time.perf_counter()
                self._round(pool, partial(int.__le__, batches))
                spent += time.perf_counter() - start
                verdict = stopping.verdict(self.draws, self.hits, eps)
        return verdict, spent

    def _round(self, pool: ThreadPoolExecutor, done: Callable[[int], bool]) -> float:
        """Run each stream until `done` accepts its count of batches, and return the total pairs per second."""

        def work(stream: Stream) -> tuple[int, int, float]:
            start, batches, hits = time.perf_counter(), 0, 0
            while not (batches and done(batches)):
                hits += int(np.count_nonzero(stream() > self._question.k))
                batches += 1
            draws = batches * self._setup.batch
            return draws, hits, draws / (time.perf_counter() - start)

        draws, hits, rates = zip(*pool.map(work, self._streams), strict=True)
        self.draws += sum(draws)
        self.hits += sum(hits)
        return float(sum(rates))


_tuned: dict[object, Setup] = {}


def tuned(question: Question, dtype: type, seconds: float) -> Setup:
    """Find the fastest back end and batch size, with a stream per core or a single one. The result is cached."""
    shapes = tuple(tuple(one.dims) for one in question.model.graph.initializer)
    key = (shapes, type(question.inputs), dtype)
    if key not in _tuned:
        rates: dict[Setup, float] = {}

        def climb(evaluator: str, streams: int, batches: tuple[int, ...]) -> None:
            best = 0.0
            for batch in batches:
                setup = Setup(evaluator, streams, batch)
                rate = rates[setup] = MonteCarlo(question, dtype, setup).rate(seconds)
                best = max(best, rate)
                if streams * batch / rate > _LONGEST_BATCH or rate < 0.75 * best:
                    break

        for evaluator in evaluators(question.model, dtype):
            climb(evaluator, CORES, _BATCHES)
        leader = max(rates, key=rates.__getitem__)
        climb(leader.evaluator, 1, (CORES * leader.batch, 4 * CORES * leader.batch))
        _tuned[key] = max(rates, key=rates.__getitem__)
    return _tuned[key]


def measure(question: Question, p: float, dtype: type, *, effort: float, patience: float) -> dict[str, Any]:
    """Time Monte Carlo on a question, or extrapolate from p if it would take more than `patience` seconds.

    The sampling rate is the best of three trials, which last `effort` seconds together.
    """
    setup = tuned(question, dtype, effort / 6)
    trial = MonteCarlo(question, dtype, setup, seed=1)
    rate = max(trial.rate(effort / 3) for _ in range(3))
    draws = stopping.draws_to_settle(p, question.eps)
    record = asdict(setup) | {"arithmetic": np.dtype(dtype).name, "rate": rate, "p": p}
    if draws / rate > patience:
        return record | {"verdict": None, "draws": draws, "seconds": draws / rate, "extrapolated": True}
    run = MonteCarlo(question, dtype, setup)
    verdict, seconds = run.decide()
    return record | {"verdict": verdict, "draws": run.draws, "seconds": seconds, "extrapolated": False}


def largest_ratio(question: Question, draws: int) -> float:
    """Return the largest |y' - y| / |x' - x| among about this many pairs, drawn with a fixed seed."""
    evaluate = evaluators(question.model, np.float32)["onnxruntime"](1)
    stream = Stream(question, evaluate, np.float32, 256, 2**32)
    return float(max(stream().max() for _ in range(draws // 256)))


def twice_the_largest_ratio(question: Question, draws: int = 4096) -> float:
    """Return twice the largest sampled ratio, to two digits: a rarely violated k, chosen without the verifier."""
    return float(f"{2 * largest_ratio(question, draws):.2g}")
