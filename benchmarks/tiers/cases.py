"""The cases with known answers, put to the `verify` command by their own runner."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import tables
from benchmarks.options import Options
from benchmarks.questions import SHARED
from benchmarks.solving import Record
from benchmarks.tables import Target


def hard(options: Options) -> Iterator[Record]:
    """Run the `sharp`, `rare` and `many` case groups. Each case may take a minute, so quick mode skips them."""
    return map(_run, options.some(("sharp", "rare", "many"), 0))


def earlier(options: Options) -> Iterator[Record]:
    return iter([_run("onnx", "gemm")]) if options.quick else map(_run, ("core", "onnx", "real", "refuse"))


def _run(group: str, match: str = "") -> Record:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    command = [sys.executable, str(SHARED / "cases/run"), group, "--match", match]
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    answers = re.findall(rf"^ *([\d.]+) s  {group}/(.+?): (.+)$", done.stdout, re.MULTILINE)
    if not answers or done.stderr:
        raise RuntimeError(f"the runner failed on the group {group}: {done.stderr}")
    return {
        "name": group,
        "seconds": {name: float(seconds) for seconds, name, _ in answers},
        "faults": [name for _, name, answer in answers if answer != "ok"],
        "wrong": any(answer.startswith("WRONG") for *_, answer in answers),
    }


def _score(row: Record) -> str:
    return f"{len(row['seconds']) - len(row['faults'])} of {len(row['seconds'])}"


def line(row: Record) -> dict[str, str]:
    return {
        "Group": row["name"],
        "Right": _score(row),
        "Longest, with start-up": tables.duration(max(row["seconds"].values())),
        "Not right": "WRONG among: " * row["wrong"] + ", ".join(row["faults"]),
    }


def targets(rows: Sequence[Record]) -> list[Target]:
    return [Target(f"the `{r['name']}` cases are all right", _score(r), not r["faults"]) for r in rows]
