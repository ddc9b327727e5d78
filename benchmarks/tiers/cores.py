"""Measures the speed-up of two workers over one, on the same work.

A seed fixes the steps of a search whatever the number of workers. So if a search times out with two workers, it is
run with one worker until its counters show as much work.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
from threadpoolctl import threadpool_limits

import verifier
from benchmarks import questions, solving, tables
from benchmarks.images import around_rows
from benchmarks.options import Options
from benchmarks.questions import Question
from benchmarks.solving import Record
from benchmarks.tables import Target

_TRIES = 3


def measure(options: Options) -> Iterator[Record]:
    wide = questions.wide("3_5")
    searches = [
        ("mnistfc 256x4, eps = 1e-5", "sampling", replace(around_rows("mnistfc 256x4"), eps=1e-5)),
        ("LeNet-5, eps = 1e-5", "sampling", replace(around_rows("LeNet-5"), eps=1e-5)),
        ("sharp 4_9/holds", "bounds", questions.group("sharp")["4_9/holds"]),
        ("wide 3_5, eps = 0", "bounds", replace(wide, eps=0.0)),
        ("wide 3_5", "both", wide),
    ]
    for name, leader, question in options.some(searches):
        tries = [_compared(question, leader, options) for _ in options.some(range(_TRIES))]
        middle = sorted(tries, key=lambda record: record["gain"])[len(tries) // 2]
        yield {"name": name, "led_by": leader, **middle}


def _compared(question: Question, leader: str, options: Options) -> Record:
    two = solving.solve(question, options.limit(5), workers=2)
    one = _seconds_alone(question, two, ("samples",) if leader == "sampling" else ("cells", "polyhedra"))
    gains = {"gain": one / two["seconds"], "machine_gain": _machine_gain(options.effort)}
    return {"ours": two, "one_worker": one, **gains}


def _machine_gain(seconds: float) -> float:
    """Measure the machine's own two-thread speed-up on matrix products, since virtual cores may share a real one."""
    matrix = np.ones((256, 256))

    def rate(_: int) -> float:
        start, count = time.monotonic(), 0
        while time.monotonic() < start + seconds:
            count += len(matrix @ matrix)
        return count / (time.monotonic() - start)

    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        return sum(pool.map(rate, range(2))) / rate(0)


def _seconds_alone(question: Question, two: Record, counts: Sequence[str]) -> float:
    limit = 10 * two["seconds"] + 5
    if two["stopped"] != "timeout":
        return float(solving.solve(question, limit, workers=1)["seconds"])
    enough = threading.Event()

    def share_done(work: verifier.Work) -> float:
        """Return the share of the two-worker run's work that is done, by the counter that is furthest behind."""
        done = asdict(work)
        kinds = [kind for kind in (counts, ("samples",)) if any(two[name] for name in kind)]
        return min((sum(done[n] for n in kind) / sum(two[n] for n in kind) for kind in kinds), default=1.0)

    def watch(progress: verifier.Progress) -> None:
        if share_done(progress.work) >= 1:
            enough.set()

    work = solving.run(question, limit, workers=1, progress=watch, cancel=enough).work
    return work.seconds / share_done(work)


def line(row: Record) -> dict[str, str]:
    return {
        "Search": row["name"],
        "Led by": row["led_by"],
        "One worker": tables.duration(row["one_worker"]),
        "Two workers": tables.duration(row["ours"]["seconds"]),
        "Gain": tables.number(row["gain"]),
        "The machine's own": tables.number(row["machine_gain"]),
    }


def targets(rows: Sequence[Record]) -> list[Target]:
    gains = [row["gain"] for row in rows]
    measured = f"{tables.number(min(gains))} to {tables.number(max(gains))}"
    return [Target("two cores give at least 1.7 times one core", measured, min(gains) >= 1.7)]
