"""Detects rows that would be mistaken for data: totals, means and footnotes."""

import re
from array import array
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from math import isclose, isfinite, nan, sqrt

from frontends.data.dialect import Record
from frontends.data.messages import quoted
from frontends.data.numbers import EITHER, is_missing, is_number, read_number
from frontends.data.table import Table
from frontends.errors import InputError

_ROWS = 8
"""How many final rows are searched in every cell for a word like Total, and how many others in their first cell."""
_COLUMNS = 8
"""How many numeric columns are added up to confirm that a row is a summary."""

_SURELY = re.compile(r"(totals?|grand total|sum|average|mean):?", re.IGNORECASE)
_PERHAPS = re.compile(
    r"((\S{1,30} |grand|sub)?total[se]?( \S{1,30}){0,2}|totaal|sum(me|a)?|average|avg|mean|(over)?all"
    r"|(ins)?gesamt(summe|ergebnis)?|ergebnis|mittelwert|durchschnitt|moyenne|promedio)"
    r"(:| \(.*\)| result| g[ée]n[ée]ral)?",
    re.IGNORECASE,
)
_MEAN = re.compile(r"av|mean|mittel|durch|moy|prom", re.IGNORECASE)
_NOTE = re.compile(r"(sources?|not[ea]s?|quelle|anmerkung(en)?|hinweis|fuente|fonte|bron) ?:", re.IGNORECASE)
_DATE = re.compile(r"\d+[-./]\d+[-./]\d")

_Word = tuple[int, str]
"""The index of a column, and a word such as Total that was found in it."""


def data_rows(table: Table, *, footnotes: bool = False) -> Iterator[Record]:
    """Yield the table's rows, then raise InputError if any held totals or means, or (if `footnotes`) a footnote."""
    early, last = list[Record](), deque[Record](maxlen=_ROWS)
    for record in table.rows():
        if len(early) < _ROWS and _PERHAPS.fullmatch(record.cells[0]):
            early.append(record)
        last.append(record)
        yield record
    refuse_summary(table, [*early, *last])
    if footnotes:
        _refuse_footnote(table, list(last))


def refuse_summary(table: Table, suspects: list[Record]) -> None:
    """Refuse the table if one of the `suspects` has a word like Total, and holds sums or means of other rows.

    A last row that begins with such a word is refused whatever its numbers, if no earlier row begins with that word.
    """
    words = {word: record for record in suspects if (word := _word(record))}
    for word, suspect in words.items():
        columns = [at for at, cell in enumerate(suspect.cells) if is_number(cell)][:_COLUMNS]
        surely = suspects[-1].line if word[0] == 0 and _SURELY.fullmatch(word[1]) else None
        found = (_first_summary(table, word, words, columns, mark, surely) for mark in EITHER)
        if line := next(filter(None, found), None):
            raise InputError(
                f"{table.source.name}, line {line}: {quoted(word[1])} looks like a summary of other rows; "
                "delete the line, or if it is data, change the word"
            )


def _word(record: Record) -> _Word | None:
    word = next((each for each in enumerate(record.cells) if _PERHAPS.fullmatch(each[1])), None)
    return word if word and any(map(is_number, record.cells)) else None


def _first_summary(
    table: Table, word: _Word, words: Collection[_Word], columns: list[int], mark: str, surely: int | None
) -> int | None:
    """If the rows labelled `word` (such as Total) summarise other rows, return the line of the first one, else None.

    Their `columns` must hold sums or means of the rows since the previous summary, of all rows above, or of all below.
    `mark` is the decimal separator. If the first labelled row is on line `surely`, it is a summary without that check.
    """
    numbers, start, lines, on_top = array("d"), 0, list[int](), list[list[str]]()
    for line, row in table.rows():
        cells = [row[at] for at in columns]
        if not any(row[at] == text for at, text in words):
            numbers.extend(nan if (each := read_number(cell, mark)) is None else each for cell in cells)
        elif row[word[0]] == word[1] and len(lines) < _ROWS:
            lines.append(line)
            if lines == [surely]:
                return line
            if not numbers:
                on_top.append(cells)
            elif not any(_sums_up(numbers[at:], cells, word[1], mark) for at in (start, 0)):
                return None
            start = len(numbers)
    return lines[0] if lines and all(_sums_up(numbers, cells, word[1], mark) for cells in on_top) else None


def _sums_up(rows: Sequence[float], cells: list[str], word: str, mark: str) -> bool:
    """Return whether most `cells` equal the mean or the sum of their column in `rows`, a flattened matrix."""
    fits = []
    for place, cell in enumerate(cells):
        figure, numbers = read_number(cell, mark), list(filter(isfinite, rows[place :: len(cells)]))
        # A constant column equals its mean in every row, so it is no evidence of a summary.
        if figure is not None and numbers and not min(numbers) == figure == max(numbers):
            count, total, unit = len(numbers), sum(numbers), 0.1 ** len(cell.partition(mark)[2])
            roundings = [(total / count, unit / 2)] + [(total, unit * sqrt(count))] * (not _MEAN.match(word))
            close = (isclose(figure, x, rel_tol=1e-6, abs_tol=min(e, abs(figure) / 10)) for x, e in roundings)
            fits.append(count > 1 and any(close))
    return 2 * sum(fits) > len(fits)


def _refuse_footnote(table: Table, last: list[Record]) -> None:
    """Refuse a table whose `last` rows hold a footnote, such as `Source: ...` or a lone text under numbers or dates."""
    if not (sparse := list(takewhile(_is_sparse, reversed(last)))):
        return
    first = next(table.rows()).cells[0]
    for line, (note, *rest) in sparse:
        is_unlike = is_number(first) or (_DATE.match(first) and not _DATE.match(note))
        if is_unlike or _NOTE.match(note) or (len(rest) > 1 and note.startswith("*")):
            raise InputError(
                f"{table.source.name}, line {line}: {quoted(note)} looks like a footnote; delete the line"
            )


def _is_sparse(record: Record) -> bool:
    note, *rest = record.cells
    if not rest or is_number(note) or is_missing(note):
        return False
    return bool(_NOTE.fullmatch(note)) or not any(rest[note.endswith(":") :])
