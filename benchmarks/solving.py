"""Puts a question to the verifier, and records the answer and its solving time."""

from dataclasses import asdict
from itertools import pairwise
from typing import Any

from numba.core import event

import verifier
from benchmarks.questions import Box, Question

Record = dict[str, Any]

_REPEAT_BELOW = 0.5  # seconds


def distribution(question: Question) -> Any:
    law = question.inputs
    if isinstance(law, Box):
        return verifier.Uniform(law.low, law.high)
    return verifier.Data(law.rows, bounds=(law.low, law.high))


def run(question: Question, limit: float, **options: Any) -> verifier.Result:
    asked: Record = {"eps": question.eps, "k": question.k, "delta": question.delta, **options}
    inputs = distribution(question)
    return verifier.verify(verifier.load(question.model), inputs=inputs, timeout=limit, **asked)


def brief(result: verifier.Result) -> Record:
    words = {name: getattr(result, name) for name in ("verdict", "evidence", "stopped", "arithmetic")}
    return words | asdict(result.probability) | asdict(result.work)


def solve(question: Question, limit: float, **options: Any) -> Record:
    """Return the record of one warmed-up run of the verifier, or of the median of three if it decides quickly.

    `seconds` is the time taken. `projected` is the extrapolated time to a verdict if it timed out, where known.
    """
    first = _warm(question, limit, options)
    if first["verdict"] == "unknown" or first["seconds"] > _REPEAT_BELOW:
        return first
    runs = [first, _warm(question, limit, options), _warm(question, limit, options)]
    return sorted(runs, key=lambda record: record["seconds"])[1]


def projected_seconds(trace: list[list[float]], eps: float) -> float | None:
    """Extrapolate when the upper bound would reach eps, from (seconds, lower, upper) of a run with no violation.

    1 / upper grows in proportion to the draws, but is updated only when a round of sampling ends. So its rate is
    measured between two updates: the last one, and the last one in the first half of the time before it.
    """
    falls = trace[:1] + [now for before, now in pairwise(trace) if now[2] < before[2]]
    last, _, upper = falls[-1]
    earlier = [point for point in falls if point[0] <= last / 2]
    if eps == 0 or not earlier or upper >= earlier[-1][2]:
        return None
    middle, _, bound = earlier[-1]
    return trace[-1][0] + (1 / eps - 1 / upper) * (last - middle) / (1 / upper - 1 / bound)


def _seconds_a_sample(reports: list[verifier.Progress]) -> float:
    """Return the time per sample between the first and the last progress in sampling, which leaves out set-up."""
    first_seen = {one.work.samples: one.work.seconds for one in reversed(reports) if one.work.samples}
    if len(first_seen) < 2:
        return reports[-1].work.seconds / max(first_seen, default=1)
    few, many = min(first_seen), max(first_seen)
    return (first_seen[many] - first_seen[few]) / (many - few)


def _warm(question: Question, limit: float, options: dict[str, Any]) -> Record:
    """Run the question and return its record. A run in which Numba compiled or loaded a kernel is repeated."""
    with event.install_recorder("numba:compiler_lock") as compiler:
        record = _traced(question, limit, options)
    return _traced(question, limit, options) if compiler.buffer else record


def _traced(question: Question, limit: float, options: dict[str, Any]) -> Record:
    reports: list[verifier.Progress] = []
    result = run(question, limit, progress=reports.append, **options)
    reports.append(verifier.Progress(result.probability, result.work))
    trace = [[one.work.seconds, one.probability.lower, one.probability.upper] for one in reports]
    trace = [now for before, now in pairwise([[], *trace]) if now[1:] != before[1:] or now is trace[-1]]
    cut_off = result.stopped == "timeout" and not result.work.violations
    pair = result.counterexample
    return {
        **brief(result),
        "projected": projected_seconds(trace, question.eps) if cut_off else None,
        "seconds_a_sample": _seconds_a_sample(reports),
        "pair": [pair.x, pair.x_prime] if pair and len(pair.x) <= 8 else None,
        "wrong": result.verdict != "unknown" and question.expect not in (None, result.verdict),
    }
