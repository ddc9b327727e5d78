"""What openpyxl's quick mode does not tell of a sheet, read from its XML."""

import re
from typing import NamedTuple

from frontends.errors import InputError

_UNCOMPUTED = re.compile(rb"</(\w+:)?f>(<(\w+:)?v ?/>|<(\w+:)?v></(\w+:)?v>)?</(\w+:)?c>")
_TO_COMPUTE = re.compile(rb'fullCalcOnLoad="(1|true)"')
_TOTALS = re.compile(rb">SUBTOTAL\(10\d,[^(<]*\[")
_OF_A_COLUMN = re.compile(
    rb">(?:_xlfn\.)?(?:SUM|SUBTOTAL|AVERAGE|MEDIAN|MIN|MAX|COUNTA?|STDEV[.A-Z]*)\((?:\d+,)?"
    rb"\$?([A-Z]+)\$?(\d+):\$?\1\$?(\d+)\)<"
)
_PLACE = re.compile(rb'c r="([A-Z]+)(\d+)"')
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
    for found in _OF_A_COLUMN.finditer(markup):
        place = _PLACE.match(_cell_of(found))
        if place and place[1] == found[1] and int(found[2]) < int(found[3]) < int(place[2]):
            name = (place[1] + place[2]).decode()
            raise InputError(
                f"cell {name} sums up the cells above it, and would pass for data; delete its row"
            )


def _cell_of(found: re.Match[bytes]) -> bytes:
    """The markup from the start of the cell to what was found in it."""
    markup, end = found.string, found.start()
    return markup[markup.rfind(b"c r=", max(end - 10_000, 0), end) : end]
