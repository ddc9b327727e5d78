"""Formats the output of a batch: a line for each job as it ends, and a table of all jobs."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from frontends.data.messages import counted
from verifier.batch_results import BatchResult, JobResult, question_of
from verifier.cli.live import displaying
from verifier.cli.streams import tell
from verifier.report.wording import figures
from verifier.report.wording.layout import columns
from verifier.report.wording.properties import asks_chance
from verifier.report.wording.verdicts import bounds_in_words
from verifier.results import ASSUMED, Probability

_SILENCE = 20.0
"""The least number of seconds without output after which a line shows that the batch is still running."""


def describe_batch(answer: BatchResult) -> list[str]:
    table = [["job", "name", "question", "status", "evidence", "p", "time"], *map(_cells, answer.rows)]
    messages = [f"job {row.number}: {row.message}" for row in answer.rows if row.message]
    return [*columns(table, right=(0, 6)), "", *messages, *_assumptions(answer), _summary(answer)]


def _cells(row: JobResult) -> list[str]:
    evidence = chance = ""
    if (result := row.result) is not None:
        asked = result["question"]
        statistical = f"{figures.percent(result['confidence'])} confidence"
        evidence = {"proof": "proved", None: ""}.get(result["evidence"], statistical)
        if asks_chance(asked):
            bounds = result["probability"]
            chance = bounds_in_words(Probability(bounds["lower"], None, bounds["upper"]), asked["eps"])
    seconds = "reused" if row.reused else f"{row.seconds:.1f} s" if row.seconds else ""
    return [str(row.number), row.name, question_of(row), row.status, evidence, chance, seconds]


def _assumptions(answer: BatchResult) -> list[str]:
    count = sum(ASSUMED in row.result["notes"] for row in answer.rows if row.result is not None)
    line = f"{counted(count, 'job')} had no distribution, so inputs were assumed uniform on [0, 1]"
    return [line] if count else []


def _summary(answer: BatchResult) -> str:
    counts = ", ".join(f"{count:,} {status}" for status, count in answer.counts.items() if count)
    reused = sum(row.reused for row in answer.rows)
    reuse = f"; {reused:,} reused from an earlier run" * bool(reused)
    resume = "; interrupted, and the same command goes on from here" * (answer.stopped == "interrupted")
    return f"{counted(len(answer.rows), 'job')}: {counts}{reuse}{resume}"


@contextmanager
def live_rows() -> Iterator[Callable[[BatchResult], None]]:
    """Yield a progress callback that prints a line on standard error for each job as it finishes."""
    started = told = time.monotonic()
    pending: list[int] | None = None
    total = 0

    def record(answer: BatchResult) -> None:
        nonlocal pending, total, told
        rows, total = answer.rows, len(answer.rows)
        if pending is None:
            pending = [index for index, row in enumerate(rows) if not row.reused]
            reused, to_run = total - len(pending), answer.counts["pending"]
            tell(f"{counted(total, 'job')}, {to_run:,} to run" + f", {reused:,} reused" * bool(reused))
        ended = [rows[index] for index in pending if rows[index].status != "pending"]
        for count, row in enumerate(ended, start=total - len(pending) + 1):
            tell(f"[{count}/{total}] job {row.number}, {row.name}: {_news(row)}")
        pending, told = [index for index in pending if rows[index].status == "pending"], time.monotonic()

    def reassure(done: threading.Event) -> None:
        nonlocal told
        while not done.wait(1):
            if (now := time.monotonic()) - told > max(_SILENCE, min((now - started) / 10, 300)):
                doing = "reading the files" if pending is None else f"{counted(len(pending), 'job')} to go"
                tell(f"{now - started:.0f} s: {doing}")
                told = now

    with displaying(reassure):
        yield record


def _news(row: JobResult) -> str:
    return row.status + f" ({row.seconds:.1f} s)" * bool(row.seconds) + f": {row.message}" * bool(row.message)
