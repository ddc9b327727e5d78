"""Lets the time limit and Ctrl-C stop long computations, which call `checkpoint` regularly.

Every traversal of a graph has a checkpoint between its steps, and every linear operator between slices of a large
batch. So any code that evaluates, bounds or differentiates a network may raise StoppedError.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from typing import Any, Literal, TypeVar

Item = TypeVar("Item")

MOMENT = 0.4
"""The seconds of grace after a stop for finishing one part of a result. All such parts total under 2 s."""

_PIECE_SECONDS = 0.1


class StoppedError(Exception):
    """Raised at a checkpoint when time has run out or the user has interrupted. Callers return their partial result."""

    def __init__(self, reason: Literal["timeout", "interrupted"]) -> None:
        self.reason = reason


POLL: ContextVar[Callable[[], None]] = ContextVar("poll", default=lambda: None)
"""The function that `checkpoint` calls, which raises to stop the work. Each thread has its own."""


def checkpoint() -> None:
    """Raise StoppedError if time has run out or the user has interrupted, as the thread's `POLL` function decides."""
    POLL.get()()


def with_checkpoints(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items, with a checkpoint after every 1,024 of them. This suits loops with many short iterations."""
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
    """Within this block, put off a stop by time limit or Ctrl-C for `seconds`, or by default until the block ends."""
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
    """Wrap an elementwise function of unknown speed so that it is applied in chunks, with checkpoints between.

    The size of the chunks adapts to the measured time, which does not affect the results.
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
