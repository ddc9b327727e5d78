"""Saves and loads one JSON file per benchmark tier, with its rows and the hardware, versions and options."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from pathlib import Path

from benchmarks import machine
from benchmarks.options import Options
from benchmarks.questions import ROOT
from benchmarks.solving import Record

SCHEMA = 1
FOLDER = ROOT / "benchmarks" / "results"


def save(folder: Path, tier: str, rows: Sequence[Record], options: Options, seconds: float) -> None:
    head = {
        "schema": SCHEMA,
        "tier": tier,
        "date": date.today().isoformat(),
        "commit": machine.commit(),
        "hardware": machine.hardware(),
        "versions": machine.versions(),
        "options": asdict(options),
        "seconds": round(seconds, 1),
    }
    lines = ",\n".join(json.dumps(row, allow_nan=False) for row in rows)  # one a line, for readable diffs
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{tier}.json").write_text(f'{json.dumps(head)[:-1]}, "rows": [\n{lines}\n]}}\n')


def load(folder: Path) -> dict[str, Record]:
    """Load the results in the folder by tier, leaving out those that have no rows."""
    found = {}
    for path in sorted(folder.glob("*.json")):
        result = json.loads(path.read_text())
        if result.get("schema") != SCHEMA:
            raise SystemExit(f"{path} is not of schema {SCHEMA}; run its tier again")
        if result["rows"]:
            found[result["tier"]] = result
    return found


def is_wrong(row: Record) -> bool:
    """Return whether a result row, or any run in it, has a wrong verdict."""
    return any(isinstance(part, dict) and part.get("wrong") for part in (row, *row.values()))
