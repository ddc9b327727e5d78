"""Numbers as people write them: with a decimal point or comma, and perhaps marks between thousands."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from math import isfinite

from frontends.data.messages import quoted

_MISSING = {"", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"}
_TRUTH = {"true": 1.0, "false": 0.0}
_TYPOGRAPHY = str.maketrans("\u2212\u00a0\u202f\u2009\u2019", "-   '")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} ']\d{{3}})+(?![eE]))"
    return re.compile(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_NAMES = {".": "point", ",": "comma"}


def read_number(cell: str, mark: str) -> float | None:
    """The cell's value if `mark` is the decimal mark, or None. True and false are 1 and 0."""
    text = cell if cell.isascii() else cell.translate(_TYPOGRAPHY)
    if _PATTERNS[mark].fullmatch(text):
        return float(text.translate(_PLAIN[mark]))
    return _TRUTH.get(text.lower())


def is_number(cell: str) -> bool:
    return read_number(cell, ".") is not None or read_number(cell, ",") is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


class CellError(Exception):
    """Why a cell is not a usable number. The caller knows the file, and what to call the column."""

    def __init__(self, line: int, position: int, message: str) -> None:
        super().__init__(message)
        self.line, self.position = line, position


class TextCells:
    """Those of a workbook or Parquet file. Its true numbers do not show which decimal mark these were typed with."""

    def __init__(self) -> None:
        self._doubtful: set[str] = set()
        self._shows_mark = False

    def note(self, cell: str) -> None:
        if not self._shows_mark and ("." in cell or "," in cell):
            point, comma = read_number(cell := cell.strip(), "."), read_number(cell, ",")
            self._shows_mark = (point is None) != (comma is None)
            if point != comma:
                self._doubtful.add(cell)

    @property
    def doubtful(self) -> frozenset[str]:
        """The ones that could be two numbers."""
        return frozenset(() if self._shows_mark else self._doubtful)


@dataclass(frozen=True)
class Notation:
    """A table's decimal mark, and the cell that shows it."""

    mark: str = "."
    witness: str = ""

    @classmethod
    def of(
        cls, rows: Iterable[tuple[int, list[str]]], *, point_is_usual: bool, doubtful: Collection[str] = ()
    ) -> "Notation":
        """Find the first cell that only one mark can read.

        Without one, 1,234 is ambiguous, and so is 1.234 unless `point_is_usual` in this kind of file.
        The `doubtful` cells are ambiguous whatever the others show.
        """
        found, doubt = None, None
        for line, position, cell in _marked(rows):
            if cell in doubtful:
                raise _ambiguous(line, position, cell, "it is stored as text, so store it as a number")
            if found:
                continue
            point, comma = read_number(cell, "."), read_number(cell, ",")
            if (point is None) != (comma is None):
                found = cls("," if point is None else ".", f"{quoted(cell)} on line {line}")
                if not doubtful:
                    break
            elif point != comma and doubt is None and ("," in cell or not point_is_usual):
                remedy = (
                    "write the numbers without marks between thousands, and one of them with a fourth decimal"
                )
                doubt = _ambiguous(line, position, cell, remedy)
        if doubt and not found:
            raise doubt
        return found or cls()

    def values(self, line: int, cells: list[str]) -> list[float]:
        """A row's finite numbers. Raises CellError for the first cell that is none."""
        text = "".join(cells)
        if text.isascii() and "_" not in text and (self.mark == "." or "." not in text):
            try:
                plain = cells if self.mark == "." else [cell.replace(",", ".") for cell in cells]
                values = list(map(float, plain))
                if isfinite(sum(values)):
                    return values
            except ValueError:
                pass
        return [self._value(line, position, cell) for position, cell in enumerate(cells)]

    def _value(self, line: int, position: int, cell: str) -> float:
        value = read_number(cell, self.mark)
        if value is not None and isfinite(value):
            return value
        if is_missing(cell):
            fault = "is a missing value; fill it in, delete the row or --ignore the column"
        elif value is not None or cell.lower().lstrip("+-") in ("inf", "infinity"):
            fault = "is not finite; correct it or delete the row"
        elif is_number(cell):
            fault = f"does not fit the decimal {_NAMES[self.mark]} of {self.witness}; use one mark throughout"
        else:
            fault = "is not a number; correct it, or name the column in --label, --ignore or --categorical"
        raise CellError(line, position, f"{quoted(cell)} {fault}")


def _marked(rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, int, str]]:
    """The cells of each row that has a point or a comma, with their line and position."""
    for line, cells in rows:
        if "." in (text := "".join(cells)) or "," in text:
            yield from ((line, position, cell) for position, cell in enumerate(cells))


def _ambiguous(line: int, position: int, cell: str, remedy: str) -> CellError:
    point, comma = read_number(cell, "."), read_number(cell, ",")
    return CellError(line, position, f"{quoted(cell)} could be {point:g} or {comma:g}; {remedy}")
