"""Estimates by multilevel splitting the k that only a tiny share of the close pairs in a box exceeds."""

from collections.abc import Callable

import numpy as np

from benchmarks.baselines.evaluators import evaluators
from benchmarks.baselines.monte_carlo import Stream
from benchmarks.networks import Array
from benchmarks.questions import Box, Question

_PLAIN_BATCHES, _KEPT, _MOVES = 64, 0.25, 12


def quantiles(question: Question, least_p: float, particles: int = 8192) -> Callable[[float], float]:
    """Return a function from p (down to `least_p`) to k. It can miss violations far from other steep pairs."""
    box = question.inputs
    assert isinstance(box, Box)
    rng = np.random.default_rng(0)
    evaluate = evaluators(question.model, np.float64)["onnxruntime"](1)
    stream = Stream(question, evaluate, np.float64, particles, seed=0)
    drawn = [(stream(), np.stack(np.split(stream.points, 2), axis=1)) for _ in range(_PLAIN_BATCHES)]
    ratios, pairs = map(np.concatenate, zip(*drawn, strict=True))

    def move(level: float) -> None:
        """Take a Metropolis step. Pairs are uniform, so accept any close pair whose ratio reaches `level`."""
        others = pairs[rng.integers(particles, size=(2, particles)), 0]
        jitter = 0.01 * rng.normal(size=others[0].shape) * (box.high - box.low)
        shift = (others[0] - others[1] + jitter)[:, None]
        scales = 10 ** rng.uniform([-2.5, -2], [0, 0], (particles, 1, 1, 2))
        noise = scales[..., 1] * question.delta * rng.normal(size=pairs.shape)
        moved = pairs + scales[..., 0] * shift + noise
        steps = np.abs(moved[:, 1] - moved[:, 0]).max(axis=1)
        inside = ((box.low <= moved) & (moved <= box.high)).all(axis=(1, 2))
        close = np.flatnonzero(inside & (steps <= question.delta))
        y = evaluate(moved[close].reshape(-1, len(box.low)))
        found = np.abs(y[1::2] - y[::2]).max(axis=1) / steps[close]
        taken = close[found >= level]
        pairs[taken], ratios[taken] = moved[taken], found[found >= level]

    p, curve = 1.0, list[tuple[float, float]]()
    while p > least_p:
        order: Array = np.argsort(-ratios)
        kept = order[: int(_KEPT * particles)]
        curve += [(p * rank / len(ratios), ratios[order[rank - 1]]) for rank in (2 * len(kept), len(kept))]
        p, level = curve[-1]
        copies = np.resize(kept, particles)
        pairs, ratios = pairs[copies], ratios[copies]
        for _ in range(_MOVES):
            move(level)
    chances, levels = np.array(curve).T
    return lambda chance: float(np.interp(-np.log(chance), -np.log(chances), levels))
