"""How a table's lines divide into cells.

The csv module splits them. Its Sniffer is not asked for the delimiter, since titles and decimal commas mislead it.
"""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from frontends.data.numbers import is_number
from frontends.data.source import MIB, Source
from frontends.errors import InputError

MAX_LINE = 4 * MIB

DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
"""From the least to the most likely to occur inside a cell, which is the order that settles a tie."""

_SAMPLE_LINES = 200
_TITLE_ALLOWANCE = 4  # irregular lines that do not count against a delimiter in a short file


class Record(NamedTuple):
    """The cells of one row, without spaces around them, and the line on which the row begins."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    """`delimiter` is None for a single column. `width` is the usual number of cells in the `sample`."""

    delimiter: str | None
    width: int
    sample: list[Record]


def detect(source: Source, header: bool | None, *, spaces: bool = True) -> Dialect:
    """The delimiter that gives most of the first rows one width; of several, the one that yields numbers."""
    lines = _first_lines(source)
    whole = Dialect(None, 1, list(records(lines, None, source.name)))
    if not whole.sample:
        raise InputError(f"{source.name} has only blank lines; check that it was written in full")
    if source.origin:
        sample = _sample(lines, ",")
        return Dialect(",", len(sample[0].cells), sample) if sample else whole
    spaces = spaces or '" "' in lines[0]
    trials = (_try(delimiter, lines) for delimiter in DELIMITERS if spaces or delimiter != " ")
    best = max((trial for trial in trials if trial), key=_merit, default=whole)
    return whole if best.delimiter == "," and header is not False and _is_one_column(whole.sample) else best


def records(lines: Iterable[str], delimiter: str | None, name: str) -> Iterator[Record]:
    """The rows that have content."""
    if delimiter in (None, "\t", " "):
        # These files seldom follow a rule for quotes, so a stray one must not swallow the lines after it.
        rows = ((number, _split(line, delimiter)) for number, line in enumerate(lines, start=1))
        yield from (Record(number, cells) for number, cells in rows if _has_content(cells))
        return
    trimmed = (line.rstrip(" \n") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if _has_content(cells := list(map(str.strip, row))):
                yield Record(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: stray quotes or an overlong cell ({error}); correct the line"
        ) from error


def _has_content(cells: list[str]) -> bool:
    """Whether the row is neither blank nor a rule, such as `|---|---|` under a header."""
    first = next(filter(None, cells), "")
    return any(cell.strip("-:+") for cell in cells) if "---" in first else bool(first)


def _split(line: str, delimiter: str | None) -> list[str]:
    if '"' in line:
        text = line.expandtabs().strip() if delimiter == " " else line.rstrip(" \n")
        for each in (text, text.replace('\\"', '""')):  # R's write.table puts a backslash before a quote
            with suppress(csv.Error):
                reader = csv.reader([each], delimiter=delimiter or "\0", skipinitialspace=True, strict=True)
                return list(map(str.strip, next(reader)))
    if delimiter == " ":
        return line.split()
    return list(map(str.strip, line.split(delimiter) if delimiter else [line]))


def _first_lines(source: Source) -> list[str]:
    """Enough lines to tell a title from the rows: fewer if they are long."""
    lines: list[str] = []
    filled = size = 0
    for line in islice(source.lines(MAX_LINE), 1000 * _SAMPLE_LINES):
        lines.append(line)
        filled += not line.isspace()
        size += len(line)
        if filled == _SAMPLE_LINES or (filled >= 10 and size > MIB // 8):
            break
    return lines


def _sample(lines: list[str], delimiter: str) -> list[Record]:
    sample: list[Record] = []
    with suppress(InputError):  # a quote that is open where the sample ends, or a wrong delimiter
        sample.extend(records(lines, delimiter, ""))
    return sample


def _try(delimiter: str, lines: list[str]) -> Dialect | None:
    sample = _sample(lines, delimiter)
    # Later rows outvote a title, and rows with numbers outvote prose.
    with_numbers = [record for record in sample if any(map(is_number, record.cells))]
    voters = with_numbers if 2 * len(with_numbers) >= len(sample) else sample
    widths, overall = (Counter(len(cells) for _, cells in reversed(group)) for group in (voters, sample))
    width = max(widths, key=lambda width: (widths[width], overall[width], width > 1), default=1)
    if width == 1 or (delimiter == " " and 2 * widths[width] <= len(voters)):
        return None
    return Dialect(delimiter, width, sample)


def _merit(dialect: Dialect) -> tuple[bool, bool, bool, float, int]:
    """Whether most rows have one width, whether all do, whether they are all numbers, how many, and their count."""
    rows = [record.cells for record in dialect.sample if len(record.cells) == dialect.width]
    later = rows[len(rows) // 2 :]
    most = 2 * len(rows) > len(dialect.sample) - _TITLE_ALLOWANCE
    numbers = sum(is_number(cell) for row in later for cell in row) / len(later)
    # Spaces also split `a, b, c` evenly, but leave the true delimiter behind. And they never win a tie.
    is_space = dialect.delimiter == " "
    is_torn = is_space and any(cell.endswith(tuple(DELIMITERS)) or '","' in cell for cell in rows[-1])
    every = len(rows) == len(dialect.sample)
    return most and not is_torn, every, numbers == dialect.width, numbers, 0 if is_space else len(rows)


def _is_one_column(lines: list[Record]) -> bool:
    """Whether the commas are decimal ones under a single name."""
    first, *rest = (record.cells[0] for record in lines)
    return "," not in first and all(map(is_number, rest))
