"""Writes the results of a batch as CSV or JSON Lines."""

import csv
import io
import json
import os
import shlex
import time
from collections.abc import Sequence
from typing import Any

from frontends.errors import InputError
from verifier.batch.jobs import Job
from verifier.batch_results import SCHEMA, JobResult, question_of
from verifier.report.spreadsheets import inert
from verifier.whole_files import write_whole

_SMALL = 200


class Table:
    """The file `--out`. Each update rewrites it whole, so a large one is updated less often."""

    def __init__(self, path: str, jobs: Sequence[Job]) -> None:
        writers = {".csv": _csv, ".jsonl": _json_lines, ".ndjson": _json_lines}
        if (suffix := os.path.splitext(path)[1].lower()) not in writers:
            raise InputError(f"--out {path} does not show a format; end the name with .csv or .jsonl")
        self._path, self._writer, self._jobs, self._due = path, writers[suffix], jobs, 0.0

    def update(self, rows: Sequence[JobResult]) -> None:
        if (started := time.monotonic()) >= self._due or len(rows) <= _SMALL:
            self.write(rows)
            self._due = started + 20 * (time.monotonic() - started)

    def write(self, rows: Sequence[JobResult]) -> None:
        write_whole(self._path, self._writer(self._jobs, rows))


def _json_lines(_: Sequence[Job], rows: Sequence[JobResult]) -> str:
    return "".join(json.dumps({"schema": SCHEMA, **vars(row)}, allow_nan=False) + "\n" for row in rows)


def _csv(jobs: Sequence[Job], rows: Sequence[JobResult]) -> str:
    records = [_record(job, row) for job, row in zip(jobs, rows, strict=True)]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(records[0])
    writer.writerows(map(inert, record.values()) for record in records)
    return text.getvalue()


def _record(job: Job, row: JobResult) -> dict[str, Any]:
    result, settings = row.result or {}, job.settings
    return {
        "number": row.number,
        "name": row.name,
        "status": row.status,
        **{name: result.get(name) for name in ("evidence", "confidence")},
        **{name: result.get("probability", {}).get(name) for name in ("lower", "estimate", "upper")},
        **{name: result.get(name) for name in ("certified", "stopped")},
        "samples": result.get("work", {}).get("samples"),
        "seconds": row.seconds,
        "reused": str(row.reused).lower(),
        "message": row.message,
        "command": question_of(row),
        **{name: settings.get(name) for name in ("model", "specification", "eps", "k", "delta")},
        "command_line": shlex.join(["verify", *row.arguments]),
        "schema": SCHEMA,
        "function": result.get("function"),
        "covers_deployed": str(result["covers_deployed"]).lower() if "covers_deployed" in result else None,
        **{name: settings.get(name) for name in ("other", "tolerance")},
        **{name: ",".join(settings.get(name, ())) for name in ("protected", "increasing", "decreasing")},
    }
