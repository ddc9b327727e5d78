"""What openpyxl's quick mode does not tell of a sheet, read from its XML."""

import re
from itertools import takewhile
from typing import NamedTuple

from frontends.data.header import MAX_TITLE
from frontends.errors import InputError

_UNCOMPUTED = re.compile(rb"</(\w+:)?f>(<(\w+:)?v ?/>|<(\w+:)?v></(\w+:)?v>)?</(\w+:)?c>")
_TO_COMPUTE = re.compile(rb'fullCalcOnLoad="(1|true)"')
_TOTALS = re.compile(rb">SUBTOTAL\(10\d,[^(<]*\[")
_OF_A_COLUMN = re.compile(
    rb"(SUM|SUBTOTAL|AVERAGE|MEDIAN|MIN|MAX|COUNTA?|STDEV[.A-Z]{0,2})\((?:\d+,)?"
    rb"\$?([A-Z]{1,3})\$?(\d{1,7}):\$?\2\$?(\d{1,7})\)(?!\+1<)"  # the next number is data
)
_FILLED_DOWN = re.compile(rb'ref="([A-Z]+)\d+:\1\d')
_PLACE = re.compile(rb'c r="([A-Z]+)(\d+)"')
_TEXT = re.compile(rb'c r="([A-Z]+)(\d+)"(?: s="\d+")? t="(?:s|inlineStr)"')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


class Merged(NamedTuple):
    """Rows count from 1, and the column from 0."""

    row: int
    last_row: int
    column: int
    is_wide: bool
    name: str


def count_cells(markup: bytes) -> int:
    return sum(map(markup.count, (b"<c ", b"<c>", b"<c/", b":c ")))


def merged_ranges(markup: bytes) -> list[Merged]:
    from openpyxl.utils import range_boundaries

    found = []
    for name in map(bytes.decode, _MERGED.findall(markup)):
        left, top, right, bottom = range_boundaries(name)
        found.append(Merged(top, bottom, left - 1, right > left, name))
    return found


def refuse_formulas(markup: bytes, contents: bytes) -> None:
    """A program that writes a formula stores no value for it, or 0 and a request to compute it on loading."""
    cells = (_cell_of(found) for found in _UNCOMPUTED.finditer(markup))
    has_stand_ins = _TO_COMPUTE.search(contents) and b"</f><v>0</v>" in markup
    if has_stand_ins or any(b't="str"' not in cell for cell in cells):  # else its value is the empty text
        raise InputError(
            "a formula has no stored value; open it in a spreadsheet program, recalculate and save it"
        )
    if _TOTALS.search(markup):
        raise InputError("its table has a row of totals, which would pass for data; switch that row off")
    if name := _summary(markup):
        raise InputError(
            f"cell {name} sums up its column, and would pass for data; delete its row, or if it is data, "
            "type its value"
        )


def _summary(markup: bytes) -> str | None:
    """A formula over its own column. One that is filled down is data, and one above the names is in the title."""
    formulas, single = set(), []
    for found in _OF_A_COLUMN.finditer(markup):
        function, column, top, bottom = found[1], found[2], int(found[3]), int(found[4])
        if (place := _PLACE.match(cell := _cell_of(found))) and place[1] == column:
            row = int(place[2])
            formulas.add((function, column, row, bottom))
            if top < bottom and not _FILLED_DOWN.search(cell):
                single.append((function, column, row, top, bottom))
    head = takewhile(lambda found: int(found[2]) <= MAX_TITLE + 1, _TEXT.finditer(markup) if single else ())
    texts = {(found[1], int(found[2])) for found in head}
    for function, column, row, top, bottom in single:
        is_filled = any((function, column, row + step, bottom + step) in formulas for step in (-1, 1))
        if not is_filled and not any((column, at) in texts for at in range(row, min(top, MAX_TITLE + 1) + 1)):
            return f"{column.decode()}{row}"
    return None


def _cell_of(found: re.Match[bytes]) -> bytes:
    """The markup from the start of the cell to what was found in it."""
    markup, end = found.string, found.start()
    return markup[markup.rfind(b"c r=", max(end - 10_000, 0), end) : end]
