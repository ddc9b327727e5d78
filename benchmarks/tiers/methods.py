"""Compares the default method with `--method paper` and `--method smt`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchmarks import questions, solving, tables
from benchmarks.options import Options
from benchmarks.small import small_questions
from benchmarks.solving import Record

_COLUMNS = {"ours": "Default", "paper": "`paper`", "smt": "`smt`"}


def measure(options: Options) -> Iterator[Record]:
    billion, sharp = questions.group("billion"), questions.group("sharp")
    large = [replace(billion[name], name=f"billion {name}") for name in ("1_1", "5_1")]
    large += [replace(sharp[name], name=f"sharp {name}") for name in ("1_1/holds", "1_1/violated")]
    for question in (*options.some(small_questions(), 2), *options.some(large)):
        limit = options.limit(3)
        others = {method: solving.solve(question, limit, method=method) for method in ("paper", "smt")}
        ours = solving.solve(question, options.limit(60))
        yield {"name": question.name, "eps": question.eps, "ours": ours, **others}


def line(row: Record) -> dict[str, str]:
    runs = {title: row[key] for key, title in _COLUMNS.items()}
    cells = {title: f"{tables.solving_time(run)}: {tables.verdict(run)}" for title, run in runs.items()}
    return {"Query": row["name"], "eps": tables.number(row["eps"]), **cells}


def summary(rows: Sequence[Record]) -> str:
    return "; ".join(f"{title}: {tables.decided(rows, key)}" for key, title in _COLUMNS.items())
