"""Refuses a sheet with summary formulas, such as a SUM, whose cached values would be mistaken for data."""

import re
from collections.abc import Mapping, Sequence

from frontends.errors import InputError

_TOTALS = re.compile(r"SUBTOTAL\(10\d,[^(]*\[")
_OF_A_COLUMN = re.compile(
    r"(SUM|SUBTOTAL|AVERAGE|MEDIAN|MIN|MAX|COUNTA?|STDEV[.A-Z]{0,2})\((?:\d+,)?"
    r"\$?([A-Z]{1,3})\$?(\d{1,7}):\$?\2\$?(\d{1,7})\)(?!\+1$)"  # the next number is data
)


def refuse_summaries(letter: str, formulas: Mapping[int, str], words: Sequence[int]) -> None:
    """Refuse a formula, such as a SUM, that aggregates its own column and so would be mistaken for data.

    A formula that is filled down the column, or is in a title above the header, is allowed. `formulas` maps row
    numbers to the formulas of column `letter`. `words` lists the top rows in which that column holds text.
    """
    if any(map(_TOTALS.match, formulas.values())):
        raise InputError("its table has a row of totals, which would pass for data; switch that row off")
    ranges = {
        (row, found[1], int(found[4])): int(found[3])
        for row, formula in formulas.items()
        for found in _OF_A_COLUMN.finditer(formula)
        if found[2] == letter
    }
    for (row, function, bottom), top in ranges.items():
        is_shared = formulas.get(row + 1) == ""  # as Excel stores a formula that was filled down
        is_filled = any((row + step, function, bottom + step) in ranges for step in (-1, 1))
        if top < bottom and not (is_shared or is_filled or any(row <= each <= top for each in words)):
            raise InputError(
                f"cell {letter}{row} sums up its column, and would pass for data; delete its row, or if it is "
                "data, type its value"
            )
