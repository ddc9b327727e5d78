"""The peak memory of searches that cannot finish, each in a process of its own."""

import multiprocessing
import resource
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from benchmarks import questions, solving, tables
from benchmarks.images import around_rows
from benchmarks.options import Options
from benchmarks.peaks import own_peak, usage
from benchmarks.questions import Question
from benchmarks.solving import Record
from benchmarks.tables import Target


def measure(options: Options) -> Iterator[Record]:
    wide = replace(questions.wide("3_5"), name="wide 3_5", eps=1e-15)
    for question, seconds in options.some(((wide, 60), (replace(wide, eps=0.0), 20), (None, 20))):
        question = question or replace(around_rows("resnet_2b"), eps=1e-9)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            yield process.submit(_watched, question, options.limit(seconds)).result()


def _watched(question: Question, limit: float) -> Record:
    peaks = [(0.0, own_peak())]
    result = solving.run(question, limit, progress=lambda now: peaks.append((now.work.seconds, own_peak())))
    seconds = result.work.seconds
    return {
        "name": question.name,
        "eps": question.eps,
        "seconds": seconds,
        "half_way": max(peak for time, peak in peaks if time <= seconds / 2),
        "peak": own_peak(),
        "children": usage(resource.RUSAGE_CHILDREN),
    }


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def line(row: Record) -> dict[str, str]:
    return {
        "Search": row["name"],
        "eps": tables.number(row["eps"]),
        "Ran for": tables.duration(row["seconds"]),
        "Peak half-way": megabytes(row["half_way"]),
        "Peak at the end": megabytes(row["peak"]),
        "Largest child process, at most": megabytes(row["children"]),
    }


def targets(rows: Sequence[Record]) -> list[Target]:
    peak = max(row["peak"] + row["children"] for row in rows)
    measured = f"{megabytes(peak)}, in runs of up to {tables.duration(max(row['seconds'] for row in rows))}"
    return [Target("memory stays under 2 GB", measured, peak < 2e9)]
