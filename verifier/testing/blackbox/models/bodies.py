"""Requests and replies that are not strict JSON: CSV, and JSON with NaN."""

import csv
import io
import json
import re
from math import isclose
from typing import Any, NamedTuple

from verifier.testing.blackbox.models.faults import MisshapenError, RefusedError
from verifier.testing.blackbox.parameters import is_number, is_value, shown

JSON, CSV = "application/json", "text/csv"

_ROUNDED_AWAY = 1e-3
"""In "1,2e-09" the 1 is a rounded probability, since no model gives a label that it scores so low."""


class Written(NamedTuple):
    """A body that is sent as it is."""

    text: str
    media_type: str


class Lines(list[list[Any]]):
    """The cells of each line of a reply in CSV."""

    def answers(self, count: int) -> list[Any]:
        """A line for each sample, or a cell for each in the one line."""
        return list(map(_answer, self)) if len(self) != 1 or count == 1 else self[0]


def with_nan(body: Any) -> Written:
    """A JSON body in which each null is written as NaN."""
    text = json.dumps(body, separators=(",", ":"))
    return Written(
        re.sub(r'("(?:[^"\\]|\\.)*")|null', lambda found: found[1] or "NaN", text)
        if "null" in text
        else text,
        JSON,
    )


def as_csv(rows: Any) -> Written:
    """With no header. A missing value is an empty cell, and a boolean is 0 or 1."""
    is_table = isinstance(rows, list) and any(isinstance(row, list) for row in rows)
    rows = rows if is_table else [rows]
    if not all(isinstance(row, list) and all(cell is None or is_value(cell) for cell in row) for row in rows):
        raise RefusedError(f"only rows can be sent as {CSV}; make the template {{{{rows}}}}")
    csv.writer(out := io.StringIO(), lineterminator="\n").writerows(
        [int(cell) if isinstance(cell, bool) else cell for cell in row] for row in rows
    )
    return Written(out.getvalue().removesuffix("\n"), CSV)


def read_csv(text: str) -> Lines:
    return Lines(_cells(line) for line in text.splitlines() if line.strip())


def _cells(line: str) -> list[Any]:
    """XGBoost writes a sample's scores as a list, with no quotes around its commas."""
    cells = _value(f"[{line}]")
    return [_value(each) for each in (cells if isinstance(cells, list) else next(csv.reader([line])))]


def _value(cell: Any) -> Any:
    try:
        return json.loads(cell) if isinstance(cell, str) else cell
    except ValueError:
        return cell


def _answer(cells: list[Any]) -> Any:
    """A line has no names, so "1,0.83" must not be taken for the scores of two classes."""
    if len(cells) == 1:
        return cells[0]
    has_label = len(cells) == 2 and isinstance(cells[0], str | int) and isinstance(cells[1], float)
    if has_label and not (cells[0] == 1 and cells[1] < _ROUNDED_AWAY):
        return {"label": cells[0], "score": cells[1]}
    if all(map(is_number, cells)) and isclose(sum(cells), 1, abs_tol=0.02):
        return cells
    raise MisshapenError(
        f"the cells {shown(cells)} are neither a label nor probabilities; choose with a label_path such as $[*][0]"
    )
