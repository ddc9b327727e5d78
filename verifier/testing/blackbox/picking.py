"""Picks a few varied items from many."""

from collections.abc import Iterable
from itertools import chain, islice, zip_longest
from typing import TypeVar

T = TypeVar("T")


def spread(items: list[T], most: int) -> list[T]:
    """Return at most `most` of the items, evenly spaced."""
    return items[:: -(-len(items) // most)]


def in_turn(groups: Iterable[Iterable[T]], most: int) -> list[T]:
    """Return up to `most` items, round-robin: the first of each group, then the second of each, and so on."""
    interleaved = chain.from_iterable(zip_longest(*groups))
    return list(islice((each for each in interleaved if each is not None), most))
