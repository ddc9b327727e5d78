"""Lets the time limit and Ctrl-C reach long loops that know nothing of the search.

Every traversal of a graph has a checkpoint between its steps, and every linear operator between slices of a large
batch. So whatever evaluates, bounds or differentiates a network may raise what the thread's poll raises.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from typing import Any, Literal, TypeVar

Item = TypeVar("Item")

MOMENT = 0.4
"""The overtime for one part of a result, such as its diagnosis. All the parts together stay under two seconds."""

_PIECE_SECONDS = 0.1


class StoppedError(Exception):
    """The work must end now, with what it has."""

    def __init__(self, reason: Literal["timeout", "interrupted"]) -> None:
        self.reason = reason


POLL: ContextVar[Callable[[], None]] = ContextVar("poll", default=lambda: None)
"""Each thread has its own."""


def checkpoint() -> None:
    """Raises whatever the thread's poll raises."""
    POLL.get()()


def with_checkpoints(items: Iterable[Item]) -> Iterator[Item]:
    """For a loop with many short turns. One with few turns is never stopped."""
    for number, item in enumerate(items, 1):
        if not number % 1024:
            checkpoint()
        yield item


@contextmanager
def polling(poll: Callable[[], None]) -> Iterator[None]:
    token = POLL.set(poll)
    try:
        yield
    finally:
        POLL.reset(token)


@contextmanager
def overtime(seconds: float = inf) -> Iterator[None]:
    """For work that is worth finishing: it goes on for so long after it first meets a stop, or else to its end."""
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


def in_pieces(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The same function of each entry of an array, with checkpoints.

    It is for a library's function whose speed is not known. The pieces follow the clock, which changes no value.
    """
    import numpy as np

    size = 1

    def apply(points: Any) -> Any:
        nonlocal size
        if np.size(points) <= 1:
            checkpoint()
            return function(points)
        left, parts = np.ravel(points), []
        while len(left):
            checkpoint()
            piece, started = left[:size], time.monotonic()
            parts.append(function(piece))
            affordable = len(piece) * _PIECE_SECONDS / max(time.monotonic() - started, 1e-6)
            # Some entries take far longer than others, so a quick piece says little about a much larger one.
            size, left = max(1, int(min(affordable, max(size, 4 * len(piece))))), left[len(piece) :]
        return np.concatenate(parts).reshape(np.shape(points))

    return apply
