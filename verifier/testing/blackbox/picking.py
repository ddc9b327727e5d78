"""Picks a few varied items from many, to show as examples."""

from collections.abc import Iterable
from itertools import chain, islice, zip_longest
from typing import TypeVar

T = TypeVar("T")


def spread(items: list[T], most: int) -> list[T]:
    """At most `most` items, evenly spaced."""
    return items[:: -(-len(items) // most)]


def in_turn(groups: Iterable[Iterable[T]], most: int) -> list[T]:
    """The first of each group, then the second of each, and so on."""
    return list(
        islice((each for each in chain.from_iterable(zip_longest(*groups)) if each is not None), most)
    )
