"""Selects columns or inputs by name, index or range."""

import re
from collections import defaultdict
from collections.abc import Sequence

from frontends.data.messages import listed, quoted
from frontends.errors import InputError
from frontends.spelling import nearest

_RANGE = re.compile(r"(\d{1,12})(?:-(\d{1,12}))?", re.ASCII)


def select(flag: str, choices: Sequence[str], names: Sequence[str] | None, count: int) -> list[int]:
    """Return the positions that `choices` such as `age,3,5-7` select among `count` items, in the order given.

    Indices start at 0 and a range includes both ends. A name wins over an index that is spelt the same.
    """
    exact, loose = defaultdict(list), defaultdict(list)
    for position, name in enumerate(names or ()):
        exact[name].append(position)
        loose[loosely(name)].append(position)
    positions: list[int] = []
    for choice in choices:
        for word in [choice] if choice in exact else map(str.strip, choice.split(",")):
            named = exact.get(word) or loose.get(loosely(word))
            if named and len(named) > 1:
                raise InputError(
                    f"{flag}: {quoted(word)} is the name at {listed([str(i) for i in named])}; give an index"
                )
            positions += named or _numbered(flag, word, names, count)
    return positions


def loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.casefold())


def _numbered(flag: str, word: str, names: Sequence[str] | None, count: int) -> range:
    if match := _RANGE.fullmatch(word):
        first, last = int(match[1]), int(match[2] or match[1])
        if not first <= last < count:
            raise InputError(f"{flag}: {word} is out of range; use indices from 0 to {count - 1}, rising")
        return range(first, last + 1)
    if not names:
        raise InputError(f"{flag}: no names are known, so {quoted(word)} means nothing; give indices from 0")
    near = nearest(word, names)
    remedy = f"did you mean {quoted(near)}?" if near else f"use {listed(list(map(quoted, names)))}"
    raise InputError(f"{flag}: nothing is named {quoted(word)}; {remedy}")
