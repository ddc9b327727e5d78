"""The time limit and the user's request to stop."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

from frontends.stopping import StoppedError

__all__ = ["Clock", "StoppedError", "charging"]

_LEAST_SECONDS = 1.0  # left after charging for earlier work, since a small question needs no more

_CHARGE: ContextVar[float] = ContextVar("charge", default=0.0)


@contextmanager
def charging(seconds: float) -> Iterator[None]:
    """Count `seconds` of earlier work, such as reading the model, against each `Clock.charged` made in this block."""
    token = _CHARGE.set(seconds)
    try:
        yield
    finally:
        _CHARGE.reset(token)


class Clock:
    """Tells a search when to stop. The search uses the time for nothing else, so it repeats for a given seed."""

    def __init__(self, timeout: float, cancel: threading.Event | None = None) -> None:
        self.on_tick: Callable[[], None] = lambda: None
        """A callback that runs a few times a second, on the thread that made the clock."""
        self._started = self._ticked = time.monotonic()
        self.timeout, self._deadline = timeout, self._started + timeout
        self._whole: Clock | None = None
        self._cancel = cancel or threading.Event()
        self._owner = threading.get_ident()
        self.is_paused = False
        self.may_pause = True
        """Set to False once there is a verdict, so that nothing can delay it past the time limit."""

    @classmethod
    def charged(cls, timeout: float, cancel: threading.Event | None, seconds: float = 0.0) -> "Clock":
        """Start a clock for the user's `timeout`, less the `seconds` already used and any time set by `charging()`."""
        return cls.with_left(timeout, cancel, timeout - seconds - _CHARGE.get())

    @classmethod
    def with_left(cls, timeout: float, cancel: threading.Event | None, left: float) -> "Clock":
        """Start a clock for a later stage of a run, with `left` seconds of the user's `timeout` remaining."""
        clock = cls(timeout, cancel)
        clock._deadline = clock._started + max(left, min(timeout, _LEAST_SECONDS))
        return clock

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def remaining(self) -> float:
        return max(self._deadline - time.monotonic(), 0.0)

    def part(self, seconds: float) -> "Clock":
        """Return a child clock with a limit of `seconds`. It stops with this clock, and pausing it pauses both."""
        part = Clock(seconds, self._cancel)
        part._whole = self
        return part

    def check(self) -> None:
        """Raise StoppedError if the time is up or the user has asked to stop."""
        now = time.monotonic()
        if self._whole is not None:
            self._whole.check()
        if self._cancel.is_set():
            raise StoppedError("interrupted")
        if now > self._deadline:
            raise StoppedError("timeout")
        if now > self._ticked + 0.2 and threading.get_ident() == self._owner:
            self._ticked = now
            self.on_tick()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep the time spent in this context from counting toward the limit, if `may_pause` allows."""
        if not self.may_pause:
            yield
            return
        remaining, self._deadline = self._deadline - time.monotonic(), float("inf")
        self.is_paused = True
        try:
            with self._whole.paused() if self._whole else nullcontext():
                yield
        finally:
            self.is_paused = False
            self._deadline = time.monotonic() + remaining
