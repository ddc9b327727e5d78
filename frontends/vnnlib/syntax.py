"""A parser for S-expressions that keeps line numbers for error messages."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from frontends.data.messages import quoted

MAX_DEPTH = 64

_LONGEST_SUBSCRIPTED = 1000

_TOKEN = re.compile(r"""[()]|[^\s();"\]]+\]?|;.*|"[^"]*"|["\]]""")
_INDICES = re.compile(r" ?(\d{1,18}( ?, ?\d{1,18})* ?)?\]", re.ASCII)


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


def forms(lines: Iterable[str], until: str = "") -> Iterator[Form]:
    """Yield the top-level S-expressions of these lines, one at a time, and stop before one with the operator `until`.

    A word and the square brackets after it are one item, however they are spaced. So is a string, with its quotes.
    """
    unclosed: list[Form] = []
    for number, line in enumerate(lines, start=1):
        for match in _TOKEN.finditer(line):
            token = match[0]
            if token[0] == ";":
                break
            if token == "(":
                if len(unclosed) == MAX_DEPTH:
                    raise LineError(number, f"nesting is deeper than the limit of {MAX_DEPTH}; flatten it")
                unclosed.append(Form([], number))
            elif not unclosed:
                raise LineError(
                    number, f"expected '(' but found {quoted(token)}; check that this is a VNN-LIB file"
                )
            elif token != ")":
                _add_word(unclosed[-1].items, token)
                if until and unclosed[0].operator == until:
                    return
            elif len(unclosed) > 1:
                closed = unclosed.pop()
                unclosed[-1].items.append(closed)
            else:
                yield unclosed.pop()
    if unclosed:
        raise LineError(unclosed[0].line, "this '(' is never closed; add the missing ')'")


def subscripted(word: str, line: int) -> tuple[str, tuple[int, ...] | None]:
    """Split a word such as X[0, 3] into its name and its numbers, which are None if it has no brackets."""
    name, bracket, rest = word.partition("[")
    if not bracket:
        return word, None
    if len(word) > _LONGEST_SUBSCRIPTED or not (found := _INDICES.fullmatch(rest)):
        raise LineError(line, f"cannot read {quoted(word)}; write whole numbers with commas, as in [0, 3]")
    return name.rstrip(), tuple(map(int, found[1].split(","))) if found[1] else ()


def _add_word(items: list[Form | str], token: str) -> None:
    last = items[-1] if items else None
    if isinstance(last, str) and (token[0] == "[" or ("[" in last and last[-1] not in ']"')):
        # Without a limit, a bracket that is never closed would take quadratic time.
        if len(last) <= _LONGEST_SUBSCRIPTED:
            items[-1] = f"{last} {token}"
    else:
        items.append(token)
