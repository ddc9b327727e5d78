"""Rows at the end of a table that would pass for data: sums, and footnotes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product, takewhile
from math import isclose

from frontends.data.dialect import Record
from frontends.data.messages import quoted
from frontends.data.numbers import is_missing, is_number, read_number
from frontends.data.table import Table
from frontends.errors import InputError

LAST_ROWS = 8
"""Those in which to look."""

_SURELY = re.compile(r"(totals?|grand total|sum|average|mean):?", re.IGNORECASE)
_PERHAPS = re.compile(
    r"(((grand|sub) ?)?total[se]?|totaal|sum(me|a)?|average|avg|mean|(over)?all|(ins)?gesamt(summe|ergebnis)?"
    r"|ergebnis|mittelwert|durchschnitt|moyenne|promedio)(:| \(.*\)| result| g[ée]n[ée]ral)?",
    re.IGNORECASE,
)
_MEAN = re.compile(r"av|mean|mittel|durch|moy|prom", re.IGNORECASE)
_COMPARED = 8
_NOTE = re.compile(r"\*|[^\W\d]+:")


def refuse_summary(table: Table, last: Sequence[Record]) -> None:
    """A word such as Total shows one if it begins the last row. Elsewhere the numbers must add up, too."""
    for record in last:
        place = next((place for place, cell in enumerate(record.cells) if _PERHAPS.fullmatch(cell)), None)
        if place is None or not any(map(is_number, record.cells)):
            continue
        word = record.cells[place]
        before = Counter(cells[place] == word for cells in _above(table, record))
        is_plain = place == 0 and record == last[-1] and _SURELY.fullmatch(word)
        if before[False] and not before[True] and (is_plain or _adds_up(table, record, word)):
            raise InputError(
                f"{table.source.name}, line {record.line}: {quoted(word)} looks like a summary of the "
                "rows above; delete the line"
            )


def refuse_footnote(table: Table, last: Record) -> None:
    """Words with little beside them: below numbers, or like `Source: ...` in a table that is not just sentences."""
    note, *rest = last.cells
    if not rest or is_number(note) or is_missing(note) or any(rest[note.endswith(":") :]):
        return
    if is_number(next(table.rows()).cells[0]) or (len(rest) > 1 and _NOTE.match(note)):
        raise InputError(
            f"{table.source.name}, line {last.line}: {quoted(note)} looks like a footnote; delete the line"
        )


def _above(table: Table, record: Record) -> Iterator[list[str]]:
    return (cells for _, cells in takewhile(lambda each: each.line < record.line, table.rows()))


def _adds_up(table: Table, record: Record, word: str) -> bool:
    """Whether most of its first numbers are the mean of their columns, or the sum if the word allows."""
    places = [place for place, cell in enumerate(record.cells) if is_number(cell)][:_COMPARED]
    totals, counts = defaultdict[tuple[int, str], float](float), Counter[tuple[int, str]]()
    for cells in _above(table, record):
        for place, mark in product(places, ".,"):
            if (number := read_number(cells[place], mark)) is not None:
                totals[place, mark] += number
                counts[place, mark] += 1
    fitting = {
        place
        for (place, mark), total in totals.items()
        for figure in (total / counts[place, mark], *[total] * (not _MEAN.match(word)))
        if total and isclose(read_number(record.cells[place], mark) or 0, figure, rel_tol=5e-3)
    }
    return 2 * len(fitting) > len(places)
