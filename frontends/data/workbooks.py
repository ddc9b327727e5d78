"""One sheet of an Excel workbook, as rows of text."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import IO, Any
from xml.etree import ElementTree

from frontends.data.messages import listed, quoted
from frontends.data.numbers import TextCells
from frontends.data.sheet_markup import Merged, count_cells, merged_ranges, refuse_formulas
from frontends.data.source import MIB, Source
from frontends.errors import InputError
from frontends.spelling import instead_of

MAX_UNPACKED = 256 * MIB
MAX_CELLS = 1 << 24
"""With the empty ones before the last of each row."""

_MAX_ROWS = 1 << 20  # that of the format
_CONTENTS = "xl/workbook.xml"
_MIDNIGHT = " 00:00:00"


def is_workbook(file: IO[bytes]) -> bool:
    try:
        return _CONTENTS in zipfile.ZipFile(file).namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def sheet_titles(path: str) -> list[str]:
    """The visible ones, to choose from. What is wrong with a file is for `sheet_rows` to say."""
    with suppress(Exception), zipfile.ZipFile(path) as archive, archive.open(_CONTENTS) as file:
        sheets = ElementTree.fromstring(file.read(MIB)).iterfind(".//{*}sheet")
        return [each.attrib["name"] for each in sheets if each.get("state", "visible") == "visible"]
    return []


def sheet_rows(source: Source, name: str | None, texts: TextCells) -> tuple[str, Iterator[list[str]]]:
    """The title and the rows of the sheet called `name`, or else of the only visible one that has anything in it."""
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
        if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED:
            raise InputError(f"it unpacks to over the limit of {MAX_UNPACKED // MIB} MiB; export it as CSV")
        for part in archive.namelist():
            _check_size(count_cells(archive.read(part)) if "worksheets/" in part else 0, 0)
        contents = archive.read(_CONTENTS)
    with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which play no part
        book = openpyxl.load_workbook(
            io.BytesIO(source.content), read_only=True, data_only=True, keep_links=False
        )
        sheets: dict[str, Any] = {each.title: each for each in book.worksheets}
        if name is None:
            shown = (title for title, each in sheets.items() if each.sheet_state == "visible")
            name = _only([title for title in shown if not _is_empty(sheets[title])], source.name)
    if name not in sheets:
        raise InputError(f"there is no sheet {quoted(name)}; {instead_of(name, sheets, 'sheets')}")
    with sheets[name]._get_source() as file:
        markup = file.read()
    refuse_formulas(markup, contents)
    return name, _unmerged(_rows(sheets[name], texts), merged_ranges(markup))


def _only(titles: list[str], file: str) -> str:
    if not titles:
        raise InputError("its sheets are empty; check that it was saved")
    if len(titles) > 1:
        raise InputError(
            f"it has the sheets {listed(list(map(quoted, titles)))}; name one, as in {file}:NAME"
        )
    return titles[0]


def _check_size(cells: int, rows: int) -> None:
    if cells > MAX_CELLS or rows > _MAX_ROWS:
        raise InputError(
            f"it has over the limit of {MAX_CELLS:,} cells or {_MAX_ROWS:,} rows; export it as CSV"
        )


def _cells(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # those that a file states can be too small, or far too large
    cells = 0
    for number, row in enumerate(sheet.iter_rows(), start=1):
        _check_size(cells := cells + len(row), number)
        yield row


def _is_empty(sheet: Any) -> bool:
    return all(cell.value in (None, "") for row in _cells(sheet) for cell in row)


def _rows(sheet: Any, texts: TextCells) -> Iterator[list[str]]:
    """A column whose times are all at midnight holds days. Until that is known, a row waits as one string."""
    waiting, is_days = [], dict[int, bool]()
    for row in _cells(sheet):
        waiting.append("\0".join(written := list(map(_text, row))))
        for place, cell in enumerate(row):
            if isinstance(cell.value, str):
                texts.note(place, cell.value)
            elif isinstance(cell.value, datetime):
                is_days[place] = is_days.get(place, True) and written[place].endswith(_MIDNIGHT)
    for line in waiting:
        yield [
            text.removesuffix(_MIDNIGHT) if is_days.get(place) else text
            for place, text in enumerate(line.split("\0"))
        ]


def _unmerged(rows: Iterator[list[str]], merged: list[Merged]) -> Iterator[list[str]]:
    """Cells merged down a column share their value. Across columns, only a title may be."""
    _check_size(sum(each.last_row - each.row + 1 for each in merged), 0)
    coming, begun = sorted(merged, reverse=True), list[tuple[Merged, str]]()
    for number, row in enumerate(rows, start=1):
        while coming and coming[-1].row <= number:
            text = "".join(row[(each := coming.pop()).column : each.column + 1])
            if text and each.is_wide and sum(map(bool, row)) > 1:
                raise InputError(
                    f"the cells {each.name} are merged across columns, beside others; "
                    "give each column one name, and each cell its own value"
                )
            begun += [(each, text)] * (not each.is_wide)
        begun = [(each, text) for each, text in begun if each.last_row >= number]
        for each, text in begun if any(row) else ():  # an empty row is only the lower part of a tall one
            row += [""] * (each.column + 1 - len(row))
            row[each.column] = text
        yield row


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")  # the format's escape, which openpyxl leaves
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) is int and value >= 0 and set(cell.number_format) == {"0"}:  # such as a postal code
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)
