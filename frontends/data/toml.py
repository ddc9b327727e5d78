"""TOML files as people save them, and refusals that say where in one the fault is."""

import difflib
import tomllib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from frontends.data.source import Source
from frontends.errors import InputError


def read_toml(source: Source) -> dict[str, Any]:
    text = "".join(source.lines(len(source.content)))
    try:
        # Text pasted from a page brings no-break spaces, which look right and which TOML refuses.
        return tomllib.loads(text.replace("\u00a0", " "))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source.name}: is not valid TOML: {error}; correct it there") from None


@contextmanager
def inside(place: str) -> Iterator[None]:
    """Says where a refusal arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def nearest(word: str, choices: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.strip().lower(), choices, n=1)), None)


def instead_of(word: str, choices: Collection[str], plural: str) -> str:
    """The remedy for a word that is none of the choices."""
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
