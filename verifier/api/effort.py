"""Chooses the number of threads for a request, and reports its progress."""

import os
from collections.abc import Callable

from verifier.engine.clock import Clock
from verifier.results import NOTHING_KNOWN, Progress, Work


def thread_count(workers: int | None) -> int:
    """Return `workers`, or if that is None the number of cores that this process may use."""
    if workers is not None:
        return workers
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Stages:
    """A callable that reports progress as the name of a stage, for commands that have no probability bounds to show."""

    def __init__(self, progress: Callable[[Progress], None] | None, clock: Clock) -> None:
        self._report, self._clock, self._stage = progress, clock, ""
        clock.on_tick = lambda: self(self._stage)

    def __call__(self, stage: str) -> None:
        self._stage = stage
        if self._report is not None:
            work = Work(seconds=self._clock.elapsed)
            self._report(Progress(NOTHING_KNOWN, work, self._clock.is_paused, stage))
