"""Reads one sheet of an Excel workbook as rows of text."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import IO, Any

from frontends.data.formulas import refuse_summaries
from frontends.data.header import MAX_TITLE
from frontends.data.messages import listed, quoted
from frontends.data.numbers import TextCells, is_number
from frontends.data.source import MIB, Source
from frontends.errors import InputError
from frontends.spelling import instead_of

MAX_UNPACKED = 256 * MIB
MAX_CELLS = 1 << 24
"""The most cells that a sheet may have, counting the empty cells that pad its rows."""

_MAX_ROWS = 1 << 20  # the limit of the .xlsx format
_CONTENTS = "xl/workbook.xml"
_MIDNIGHT = " 00:00:00"


def is_workbook(file: IO[bytes]) -> bool:
    try:
        return _CONTENTS in zipfile.ZipFile(file).namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def sheet_titles(path: str) -> list[str]:
    """Return the titles of the visible sheets, or none for a faulty file, which `sheet_rows` will report."""
    from openpyxl.reader.workbook import WorkbookParser

    with suppress(Exception), zipfile.ZipFile(path) as archive:
        if archive.getinfo(_CONTENTS).file_size <= MIB:
            (contents := WorkbookParser(archive, _CONTENTS, keep_links=False)).parse()
            return [each.name for each in contents.sheets if each.state == "visible"]
    return []


def sheet_rows(source: Source, name: str | None, texts: TextCells) -> tuple[str, Iterator[list[str]]]:
    """Return the title and rows of the sheet called `name`, by default the only visible sheet with content."""
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
        if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED:
            raise InputError(f"it unpacks to over the limit of {MAX_UNPACKED // MIB} MiB; export it as CSV")
        for part in (archive.read(each) for each in archive.namelist() if "worksheets/" in each):
            _check_size(sum(map(part.count, (b"<c ", b"<c>", b"<c/", b":c "))), 0)
        # A program that writes a formula stores no value for it, or 0 and a request to compute it on loading.
        uncomputed = (None, 0) if re.search(b'fullCalcOnLoad="[1t]', archive.read(_CONTENTS)) else (None,)
    book = openpyxl.load_workbook(io.BytesIO(source.content), read_only=True, keep_links=False)
    sheets = {each.title: each for each in book.worksheets}
    if name is None:
        name = _only([title for title, each in sheets.items() if _is_shown(each)], source.name)
    if name not in sheets:
        raise InputError(f"there is no sheet {quoted(name)}; {instead_of(name, sheets, 'sheets')}")
    return name, _rows(sheets[name], texts, uncomputed)


def _only(titles: list[str], file: str) -> str:
    if not titles:
        raise InputError("its sheets are empty; check that it was saved")
    if len(titles) > 1:
        names = listed(list(map(quoted, titles)))
        raise InputError(f"it has the sheets {names}; name one, as in {file}:NAME")
    return titles[0]


def _check_size(cells: int, rows: int) -> None:
    if cells > MAX_CELLS or rows > _MAX_ROWS:
        raise InputError(
            f"it has over the limit of {MAX_CELLS:,} cells or {_MAX_ROWS:,} rows; export it as CSV"
        )


def _parser(sheet: Any) -> Any:
    """Return openpyxl's internal parser, which unlike its public API gives merged cells, formulas and values."""
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    class Parser(WorkSheetParser):  # type: ignore[misc]
        def parse_cell(self, element: Any) -> Any:
            return super().parse_cell(element) | {"formula": element.findtext(FORMULA_TAG)}

    dates = sheet.parent.epoch, sheet.parent._date_formats, sheet.parent._timedelta_formats
    return Parser(sheet._get_source(), sheet._shared_strings, True, *dates)


def _is_shown(sheet: Any) -> bool:
    """Return whether the sheet is visible and has any content."""
    rows = _parser(sheet).parse() if sheet.sheet_state == "visible" else ()
    return any(cell["value"] not in (None, "") or cell["formula"] for _, cells in rows for cell in cells)


def _rows(sheet: Any, texts: TextCells, uncomputed: tuple[int | None, ...]) -> Iterator[list[str]]:
    """Yield the sheet's rows, padded to one width. A column of times that are all at midnight becomes dates."""
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.utils import get_column_letter

    rows, size, parser = list[list[str]](), 0, _parser(sheet)
    formulas, is_days = defaultdict[int, dict[int, str]](dict), dict[int, bool]()
    format_of = cache(lambda style: ReadOnlyCell(sheet, 1, 1, None, style_id=style).number_format)
    for number, cells in parser.parse():
        width = max((cell["column"] for cell in cells), default=0)
        _check_size(size := size + width, number)
        rows += [*([] for _ in range(len(rows) + 1, number)), row := [""] * width]
        for cell in cells:
            value, place = cell["value"], cell["column"] - 1
            row[place] = _text(value, format_of(cell["style_id"] or 0))
            if isinstance(value, str):
                texts.note(place, value)
            elif isinstance(value, datetime):
                is_days[place] = is_days.get(place, True) and row[place].endswith(_MIDNIGHT)
            if cell["formula"] is not None:
                formulas[place][number] = cell["formula"]
                if value in uncomputed and cell["data_type"] != "str":  # else its value is the empty text
                    raise InputError(
                        "a formula has no stored value; open it in a spreadsheet program, recalculate and save it"
                    )
    for place, column in formulas.items():
        head = ("".join(row[place : place + 1]) for row in rows[: MAX_TITLE + 1])
        words = [number for number, cell in enumerate(head, start=1) if cell and not is_number(cell)]
        refuse_summaries(get_column_letter(place + 1), column, words)
    _unmerge(rows, parser.merged_cells.mergeCell if parser.merged_cells else [])
    width = max((place + 1 for row in rows for place, cell in enumerate(row) if cell), default=0)
    _check_size(width * sum(map(any, rows)), 0)
    for row in rows:
        cells = [cell.removesuffix(_MIDNIGHT) if is_days.get(at) else cell for at, cell in enumerate(row)]
        yield (cells + [""] * width)[:width] if any(row) else []


def _unmerge(rows: list[list[str]], merged: list[Any]) -> None:
    """Copy the value of vertically merged cells to each row. Refuse a horizontal merge, except in a title."""
    _check_size(sum(each.size["rows"] * each.min_col for each in merged), 0)
    for each in merged:
        first, *below = rows[each.min_row - 1 : each.max_row] or [[]]
        text = "".join(first[each.min_col - 1 : each.min_col])
        if text and each.size["columns"] > 1 and sum(map(bool, first)) > 1:
            raise InputError(
                f"the cells {each.ref} are merged across columns, beside others; "
                "give each column one name, and each cell its own value"
            )
        # An empty row here is only the lower part of a tall merged row, so it stays empty.
        for row in filter(any, below if each.size["columns"] == 1 else ()):
            row += [""] * (each.min_col - len(row))
            row[each.min_col - 1] = text


def _text(value: Any, number_format: str) -> str:
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")  # the format's escape, which openpyxl leaves
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) is int and value >= 0 and not number_format.strip("0"):  # such as a postal code
        return str(value).zfill(len(number_format))
    return "" if value is None else str(value)
