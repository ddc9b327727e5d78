"""Defines when two labels or categories are equal: 1, 1.0, "1" and true are, but "good" and "Good" are not."""

import re
from collections.abc import Iterable, Mapping
from decimal import Context, Decimal
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from frontends.data.messages import listed
from frontends.errors import InputError
from frontends.spelling import nearest
from verifier.testing.blackbox.parameters import shown

MISSING = "(missing)"

_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,40})(\.\d{0,40})?([eE][+-]?\d\d?)?", re.ASCII)
_EXACT = Context(prec=100)
_SOME, _MANY, _VERY_MANY = 5, 20, 100


@lru_cache(1 << 14, typed=True)
def key(label: Any) -> str:
    """Return a label's canonical form, which is the same for all of its spellings."""
    if label is None:
        return MISSING
    text = " ".join(normalize("NFC", str(label)).split())
    if text.lower() in ("true", "false"):
        return "1" if text.lower() == "true" else "0"
    return f"{_EXACT.add(Decimal(text), 0).normalize(_EXACT):f}" if _NUMBER.fullmatch(text) else text


def are_amounts(counts: Mapping[Any, int]) -> bool:
    """Return whether labels, given with their frequencies, are clearly regression values and not classes.

    Numbers count as classes if there are few of them, if they are consecutive from 0 or 1, or if each occurs often.
    """
    if len(counts) <= _SOME or not all(_NUMBER.fullmatch(key(label)) for label in counts):
        return False
    numbers = [float(key(label)) for label in counts]
    singles = sum(count == 1 for count in counts.values()) / len(counts)
    if not all(number.is_integer() for number in numbers):
        return len(numbers) > _MANY or singles > 0.5
    is_numbering = min(numbers) in (0, 1) and len(numbers) >= 0.95 * max(numbers)
    is_thin = singles > 0.2 or sum(counts.values()) < 10 * len(counts)
    return not is_numbering and len(numbers) > (_MANY if is_thin else _VERY_MANY)


def among(value: Any, choices: Iterable[Any], what: str) -> Any:
    """Return the choice that equals a user's value as a label, or raise InputError with a suggestion."""
    known = {key(each): each for each in choices}
    if key(value) in known:
        return known[key(value)]
    spellings = {each.lower(): each for each in known}
    near = nearest(key(value), spellings)
    options = listed(list(map(shown, known.values())))
    remedy = f"did you mean {spellings[near]!r}?" if near else f"there are {options}"
    raise InputError(f"{shown(value)} is not among {what}; {remedy}")
