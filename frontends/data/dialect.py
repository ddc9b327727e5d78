"""Splits a table's lines into rows of cells with the csv module, using one dialect for the whole file."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from frontends.data.delimiter import find_delimiter, has_content
from frontends.data.source import MIB, Source
from frontends.errors import InputError

MAX_LINE = 4 * MIB

Quoting = Literal["doubled", "escaped", "none"]
"""How a quote is written in a quoted cell: doubled as in CSV, or escaped as by R. With "none", quotes are text."""

_SAMPLE_LINES = 200


class Record(NamedTuple):
    """The cells of one row, without spaces around them, and the line on which the row begins."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    """How a table's lines are split into cells. `delimiter` is None for a single column."""

    delimiter: str | None
    quoting: Quoting = "doubled"

    def records(self, lines: Iterable[str], name: str) -> Iterator[Record]:
        """Yield the rows of the file called `name`, skipping blank lines and horizontal rules."""
        # The csv module has one limit for all its readers, so the limit is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        reader = csv.reader(
            map(self._trimmed, lines),
            delimiter=self.delimiter or "\0",
            quoting=csv.QUOTE_NONE if self.quoting == "none" else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=True,
        )
        line = 1
        try:
            for row in reader:
                if has_content(cells := list(map(str.strip, row))):
                    yield Record(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{name}, line {line}: stray quotes or an overlong cell ({error}); correct the line"
            ) from error

    def _trimmed(self, line: str) -> str:
        line = line.expandtabs().replace("\xa0", " ").strip() if self.delimiter == " " else line.rstrip(" \n")
        return (line.replace('\\"', '""') if self.quoting == "escaped" else line) + "\n"


def detect(source: Source, header: bool | None, *, spaces: bool = True) -> tuple[Dialect, list[Record]]:
    """Return the table's CSV dialect and first rows. If `spaces` is true, the delimiter may be a space."""
    lines = _first_lines(source)
    delimiter = "," if source.origin else find_delimiter(lines, source.name, header, spaces=spaces)
    dialect = Dialect(delimiter, _quoting(source, delimiter, lines))
    sample: list[Record] = []
    try:
        sample.extend(dialect.records(lines, source.name))
    except InputError:  # a quote may be open only because the sample ends, and reading all the rows will tell
        if not sample:
            raise
    if not sample:
        raise InputError(f"{source.name} has only blank lines; check that it was written in full")
    return dialect, sample


def _conventions(delimiter: str | None) -> tuple[Quoting, ...]:
    """Return the quoting styles to try. A file with tabs, spaces or a single column may use no quoting at all."""
    return ("doubled", "escaped", "none") if delimiter in (None, "\t", " ") else ("doubled",)


def _quoting(source: Source, delimiter: str | None, lines: list[str]) -> Quoting:
    """Return the first quoting convention that the whole file obeys. `lines` are the file's first lines."""
    *strict, last = _conventions(delimiter)
    if not strict or b'"' not in source.content:
        return last
    is_quoted = _shows_quoting(lines, delimiter)
    for quoting in strict:
        try:
            records = Dialect(delimiter, quoting).records(source.lines(MAX_LINE), source.name)
            broken = [(line, cell) for line, cells in records for cell in cells if "\n" in cell]
        except InputError:
            continue
        # A cell of several lines that contains delimiters may really be the rows between two stray quotes.
        if is_quoted or not any((delimiter or "") in cell for _, cell in broken):
            return quoting
        if delimiter is None:
            raise InputError(
                f"{source.name}, line {broken[0][0]}: a quote could be a stray one, or begin a text of several "
                "lines; delete it, or if it begins such a text, begin the file with the line sep=,"
            )
    if is_quoted:  # reading the rows will name the line of the stray quote
        return "escaped" if any('\\"' in line for line in lines) else "doubled"
    return last


def _shows_quoting(lines: list[str], delimiter: str | None) -> bool:
    """Return whether the file seems to quote its cells, as opposed to having quotation marks in its texts."""
    edge = delimiter or "\n"
    quoted = re.compile(rf'(?:^|{edge})"((?:[^"\\]|""|\\.)*+)"(?={edge}|$)')
    cells = [quoted.findall(line) for line in lines if line.strip()]
    are_common = 2 * sum(map(bool, cells)) > len(cells) or any(len(row) > 1 for row in cells[:1])
    return are_common or any('"' in cell for row in cells for cell in row)


def _first_lines(source: Source) -> list[str]:
    """Return a sample of the file's first lines: fewer if they are long, and more if a quoted cell is still open."""
    lines: list[str] = []
    filled = size = quotes = 0
    for line in islice(source.lines(MAX_LINE), 1000 * _SAMPLE_LINES):
        lines.append(line)
        filled += not line.isspace()
        size += len(line)
        quotes += line.count('"')
        is_enough = filled >= _SAMPLE_LINES or (filled >= 10 and size > MIB // 8)
        if is_enough and (quotes % 2 == 0 or size > MIB // 2):
            break
    return lines
