"""Suggests corrections for misspelt keys and names."""

import difflib
from collections.abc import Collection, Iterable, Sequence

from frontends.errors import InputError


def nearest(word: str, choices: Collection[str]) -> str | None:
    """Return the choice that is most like the word, ignoring case, or None if none is close."""
    lowered = {each.lower(): each for each in choices}
    matches = difflib.get_close_matches(word.strip().lower(), lowered, n=1)
    return lowered[matches[0]] if matches else None


def instead_of(word: str, choices: Collection[str], plural: str) -> str:
    """Return the hint for an unknown word in an error message: the nearest choice, or else the list of choices."""
    near = nearest(word, choices)
    return f"did you mean {near!r}?" if near else f"the {plural} here are {', '.join(choices) or 'none'}"


def check_keys(table: Iterable[str], required: Sequence[str], optional: Iterable[str]) -> None:
    known, keys = [*required, *optional], list(table)
    for key in keys:
        if key not in known:
            raise InputError(f"unknown key {key!r}; {instead_of(key, known, 'keys')}")
    for key in required:
        if key not in keys:
            raise InputError(f"{key!r} is missing; add it")
