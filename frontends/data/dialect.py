"""How a table's lines divide into cells. CleverCSV scores the delimiters, and the csv module splits the lines."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Literal, NamedTuple

from frontends.data.numbers import is_number
from frontends.data.source import MIB, Source
from frontends.errors import InputError

MAX_LINE = 4 * MIB

DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
"""From the least to the most likely to occur inside a cell."""

Quoting = Literal["doubled", "escaped", "none"]
"""How a quote is written inside a quoted cell: twice as in CSV, or after a backslash as by R. Or none is quoted."""

_BY_LINE = (None, "\t", " ")
"""These files seldom follow a rule for quotes, so a cell ends with its line, and a stray quote swallows no rows."""

_SAMPLE_LINES = 200
_SCORED = 1 << 14  # characters
_DECLARED = re.compile(r'"?sep=([\t;|,])')  # Excel's first line
_QUOTED = re.compile(r'"[^"]*"')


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
        line = line.expandtabs().strip() if self.delimiter == " " else line.rstrip(" \n")
        return (line.replace('\\"', '""') if self.quoting == "escaped" else line) + "\n"


def detect(source: Source, header: bool | None, *, spaces: bool = True) -> tuple[Dialect, list[Record]]:
    """The table's dialect, and its first rows. `spaces` says whether they may divide cells that have no quotes."""
    lines = _first_lines(source)
    filled = [line for line in lines if line.strip()]
    delimiter = "," if source.origin or not filled else _delimiter(filled, source.name, header, spaces)
    dialect = Dialect(delimiter, _quoting(source, delimiter) if delimiter in _BY_LINE else "doubled")
    sample: list[Record] = []
    try:
        sample.extend(dialect.records(lines, source.name))
    except InputError:  # a quote may be open only because the sample ends, and reading all the rows will tell
        if not sample:
            raise
    if not sample:
        raise InputError(f"{source.name} has only blank lines; check that it was written in full")
    return dialect, sample


def _delimiter(lines: list[str], name: str, header: bool | None, spaces: bool) -> str | None:
    if declared := _DECLARED.match(lines[0]):
        return declared[1]
    first, *rest = (line.strip() for line in lines)
    if header is not False and rest and "," not in first and all(map(is_number, rest)):
        return None  # below a single name, commas are decimal ones
    lines = [re.sub(" +", " ", line.strip(" \n")) for line in lines]
    unquoted = _QUOTED.sub('""', "\n".join(lines).replace('\\"', "")).split("\n")
    spread = {each: sum(each in line for line in unquoted) for each in DELIMITERS}
    if not (spaces or '" "' in first) or any(map(_is_torn, unquoted[len(unquoted) // 2 :])):
        spread[" "] = 0
    # Consistency favours more cells, which commas give in `Doe, Jane;Rome`. So a mark must also be in more lines than
    # each rarer one: in fewer it is no candidate, and in as many it is ambiguous.
    most = dict(zip(spread, accumulate(spread.values(), max), strict=True))
    best = _most_consistent(lines, [each for each in DELIMITERS if spread[each] == most[each] > 0])
    if "" in best:
        return None
    chosen = max(best, key=list(DELIMITERS).index)
    rival = next(each for each in DELIMITERS if each in best or spread[each] == spread[chosen])
    if rival != chosen:
        raise InputError(
            f"{name} could be divided at {DELIMITERS[rival]} or at {DELIMITERS[chosen]}; put quotes around its "
            "texts, or name the delimiter in a first line such as sep=;"
        )
    return chosen


def _most_consistent(lines: list[str], delimiters: list[str]) -> set[str]:
    """By the measure of van den Burg, Nazábal and Sutton (2019). The empty delimiter leaves a single column."""
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    text = ("\n".join(lines) + "\n")[:_SCORED]
    dialects = [
        SimpleDialect(delimiter, quote, escape)
        for delimiter in ("", *delimiters)
        for quote, escape in (('"', ""), ('"', "\\"), ("", ""))
        if escape + quote in text
    ]
    scores = ConsistencyDetector().compute_consistency_scores(text.rpartition("\n")[0] or text, dialects)
    return {each.delimiter or "" for each in ConsistencyDetector.get_best_dialects(scores)}


def _is_torn(line: str) -> bool:
    """Whether splitting at spaces would leave another delimiter in a cell, other than a decimal comma."""
    return any(not is_number(word) and not DELIMITERS.keys().isdisjoint(word) for word in line.split(" "))


def _quoting(source: Source, delimiter: str | None) -> Quoting:
    """The first convention that every line keeps to."""
    if b'"' in source.content:
        conventions: tuple[Quoting, ...] = ("doubled", "escaped")
        for quoting in conventions:
            with suppress(InputError):
                for line in source.lines(MAX_LINE):
                    if '"' in line:
                        list(Dialect(delimiter, quoting).records([line], source.name))
                return quoting
    return "none"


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
