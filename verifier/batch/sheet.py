"""Reads a jobs file: a table with a question in each row, or VNN-COMP's instances.csv."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from frontends.data.dialect import MAX_LINE, Record
from frontends.data.messages import counted, quoted
from frontends.data.numbers import EITHER, CellError, Notation, is_missing
from frontends.data.reader import table_source
from frontends.data.source import MIB, Source, file_and_member, is_stored
from frontends.data.summary_rows import refuse_summary
from frontends.data.table import Table, read_table
from frontends.errors import InputError, inside
from frontends.vnnlib.instances import is_network_list, model_paths
from verifier.api.requests.options import Texts
from verifier.batch import cells, columns
from verifier.batch.columns import COLUMNS, MODELS

MAX_BYTES = 16 * MIB
MAX_JOBS = 10_000

_INSTANCES = ("model", "specification", "timeout")
_NOTES, _NOTES_HEADING = "notes", re.compile("(note|comment|remark|description)s?", re.IGNORECASE)
_FREE_TEXT = ("name", _NOTES)
_FILE = re.compile(r"\.(onnx|vnnlib)\b", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#[A-Z][A-Z/0]+[!?]?")

Names = list[str | None]
"""The option that each column holds, or None for an unnamed column such as one of row numbers."""


@dataclass(frozen=True)
class Row:
    place: str = ""
    """The file and line of the row, for error messages."""
    name: str = ""
    values: Texts = field(default_factory=dict)


def kind_of(path: str) -> str | None:
    """Return "model" or "specification" according to the path's suffix, or None for any other file."""
    if is_network_list(path):
        return "model"
    found = re.search(r"\.(onnx|vnnlib)(\.gz)?$", path, re.IGNORECASE)
    return found and columns.name_for(found[1])


def read_rows(path: str, encoding: str | None = None) -> list[Row]:
    table = read_table(table_source(path, encoding, MAX_BYTES), header=True, dashes=True)
    names, every = _instances(table) if any(map(kind_of, table.names or ())) else _with_header(table)
    records = list(islice(filter(lambda record: _is_job(record, names), every), MAX_JOBS + 1))
    if not records:
        raise InputError(f"{path} has a header but no jobs; add a row for each question")
    if len(records) > MAX_JOBS:
        raise InputError(f"{path} has over the limit of {MAX_JOBS:,} jobs; divide it")
    refuse_summary(table, records[-1:])
    notation = _notation(table, names, records)
    # A pipe has no folder of its own.
    folder = os.path.dirname(path) if is_stored(file_and_member(path)[0]) else ""
    return [_row(record, names, notation, table, folder) for record in records]


def _with_header(table: Table) -> tuple[Names, Iterable[Record]]:
    if lost := _not_titles(table):
        raise _misfit(lost[0], table)
    names = _names(table.names or (), f"{table.source.name}, line {table.header_line}")
    return names, table.rows(comments=names[0] not in _FREE_TEXT)


def _instances(table: Table) -> tuple[Names, Iterable[Record]]:
    """Read VNN-COMP's instances.csv. It has no header, so the line that `table` read as its header is a job too."""
    above = _not_titles(table)
    if misfits := [record for record in above if len(record.cells) != table.width]:
        raise _misfit(misfits[0], table)
    first = Record(table.header_line or 1, list(table.names or ()))
    if [kind_of(cell) for cell in first.cells] not in ([*_INSTANCES[:2]], [*_INSTANCES[:2], None]):
        raise InputError(
            f"{table.source.name}, line {first.line}: this is a job, and nothing names its columns; add a "
            "first line such as model,eps,k,delta"
        )
    commented = table.header_line is not None and _is_commented(table.source, first.line)
    return list(_INSTANCES[: table.width]), chain(above, [first] * (not commented), table.rows())


def _is_commented(source: Source, line: int) -> bool:
    """Return whether a line starts with #. The file is reread, since the table reader strips a # from the header."""
    return next(islice(source.lines(MAX_LINE), line - 1, None)).lstrip().startswith("#")


def _not_titles(table: Table) -> list[Record]:
    """Return the rows above the header that look like a job or a header, and so may not be skipped as titles."""
    return [
        Record(line, row)
        for line, row in table.title
        if not row[0].startswith("#")
        and (any(map(_FILE.search, row)) or sum(map(bool, map(columns.name_for, row))) > 1)
    ]


def _misfit(record: Record, table: Table) -> InputError:
    return InputError(
        f"{table.source.name}, line {record.line}: {counted(len(record.cells), 'cell')} above rows of "
        f'{table.width}; give every row as many, and put quotes around a cell with a comma, as in "-1,1"'
    )


def _names(headings: Sequence[str], place: str) -> Names:
    names = [_NOTES if _NOTES_HEADING.fullmatch(each) else columns.name_for(each) for each in headings]
    for position, (heading, name) in enumerate(zip(headings, names, strict=True)):
        if name in columns.OF_THE_BATCH:
            raise InputError(f"{place}: {quoted(heading)} is for the whole batch; give --{name} instead")
        if name is None and heading and (position, heading) != (0, "Unnamed: 0"):
            nearest = columns.nearest_name(heading)
            remedy = f"did you mean {nearest!r}?" if nearest else "call a column of free text 'notes'"
            raise InputError(f"{place}: there is no option {quoted(heading)}; {remedy}")
        may_repeat = name in (None, _NOTES) or (name in COLUMNS and COLUMNS[name].repeats)
        if name in names[:position] and not may_repeat:
            raise InputError(f"{place}: two columns give {quoted(heading)}; keep one")
    return names


def _is_job(record: Record, names: Names) -> bool:
    """Return whether a row is neither empty nor a comment. A # in a free-text column, or #REF!, is not a comment."""
    first = record.cells[0]
    if first.startswith("#") and names[0] not in _FREE_TEXT and not _SPREADSHEET_ERROR.fullmatch(first):
        return False
    return any(name != _NOTES and not _is_blank(cell) for name, cell in zip(names, record.cells, strict=True))


def _is_blank(cell: str) -> bool:
    """Return whether a cell is empty, which includes the NA and NaN that R and pandas write."""
    return is_missing(cell) and not _SPREADSHEET_ERROR.fullmatch(cell)


def _notation(table: Table, names: Names, records: list[Record]) -> Notation:
    numeric = [i for i, name in enumerate(names) if name in COLUMNS and cells.is_numeric(COLUMNS[name])]
    rows = [(line, [row[i].rstrip("% \u00a0") for i in numeric]) for line, row in records]
    try:
        # A cell can hold several numbers, so even a workbook must use a single decimal mark.
        found = table.notation(rows)
        return Notation.of(rows, point_is_usual=True) if found.mark == EITHER else found
    except CellError as error:
        place = f"line {error.line}, {table.column(numeric[error.position])}"
        raise InputError(f"{table.source.name}, {place}: {error}") from None


def _swallows_a_row(cell: str, table: Table) -> bool:
    """Return whether a cell seems to hold a whole row, as when two stray quotes (ditto marks) join lines."""
    mark = table.delimiter or ","
    return cell.count(mark) >= table.width - 1 and ("\n" in cell or mark in (cell[:1], cell[-1:]))


def _row(record: Record, names: Names, notation: Notation, table: Table, folder: str) -> Row:
    place = f"{table.source.name}, line {record.line}"
    label, networks, values = "", "", Texts()
    decimal_commas = notation.mark == "," or (table.delimiter != "," and not notation.witness)
    for position, (name, cell) in enumerate(zip(names, record.cells, strict=True)):
        if name in _FREE_TEXT and _swallows_a_row(cell, table):
            raise InputError(f"{place}: quotes join several rows into the cell {quoted(cell)}; remove them")
        if name == "name":
            label = cell
        elif name == "model" and is_network_list(cell):
            networks = cell
        elif name is None:
            if cell and (position or not cell.isdigit()):
                raise InputError(f"{place}: {quoted(cell)} is in a column with no name; name the column")
        elif name != _NOTES and not _is_blank(cell):
            with inside(f"{place}, column {COLUMNS[name].title!r}"):
                text = cells.spelt(COLUMNS[name], cell, notation, folder, decimal_commas=decimal_commas)
                values[name] = (*values.get(name, ()), text)
    if networks:
        with inside(f"{place}, column 'model'"):
            values |= _listed_models(networks, values, notation, folder)
    if any(map(kind_of, table.names or ())):
        values["command"] = ("spec",)
    return Row(place, label, values)


def _listed_models(cell: str, values: Texts, notation: Notation, folder: str) -> Texts:
    """Return the `model`, and perhaps the `other`, of a cell that lists networks as VNN-COMP does."""
    (specification,) = values.get("specification", (None,))
    paths = dict(zip(MODELS, model_paths(cell, specification), strict=False))
    if "other" in paths and "other" in values:
        raise InputError("this names 2 networks, and the column 'other' a third; empty that column")
    return {name: (cells.spelt(COLUMNS[name], path, notation, folder),) for name, path in paths.items()}
