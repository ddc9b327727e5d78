"""Sends chunks of work to the Dask workers that are ready, while workers join and leave.

All calls to Dask run on its event loop, so a cluster that hangs cannot make the search miss its time limit.
"""

import asyncio
import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from verifier.cluster import worker_side
from verifier.cluster.connection import connected, one_line
from verifier.cluster.edition import edition

TRIES = 3
"""The number of failures after which a chunk is no longer sent out, or a worker gets no more work."""

_POLL_SECONDS = 0.25
_SILENCE = 60.0  # seconds, after which a scheduler counts as lost
_CLOSING_SECONDS = 3.0
_INLINE = 1 << 20  # bytes: a larger argument is sent with `scatter`, so that the scheduler keeps no copy
_KEPT_STEPS = 3


class Reply(NamedTuple):
    worker: str
    outcomes: bytes


@dataclass(order=True)
class Chunk:
    """A group of work items from one search step, to be sent to one worker. Cancel `reply` to withdraw the chunk."""

    number: int
    kind: str = field(compare=False)
    work: bytes = field(compare=False)
    items: bytes = field(compare=False)
    reply: Future[Reply] = field(compare=False, default_factory=Future)
    faults: int = field(compare=False, default=0)


class Dispatch:
    """Talks to the cluster on a thread of its own. The search's thread may call `send` and read public attributes."""

    def __init__(self, address: str, question: bytes) -> None:
        self._address, self._question, self._edition = address, question, edition()
        self._queue: asyncio.PriorityQueue[Chunk] = asyncio.PriorityQueue()
        self._ready: dict[str, int] = {}
        self._ending = threading.Event()
        self._client: Any = None
        self.connection: Future[None] = Future()
        """Completes once the cluster is found usable, or fails with the error that `connected` raised."""
        self.threads = 0
        """The total number of threads on the workers that are ready."""
        self.departed = 0
        """How many workers have left."""
        self.failed: dict[str, str] = {}
        """The reason for each worker's last failure, for the workers that get no more work."""
        self.fatal_fault: str | None = None
        """If there are workers and all have failed, the reason for the failure of one of them."""
        self.is_lost = False

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self.is_lost = self._client is not None and (self.is_lost or self._client.status != "running")
            self._ending.set()
            thread.join(_CLOSING_SECONDS if self.connection.done() else 0)

    def send(self, chunk: Chunk) -> None:
        with suppress(RuntimeError):  # the loop has closed, and no worker is ready
            self._loop.call_soon_threadsafe(self._queue.put_nowait, chunk)

    def _run(self) -> None:
        try:
            with connected(self._address) as self._client:
                self._client.sync(self._supervise)
        except BaseException as error:
            if not self.connection.done():
                self.connection.set_exception(error)
        finally:
            self.threads = 0

    async def _supervise(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.connection.set_result(None)
        feeders: dict[str, asyncio.Task[None]] = {}
        try:
            while self._client.status == "running":
                present = await asyncio.wait_for(self._client.nthreads(), _SILENCE)
                for worker in feeders.keys() - present.keys():
                    self.departed += 1
                    feeders.pop(worker).cancel()
                for worker in present.keys() - feeders.keys():
                    self.failed.pop(worker, None)
                    feeders[worker] = asyncio.create_task(self._feed(worker, present[worker]))
                all_failed = present and present.keys() <= self.failed.keys()
                self.fatal_fault = self.failed[min(present)] if all_failed else None
                for _ in range(10):
                    if self._ending.is_set():
                        return
                    await asyncio.sleep(_POLL_SECONDS / 10)
        finally:
            self.is_lost |= not self._ending.is_set()
            for task in feeders.values():
                task.cancel()
            await asyncio.gather(*feeders.values(), return_exceptions=True)

    async def _feed(self, worker: str, threads: int) -> None:
        """Send a worker the question and then chunks of work, until it leaves or has failed too often."""
        for _ in range(TRIES):
            tasks = _WorkerTasks(self._client, worker)
            try:
                await tasks.open(self._edition, self._question)
                self._set_ready(worker, threads)
                async with asyncio.TaskGroup() as senders:
                    for _ in range(threads + 1):  # one more, so that no thread waits for the network
                        senders.create_task(self._send_chunks(tasks))
            except Exception as error:
                cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
                reason = f"at {worker}, {type(cause).__name__}: {one_line(cause)}"
            finally:
                self._set_ready(worker, 0)
                tasks.close()
            await asyncio.sleep(2 * _POLL_SECONDS)  # if it has died, the next poll says so
        self.failed[worker] = reason

    async def _send_chunks(self, tasks: "_WorkerTasks") -> None:
        while True:
            chunk = await self._queue.get()
            if chunk.reply.done():
                continue
            try:
                outcomes = await tasks.perform(chunk)
            except BaseException:
                chunk.faults += 1
                if chunk.faults < TRIES:
                    self._queue.put_nowait(chunk)
                raise
            with suppress(InvalidStateError):  # the search has withdrawn the chunk
                chunk.reply.set_result(Reply(tasks.worker, outcomes))

    def _set_ready(self, worker: str, threads: int) -> None:
        self._ready[worker] = threads
        self.threads = sum(self._ready.values())


class _WorkerTasks:
    """The Dask tasks of one worker. They depend on that worker's copy of the search, and so may run nowhere else."""

    def __init__(self, client: Any, worker: str) -> None:
        self._client, self.worker = client, worker
        self._replica: Any = None
        self._steps: dict[bytes, Any] = {}
        self._loading = asyncio.Lock()

    async def open(self, expected: str, question: bytes) -> None:
        sent = await self._argument(question)
        self._replica = self._submit("question", worker_side.receive, expected, sent)
        await _result(self._submit("ready", worker_side.is_ready, self._replica))

    async def perform(self, chunk: Chunk) -> bytes:
        async with self._loading:
            if (step := self._steps.pop(chunk.work, None)) is None:
                sent = await self._argument(chunk.work)
                step = self._submit("step", worker_side.load_step, self._replica, sent)
            self._steps = dict([*self._steps.items(), (chunk.work, step)][-_KEPT_STEPS:])
        items = await self._argument(chunk.items)
        outcomes: bytes = await _result(self._submit(chunk.kind, worker_side.perform, step, items))
        return outcomes

    def close(self) -> None:
        """Cancel the worker's copy of the search, which cancels all the tasks that depend on it."""
        if self._replica is not None and self._client.status == "running":
            _unattended(self._client.cancel([self._replica]))

    def _submit(self, name: str, function: Callable[..., object], *arguments: object) -> Any:
        key = f"verify-{name}-{secrets.token_hex(16)}"
        return self._client.submit(function, *arguments, key=key, workers=[self.worker])

    async def _argument(self, packed: bytes) -> Any:
        if len(packed) <= _INLINE:
            return packed
        (sent,) = await self._client.scatter([packed], workers=[self.worker], hash=False, direct=False)
        return sent


async def _result(future: Any) -> Any:
    """Await a Dask future, shielded: Dask fetches results together, so cancelling one wait would cancel all."""
    return await asyncio.shield(_unattended(future))


def _unattended(awaitable: Any) -> "asyncio.Future[Any]":
    """Start an asyncio task whose failure is not logged if nobody awaits it any more."""
    task: asyncio.Future[Any] = asyncio.ensure_future(awaitable)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task
