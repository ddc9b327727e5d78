"""Runs the file on fresh draws, beside a claim about the real function."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from frontends.ir import Array
from verifier.checker.laws import Law
from verifier.checker.outcomes import Poll, StoppedError, UndecidedError
from verifier.checker.question import Question
from verifier.checker.rounding import length, rational
from verifier.checker.runs import InFile, LabelsInFile

_MOST_DRAWS, _FEWEST_DRAWS, _SECONDS = 4096, 16, 4.0
_CHUNK_NUMBERS = 1 << 20
_COMPARED_OPERATIONS = 2e9


class Replayed(NamedTuple):
    draws: int
    violates: bool
    misreading: str | None
    """Where the IR, on which the checker's bounds rest, is not what onnxruntime computes."""


def replay(question: Question, seed: list[int], poll: Poll) -> Replayed:
    """For a question about the file of a model in the IR. For a worst case, half of the pairs lie on faces."""
    prop, rng = question.property, np.random.default_rng(seed)
    assert isinstance(prop, InFile)
    assert prop.network._graph is not None
    graph, runtime = prop.network._graph, prop.network._runtime
    wanted = int(np.clip(_SECONDS / 2 / runtime.row_seconds, _FEWEST_DRAWS, _MOST_DRAWS))
    size, draws, violates, fault = min(wanted, 1 + _CHUNK_NUMBERS // graph.input_size), 0, False, None
    for start in range(0, wanted, size):
        poll()
        x, x_prime = _drawn(prop.law, size, rng, poll, on_faces=question.eps == 0)
        y_prime = prop.run(x_prime)
        hits = prop.breaks(x, x_prime, prop.run(x) if prop.law.moving.any() else y_prime, y_prime)
        draws, violates = draws + len(x), violates or bool(hits.any())
        if question.eps == 0 and isinstance(prop, LabelsInFile) and prop.law.rows is None:
            violates = violates or _meet(prop, x_prime, prop.labels(y_prime))
        some = np.argsort(~hits, kind="stable")[
            : (1 + int(_COMPARED_OPERATIONS / graph.operations)) * (start == 0)
        ]
        if len(some) and fault is None:
            rows = runtime.rounded(x_prime[some])
            fault = runtime.misreading(rows, graph(rows), y_prime[some])
    return Replayed(draws, violates, fault)


def _drawn(law: Law, count: int, rng: Generator, poll: Poll, *, on_faces: bool) -> tuple[Array, Array]:
    """From the law itself if the checker can draw from it, and else from anywhere in its roots."""
    try:
        x, x_prime = law.draw(np.arange(len(law.lower)), count, rng, poll)
    except StoppedError:
        raise
    except UndecidedError:
        return _scattered(law, count, rng, 1 + 2 * on_faces * rng.random((count, 1)) ** 4)
    if not on_faces:
        return x, x_prime
    far, far_prime = _scattered(law, count // 2, rng, 1 + 4 * rng.random((count // 2, 1)))
    # A box of a law may have gaps, as between the values of a flag, so only pairs that it can give count.
    kept = [
        i
        for i in range(min(len(far), 1 + _CHUNK_NUMBERS // 16 // x.shape[1]))
        if _admits(law, far[i], far_prime[i])
    ]
    return np.vstack([x[len(kept) :], far[kept]]), np.vstack([x_prime[len(kept) :], far_prime[kept]])


def _admits(law: Law, x: Array, x_prime: Array) -> bool:
    try:
        return law.admits(rational(x), rational(x_prime))
    except UndecidedError:
        return False


def _scattered(law: Law, count: int, rng: Generator, stretch: Array | float) -> tuple[Array, Array]:
    """Uniform on each root, stretched about its centre and cut at its faces. An open side is taken to be near."""
    picked = rng.integers(len(law.lower), size=count)
    low, high = law.lower[picked], law.upper[picked]
    start = np.where(np.isfinite(low), low, np.minimum(high, 2) - 4)
    end = np.where(np.isfinite(high), high, start + 4)
    x = ((start + end) / 2 + (end - start) / 2 * stretch * rng.uniform(-1, 1, low.shape)).clip(low, high)
    x = x if law.rows is None else law.rows[picked]
    unit = (stretch * rng.uniform(-1, 1, x.shape)).clip(-1, 1) * law.moving
    unit /= np.maximum(length(unit, law.closeness.norm), 1)[:, None]
    return x, (x + unit * law.scales * law.closeness.delta * (1 - 2.0**-20)).clip(low, high)


def _meet(prop: LabelsInFile, points: Array, labels: Array) -> bool:
    """Whether halving a segment between two labels ends in a close pair that the law can give."""
    start, end = points[0], np.where(prop.law.moving, points[np.argmax(labels != labels[0])], points[0])
    for _ in range(400):
        if prop.law.is_close(rational(start), rational(end)):
            break
        middle = (start + end) / 2
        start, end = (middle, end) if prop.labels(prop.run(middle[None]))[0] == labels[0] else (start, middle)
    return _admits(prop.law, start, end) and prop.violates(start, end)
