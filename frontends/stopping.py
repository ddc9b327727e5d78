"""Lets the time limit and Ctrl-C reach long loops that know nothing of the search.

Every traversal of a graph has a checkpoint between its steps, and every linear operator between slices of a large
batch. So whatever evaluates, bounds or differentiates a network may raise what the thread's poll raises.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from typing import Literal


class StoppedError(Exception):
    """The work must end now, with what it has."""

    def __init__(self, reason: Literal["timeout", "interrupted"]) -> None:
        self.reason = reason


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


@contextmanager
def overtime(seconds: float) -> Iterator[None]:
    """For work that is worth finishing if it is short: it goes on for so long after it first meets a stop."""
    poll, end = POLL.get(), inf

    def lenient() -> None:
        nonlocal end
        try:
            poll()
        except StoppedError:
            end = min(end, time.monotonic() + seconds)
            if time.monotonic() >= end:
                raise

    with polling(lenient):
        yield
