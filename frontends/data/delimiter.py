"""Which mark divides a table's cells.

`csv.Sniffer` tells whether a mark is evenly spread over the rows. It cannot choose alone: decimal commas and the space
in a timestamp are even too, while a title or one faulty row makes the delimiter of a short file uneven.
"""

import csv
import re
from contextlib import suppress

from frontends.data.numbers import is_missing, is_number
from frontends.errors import InputError

DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
"""From the least to the most likely to occur inside a cell, which is the order that settles a tie."""

COMMENT = "# "

_DECLARED = re.compile(r'"?sep=([\t;|,]|\\t)')  # Excel's first line
_CELL_ENDS = r"(?![^\t;|, \n])"
_QUOTED_CELL = re.compile(rf'(?<![^\t;|, \n])"((?:[^"]|"")*+"{_CELL_ENDS}|(?:[^"\\]|\\.)*+"{_CELL_ENDS})')


def find_delimiter(lines: list[str], name: str, header: bool | None, *, spaces: bool) -> str | None:
    """From a table's first lines. None for a single column."""
    first, *rest = [line.strip(" \n") for line in lines if line.strip()] or [""]
    if declared := _DECLARED.match(first):
        return declared[1].replace("\\t", "\t")
    are_numbers = rest and all(is_number(line) or is_missing(line.strip('"')) for line in rest)
    is_one_name = "," not in first and not all(" " in line and "," not in line for line in (first, *rest))
    if header is not False and is_one_name and are_numbers:
        return None  # below a single name, commas are decimal ones
    rows = _outlines(lines)
    allowed = (mark for mark in DELIMITERS if mark != " " or spaces or '" "' in first)
    marks = _in_header(rows, [mark for mark in allowed if _divides(rows, mark)])
    return _rarest(rows, marks, name) if marks else None


def has_content(cells: list[str]) -> bool:
    """Whether the row is neither blank nor a rule, such as `|---|---|` under a header."""
    first = next(filter(None, cells), "")
    return any(cell.strip("-:+") for cell in cells) if "---" in first else bool(first)


def _outlines(lines: list[str]) -> list[str]:
    """The rows, with a zero for each quoted text. Comments, a title above a blank line and padding are left out."""
    text = re.sub("[\"']", "", _QUOTED_CELL.sub("0", "".join(lines))).strip("\n")
    title, _, below = text.partition("\n\n")
    if below.count("\n") > title.count("\n") and "\n\n" not in below.strip("\n"):
        text = below
    rows = [re.sub(" +", " ", row).strip(" ") for row in text.split("\n") if has_content([row.strip()])]
    rows = [row for row in rows if not row.startswith(COMMENT)] or rows
    if all("," in row and "\t" not in row.strip("\t").replace(",\t", ",") for row in rows):
        return [row.replace("\t", "") for row in rows]  # the tabs only follow commas
    is_spaced = any("\t" not in row and _is_row_of_numbers(row) for row in rows)
    if is_spaced and all(map(_is_row_of_numbers, _body(rows))):
        return [" ".join(row.split()) for row in rows]  # spaces and tabs are mixed
    return rows


def _body(rows: list[str]) -> list[str]:
    """The later half, which lies below any title."""
    return rows[len(rows) // 2 :]


def _divides(rows: list[str], mark: str) -> bool:
    """Whether most rows have the mark, and nearly all of the body. A faulty row is refused later, with its line."""
    body = _body(rows)
    has_it = sum(mark in row for row in body)
    if not has_it or has_it < 0.9 * len(body) - 1 or 2 * sum(mark in row for row in rows) < len(rows):
        return False
    # Sentences have spaces too, but neither equally many nor many numbers.
    words = " ".join(body).split(" ")
    return mark != " " or _is_even(body, mark) or 2 * sum(map(is_number, words)) >= len(words)


def _in_header(rows: list[str], marks: list[str]) -> list[str]:
    """Those of the marks that reach up to the header. The others are inside a column."""
    tops = {mark: _top(rows, mark) for mark in marks}
    if tops.get(" ") and not _has_number(rows[-1], " "):
        del tops[" "]  # a column of full names below `name` is likelier than words below a title
    # A mark also reaches higher if a title has it. Then the delimiter is the one that puts names above numbers.
    return [
        mark
        for mark, top in tops.items()
        if top == min(tops.values()) or (_has_number(rows[-1], mark) and not _has_number(rows[top], *marks))
    ]


def _top(rows: list[str], mark: str) -> int:
    """Where the first three rows running have the mark. Any title has spaces, so their number must fit too."""
    middle = len(rows) // 2
    fits = [
        row.count(mark) == rows[middle].count(mark) if mark == " " else mark in row for row in rows[:middle]
    ]
    return next((place for place in range(middle) if all(fits[place : place + 3])), middle)


def _rarest(rows: list[str], marks: list[str], name: str) -> str:
    """The first of the marks, unless another would divide the rows as well."""
    chosen, *rivals = marks
    texts = [cell for cell in rows[-1].split(chosen) if not is_number(cell)]
    if " " in rivals and chosen in "\t," and any(map(_is_row_of_numbers, texts)):
        # As in `0,5 0,1`, or where a tab aligns one column of numbers.
        words = (word for word in rows[-1].split() if chosen == "\t" or "," in word)
        if all(map(is_number, words)):
            return " "
    # A space, or a mark before one as in `Doe, Jane`, is ordinary inside a text.
    for rival in (mark for mark in rivals if mark != " " and _is_even(_body(rows), mark)):
        if any(rival in text.replace(f"{rival} ", "") for text in texts):
            raise InputError(
                f"{name} could be divided at {DELIMITERS[chosen]} or at {DELIMITERS[rival]}; begin the file "
                f"with the line sep={repr(chosen)[1:-1]} or sep={rival}"
            )
    return chosen


def _is_even(rows: list[str], mark: str) -> bool:
    """Whether nearly all rows have it equally often."""
    with suppress(csv.Error):
        return bool(csv.Sniffer().sniff("\n".join(rows), mark))
    return False


def _has_number(row: str, *marks: str) -> bool:
    return any(is_number(cell.strip()) for cell in re.split(f"[{''.join(marks)}]", row))


def _is_row_of_numbers(text: str) -> bool:
    words = text.split()
    return len(words) > 1 and all(is_number(word) and not word.endswith(",") for word in words)
