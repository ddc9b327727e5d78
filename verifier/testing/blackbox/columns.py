"""Resolves the column names and indices in a suite to positions in the table."""

from collections.abc import Sequence
from typing import Any

from frontends.data.messages import counted
from frontends.data.selection import select
from frontends.errors import InputError
from verifier.testing.blackbox.parameters import as_list


def positions(key: str, choices: Any, names: Sequence[str]) -> list[int]:
    return select(key, list(map(str, as_list(choices))), names, len(names))


def position(key: str, choice: Any, names: Sequence[str]) -> int:
    found = positions(key, choice, names)
    if len(found) != 1:
        raise InputError(f"{key} names {counted(len(found), 'column')}; name one")
    return found[0]
