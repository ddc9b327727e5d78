"""Finds which words of a text a rewrite changed."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import takewhile

_PIECE = re.compile(r"[\w'\u2019]+|\s+|.", re.DOTALL)
_MOST_PIECES = 2000

Parts = list[tuple[str, str]]
"""Aligned pieces of a text and its rewrite. A pair of equal strings is a piece that did not change."""


def shared(one: Sequence[str], other: Sequence[str]) -> int:
    """Return the length of the common prefix of two sequences."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def compared(text: str, rewrite: str) -> Parts:
    old, new = _PIECE.findall(text), _PIECE.findall(rewrite)
    head = shared(old, new)
    tail = shared(old[head:][::-1], new[head:][::-1])
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    middle = [(before, after)]
    if max(len(before), len(after)) <= _MOST_PIECES:
        steps = SequenceMatcher(str.isspace, before, after, autojunk=False).get_opcodes()
        middle = [(before[a:b], after[c:d]) for _, a, b, c, d in steps]
    ends = old[:head], old[len(old) - tail :]
    parts = [(ends[0], ends[0]), *middle, (ends[1], ends[1])]
    return [("".join(was), "".join(now)) for was, now in parts if was or now]
