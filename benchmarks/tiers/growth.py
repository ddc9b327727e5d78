"""Measures how time and memory grow when a typical input becomes ten times as large."""

import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from pathlib import Path

import numpy as np

import verifier
from benchmarks import tables
from benchmarks.options import Options
from benchmarks.questions import ROOT
from benchmarks.solving import Record
from benchmarks.tables import Target
from frontends.data.reader import read_dataset
from frontends.data.texts import TextOptions, read_texts
from frontends.vnnlib.reader import read_vnnlib
from verifier.batch.jobs import make_jobs
from verifier.batch.sheet import read_rows
from verifier.probability.distributions.toml_file import read_distribution

_MODEL = ROOT / "examples" / "pendulum.onnx"
_MOST = 13  # ten, and room for noise

Job = Callable[[], object]


def _rows(count: int, width: int = 10) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, (count, width)).round(6)


def _csv(count: int, width: int = 10) -> str:
    names = ",".join(f"x{each}" for each in range(width))
    np.savetxt("rows.csv", _rows(count, width), "%.6f", ",", header=names, comments="")
    return "rows.csv"


def _table(count: int) -> Job:
    path = _csv(count)
    return lambda: read_dataset(path, (10,))


def _typed(name: str, writer: str) -> Callable[[int], Job]:
    def prepare(count: int) -> Job:
        import pandas as pd

        getattr(pd.DataFrame(_rows(count)).add_prefix("x"), writer)(name, index=False)
        return lambda: read_dataset(name, (10,))

    return prepare


def _specification(count: int) -> Job:
    lines = (
        f"(declare-const X_{i} Real) (assert (>= X_{i} 0.1)) (assert (<= X_{i} 0.2))" for i in range(count)
    )
    Path("box.vnnlib").write_text("\n".join([*lines, "(declare-const Y_0 Real) (assert (>= Y_0 1))"]))
    return lambda: read_vnnlib("box.vnnlib")


def _distribution(count: int) -> Job:
    laws = (f'[[input]]\nname = "x{i}"\nlaw = "norm"\nloc = {i}\n' for i in range(count))
    Path("law.toml").write_text("".join(laws))
    return lambda: read_distribution("law.toml")


def _jobs(count: int) -> Job:
    rows = (f"{_MODEL},0.01,{k + 1},0.01" for k in range(count))
    Path("jobs.csv").write_text("\n".join(["model,eps,k,delta", *rows]))
    return lambda: make_jobs(read_rows("jobs.csv"), {})


def _texts(count: int) -> Job:
    lines = (json.dumps({"text": f"Please send {i} to my landlord", "label": i % 7}) for i in range(count))
    Path("texts.jsonl").write_text("\n".join(lines))
    return lambda: read_texts("texts.jsonl", TextOptions())


def _verdict(count: int) -> Job:
    rows = _rows(count, 2)
    return lambda: verifier.verify(_MODEL, eps=1e-3, k=2.5, delta=0.01, inputs=verifier.Data(rows))


def _coverage(count: int) -> Job:
    rows = _rows(count, 2)
    return lambda: verifier.measure_coverage(_MODEL, rows)


def sign(rows: Sequence[Record]) -> list[bool]:
    return [row["x0"] > 0 for row in rows]


def _suite(count: int) -> Job:
    subject = f'[subject]\ntype = "tabular"\ndata = "{_csv(count)}"\n'
    asked = f"[properties.adversarial_robustness]\ncases = {count}\n"
    Path("suite.toml").write_text(f'{subject}[model]\npython = "{__name__}:sign"\n{asked}')
    return lambda: verifier.run_suite("suite.toml", store=Path(tempfile.mkdtemp(dir="."), "store.sqlite"))


_JOBS: dict[str, tuple[int, Callable[[int], Job]]] = {
    "reading CSV, rows of 10": (30_000, _table),
    "reading a workbook, rows of 10": (3000, _typed("rows.xlsx", "to_excel")),
    "reading Parquet, rows of 10": (10_000, _typed("rows.parquet", "to_parquet")),
    "reading VNN-LIB, inputs": (3000, _specification),
    "reading a distribution, inputs": (100, _distribution),
    "reading a batch, jobs": (1000, _jobs),
    "reading lines of JSON, texts": (20_000, _texts),
    "a verdict around data, rows": (100_000, _verdict),
    "coverage, rows": (100_000, _coverage),
    "a tabular suite, rows and cases": (2000, _suite),
}


def measure(options: Options) -> Iterator[Record]:
    for name, (usual, prepare) in options.some(list(_JOBS.items())):
        count = usual // 100 if options.quick else usual
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            seconds, peaks = zip(*(_cost(prepare(each)) for each in (count, 10 * count)), strict=True)
        yield {"name": name, "count": count, "seconds": seconds, "peaks": peaks}


def _cost(job: Job) -> tuple[float, int]:
    """Return a job's best time of two runs, and its peak memory from a third run, since tracing is slow."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak


def _ratio(pair: Sequence[float]) -> float:
    return pair[1] / pair[0]


def line(row: Record) -> dict[str, str]:
    return {
        "Job": row["name"],
        "Usual size": f"{row['count']:,}",
        "Time": tables.duration(row["seconds"][0]),
        "Time at ten times the size": f"{_ratio(row['seconds']):.1f} times",
        "Memory": f"{row['peaks'][0] / 1e6:,.1f} MB",
        "Memory at ten times the size": f"{_ratio(row['peaks']):.1f} times",
    }


def targets(rows: Sequence[Record]) -> list[Target]:
    found = []
    for word, key in (("time", "seconds"), ("memory", "peaks")):
        most = max(_ratio(row[key]) for row in rows)
        claim = f"ten times the input takes at most {_MOST} times the {word}"
        found.append(Target(claim, f"{most:.1f}", most <= _MOST))
    return found
