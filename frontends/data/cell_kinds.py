"""Infers a column's type from its cells, and detects stray words in a column of numbers."""

import re
from collections.abc import Mapping
from typing import Literal
from unicodedata import normalize

from frontends.data.numbers import is_infinite, is_missing, is_number

Kind = Literal["integer", "number", "boolean", "text"]
Hint = Kind | Literal["codes", "any"]
"""What is known of a column's type. "codes" tolerates more words among numbers, and "any" refuses no mixture."""

_PLAIN = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?", re.ASCII)
_PADDED = re.compile(r"0\d+", re.ASCII)
_TRUTH = ("true", "false")
_FEW = 4
_MANY = 20
"""With more distinct numbers than this, a column holds quantities and not categories such as 1, 2 and 3+."""


class StrayError(Exception):
    """A cell looks like a mistake, since it would turn a column of numbers or booleans into text."""

    def __init__(self, cell: str, fault: str) -> None:
        super().__init__(fault)
        self.cell = cell


def shown_kind(counts: Mapping[str, int], hint: Hint | None) -> Kind:
    """Infer a column's type from the count of each distinct cell. Integers are reported as "number" here."""
    filled = {cell: count for cell, count in counts.items() if cell[:1].isdigit() or not is_missing(cell)}
    others = [cell for cell in filled if cell.lower() not in _TRUTH]
    if not others:
        return "boolean" if filled else "text"
    words = [cell for cell in filled if not (_PLAIN.fullmatch(cell) or is_number(cell)) or cell.isalpha()]
    padded = list(filter(_PADDED.fullmatch, filled))
    if not words and not padded:
        return "number"
    if hint == "any":
        return "text"
    if _are_few(others, filled):
        raise StrayError(others[0], "is not true or false, unlike the rest of the column")
    if len(words) < len(filled) and _are_slips(words, padded, filled, may_be_codes=hint == "codes"):
        fault = "is not a number" if words else "begins with a zero"
        raise StrayError((words or padded)[0], f"{fault}, unlike other cells of the column")
    return "text"


def _are_few(cells: list[str], counts: Mapping[str, int]) -> bool:
    """Return whether `cells` fill only one row of the column, or at most 10% of it and 4 rows. False below 3 rows."""
    total = sum(counts.values())
    return total > 2 and sum(map(counts.__getitem__, cells)) <= min(max(total // 10, 1), _FEW)


def _are_slips(words: list[str], padded: list[str], counts: Mapping[str, int], *, may_be_codes: bool) -> bool:
    if words and all(map(_is_decorated, words)):
        return True
    numbers = counts.keys() - words
    if padded:  # postal codes have one length, and only some begin with a zero
        is_fixed = len(padded[0]) > 3 and len(set(map(len, numbers))) == 1
        strays = words if is_fixed else [*words, *padded]
        return bool(strays) and _are_few(strays, counts)
    if _are_few(words, counts):
        return True
    share = sum(map(counts.__getitem__, words)) / sum(counts.values())
    has_fractions = any("." in cell or "," in cell for cell in numbers)
    are_amounts = len(numbers) > _MANY and (share < 0.1 or 10 * len(words) < len(numbers))
    if may_be_codes:
        return share < 0.5 and has_fractions and len(numbers) > _MANY
    return share < 0.5 and (share < 0.01 or has_fractions or are_amounts)


def _is_decorated(word: str) -> bool:
    """Return whether the text is a number in an unsupported notation, such as (1.5), 1.5-, $3, 15% or inf."""
    bare = normalize("NFKC", word).strip("()-$€£% ")
    return is_infinite(word) or (is_number(bare) and not bare.isalpha())
