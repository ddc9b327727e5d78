"""Limits how deeply the lists and mappings of a document may nest."""

from typing import Any

from frontends.errors import InputError

MAX_DEPTH = 64


def too_deep(name: str) -> InputError:
    return InputError(f"{name}: it nests deeper than the limit of {MAX_DEPTH} levels; flatten it")


def check_depth(document: Any, name: str) -> None:
    """Refuse a document that nests deeper than MAX_DEPTH, so that later code can safely recurse into it."""
    level = [document] if isinstance(document, list | dict) else []
    for _ in range(MAX_DEPTH):
        values = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for within in values for value in within if isinstance(value, (list, dict))]
    if level:
        raise too_deep(name)
