"""How a table's lines divide into cells. The csv module finds the delimiter and splits the lines.

Its Sniffer counts the marks in each line, so it is shown the lines without their quoted texts.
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
_COMMENT = "# "
_DECLARED = re.compile(r'"?sep=([\t;|,]|\\t)')  # Excel's first line
_CELL_ENDS = r"(?![^\t;|, \n])"
_QUOTED_CELL = re.compile(rf'(?<![^\t;|, \n])"((?:[^"]|"")*+"{_CELL_ENDS}|(?:[^"\\]|\\.)*+"{_CELL_ENDS})')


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


def detect(source: Source, header: bool | None, *, spaces: bool = True) -> tuple[Dialect, list[Record]]:
    """The table's dialect, and its first rows. `spaces` says whether they may divide cells that have no quotes."""
    lines = _first_lines(source)
    delimiter = "," if source.origin else _delimiter(lines, source.name, header, spaces)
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


def usual_width(sample: list[Record]) -> int:
    """Later rows outvote a title, and rows with numbers outvote prose. Comments have no vote."""
    sample = [record for record in sample if not record.cells[0].startswith(_COMMENT)] or sample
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
    marks = [each for each in DELIMITERS if each != " " or spaces or '" "' in first]
    rows = _outlines(lines)
    if not (even := [each for each in marks if _is_even(rows, each)]):
        return _uneven(rows, marks)
    chosen, *rivals = _fitting_header(rows, marks, even)
    texts = [cell for cell in rows[-1].split(chosen) if not is_number(cell)]
    if " " in rivals and chosen in "\t," and any(map(_is_row_of_numbers, texts)):
        # As in `0,5 0,1`, or where a tab aligns one column of numbers.
        words = (word for word in rows[-1].split() if chosen == "\t" or "," in word)
        if all(map(is_number, words)):
            return " "
    for rival in rivals:
        # A space, or a mark before one as in `Doe, Jane`, is ordinary inside a text.
        if rival != " " and any(rival in text.replace(f"{rival} ", "") for text in texts):
            raise InputError(
                f"{name} could be divided at {DELIMITERS[chosen]} or at {DELIMITERS[rival]}; begin the file "
                f"with the line sep={repr(chosen)[1:-1]} or sep={rival}"
            )
    return chosen


def _fitting_header(rows: list[str], marks: list[str], even: list[str]) -> list[str]:
    """The candidates, best first. A mark that the header lacks is inside a column, however even it is."""
    head = [*rows[:3], rows[len(rows) // 2]]
    fitting = [each for each in even if len({row.count(each) for row in head}) == 1]
    # A title may have the rows' spaces by chance, and says nothing against a tab, semicolon or bar.
    if fitting and (fitting != [" "] or even[0] in ", "):
        return fitting
    everywhere = [each for each in marks if each != " " and all(each in row for row in rows[1:])]
    return everywhere + [each for each in even if each == " "] if everywhere else fitting or even


def _outlines(lines: list[str]) -> list[str]:
    """The rows, with a zero for each quoted text. Comments, a title above a blank line and padding are left out."""
    text = re.sub("[\"']", "", _QUOTED_CELL.sub("0", "".join(lines))).strip("\n")
    title, _, below = text.partition("\n\n")
    if below.count("\n") > title.count("\n") and "\n\n" not in below.strip("\n"):
        text = below
    rows = [re.sub(" +", " ", row).strip(" ") for row in text.split("\n") if _has_content([row.strip()])]
    rows = [row for row in rows if not row.startswith(_COMMENT)] or rows
    if all("," in row and "\t" not in row.strip("\t").replace(",\t", ",") for row in rows):
        return [row.replace("\t", "") for row in rows]
    return rows


def _is_even(rows: list[str], mark: str) -> bool:
    """Whether nearly all rows have it equally often."""
    text = "\n".join(rows)
    with suppress(csv.Error):
        return mark in text and bool(csv.Sniffer().sniff(text, mark))
    return False


def _uneven(rows: list[str], marks: list[str]) -> str | None:
    """The mark that nearly all later rows have. A title makes a short file uneven, and so does a faulty row."""
    later = rows[len(rows) // 2 :]
    is_spaced = " " in marks and any(" " in row and _is_row_of_numbers(row) for row in rows)
    if is_spaced and all(map(_is_row_of_numbers, later)):
        return " "  # perhaps mixed with tabs
    words = " ".join(later).split(" ")
    # The first row may be a title, whose commas must not count.
    for mark in sorted(marks, key=lambda mark: (mark == " ", sum(mark not in row for row in rows[1:]))):
        has_it = sum(mark in row for row in later)
        if not has_it or has_it < 0.9 * len(later) - 1 or 2 * sum(mark in row for row in rows) < len(rows):
            continue
        # Sentences have spaces too, but neither equally many nor many numbers.
        if mark != " " or _is_even(later, mark) or 2 * sum(map(is_number, words)) >= len(words):
            return mark
    return None


def _is_row_of_numbers(text: str) -> bool:
    words = text.split()
    return len(words) > 1 and all(is_number(word) and not word.endswith(",") for word in words)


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
    """Whether most lines have a cell in quotes, the first has several, or one has a doubled or escaped quote in it."""
    edge = delimiter or "\n"
    quoted = re.compile(rf'(?:^|{edge})"((?:[^"\\]|""|\\.)*+)"(?={edge}|$)')
    cells = [quoted.findall(line) for line in lines if line.strip()]
    are_common = 2 * sum(map(bool, cells)) > len(cells) or any(len(row) > 1 for row in cells[:1])
    return are_common or any('"' in cell for row in cells for cell in row)


def _has_content(cells: list[str]) -> bool:
    """Whether the row is neither blank nor a rule, such as `|---|---|` under a header."""
    first = next(filter(None, cells), "")
    return any(cell.strip("-:+") for cell in cells) if "---" in first else bool(first)


def _first_lines(source: Source) -> list[str]:
    """Enough lines to tell a title from the rows: fewer if they are long, and more to close a quoted text."""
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
