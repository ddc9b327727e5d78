"""Decides whether NA in a text column is a missing value, as R writes it, or a code such as Namibia's."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

from frontends.data.dialect import MAX_LINE
from frontends.data.table import Table

NA = "NA"

_CODE = re.compile("[A-Z]{2,5}")
_NEEDS_QUOTES = re.compile('[,;|"\t\n]')


def are_codes(cells: Collection[str]) -> bool:
    """Return whether every cell other than NA is a code of 2 to 5 capital letters, so NA is probably a code too."""
    others = [cell for cell in cells if cell not in ("", NA)]
    return bool(others) and all(map(_CODE.fullmatch, others))


class BareNA:
    """Finds a table's unquoted NA cells, which are R's missing values. It reads the raw text, as `csv` drops quotes."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def are_quoted(self, cells: Iterable[str]) -> bool:
        """Return whether the file quotes this column's cells even where CSV needs no quotes, as R does."""
        plain = (cell for cell in cells if cell not in ("", NA) and not _NEEDS_QUOTES.search(cell))
        cell = next(plain, None)
        return self._text.startswith('"') if cell is None else f'"{cell}"' in self._text

    def rows(self, position: int) -> list[bool] | None:
        """Return whether each row has an unquoted NA in this column, or None if the file has no quoted NA."""
        if f'"{NA}"' not in self._text:
            return None
        content = self._text.replace(f'"{NA}"', '"?"').encode()
        source = replace(self._table.source, content=content, encoding=None)
        return [cells[position] == NA for _, cells in replace(self._table, source=source).rows()]

    @cached_property
    def _text(self) -> str:
        return "".join(self._table.source.lines(MAX_LINE))
