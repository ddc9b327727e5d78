"""Public instances of 22 VNN-COMP benchmarks, put to the `verify` command, beside the competitions' own results."""

import csv
import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from statistics import median

from benchmarks import tables
from benchmarks.options import Options
from benchmarks.questions import SHARED
from benchmarks.solving import Record
from benchmarks.tables import Target

_LIMIT, _SHARE = 60.0, 0.9
_FOLDER = SHARED / "data/competition"
_VERDICTS = {"sat": "violated", "unsat": "holds"}
_TOOLS = {"ours": "probverify", "cpu": "Best CPU tool", "abcrown": "alpha-beta-CROWN on a GPU"}


def measure(options: Options) -> Iterator[Record]:
    """Yield a row for each benchmark, with each tool's seconds on each instance, or None where it did not decide."""
    with (_FOLDER / "instances.csv").open() as file:
        instances = options.some(list(csv.DictReader(file)), 2)
    for benchmark, group in groupby(instances, lambda instance: instance["benchmark"]):
        own = list(group)
        runs = [_run(instance, options.limit(_LIMIT)) for instance in own]
        outcomes = [(*run, _VERDICTS[instance["truth"]]) for run, instance in zip(runs, own, strict=True)]
        yield {
            "name": benchmark,
            "instances": [Path(instance["vnnlib"]).stem for instance in own],
            "seconds": {
                "ours": [seconds if verdict == truth else None for verdict, seconds, truth in outcomes],
                **{
                    tool: [float(each[f"{tool}_seconds"] or 0) or None for each in own]
                    for tool in ("cpu", "abcrown")
                },
            },
            "wrong": any(verdict not in ("unknown", truth) for verdict, _, truth in outcomes),
        }


def _run(instance: dict[str, str], limit: float) -> tuple[str, float]:
    files = [_FOLDER / instance["benchmark"] / f"{Path(instance[key]).name}.gz" for key in ("onnx", "vnnlib")]
    command = [sys.executable, "-m", "verifier", "spec", *map(str, files), "--timeout", str(limit), "--json"]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if not done.stdout:
        raise RuntimeError(f"verify failed on {files[1].name}: {done.stderr}")
    return json.loads(done.stdout)["verdict"], time.perf_counter() - start


def _decided(rows: Sequence[Record], tool: str, limit: float = float("inf")) -> list[float]:
    return [each for row in rows for each in row["seconds"][tool] if each is not None and each <= limit]


def line(row: Record) -> dict[str, str]:
    def score(times: list[float]) -> str:
        return f"{len(times)}; median {tables.duration(median(times))}" if times else "0"

    scores = {title: score(_decided([row], tool)) for tool, title in _TOOLS.items()}
    return {"Benchmark": row["name"], "Instances": str(len(row["instances"]))} | scores


def summary(rows: Sequence[Record]) -> str:
    def counts(tool: str) -> str:
        return f"{len(_decided(rows, tool))} decided, {len(_decided(rows, tool, _LIMIT))} of them within 60 s"

    short = (row for row in rows if None in row["seconds"]["ours"])
    missed = ", ".join(f"{row['seconds']['ours'].count(None)} of {row['name']}" for row in short) or "none"
    return f"best CPU tools: {counts('cpu')}; alpha-beta-CROWN: {counts('abcrown')}; undecided here: {missed}"


def targets(rows: Sequence[Record]) -> list[Target]:
    times, total = _decided(rows, "ours"), sum(len(row["instances"]) for row in rows)
    measured = f"{len(times)} of {total}" + (f"; median {tables.duration(median(times))}" if times else "")
    reached = sum(bool(_decided([row], "ours")) for row in rows)
    return [
        Target("at least 90% decided within 60 s", measured, len(times) >= _SHARE * total),
        Target("at least one in every benchmark", f"{reached} of {len(rows)}", reached == len(rows)),
    ]
