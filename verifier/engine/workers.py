"""Runs independent pieces of work on all cores, with results in a fixed order."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from typing import Protocol, TypeVar

from threadpoolctl import threadpool_limits

from frontends.stopping import POLL, polling
from verifier.engine.clock import Clock
from verifier.engine.kernels.compiling import COMPILING
from verifier.global_setting import GlobalSetting

Item = TypeVar("Item")
Found = TypeVar("Found")

SINGLE_THREADED_BLAS = GlobalSetting(lambda: threadpool_limits(1, user_api="blas"))
"""BLAS's own threads would compete with ours."""


_LONGEST_STRIDE = 256.0
_SHORT_LIMIT = 2.0  # seconds, of which loading the compiler takes about one


class Crew(Protocol):
    """Other machines, each with a replica of the search's state."""

    def map(
        self, kind: str, work: Callable[[Item], Found], items: Sequence[Item], seconds: float
    ) -> Iterator[Found]:
        """One outcome for each item, in their order, whatever becomes of the machines."""


class Workers:
    """Threads suffice: NumPy, onnxruntime and the kernel all release the interpreter's lock."""

    def __init__(self, pool: ThreadPoolExecutor, clock: Clock) -> None:
        self._pool, self._clock = pool, clock
        self.crew: Crew | None = None

    def map(self, work: Callable[[Item], Found], items: Iterable[Item]) -> Iterator[Found]:
        """The outcomes in the order of the items. Raises StoppedError when the clock does."""
        futures = [self._pool.submit(work, item) for item in items]
        try:
            yield from map(self._outcome, futures)
        finally:
            for future in futures:
                future.cancel()

    def spread(
        self, kind: str, work: Callable[[Item], Found], items: Sequence[Item], seconds: float
    ) -> Iterator[Found]:
        """As `map`, for work of about this nominal cost that a crew may do.

        It may run twice, so it changes nothing. Of what changes in the state, it reads only the `Snapshot`.
        """
        return self.map(work, items) if self.crew is None else self.crew.map(kind, work, items, seconds)

    def stride(self, slices: float) -> float:
        """How many slices of work make the next step of an activity that has done so many.

        A crew needs long steps. They grow with the work and not with the crew, so that a seed fixes the result.
        """
        return 1.0 if self.crew is None else min(max(slices / 4, 1.0), _LONGEST_STRIDE)

    def check(self) -> None:
        """Raise StoppedError if the clock does. Long work calls it now and then."""
        self._clock.check()

    def compiled(self, work: Callable[[], Found]) -> Found:
        """Wait for work that may compile. A stop leaves it to itself.

        Compiling happens once for an installation, and is not counted toward the time limit. Loading what is compiled
        is counted, unless it could take most of the limit.
        """
        future: Future[Found] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        while not future.done():
            is_free = COMPILING.is_set() or self._clock.timeout < _SHORT_LIMIT
            with self._clock.paused() if is_free else nullcontext():
                self._clock.check()
                wait([future], timeout=0.05)
                self._clock.check()
        return future.result()

    def _outcome(self, future: Future[Found]) -> Found:
        self._clock.check()
        while not wait([future], timeout=0.05).done:
            self._clock.check()
        return future.result()


@contextmanager
def workers(count: int, clock: Clock) -> Iterator[Workers]:
    """Checkpoints answer to the clock, on the workers' threads and on this one."""
    with (
        SINGLE_THREADED_BLAS,
        polling(clock.check),
        ThreadPoolExecutor(count, initializer=POLL.set, initargs=(clock.check,)) as pool,
    ):
        yield Workers(pool, clock)
