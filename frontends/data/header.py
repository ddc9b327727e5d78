"""Detects where a table's title ends, and whether its first row names the columns."""

import re
from collections.abc import Sequence

from frontends.data.delimiter import COMMENT, later_half
from frontends.data.dialect import Record
from frontends.data.messages import counted, quoted
from frontends.data.numbers import is_infinite, is_missing, is_number, is_percentage
from frontends.errors import InputError

MAX_TITLE = 30
"""The most rows that a title above a table may have."""

_NAMES_ROWS = re.compile("#|(id|index|row|name)$", re.IGNORECASE)
"""Matches a comment, or a header cell such as `id` that names the column of row labels."""


def first_row(sample: Sequence[Record], width: int) -> int:
    """Return the index in `sample` of the header or, if there is no header, of the first row of data."""
    rows = [record.cells for record in sample if len(record.cells) == width]
    numeric = _numeric_columns(later_half(rows))
    candidates = []
    for place, (_, cells) in enumerate(sample[: MAX_TITLE + 1]):
        if len(cells) != width:
            if len(cells) > 1 and all(is_number(cell) or is_missing(cell) for cell in cells):
                break  # a short or long row of data, which must be refused and not skipped
            continue
        if _is_caption(cells, numeric) or _stands_above_names(sample[place : MAX_TITLE + 2], numeric):
            continue
        candidates.append(place)
        if not _words(cells, numeric):
            break
    # A title can have the table's width by chance. Then the names are in the row after a blank line or a comment.
    for place in reversed(candidates[1:]):
        (line, cells), above = sample[place], sample[place - 1]
        if _is_text(cells, numeric) and (line > above.line + 1 or above.cells[0].startswith(COMMENT)):
            return place
    return candidates[0] if candidates else 0


def is_header(first: Record, body: Sequence[list[str]], name: str) -> bool:
    """Return whether `first` names the columns of the rows in `body`. Refuse the file if that is ambiguous."""
    if not body:
        return not any(map(is_number, first.cells))
    numeric = _numeric_columns(body)
    if _is_text(first.cells, numeric):
        return True
    if words := _words(first.cells, numeric):
        raise _doubt(first, name, f"{quoted(words[0])} stands above numbers, but so do numbers")
    if _counts_columns(first.cells, body):
        raise _doubt(first, name, "it counts up like column numbers")
    columns = {i: {row[i] for row in body} for i in sorted(set(range(len(first.cells))) - set(numeric))}
    if any(first.cells[i] and first.cells[i] in values for i, values in columns.items()):
        return False
    percentages = (i for i, values in columns.items() if all(map(is_percentage, values)))
    if not numeric and any(not is_percentage(first.cells[i]) for i in percentages):
        return True
    # If the first row were data, its value in a column of few categories would recur below.
    categories = (first.cells[i] for i, values in columns.items() if 4 * len(values) <= len(body))
    unseen = list(filter(None, categories))
    if unseen and numeric:
        raise _doubt(first, name, f"it has numbers, but {quoted(unseen[0])} does not occur below it")
    if not unseen and not numeric:
        raise _doubt(first, name, "all rows are text")
    return bool(unseen)


def refuse_lost_row(title: Sequence[Record], width: int, name: str) -> None:
    """Refuse the table if the last line of its supposed `title` looks like a header or data row of the wrong width."""
    if not title or title[-1].cells[0].startswith("#"):
        return
    line, cells = title[-1]
    if sum(map(bool, cells)) > 1 or is_number(cells[0]):
        raise InputError(
            f"{name}, line {line}: {counted(sum(map(bool, cells)), 'cell')} above rows of {width:,}; "
            "correct the line, or add --no-header if it is a title"
        )


def refuse_second_header(header: Record, body: Sequence[Record], name: str) -> None:
    """Refuse a table with a second row of words above its numeric columns, such as a row of units."""
    rows = [cells for _, cells in body[1:]]
    numeric = [i for i in _numeric_columns(rows) if not any(_words(cells, [i]) for cells in rows)]
    if not numeric:
        return
    line, cells = body[0]
    # A row of units leaves a cell empty, or puts a dash in it. NA or null shows a row of data.
    tops = (cells[i] for i in numeric)
    if any(is_number(cell) or is_infinite(cell) or (is_missing(cell) and len(cell) > 1) for cell in tops):
        return
    words = _words(cells, numeric)
    has_nothing_else = all(cell in ("", "-") or cell in words for cell in cells)
    if has_nothing_else or (words and (len(numeric) > 1 or not all(header.cells[1:]))):
        raise InputError(
            f"{name}, lines {header.line} and {line} both have words above numbers, such as "
            f"{quoted(next(iter(words), '-'))}; delete a row of units, or put a blank line below a title"
        )


def lacks_row_names(
    header: Record, body: Sequence[Record], delimiter: str | None, *, is_quoted: bool
) -> bool:
    """Return whether the header is one cell short because it omits the column of row names, as R's write.table does.

    A short line could also be a title, or lack its last cell. A wrong guess would shift every name by one column.
    """
    rows = [cells for _, cells in body]
    if any(len(cells) != len(header.cells) + 1 for cells in rows) or header.line + 1 != body[0].line:
        return False
    firsts = [cells[0] for cells in rows]
    if len(set(firsts)) < len(firsts) or _is_text(rows[0], _numeric_columns(rows[1:])):
        return False
    are_counts = all(map(str.isdecimal, firsts))
    if is_quoted and (are_counts or delimiter == " "):
        return True
    if not all(header.cells) or any(map(is_number, header.cells)) or _NAMES_ROWS.match(header.cells[0]):
        return False
    if are_counts:
        return delimiter in (" ", "\t") and firsts == sorted(firsts, key=int)
    is_matrix = len(_numeric_columns(rows)) == len(header.cells) and not any(map(is_number, firsts))
    return is_matrix and (is_quoted or (delimiter == "\t" and len(header.cells) > 1))


def _numeric_columns(rows: Sequence[list[str]]) -> list[int]:
    present = ([cell for cell in column if not is_missing(cell)] for column in zip(*rows, strict=True))
    return [i for i, cells in enumerate(present) if 2 * sum(map(is_number, cells)) > len(cells)]


def _words(cells: list[str], numeric: list[int]) -> list[str]:
    """Return the cells in the `numeric` columns that are neither numbers nor missing values."""
    return [cells[i] for i in numeric if not is_number(cells[i]) and not is_missing(cells[i])]


def _is_text(cells: list[str], numeric: list[int]) -> bool:
    return bool(_words(cells, numeric)) and not any(is_number(cells[i]) for i in numeric)


def _is_caption(cells: list[str], numeric: list[int]) -> bool:
    """Return whether the row is a title like `Results,,,` or `Date:,today,,`, padded to the table's width."""
    filled = [cell for cell in cells if cell]
    if cells[0].startswith("sep=") or (len(filled) < len(cells) and filled[0].endswith(":")):
        return True
    if any(is_number(cells[column]) for column in numeric):
        return False
    return len(cells) > 1 and not cells[-1] and 2 * len(filled) <= len(cells) + 1


def _stands_above_names(rows: Sequence[Record], numeric: list[int]) -> bool:
    """Return whether the first row is a title with a number, like `Sales,2024,,`, above the column names."""
    (_, cells), *below = rows
    if cells[-1] or sum(map(bool, cells)) > 2 or not any(map(is_number, cells)):
        return False
    full = next((each for _, each in below if len(each) == len(cells) and each[-1]), None)
    return full is not None and _is_text(full, numeric) and len(_words(full, numeric)) == len(numeric)


def _counts_columns(cells: list[str], body: Sequence[list[str]]) -> bool:
    """Return whether the row is 0, 1, 2, ... or 1, 2, 3, ..., like the header that pandas gives unnamed columns."""
    numbers = [cell for cell in cells if is_number(cell)]
    counting = any(numbers == [str(start + i) for i in range(len(numbers))] for start in (0, 1))
    fractions = any(is_number(cell) and not cell.lstrip("-").isdigit() for row in body for cell in row)
    return counting and len(numbers) >= (2 if fractions else 3)


def _doubt(first: Record, name: str, reason: str) -> InputError:
    return InputError(
        f"{name}, line {first.line} could be names or data: {reason}; add --header or --no-header"
    )
