"""Lets the time limit and Ctrl-C reach a law's long loops, which know nothing of the search."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

POLL: ContextVar[Callable[[], None]] = ContextVar("poll", default=lambda: None)
"""Each thread has its own."""


def checkpoint() -> None:
    """Raises whatever the thread's poll raises."""
    POLL.get()()


@contextmanager
def polling(poll: Callable[[], None]) -> Iterator[None]:
    token = POLL.set(poll)
    try:
        yield
    finally:
        POLL.reset(token)
