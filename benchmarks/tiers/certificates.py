"""Times `verify --certificate` and then `verify check` on the `core` and `billion` cases."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import questions, tables
from benchmarks.options import Options
from benchmarks.solving import Record
from benchmarks.tables import Target

_LIMIT = 300.0
_LAWS = {"--uniform", "--normal", "--region"}


def measure(options: Options) -> Iterator[Record]:
    billion = [case for case in questions.cases("billion") if case["name"][-3:] in options.acas()]
    return map(_certified, options.some([*questions.cases("core"), *billion]))


def _certified(case: Record) -> Record:
    """Make and check a case's certificate at default limits, giving the checker the question as a CI job would."""
    model, *flags = case["args"]
    flags += [] if _LAWS & set(flags) else ["--uniform", "0,1"]
    with TemporaryDirectory() as folder:
        path = Path(folder) / "certificate.json"
        result, making = _verify(model, *flags, "--certificate", str(path))
        found, checking = _verify("check", str(path), model, *flags)
        size = path.stat().st_size
    return {
        "name": f"{case['group']} {case['name']}",
        "making": making,
        "bytes": size,
        "checking": checking,
        **{name: found[name] for name in ("outcome", "verdict", "evidence")},
        **{name: found["claims"][0][name] for name in ("pieces", "open_mass", "draws")},
        "wrong": result["verdict"] not in (case["expect"], "unknown"),
    }


def _verify(*arguments: str) -> tuple[Record, float]:
    start = time.perf_counter()
    command = [str(Path(sys.executable).with_name("verify")), *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if not done.stdout:
        raise RuntimeError(f"{' '.join(command)} gave no result: {done.stderr}")
    return json.loads(done.stdout), time.perf_counter() - start


def line(row: Record) -> dict[str, str]:
    return {
        "Case": row["name"],
        "Search and certificate": tables.duration(row["making"]),
        "Size": f"{tables.number(row['bytes'] / 1000)} kB",
        "Safe pieces": f"{row['pieces']['bounded'] + row['pieces']['solved']:,}",
        "Fresh draws": f"{row['draws']:,}",
        "Outcome": ", ".join(filter(None, (f"{row['outcome']}: {row['verdict']}", row["evidence"]))),
        "Check": tables.duration(row["checking"]),
    }


def summary(rows: Sequence[Record]) -> str:
    making = tables.span((row["making"] for row in rows), tables.duration)
    checking = tables.span((row["checking"] for row in rows), tables.duration)
    return f"{tables.span(row['bytes'] / 1000 for row in rows)} kB; made in {making}, checked in {checking}"


def targets(rows: Sequence[Record]) -> list[Target]:
    good = sum(row["outcome"] == "confirmed" and row["checking"] <= _LIMIT for row in rows)
    measured = f"{good} of {len(rows)}; longest {tables.duration(max(row['checking'] for row in rows))}"
    claim = "`verify check` confirms each certificate within five minutes"
    return [Target(claim, measured, good == len(rows))]
