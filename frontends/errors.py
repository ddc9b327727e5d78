"""Defines InputError, which is raised for any bad input from the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A model, file or option cannot be used. The message is one line: the cause, then the remedy."""


@contextmanager
def inside(place: str) -> Iterator[None]:
    """Prefix the message of any InputError raised in the block with `place`, such as a file's name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
