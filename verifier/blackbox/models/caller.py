"""Gets one prediction or one error for every sample, however the model misbehaves."""

import asyncio
import random
import threading
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

from verifier.blackbox.models import dialogs, faults
from verifier.blackbox.models.model import Model
from verifier.blackbox.subject import Prediction, Sample
from verifier.blackbox.tester import OutsideError

Value = TypeVar("Value")

LONGEST_WAIT = 300.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 10.0
_SUSPICIOUS = 24
"""Failures in a row, after which single samples are sent to tell a dead model from bad rows."""
_CANARIES = 12


class CancelledError(Exception):
    """The user asked to stop."""


class Loop:
    """An event loop on a thread of its own, so that callers can be plain functions on any thread."""

    def __init__(self, is_cancelled: Callable[[], bool]) -> None:
        self._is_cancelled, self._loop = is_cancelled, asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="requests", daemon=True)
        self.closers: list[Callable[[], Any]] = []

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.start(self._close()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def start(self, work: Coroutine[Any, Any, Value]) -> Future[Value]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, work: Coroutine[Any, Any, Value]) -> Value:
        future = self.start(work)
        self.wait_for_any([future])
        return future.result()

    def wait_for_any(self, futures: Sequence[Future[Any]]) -> None:
        self.check()
        while not wait(futures, 0.1, FIRST_COMPLETED).done:
            self.check()

    def check(self) -> None:
        if self._is_cancelled():
            raise CancelledError

    async def _close(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        for close in self.closers:
            await close()


class Caller:
    """Shared by all the runs of a collection, so that the limits on concurrency and rate hold for them together."""

    def __init__(self, model: Model, settings: Mapping[str, Any], loop: Loop) -> None:
        self.model, self.loop = model, loop
        self.batch_size: int = 1 if model.takes_one else settings["batch_size"]
        self.concurrency: int = settings["concurrency"]
        self._retries, self._timeout = settings["retries"], settings["timeout"]
        self._gap = 1 / settings["rate"] if settings["rate"] else 0.0
        self._slots, self._pacing, self._checking = (
            asyncio.Semaphore(self.concurrency),
            asyncio.Lock(),
            asyncio.Lock(),
        )
        self._last_start = self._failing_since = 0.0
        self._successes = self._failures = 0
        self._good: list[Sample] = []
        self._suspects: list[Sample] = []
        self._outage: str | None = None
        loop.closers.append(model.close)

    def predict(self, samples: Sequence[Sample]) -> list[Prediction]:
        """Raises OutsideError if the model cannot be used at all."""
        return self.loop.run(self._all(samples))

    def start(self, samples: Sequence[Sample]) -> Future[list[Prediction]]:
        return self.loop.start(self._all(samples))

    async def _all(self, samples: Sequence[Sample]) -> list[Prediction]:
        size = 1 if any(map(dialogs.is_dialog, samples[:1])) else self.batch_size
        return await self._parts([samples[start : start + size] for start in range(0, len(samples), size)])

    async def _parts(self, batches: Sequence[Sequence[Sample]]) -> list[Prediction]:
        parts = await asyncio.gather(*map(self._batch, batches))
        return [prediction for part in parts for prediction in part]

    async def _batch(self, batch: Sequence[Sample]) -> list[Prediction]:
        """Halving a failed batch both tries it again and closes in on a bad sample."""
        for attempt in range(self._retries + 1):
            try:
                return await self._sent(batch)
            except faults.MisshapenError as error:
                return [{"error": str(error)} for _ in batch]
            except (faults.RefusedError, faults.BrokenError) as error:
                failure = error
            await self._check_health(batch, failure)
            if len(batch) > 1:
                return await self._parts([batch[: len(batch) // 2], batch[len(batch) // 2 :]])
            if isinstance(failure, faults.RefusedError):
                break
            await asyncio.sleep(_pause(attempt, 0.25))
        return [{"error": str(failure)}]

    async def _sent(self, batch: Sequence[Sample], *, is_canary: bool = False) -> list[Prediction]:
        ask = partial(self._answered, is_canary=is_canary)
        predictions = (
            [await dialogs.converse(batch[0], ask, self.model.secrets)]
            if dialogs.is_dialog(batch[0])
            else await ask(batch)
        )
        self._good = [batch[0]]
        return predictions

    async def _answered(self, batch: Sequence[Sample], *, is_canary: bool = False) -> list[Prediction]:
        """One request, repeated while the server is busy. It keeps its slot as it waits, which eases the load."""
        if not is_canary:
            async with self._checking:
                pass
        async with self._slots:
            tries = 0
            while self._outage is None:
                successes = self._successes
                await self._paced()
                try:
                    predictions = await self.model.ask(batch)
                except faults.FatalError as error:
                    self._outage = str(error)
                except faults.BusyError as error:
                    # A server that never was there is not worth the patience due to one that restarts.
                    most = min(self._retries, 3) if error.is_absent and not self._successes else self._retries
                    if (error.wait or 0) > LONGEST_WAIT:
                        self._outage = f"the model asks to wait {error.wait:,.0f} s ({error})"
                    elif tries >= most:
                        self._outage = f"{error} (after {tries + 1} tries)"
                    else:
                        await asyncio.sleep(
                            _pause(tries + 2, _LONGEST_PAUSE) if error.wait is None else error.wait
                        )
                        tries = tries + 1 if self._successes == successes else 0
                else:
                    self._successes, self._failures = self._successes + 1, 0
                    return predictions
        raise OutsideError(self._outage)

    async def _paced(self) -> None:
        if self._gap:
            async with self._pacing:
                await asyncio.sleep(self._last_start + self._gap - time.monotonic())
                self._last_start = time.monotonic()

    async def _check_health(self, batch: Sequence[Sample], failure: faults.RequestError) -> None:
        """Without this, a model that fails on everything would be sent every batch in all its halves."""
        now = time.monotonic()
        if not self._failures:
            self._failing_since, self._suspects = now, []
        self._failures += 1
        self._suspects += [batch[0], batch[-1]]
        is_silent = isinstance(failure, faults.HungError) and now - self._failing_since > self._timeout
        if (self._failures < _SUSPICIOUS and not is_silent) or self._checking.locked():
            return
        async with self._checking:
            successes = self._successes
            different = list({id(sample): sample for sample in self._suspects}.values())
            canaries = self._good + random.sample(
                different, min(len(different), self.concurrency if is_silent else _CANARIES)
            )
            for attempt in range(1 if isinstance(failure, faults.RefusedError) else self._retries + 1):
                await asyncio.gather(*map(self._try, canaries))
                if self._successes > successes:
                    return
                if time.monotonic() - now > 4 * self._timeout or (is_silent and not self._good):
                    break
                await asyncio.sleep(_pause(attempt, 1))
            self._outage = self._outage or f"the model fails on every request: {failure}"

    async def _try(self, sample: Sample) -> None:
        with suppress(faults.RequestError):
            await self._sent([sample], is_canary=True)


def _pause(attempt: int, longest: float) -> float:
    """It doubles each time, with jitter so that waiting requests do not all return at once."""
    return min(_FIRST_PAUSE * 2.0**attempt, longest) * random.uniform(0.5, 1)
