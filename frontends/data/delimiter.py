"""Detects a table's delimiter. A "mark" here is a character that may be the delimiter.

`csv.Sniffer` only tells whether a mark occurs equally often in each row, which is not enough. Decimal commas and the
space in a timestamp pass that test, while a title or one faulty row makes the true delimiter of a short file fail it.
"""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from frontends.data.numbers import is_missing, is_number
from frontends.errors import InputError

DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
"""The delimiters' names, from the least to the most likely to occur inside a cell. The order breaks ties."""

COMMENT = "# "
_Row = TypeVar("_Row")

_DECLARED = re.compile(r'"?sep=([\t;|,]|\\t)')  # Excel's first line
_TWO_WORDS = re.compile(r"\w+ \w+")
_INSIDE_CELL = rf"[^{''.join(DELIMITERS)}\n]"
_QUOTED_CELL = re.compile(rf'(?<!{_INSIDE_CELL})"(?:(?:[^"]|"")*+|(?:[^"\\]|\\.)*+)"(?!{_INSIDE_CELL})')


def find_delimiter(lines: list[str], name: str, header: bool | None, *, spaces: bool) -> str | None:
    """Return the delimiter that a table's first lines show, or None if the table has a single column."""
    first, *rest = [line.strip(" \n") for line in lines if line.strip()] or [""]
    if declared := _DECLARED.match(first):
        return declared[1].replace("\\t", "\t")
    if header is not False and _are_amounts(first, rest):
        return None
    rows = _outlines(lines)
    allowed = (mark for mark in DELIMITERS if mark != " " or spaces or '" "' in first)
    common = [mark for mark in allowed if _is_common(rows, mark)]
    marks = [mark for mark in common if not any(_is_inside_cells(rows, mark, other) for other in common)]
    return _choose(rows, marks, name) if marks else None


def has_content(cells: list[str]) -> bool:
    """Return whether the row is neither blank nor a horizontal rule, such as `|---|---|` under a header."""
    first = next(filter(None, cells), "")
    return any(cell.strip("-:+") for cell in cells) if "---" in first else bool(first)


def _are_amounts(name: str, lines: list[str]) -> bool:
    """Return whether `lines` are a single column of numbers, such as `1 200,5`, below the header line `name`."""
    # The header `x y` above `148 466` shows two columns, and not a space between thousands.
    if "," in name or all(_TWO_WORDS.fullmatch(line) for line in (name, *lines)):
        return False
    return bool(lines) and all(is_number(line) or is_missing(line.strip('"')) for line in lines)


def _outlines(lines: list[str]) -> list[str]:
    """Return the lines with everything removed that could mislead the search for the delimiter.

    Each quoted cell becomes a 0. Comments, a title above a blank line and tabs that only pad are left out.
    """
    text = re.sub("[\"']", "", _QUOTED_CELL.sub("0", "".join(lines))).strip("\n")
    title, _, below = text.partition("\n\n")
    if below.count("\n") > title.count("\n") and "\n\n" not in below.strip("\n"):
        text = below
    rows = [re.sub(" +", " ", row).strip(" ") for row in text.split("\n") if has_content([row.strip()])]
    rows = [row for row in rows if not row.startswith(COMMENT)] or rows
    if all("," in row and "\t" not in row.strip("\t").replace(",\t", ",") for row in rows):
        return [row.replace("\t", "") for row in rows]  # the tabs only follow commas
    is_spaced = any("\t" not in row and _is_row_of_numbers(row) for row in rows)
    if is_spaced and all(map(_is_row_of_numbers, later_half(rows))):
        return [" ".join(row.split()) for row in rows]  # spaces and tabs are mixed
    return rows


def later_half(rows: Sequence[_Row]) -> Sequence[_Row]:
    """Return the second half of the rows sampled from the top of a table, to get past any title or header."""
    return rows[len(rows) // 2 :]


def _is_common(rows: list[str], mark: str) -> bool:
    """Return whether the character `mark` is in at least half of the rows, and in nearly all of their second half."""
    body = later_half(rows)
    has_it = sum(mark in row for row in body)
    if not has_it or has_it < 0.9 * len(body) - 1 or 2 * sum(mark in row for row in rows) < len(rows):
        return False
    if mark != " ":
        return True
    if " " not in rows[0] and rows[1] in rows[2:] and not _is_row_of_numbers(rows[1]):
        return False  # labels such as `class 1`, below their name
    # Sentences have spaces too, but neither equally many nor many numbers.
    words = " ".join(body).split(" ")
    return _is_even(body, mark) or 2 * sum(map(is_number, words)) >= len(words)


def _is_inside_cells(rows: list[str], mark: str, other: str) -> bool:
    """Return whether the character `mark` occurs only inside cells, and `other` is the real delimiter.

    An example is the `;` in the row `1,a;b` below the header `id,tags`: the header has `other` but no `mark`.
    """
    body = later_half(rows)
    top = next(place for place, row in enumerate(rows) if mark in row)
    # The line above row `top` is taken for a title, which proves nothing, if only its spaces match the rows below,
    # or if splitting at `mark` turns row `top` into names above numbers.
    if mark == other or top == 0 or (other == " " and not _have_numbers(body, other)):
        return False
    if _have_numbers(body, mark) and not _have_numbers([rows[top]], mark + other):
        return False
    counts = {each.count(other) for row in body for each in (row, row.removesuffix(other))}
    return all(other in row and row.count(other) in counts for row in rows[top - 1 : top + 1])


def _choose(rows: list[str], marks: list[str], name: str) -> str:
    """Pick the delimiter from the candidate characters `marks`, likeliest first. Refuse the file if two fit equally."""
    chosen, *rivals = marks
    body = later_half(rows)
    texts = [cell for cell in rows[-1].split(chosen) if not is_number(cell)]
    if " " in rivals and chosen in "\t," and any(map(_is_row_of_numbers, texts)):
        # As in `0,5 0,1`, or where a tab aligns one column of numbers.
        words = (word for word in rows[-1].split() if chosen == "\t" or "," in word)
        if all(map(is_number, words)):
            return " "
    # A space, or a mark before one as in `Doe, Jane`, is ordinary inside a text.
    for rival in (mark for mark in rivals if mark != " " and _is_even(body, mark)):
        if any(rival in text.replace(f"{rival} ", "") for text in texts):
            if not _is_even(body, chosen):
                return rival
            raise InputError(
                f"{name} could be divided at {DELIMITERS[chosen]} or at {DELIMITERS[rival]}; begin the file "
                f"with the line sep={repr(chosen)[1:-1]} or sep={rival}"
            )
    return chosen


def _is_even(rows: Sequence[str], mark: str) -> bool:
    """Return whether the character `mark` occurs the same number of times in nearly all rows."""
    with suppress(csv.Error):
        return bool(csv.Sniffer().sniff("\n".join(rows), mark))
    return False


def _have_numbers(rows: Sequence[str], marks: str) -> bool:
    """Return whether most rows have a numeric cell when they are split at any of the characters in `marks`."""
    divided = (map(str.strip, re.split(f"[{marks}]", row)) for row in rows)
    return 2 * sum(any(map(is_number, cells)) for cells in divided) > len(rows)


def _is_row_of_numbers(text: str) -> bool:
    words = text.split()
    return len(words) > 1 and all(is_number(word) and not word.endswith(",") for word in words)
