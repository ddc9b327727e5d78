"""Reads a jobs file: a table with a question in each row, or VNN-COMP's instances.csv."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from frontends.data.dialect import Record
from frontends.data.messages import counted, quoted
from frontends.data.numbers import CellError, Notation, is_missing
from frontends.data.source import MIB, Source, read_source
from frontends.data.table import Table, read_table
from frontends.errors import InputError
from verifier.batch import cells, commands
from verifier.batch.commands import SETTINGS, Values

MAX_BYTES = 16 * MIB
MAX_JOBS = 10_000

_INSTANCES = ("model", "specification", "timeout")


@dataclass(frozen=True)
class Row:
    place: str = ""
    """The file and line, for messages."""
    name: str = ""
    values: Values = field(default_factory=dict)


def kind_of(path: str) -> str | None:
    """Whether the name is that of a model or of a specification."""
    found = re.search(r"\.(onnx|vnnlib)(\.gz)?$", path, re.IGNORECASE)
    return found and commands.name_for(found[1])


def read_rows(path: str) -> list[Row]:
    source = read_source(path, MAX_BYTES)
    if source.content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive; export the jobs as CSV")
    table, names = _table(source)
    records = list(islice(filter(lambda record: not _is_comment(record, names), table.rows()), MAX_JOBS + 1))
    if not records:
        raise InputError(f"{path} has a header but no jobs; add a row for each question")
    if len(records) > MAX_JOBS:
        raise InputError(f"{path} has over the limit of {MAX_JOBS:,} jobs; divide it")
    notation = _notation(table, names, records)
    # A pipe has no folder of its own.
    folder = os.path.dirname(path) if is_stored(path) else ""
    return [_row(record, names, notation, table, folder) for record in records]


def is_stored(path: str) -> bool:
    return os.path.isfile(path) and not path.startswith(("/dev/stdin", "/dev/fd/"))


def _table(source: Source) -> tuple[Table, list[str | None]]:
    """With the setting that each column holds. A column of row numbers holds none."""
    table = read_table(source, header=True)
    headings = table.names or ()
    for line, above in table.title:
        if kind_of(above[0]) or sum(commands.name_for(cell) is not None for cell in above) > 1:
            if above[0].startswith("#"):
                continue
            raise InputError(
                f"{source.name}, line {line}: {counted(len(above), 'cell')} above rows of {table.width}; give "
                'every row as many, and put quotes around a cell with a comma, as in "-1,1"'
            )
    if not any(map(kind_of, headings)):
        return table, _names(headings, f"{source.name}, line {table.header_line}")
    if [kind_of(cell) for cell in headings] not in ([*_INSTANCES[:2]], [*_INSTANCES[:2], None]):
        raise InputError(
            f"{source.name}, line {table.header_line}: this is a job, and nothing names its columns; add a "
            "first line such as model,eps,k,delta"
        )
    return read_table(source, header=False), list(_INSTANCES[: table.width])


def _names(headings: Sequence[str], place: str) -> list[str | None]:
    names = [commands.name_for(heading) for heading in headings]
    for position, (heading, name) in enumerate(zip(headings, names, strict=True)):
        if name in commands.OF_THE_BATCH:
            raise InputError(f"{place}: {quoted(heading)} is for the whole batch; give --{name} instead")
        if name is None and heading and (position, heading) != (0, "Unnamed: 0"):
            nearest = commands.nearest_name(heading)
            remedy = (
                f"did you mean {nearest!r}?"
                if nearest
                else "columns are options, and 'name' is for free text"
            )
            raise InputError(f"{place}: there is no option {quoted(heading)}; {remedy}")
        if name and name in names[:position] and (name == "name" or not SETTINGS[name].holds(list)):
            raise InputError(f"{place}: two columns give {quoted(heading)}; keep one")
    return names


def _is_comment(record: Record, names: list[str | None]) -> bool:
    """A name may begin with #, and no other cell does."""
    return record.cells[0].startswith("#") and names[0] != "name"


def _notation(table: Table, names: list[str | None], records: list[Record]) -> Notation:
    numeric = [i for i, name in enumerate(names) if name in SETTINGS and cells.is_numeric(SETTINGS[name])]
    rows = ((line, [row[i].rstrip("% \u00a0") for i in numeric]) for line, row in records)
    try:
        return Notation.of(rows, point_is_usual=table.delimiter in (",", " ", None))
    except CellError as error:
        place = f"line {error.line}, {table.column(numeric[error.position])}"
        raise InputError(f"{table.source.name}, {place}: {error}") from None


def _row(record: Record, names: list[str | None], notation: Notation, table: Table, folder: str) -> Row:
    place = f"{table.source.name}, line {record.line}"
    label, values = "", Values()
    for position, (name, cell) in enumerate(zip(names, record.cells, strict=True)):
        if name == "name":
            label = cell
        elif name is None:
            if cell and (position or not cell.isdigit()):
                raise InputError(f"{place}: {quoted(cell)} is in a column with no name; name the column")
        elif not is_missing(cell):
            try:
                values[name] = (*values.get(name, ()), cells.spelt(SETTINGS[name], cell, notation, folder))
            except InputError as error:
                raise InputError(f"{place}, column {SETTINGS[name].title!r}: {error}") from None
    return Row(place, label, values)
