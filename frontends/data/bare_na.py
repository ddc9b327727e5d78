"""NA in a column of text. R writes it for a missing value, but it is also Namibia and North America."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from frontends.data.dialect import MAX_LINE
from frontends.data.table import Table

NA = "NA"

_CODE = re.compile("[A-Z]{2,5}")


class BareNA:
    """R puts quotes around the text NA, and none around a missing value. The csv module does not tell them apart."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def may_be_code(self, cells: Collection[str]) -> bool:
        """Whether it stands among codes like itself that have no quotes either."""
        others = [cell for cell in cells if cell not in ("", NA)]
        return bool(others) and all(map(_CODE.fullmatch, others)) and f'"{others[0]}"' not in self._text

    def rows(self, position: int) -> list[bool] | None:
        """Whether each row has it without quotes in this column. None if it never has quotes."""
        if f'"{NA}"' not in self._text:
            return None
        source = replace(
            self._table.source, content=self._text.replace(f'"{NA}"', '"?"').encode(), encoding=None
        )
        return [cells[position] == NA for _, cells in replace(self._table, source=source).rows()]

    @cached_property
    def _text(self) -> str:
        return "".join(self._table.source.lines(MAX_LINE))
