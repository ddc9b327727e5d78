"""A parser for S-expressions that keeps line numbers for error messages."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from frontends.data.messages import quoted

MAX_DEPTH = 64

_TOKEN = re.compile(r"[()]|[^\s()]+")


class LineError(Exception):
    """A fault at one line of the file. The reader adds the file's name."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")


@dataclass(frozen=True, slots=True)
class Form:
    """A list in parentheses, and the line on which it opens."""

    items: list["Form | str"]
    line: int

    @property
    def operator(self) -> str:
        return self.items[0].lower() if self.items and isinstance(self.items[0], str) else ""

    @property
    def operands(self) -> list["Form | str"]:
        return self.items[1:]


def forms(lines: Iterable[str]) -> Iterator[Form]:
    """Yield the top-level S-expressions of these lines, one at a time."""
    unclosed: list[Form] = []
    for number, line in enumerate(lines, start=1):
        for match in _TOKEN.finditer(line.partition(";")[0]):
            token = match[0]
            if token == "(":
                if len(unclosed) == MAX_DEPTH:
                    raise LineError(number, f"nesting is deeper than the limit of {MAX_DEPTH}; flatten it")
                unclosed.append(Form([], number))
            elif not unclosed:
                raise LineError(
                    number, f"expected '(' but found {quoted(token)}; check that this is a VNN-LIB file"
                )
            elif token != ")":
                unclosed[-1].items.append(token)
            elif len(unclosed) > 1:
                closed = unclosed.pop()
                unclosed[-1].items.append(closed)
            else:
                yield unclosed.pop()
    if unclosed:
        raise LineError(unclosed[0].line, "this '(' is never closed; add the missing ')'")
