"""Rows that would pass for data: sums, means and footnotes."""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product, takewhile
from math import inf, isclose, sqrt

from frontends.data.dialect import Record
from frontends.data.messages import quoted
from frontends.data.numbers import EITHER, is_missing, is_number, read_number
from frontends.data.table import Table
from frontends.errors import InputError

_ROWS = 8
"""The last ones, of which each cell is looked at. As many others are suspected for their first cell."""
_COLUMNS = 8
"""Those that are added up."""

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
"""A column, and the text in it."""
_Reading = tuple[int, str]
"""A column, and a decimal mark."""


@dataclass
class _Numbers:
    count: int = 0
    total: float = 0
    least: float = inf
    most: float = -inf

    def add(self, number: float) -> None:
        self.count, self.total = self.count + 1, self.total + number
        self.least, self.most = min(self.least, number), max(self.most, number)


_Stretch = defaultdict[_Reading, _Numbers]


def data_rows(table: Table, *, footnotes: bool = False) -> Iterator[Record]:
    """The table's rows. After the last, it refuses a summary among them and, if asked, a footnote."""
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
    """A word such as Total shows one if it begins only the last row. Else each row with it must add up, too."""
    words = {word: record for record in suspects if (word := _word(record))}
    if not words:
        return
    columns = {at for record in words.values() for at, cell in enumerate(record.cells) if is_number(cell)}
    found, unfit = defaultdict[_Word, list[int]](list), set[_Word]()
    for word, line, fits in _compared(table, words, sorted(columns)[:_COLUMNS]):
        found[word].append(line)
        if not fits and not (line == suspects[-1].line and len(found[word]) == 1 and _is_plain(word)):
            unfit.add(word)
        if len(unfit) == len(words):
            return
    if summaries := found.keys() - unfit:
        line, (_, text) = min((min(found[word]), word) for word in summaries)
        raise InputError(
            f"{table.source.name}, line {line}: {quoted(text)} looks like a summary of other rows; "
            "delete the line, or if it is data, change the word"
        )


def _word(record: Record) -> _Word | None:
    word = next((each for each in enumerate(record.cells) if _PERHAPS.fullmatch(each[1])), None)
    return word if word and any(map(is_number, record.cells)) else None


def _is_plain(word: _Word) -> bool:
    return word[0] == 0 and bool(_SURELY.fullmatch(word[1]))


def _compared(
    table: Table, words: Collection[_Word], columns: list[int]
) -> Iterator[tuple[_Word, int, bool]]:
    """Whether each row with a word sums up those above, those since the last such row, or from the top, all below."""
    whole, group, on_top = _Stretch(_Numbers), _Stretch(_Numbers), list[tuple[_Word, Record]]()
    for record in table.rows():
        word = next((each for each in words if record.cells[each[0]] == each[1]), None)
        if word is None:
            for column, mark in product(columns, EITHER):
                if (number := read_number(record.cells[column], mark)) is not None:
                    whole[column, mark].add(number)
                    group[column, mark].add(number)
        elif not whole and len(on_top) < _ROWS:
            on_top.append((word, record))
        else:
            yield word, record.line, _sums_up(whole, record, word[1]) or _sums_up(group, record, word[1])
            group.clear()
    yield from ((word, record.line, _sums_up(whole, record, word[1])) for word, record in on_top)


def _sums_up(stretch: _Stretch, record: Record, word: str) -> bool:
    """Whether most of its numbers are means, or sums if the word allows. One that repeats a constant shows nothing."""
    telling, fitting = set(), set()
    for (column, mark), numbers in stretch.items():
        figure = read_number(cell := record.cells[column], mark)
        if figure is None or numbers.least == figure == numbers.most:
            continue
        telling.add(column)
        unit = 0.1 ** len(cell.partition(mark)[2])
        roundings = [(numbers.total / numbers.count, unit / 2)]
        roundings += [(numbers.total, unit * sqrt(numbers.count))] * (not _MEAN.match(word))
        if numbers.count > 1 and any(
            isclose(figure, exact, rel_tol=1e-6, abs_tol=min(error, abs(figure) / 10))
            for exact, error in roundings
        ):
            fitting.add(column)
    return 2 * len(fitting) > len(telling)


def _refuse_footnote(table: Table, last: list[Record]) -> None:
    """Words alone in the last rows: below numbers or dates, or like `Source: ...` or `* ...`."""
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
