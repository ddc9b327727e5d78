"""Parses numbers as people write them: with a decimal point or comma, and perhaps thousands separators."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from math import isfinite

from frontends.data.messages import quoted

EITHER = ".,"
DIGITS = re.compile(r"[+\u2212-]?\d{1,30}", re.ASCII)

_MISSING = {"", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"}
_FAILED_FORMULA = re.compile(r"#[¡¿]?[A-ZÄÖÜÚ]{3,}(/0)?[!?]|#NV|#N/D|Err:5\d\d")
_TRUTH = {"true": 1.0, "false": 0.0}
_TYPOGRAPHY = str.maketrans("\u2212\u00a0\u202f\u2009\u2019", "-   '")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} ']\d{{3}})+(?![eE]))"
    return re.compile(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_NAMES = {".": "point", ",": "comma"}


def read_number(cell: str, marks: str) -> float | None:
    """Parse a number, trying each decimal mark in `marks` in turn, or return None. "true" is 1 and "false" is 0."""
    text = cell if cell.isascii() else cell.translate(_TYPOGRAPHY)
    for mark in marks:
        if _PATTERNS[mark].fullmatch(text):
            return float(text.translate(_PLAIN[mark]))
    return _TRUTH.get(text.lower())


def is_number(cell: str) -> bool:
    return read_number(cell, EITHER) is not None


def is_whole(cell: str, marks: str) -> bool:
    """Return whether the cell is written as an integer: 1200, 1,200 or, as R writes round numbers, 1e+05."""
    if DIGITS.fullmatch(cell):
        return True
    for mark in marks:
        if (number := read_number(cell, mark)) is not None:
            return mark not in cell and number.is_integer() and abs(number) < 2**53
    return False


def is_missing(cell: str) -> bool:
    """Return whether the cell marks a missing value, or is a spreadsheet's error such as #DIV/0! or #WERT!."""
    return cell.lower() in _MISSING or bool(_FAILED_FORMULA.fullmatch(cell))


def is_percentage(cell: str) -> bool:
    return cell.endswith("%") and is_number(cell[:-1].rstrip())


def is_infinite(cell: str) -> bool:
    return cell.lower().lstrip("+-") in ("inf", "infinity")


class CellError(Exception):
    """A cell is not a usable number. The caller adds the names of the file and the column to the message."""

    def __init__(self, line: int, position: int, message: str) -> None:
        super().__init__(message)
        self.line, self.position = line, position


class TextCells:
    """Collects the text cells of a workbook, Parquet or JSON file that could be either of two numbers, such as 1.200.

    That is 1.2 or 1200. Cells stored as numbers have no decimal separator, so they cannot show which is meant.
    """

    def __init__(self) -> None:
        self._ambiguous, self._shown = defaultdict[int, set[str]](set), defaultdict[int, set[str]](set)

    def note(self, column: int, cell: str) -> None:
        if "." in cell or "," in cell:
            point, comma = read_number(cell := cell.strip(), "."), read_number(cell, ",")
            if (point is None) != (comma is None):
                self._shown[column].add("," if point is None else ".")
            elif point != comma:
                self._ambiguous[column].add(cell)

    @property
    def doubtful(self) -> frozenset[str]:
        """Cells like 1.200, which could be 1.2 or 1200, unless other cells in their column use a decimal point."""
        columns = (cells for at, cells in self._ambiguous.items() if self._shown[at] != {"."})
        return frozenset().union(*columns)


@dataclass(frozen=True)
class Notation:
    """A table's decimal separator, `mark`. `witness` describes the cell that revealed it, for error messages."""

    mark: str = "."
    witness: str = ""

    @classmethod
    def of(cls, rows: Iterable[tuple[int, list[str]]], *, point_is_usual: bool) -> "Notation":
        """Infer whether decimals are written 1.5 or 1,5, from the first cell that is a number in only one notation.

        If there is no such cell, 1,234 is refused as ambiguous, and so is 1.234 unless `point_is_usual`.
        """
        doubt = None
        for line, position, cell in _marked(rows):
            point, comma = read_number(cell, "."), read_number(cell, ",")
            if (point is None) != (comma is None):
                return cls("," if point is None else ".", f"{quoted(cell)} on line {line}")
            if point != comma and doubt is None and ("," in cell or not point_is_usual):
                remedy = "write the numbers without marks between thousands"
                doubt = _ambiguous(line, position, cell, f"{remedy}, and one of them with a fourth decimal")
        if doubt:
            raise doubt
        return cls()

    @classmethod
    def of_typed(cls, rows: Iterable[tuple[int, list[str]]], doubtful: Collection[str]) -> "Notation":
        """Accept both 1.5 and 1,5 in a workbook, Parquet or JSON file. Refuse the `doubtful` cells, such as 1.200."""
        for line, position, cell in _marked(rows if doubtful else ()):
            if cell in doubtful:
                raise _ambiguous(line, position, cell, "it is stored as text, so store it as a number")
        return cls(EITHER)

    def values(self, line: int, cells: list[str]) -> list[float]:
        """Parse a row's cells. Raise CellError for the first cell that is not a finite number."""
        text = "".join(cells)
        if text.isascii() and "_" not in text and (self.mark != "," or "." not in text):
            try:
                plain = cells if self.mark != "," else [cell.replace(",", ".") for cell in cells]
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
        elif value is not None or is_infinite(cell):
            fault = "is not finite; correct it or delete the row"
        elif is_number(cell):
            fault = f"does not fit the decimal {_NAMES[self.mark]} of {self.witness}; use one mark throughout"
        elif is_percentage(cell):
            fault = "is a percentage; write the number that the model takes, such as 0.15 or 15 for 15%"
        else:
            fault = "is not a number; correct it, or name the column in --label, --ignore or --categorical"
        raise CellError(line, position, f"{quoted(cell)} {fault}")


def _marked(rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, int, str]]:
    """Yield (line, position, text) for every cell of each row that has a point or a comma anywhere in it."""
    for line, cells in rows:
        if "." in (text := "".join(cells)) or "," in text:
            yield from ((line, position, cell) for position, cell in enumerate(cells))


def _ambiguous(line: int, position: int, cell: str, remedy: str) -> CellError:
    point, comma = read_number(cell, "."), read_number(cell, ",")
    return CellError(line, position, f"{quoted(cell)} could be {point:g} or {comma:g}; {remedy}")
