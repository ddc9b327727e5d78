"""One JSON file for each tier: its records, with the hardware, versions and options of the run."""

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
    """The results in the folder that have any records, by tier."""
    found = {}
    for path in sorted(folder.glob("*.json")):
        result = json.loads(path.read_text())
        if result.get("schema") != SCHEMA:
            raise SystemExit(f"{path} is not of schema {SCHEMA}; run its tier again")
        if result["rows"]:
            found[result["tier"]] = result
    return found


def is_wrong(row: Record) -> bool:
    """Whether the record, or any run in it, has a false verdict."""
    return any(isinstance(part, dict) and part.get("wrong") for part in (row, *row.values()))
