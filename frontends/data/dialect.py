"""How a table's lines divide into cells. The csv module splits them, with the delimiter that gives a rectangle.

Its Sniffer is not asked, since titles and decimal commas mislead it, and it never says that a file is ambiguous.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from frontends.data.numbers import is_missing, is_number
from frontends.data.source import MIB, Source
from frontends.errors import InputError

MAX_LINE = 4 * MIB

DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
"""From the least to the most likely to occur inside a cell, which is the order that settles a tie."""

Quoting = Literal["doubled", "escaped", "none"]
"""How a quote is written inside a quoted cell: twice as in CSV, or after a backslash as by R. Or none is quoted."""

_SAMPLE_LINES = 200
_ODD_ROWS = 4  # titles, footers and mistakes, which must not make another delimiter win
_DECLARED = re.compile(r'"?sep=([\t;|,]|\\t)')  # Excel's first line


class Record(NamedTuple):
    """The cells of one row, without spaces around them, and the line on which the row begins."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    """`delimiter` is None for a single column."""

    delimiter: str | None
    quoting: Quoting = "doubled"

    def records(self, lines: Iterable[str], name: str) -> Iterator[Record]:
        """The rows that have content."""
        # The module has one limit for all its readers, so it is only ever raised.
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
                if _has_content(cells := list(map(str.strip, row))):
                    yield Record(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{name}, line {line}: stray quotes or an overlong cell ({error}); correct the line"
            ) from error

    def _trimmed(self, line: str) -> str:
        line = line.expandtabs().replace("\xa0", " ").strip() if self.delimiter == " " else line.rstrip(" \n")
        return (line.replace('\\"', '""') if self.quoting == "escaped" else line) + "\n"


class _Regularity(NamedTuple):
    """Which rows of the sample have one width. In a comparison, the first field weighs most."""

    most: bool
    later_half: bool
    """But for a few odd rows. It lies below any title."""
    every: bool


class _Fit(NamedTuple):
    """How near a delimiter comes to dividing the sample into a rectangle."""

    regularity: _Regularity
    texts: list[str]
    """The cells of the last regular row that are no numbers."""

    @property
    def cuts_badly(self) -> bool:
        """Whether it leaves half of a quoted text, or numbers joined, as commas leave `5;2` of `1,5;2,5`."""
        pieces = (text.split(each) for text in self.texts for each in DELIMITERS if each in text)
        are_joined = any(all(map(is_number, filter(None, each))) for each in pieces)
        return are_joined or any(text.count('"') % 2 for text in self.texts)


def detect(source: Source, header: bool | None, *, spaces: bool = True) -> tuple[Dialect, list[Record]]:
    """The table's dialect, and its first rows. `spaces` says whether they may divide cells that have no quotes."""
    lines = _first_lines(source)
    delimiter = "," if source.origin else _delimiter(lines, source.name, header, spaces)
    dialect = Dialect(delimiter, _quoting(source, delimiter, lines))
    sample, _ = _sample(lines, dialect)
    if not sample:
        list(dialect.records(lines, source.name))  # raises if a stray quote is the cause
        raise InputError(f"{source.name} has only blank lines; check that it was written in full")
    return dialect, sample


def usual_width(sample: list[Record]) -> int:
    """Later rows outvote a title, and rows with numbers outvote prose."""
    with_numbers = [record for record in sample if any(map(is_number, record.cells))]
    voters = with_numbers if 2 * len(with_numbers) >= len(sample) else sample
    widths, overall = (Counter(len(cells) for _, cells in reversed(group)) for group in (voters, sample))
    return max(widths, key=lambda width: (widths[width], overall[width], width > 1), default=1)


def _delimiter(lines: list[str], name: str, header: bool | None, spaces: bool) -> str | None:
    first, *rest = [line.strip(" \n") for line in lines if line.strip()] or [""]
    if declared := _DECLARED.match(first):
        return declared[1].replace("\\t", "\t")
    are_numbers = rest and all(is_number(line) or is_missing(line.strip('"')) for line in rest)
    if header is not False and "," not in first and are_numbers:
        return None  # below a single name, commas are decimal ones
    marks = (each for each in DELIMITERS if each != " " or spaces or '" "' in first)
    fits = {each: fit for each in marks if (fit := _fit(lines, each))}
    return _best(fits, name) if fits else None


def _best(fits: dict[str, _Fit], name: str) -> str:
    """The most regular delimiter. It is refused if one as regular would divide the rows in another way."""
    regularity = max(fit.regularity for fit in fits.values())
    best = [each for each in fits if fits[each].regularity == regularity]
    chosen = min(best, key=lambda each: fits[each].cuts_badly)
    if not regularity.later_half:
        return chosen  # reading the rows will name the irregular one
    for rival in best:
        # A space, or a mark before one as in `Doe, Jane`, is ordinary inside a text.
        remains = any(rival in text.replace(f"{rival} ", "") for text in fits[chosen].texts)
        if remains and rival not in (chosen, " "):
            choices = " or ".join(f"sep={repr(each)[1:-1]}" for each in (chosen, rival) if each != " ")
            raise InputError(
                f"{name} could be divided at {DELIMITERS[chosen]} or at {DELIMITERS[rival]}; begin the file "
                f"with the line {choices}"
            )
    return chosen


def _fit(lines: list[str], delimiter: str) -> _Fit | None:
    """None if it leaves a single column."""
    conventions = _conventions(delimiter) if any('"' in line for line in lines) else ("doubled",)
    samples = [_sample(lines, Dialect(delimiter, each)) for each in conventions]
    sample, is_whole = max(samples, key=lambda each: len(each[0]))
    width = usual_width(sample)
    rows = [cells for _, cells in sample if len(cells) == width]
    if width == 1 or (delimiter == " " and 2 * len(rows) <= len(sample)):
        return None
    regularity = _Regularity(
        most=2 * len(rows) > len(sample) - _ODD_ROWS and not _is_padding(delimiter, rows),
        later_half=sum(len(cells) != width for _, cells in sample[len(sample) // 2 :]) <= _ODD_ROWS,
        every=is_whole and len(rows) == len(sample),
    )
    return _Fit(regularity, [cell for cell in rows[-1] if not is_number(cell)])


def _is_padding(delimiter: str, rows: list[list[str]]) -> bool:
    """Whether it is white space that only ends the lines, or follows the true delimiter as in `a, b, c`."""
    # Before a tab, a semicolon may end a line of code.
    marks = "," if delimiter == "\t" else tuple(DELIMITERS)
    filled = (list(filter(None, cells)) for cells in rows[(len(rows) - 1) // 2 :])
    return delimiter.isspace() and all(
        len(cells) == 1 or any(cell.endswith(marks) for cell in cells[:-1]) for cells in filled
    )


def _sample(lines: list[str], dialect: Dialect) -> tuple[list[Record], bool]:
    """The rows before any stray quote, and whether that is all lines. A quote may be open where the sample ends."""
    sample, unread = list[Record](), iter(lines)
    with suppress(InputError):
        sample.extend(dialect.records(unread, ""))
    return sample, next(unread, None) is None


def _conventions(delimiter: str | None) -> tuple[Quoting, ...]:
    """Files with tabs, spaces or a single column often follow no rule for quotes. In CSV, a stray one is an error."""
    return ("doubled", "escaped", "none") if delimiter in (None, "\t", " ") else ("doubled",)


def _quoting(source: Source, delimiter: str | None, lines: list[str]) -> Quoting:
    """The first convention that the whole file keeps to. `lines` are its first."""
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
        # A cell of several lines may be the rows between two stray quotes, which delimiters in it would show.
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
    """Whether most lines have a cell in quotes, or one such cell has a doubled or escaped quote in it."""
    edge = delimiter or "\n"
    quoted = re.compile(rf'(?:^|{edge})"((?:[^"\\]|""|\\.)*+)"(?={edge}|$)')
    cells = [quoted.findall(line) for line in lines if line.strip()]
    return 2 * sum(map(bool, cells)) > len(cells) or any('"' in cell for row in cells for cell in row)


def _has_content(cells: list[str]) -> bool:
    """Whether the row is neither blank nor a rule, such as `|---|---|` under a header."""
    first = next(filter(None, cells), "")
    return any(cell.strip("-:+") for cell in cells) if "---" in first else bool(first)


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
