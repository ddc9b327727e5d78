"""The arguments that say how long, on how many cores and under whose eyes a function works."""

import os
import threading
from collections.abc import Callable
from typing import Any

from verifier.api import arguments
from verifier.engine.clock import Clock
from verifier.results import NOTHING_KNOWN, Progress, Work


def seed_of(seed: Any) -> int:
    return arguments.whole_number("seed", seed, 0, 2**63 - 1)


def workers_of(workers: Any) -> int:
    if workers is not None:
        return arguments.whole_number("workers", workers, 1, 1024)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def progress_of(progress: Any) -> Callable[[Progress], None] | None:
    return arguments.optional("progress", progress, callable, "a function that takes a Progress")


def clock_of(timeout: Any, cancel: Any) -> Clock:
    """It starts now."""
    seconds = arguments.number("timeout", timeout, lambda v: v > 0, "a positive number of seconds")
    event: threading.Event | None = arguments.optional(
        "cancel", cancel, lambda v: callable(getattr(v, "is_set", None)), "a threading.Event"
    )
    return Clock.charged(seconds, event)


class Stages:
    """Progress for work that has no probability to bound: where it is, in words."""

    def __init__(self, progress: Any, clock: Clock) -> None:
        self._report, self._clock, self._stage = progress_of(progress), clock, ""
        clock.on_tick = lambda: self(self._stage)

    def __call__(self, stage: str) -> None:
        self._stage = stage
        if self._report is not None:
            work = Work(seconds=self._clock.elapsed)
            self._report(Progress(NOTHING_KNOWN, work, self._clock.is_paused, stage))
