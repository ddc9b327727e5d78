"""What openpyxl's quick mode does not tell of a sheet, read from its XML."""

import re
from typing import NamedTuple

from frontends.errors import InputError

_UNCOMPUTED = re.compile(rb"</(\w+:)?f>(<(\w+:)?v ?/>|<(\w+:)?v></(\w+:)?v>)?</(\w+:)?c>")
_TO_COMPUTE = re.compile(rb'fullCalcOnLoad="(1|true)"')
_TOTALS = re.compile(rb"f>SUBTOTAL\(10\d,[^(<]*\[")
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
    cells = (
        markup[markup.rfind(b"c r=", max(found.start() - 10_000, 0), found.start()) : found.start()]
        for found in _UNCOMPUTED.finditer(markup)
    )
    has_stand_ins = _TO_COMPUTE.search(contents) and b"</f><v>0</v>" in markup
    if has_stand_ins or any(b't="str"' not in cell for cell in cells):  # else its value is the empty text
        raise InputError(
            "a formula has no stored value; open it in a spreadsheet program, recalculate and save it"
        )
    if _TOTALS.search(markup):
        raise InputError("its table has a row of totals, which would pass for data; switch that row off")
