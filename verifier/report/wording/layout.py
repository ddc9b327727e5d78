"""Lays out plain-text output as labelled lines and aligned columns."""

import shutil
import sys
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    """A table of plain text. `head` may be empty. The columns in `right` are aligned to the right."""

    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    right: Collection[int] = ()
    note: str = ""

    def lines(self) -> list[str]:
        rows = [self.head, *self.rows] if self.head else self.rows
        return columns(rows, self.right) + [f"({self.note})"] * bool(self.note)


@dataclass(frozen=True)
class Marked:
    """A text in parts, some of which are highlighted."""

    parts: Sequence[tuple[str, bool]]

    def lines(self) -> list[str]:
        parts = (f"[{printable(text)}]" if is_marked else printable(text) for text, is_marked in self.parts)
        return ["".join(parts)]


Entry = tuple[str, str | list[str] | Table | Marked]
"""A labelled item of output. Its content is prose, preformatted lines, a table or a highlighted text."""


def entries(items: Sequence[Entry], *, for_file: bool = False) -> list[str]:
    """Format labelled items as aligned lines. Text is wrapped only on a terminal, so a log has one line per item."""
    margin = 4 + max(len(label) for label, _ in items)
    on_terminal = not for_file and sys.stdout is not None and sys.stdout.isatty()
    room = max(30, shutil.get_terminal_size().columns - margin - 1) if on_terminal else sys.maxsize
    lines = []
    for label, content in items:
        if isinstance(content, str):
            content = textwrap.wrap(printable(content), room, break_long_words=False, break_on_hyphens=False)
        elif isinstance(content, Table | Marked):
            content = content.lines()
        lines += [f"  {'' if i else label}".ljust(margin) + line for i, line in enumerate(content)]
    return lines


def columns(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    """Format rows as lines with aligned cells: to the right in the columns `right`, and otherwise to the left."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligners = [str.rjust if i in right else str.ljust for i in range(len(widths))]
    return ["  ".join(aligners[i](cell, widths[i]) for i, cell in enumerate(row)).rstrip() for row in cells]


def told_apart(names: Sequence[str]) -> list[str]:
    """Make duplicate names unique by appending their position in the list, as in "model.onnx (2)"."""
    return [f"{name} ({i})" if names.count(name) > 1 else name for i, name in enumerate(names, 1)]


def printable(text: str) -> str:
    """Replace unprintable characters by escape codes, so that the text cannot corrupt a line, a terminal or a file."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
