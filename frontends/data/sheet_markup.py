"""What openpyxl's quick mode does not tell of a sheet, read from its XML."""

import re
from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from frontends.errors import InputError

_UNCOMPUTED = re.compile(rb"</(\w+:)?f>(<(\w+:)?v ?/>|<(\w+:)?v></(\w+:)?v>)?</(\w+:)?c>")
_TO_COMPUTE = re.compile(rb'fullCalcOnLoad="(1|true)"')
_TOTALS = re.compile(rb">SUBTOTAL\(10\d,[^(<]*\[")
_OF_A_COLUMN = re.compile(
    rb"(?:SUM|SUBTOTAL|AVERAGE|MEDIAN|MIN|MAX|COUNTA?|STDEV[.A-Z]{0,2})\((?:\d+,)?"
    rb"\$?([A-Z]{1,3})\$?(\d{1,7}):\$?\1\$?(\d{1,7})\)"
)
_FILLED_DOWN = re.compile(rb'ref="([A-Z]+)\d+:\1\d')
_PLACE = re.compile(rb'c r="([A-Z]+)(\d+)"')
_MOST_COLUMNS = 8  # each takes a pass over the sheet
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
        raise InputError(f"cell {name} sums up its column, and would pass for data; delete its row")


def _summary(markup: bytes) -> str | None:
    """A formula over its own column, right above the numbers or after the last. One that is filled down is data."""
    ranges, first = defaultdict[bytes, set[tuple[int, int]]](set), dict[bytes, tuple[int, int]]()
    for found in _OF_A_COLUMN.finditer(markup):
        place = _PLACE.match(cell := _cell_of(found))
        if place and place[1] == found[1] and not _FILLED_DOWN.search(cell):
            ranges[place[1]].add((int(found[2]), int(found[3])))
            first.setdefault(place[1], (int(place[2]), found.end()))
    for column, (row, end) in islice(first.items(), _MOST_COLUMNS):
        (top, bottom), *others = ranges[column]
        number = re.compile(rb'c r="%b\d+"( s="\d+")?( t="n")?><(\w+:)?v>' % column)
        if (
            top < bottom
            and not others
            and (top == row + 1 or (bottom < row and not number.search(markup, end)))
        ):
            return f"{column.decode()}{row}"
    return None


def _cell_of(found: re.Match[bytes]) -> bytes:
    """The markup from the start of the cell to what was found in it."""
    markup, end = found.string, found.start()
    return markup[markup.rfind(b"c r=", max(end - 10_000, 0), end) : end]
