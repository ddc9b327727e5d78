"""Tests whether a claim made in real arithmetic is true of the ONNX file, by running onnxruntime on fresh samples."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from frontends.ir import Array
from verifier.checker.laws import Law
from verifier.checker.noises import Changed
from verifier.checker.outcomes import Poll, StoppedError, UndecidedError
from verifier.checker.question import Question
from verifier.checker.rounding import length, rational
from verifier.checker.runs import InFile
from verifier.costs import priced

_MOST_DRAWS, _SECONDS = 4096, 4.0
_NEEDED_DRAWS, _WORST_CASE_DRAWS = 1000, 256
_CHUNK_NUMBERS = 1 << 20
_COMPARED_OPERATIONS, _GUIDING_OPERATIONS = 2e9, 1e6
_EXTREMES, _ROUNDS = 96, 64


class Replayed(NamedTuple):
    draws: int
    violates: bool
    is_suspect: bool
    """Whether the ONNX file violates within rounding of a specification's input region, which may contain no float."""
    misreading: str | None
    """How onnxruntime's outputs differ from those of the graph that the checker bounds, or None if they agree."""


def replay(question: Question, seed: list[int], poll: Poll) -> Replayed:
    """Runs the ONNX file to look for violations, and compares its outputs with those of the checker's graph.

    At eps = 0, where one violation is enough, up to half of the pairs are drawn near the boundary of the support.
    """
    prop, rng, eps = question.property, np.random.default_rng(seed), question.eps
    assert isinstance(prop, InFile)
    assert prop.network._graph is not None
    graph, runtime = prop.network._graph, prop.network._runtime
    needed = min(1 / eps, _NEEDED_DRAWS) if eps else _WORST_CASE_DRAWS
    wanted = int(np.clip(_SECONDS / 2 / priced(**runtime.work_alone) / prop.runs, needed, _MOST_DRAWS))
    wanted = min(wanted, len(prop.law.lower)) if prop.law.is_finite else wanted
    # A pair that is moved at random is no longer a change of a whole image.
    roams = eps == 0 and not (isinstance(prop.law, Changed) or prop.law.is_finite)
    size, draws, violates, fault = min(wanted, 1 + _CHUNK_NUMBERS // graph.input_size), 0, False, None
    for start in range(0, wanted, size):
        poll()
        x, x_prime = _drawn(prop.law, size, rng, poll, on_faces=roams)
        y, y_prime = prop.outputs(x, x_prime)
        hits = prop.breaks(x, x_prime, y, y_prime)
        draws, violates = draws + len(x), violates or bool(hits.any())
        may_bisect = eps == 0 and not violates and prop.law.rows is None
        if may_bisect and (pair := prop.pair_between(x_prime, y_prime)):
            violates = _admits(prop.law, *pair) and prop.violates(*pair)
        if start == 0:
            some = np.argsort(~hits, kind="stable")[: 1 + int(_COMPARED_OPERATIONS / graph.operations)]
            rows = runtime.rounded(x_prime[some])
            fault = runtime.misreading(rows, graph(rows), y_prime[some])
    violates = violates or _overflows(prop, eps, rng)
    if roams and not violates:
        best = np.nan_to_num(prop.excess(x, x_prime, y, y_prime), nan=-np.inf).argmax()
        violates = _climb(prop, x[best], x_prime[best], min(1 + wanted // _ROUNDS, size), rng)
    is_suspect = False
    if prop.law.rows is None and len(x := prop.undrawn_inputs(_EXTREMES, rng)):
        y = prop.run(x)
        violates |= bool(prop.breaks(x, x, y, y).any())
        is_suspect = bool((prop.excess(x, x, y, y) > 0).any())
    return Replayed(draws, violates, is_suspect, fault)


def _overflows(prop: InFile, eps: float, rng: Generator) -> bool:
    """Whether the ONNX file violates by giving NaN or infinity, at a data row or near the boundary of the support."""
    law = prop.law
    if law.rows is None:
        points = _scattered(law, _EXTREMES, rng, np.resize([2.0, 4.0, 1e9], (_EXTREMES, 1)))[0]
    else:
        points = law.rows[rng.permutation(len(law.rows))[: int(min(1 / max(eps, 1e-300), len(law.rows)))]]
    y = prop.run(points)
    if (broken := ~np.isfinite(y).all(axis=1)).any():
        broken &= prop.breaks(points, points, y, y)
    return any(_is_possible(prop, point, point) for point in points[broken][:_EXTREMES])


def _climb(prop: InFile, start: Array, end: Array, population: int, rng: Generator) -> bool:
    """Whether random hill climbing from the pair (start, end) finds a pair on which the ONNX file violates."""
    law, graph = prop.law, prop.network._graph
    assert graph is not None
    root = np.argmax(((law.lower <= end) & (end <= law.upper)).all(axis=1))
    low, high, record = law.lower[root], law.upper[root], -np.inf
    for _ in range(_ROUNDS):
        x, x_prime = _scattered(law, population, rng, 1.0)
        shares = rng.choice([-1.0, 1.0], (population, 1)) * 2.0 ** rng.uniform(-6, 3, (population, 1))
        steps = _shortened(law, end - start + shares * (x_prime - x - end + start))
        x = (start + shares * (x - start) * (law.rows is None)).clip(low, high)
        x = x if law.rows is not None else prop.network._runtime.rounded(x, (low, high))
        x, x_prime = law.snapped(x), law.snapped((x + steps).clip(low, high))
        y, y_prime = prop.outputs(x, x_prime)
        hits = np.flatnonzero(prop.breaks(x, x_prime, y, y_prime))
        if any(_is_possible(prop, x[i], x_prime[i]) for i in hits[:4]):
            return True
        # Rounding makes the file's output flat in places, so the real function is added to guide the search.
        real = (graph(x), graph(x_prime)) if graph.operations < _GUIDING_OPERATIONS else (y, y_prime)
        excess = prop.excess(x, x_prime, y, y_prime) + prop.excess(x, x_prime, *real)
        excess = np.nan_to_num(excess, nan=-np.inf)
        if excess.max() >= record:
            start, end, record = x[excess.argmax()], x_prime[excess.argmax()], excess.max()
    return False


def _is_possible(prop: InFile, x: Array, x_prime: Array) -> bool:
    """Whether the pair is in the distribution's support. Always True for a VNN-LIB property with no distribution."""
    return (type(prop.law) is Law and not prop.law.closeness.delta) or _admits(prop.law, x, x_prime)


def _shortened(law: Law, steps: Array) -> Array:
    """Shrinks each step x' - x to a length slightly below delta, if it is longer than that."""
    reach = law.scales * law.closeness.delta * (1 - 2.0**-20)
    unit = np.divide(steps, reach, out=np.zeros(steps.shape), where=reach > 0).clip(-1, 1)
    return np.asarray(unit / np.maximum(length(unit, law.closeness.norm), 1)[:, None] * reach)


def _drawn(law: Law, count: int, rng: Generator, poll: Poll, *, on_faces: bool) -> tuple[Array, Array]:
    """Draws pairs from the distribution or, if the checker cannot sample it, from anywhere in the boxes around it."""
    try:
        x, x_prime = law.draw(np.arange(len(law.lower)), count, rng, poll)
    except StoppedError:
        raise
    except UndecidedError:
        return _scattered(law, count, rng, 1 + 2 * on_faces * rng.random((count, 1)) ** 4)
    if not on_faces:
        return x, x_prime
    far, far_prime = _scattered(law, count // 2, rng, 1 + 4 * rng.random((count // 2, 1)))
    # The support may have gaps, as between the values of a flag, so keep only pairs that the law can give.
    affordable = min(len(far), 1 + _CHUNK_NUMBERS // 16 // x.shape[1])
    kept = [i for i in range(affordable) if _admits(law, far[i], far_prime[i])]
    return np.vstack([x[len(kept) :], far[kept]]), np.vstack([x_prime[len(kept) :], far_prime[kept]])


def _admits(law: Law, x: Array, x_prime: Array) -> bool:
    try:
        return law.admits(rational(x), rational(x_prime))
    except UndecidedError:
        return False


def _scattered(law: Law, count: int, rng: Generator, stretch: Array | float) -> tuple[Array, Array]:
    """Draws close pairs anywhere in the support's boxes. A `stretch` above 1 puts more of them on the boundary."""
    picked = rng.integers(len(law.lower), size=count)
    low, high = law.lower[picked], law.upper[picked]
    start = np.where(np.isfinite(low), low, np.minimum(high, 2) - 4)  # an unbounded side gets width 4
    end = np.where(np.isfinite(high), high, start + 4)
    x = ((start + end) / 2 + (end - start) / 2 * stretch * rng.uniform(-1, 1, low.shape)).clip(low, high)
    x = law.snapped(x) if law.rows is None else law.rows[picked]
    steps = stretch * rng.uniform(-1, 1, x.shape) * law.scales * law.closeness.delta
    return x, law.snapped((x + _shortened(law, steps)).clip(low, high))
