"""Exports stored cases, as CSV rows to retrain on or in full as JSON Lines."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from verifier.report.spreadsheets import inert
from verifier.suite_results import SCHEMA, Collection
from verifier.testing.blackbox.outside.contract import case_record
from verifier.testing.store.database import Database
from verifier.testing.store.run_records import RunRecords
from verifier.testing.suites import stored


def whole_cases(database: Database, collection: Collection, *, every: bool) -> Iterator[str]:
    """Yield a line of JSON for each failed case or, with `every`, for every case."""
    layout = stored.layout_of(database, collection)
    for run in collection.runs:
        heading = {"schema": SCHEMA, "collection": collection.collection, "property": run.property}
        for case in RunRecords(database, run._id).executed(() if every else ["failed"]):
            yield json.dumps(heading | case_record(layout, case)) + "\n"


def training_rows(database: Database, collection: Collection) -> Iterator[str]:
    """Yield the lines of a CSV file that has each distinct failing sample with the answer it should have got."""
    names: list[str] = []
    for row in _lessons(database, collection):
        if not names:
            yield _line(names := list(row))
        yield _line([row.get(name) for name in names])


def _lessons(database: Database, collection: Collection) -> Iterator[dict[str, Any]]:
    """Yield distinct training rows from the failed cases. A multi-row sample has one `example` id on all its rows."""
    layout, seen = stored.layout_of(database, collection), set()
    for run in collection.runs:
        for case in RunRecords(database, run._id).executed(["failed"]):
            for place, answer in (case.explanation or {}).get("lessons", ()):
                rows = layout.lesson(case.samples[place], answer)
                if (text := json.dumps(rows)) not in seen:
                    seen.add(text)
                    yield from rows if len(rows) == 1 else ({"example": len(seen), **row} for row in rows)


def _line(cells: list[Any]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(str(cell).lower() if isinstance(cell, bool) else inert(cell) for cell in cells)
    return text.getvalue().removesuffix("\r\n") + "\n"
