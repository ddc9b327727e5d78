"""Runs a batch's tasks on the workers of a Dask cluster.

A task is sent with only the hashes of its files. If the worker reports files missing, they are uploaded and the task is
sent again. So workers may join and leave, and no worker receives a file twice.
"""

import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

from frontends.errors import InputError
from verifier.api.processes.orders import Outcome
from verifier.batch import transfer, worker_side
from verifier.batch.tasks import Task
from verifier.batch.worker_side import Reply
from verifier.cluster.connection import connected, one_line, run_within

_TRIES = 3
"""How often a task is submitted. Within each attempt, Dask itself reruns a task whose worker dies."""
_WITHOUT_WORKERS = 600.0
_SENDING_SECONDS, _LEAVING_SECONDS = 60.0, 5.0


def run_remotely(
    tasks: Sequence[Task], address: str, most: int | None, cancel: threading.Event
) -> Generator[tuple[Task, Outcome]]:
    """Yield each task with its outcome as it finishes. `most` limits how many run at once."""
    with connected(address) as client:
        dispatch = _Dispatch(client, tasks, most, cancel)
        try:
            yield from dispatch.run()
        except (OSError, CancelledError) as error:
            lost = Outcome(message=f"the cluster at {address} was lost ({_line(error)}); run the batch again")
            yield from ((task, lost) for task in dispatch.unfinished.values())
        finally:
            dispatch.leave()


class _Dispatch:
    def __init__(self, client: Any, tasks: Sequence[Task], most: int | None, cancel: threading.Event) -> None:
        self._client, self._most, self._cancel = client, most, cancel
        self._batch = secrets.token_hex(8)
        self._waiting = deque(tasks)
        self._running: dict[Any, Task] = {}
        self._faults = Counter[str]()
        self._threads, self._counted, self._last_had_workers = 0, float("-inf"), time.monotonic()
        self.unfinished = {task.key: task for task in tasks}

    def run(self) -> Generator[tuple[Task, Outcome]]:
        while self.unfinished and not self._cancel.is_set():
            for future in [future for future in self._running if future.done()]:
                task = self._running.pop(future)
                if (outcome := self._collect(task, future)) is not None:
                    del self.unfinished[task.key]
                    yield task, outcome
            room = self._room()
            while self._waiting and len(self._running) < room:
                self._submit(self._waiting.popleft())
            time.sleep(0.02)

    def leave(self) -> None:
        if self._client.status == "running":
            with suppress(OSError, CancelledError):
                self._client.cancel(list(self._running))
                run_within(self._client, _LEAVING_SECONDS, worker_side.leave, self._batch, on_error="ignore")

    def _check_scheduler(self) -> None:
        if self._client.status != "running":
            raise OSError("the scheduler is gone")

    def _room(self) -> int:
        """Return how many tasks may run at once: one for each thread, so that none queues while a worker is idle."""
        self._check_scheduler()
        if (now := time.monotonic()) > self._counted + 1:
            self._threads, self._counted = sum(self._client.nthreads().values()), now
        if self._threads:
            self._last_had_workers = now
        elif now > self._last_had_workers + _WITHOUT_WORKERS:
            raise OSError(f"it had no workers for {_WITHOUT_WORKERS / 60:g} minutes")
        return max(1, min(self._threads, self._most or self._threads))

    def _submit(self, task: Task, worker: str | None = None) -> None:
        self._check_scheduler()
        where = {"workers": [worker], "allow_other_workers": True} if worker else {}
        key = f"verify-{task.job.number}-{secrets.token_hex(16)}"
        future = self._client.submit(worker_side.work, transfer.packed(task, self._batch), key=key, **where)
        self._running[future] = task

    def _collect(self, task: Task, future: Any) -> Outcome | None:
        """Return the outcome of a finished Dask task, or None if the task has to run again."""
        try:
            # If its worker has just died, Dask runs the task again, and the others must not wait for that.
            reply: Reply = future.result(timeout=5)
        except TimeoutError:
            self._running[future] = task
            return None
        except (Exception, CancelledError) as error:
            return self._retry(task, error)
        if reply.outcome is not None:
            return transfer.unpacked(task, reply.outcome, reply.files)
        try:
            self._supply(reply.worker, task)
        except InputError as error:
            return Outcome(message=str(error))
        except Exception as error:
            return self._retry(task, error)
        self._submit(task, reply.worker)
        return None

    def _supply(self, worker: str, task: Task) -> None:
        """Ask a worker which of the task's files it still lacks, and upload those."""
        members = {member.sha256: member for member in task.members}
        ask = partial(run_within, self._client, _SENDING_SECONDS, stop=self._cancel.is_set, workers=[worker])
        missing = ask(worker_side.lacking, self._batch, list(members))[worker]
        for load in transfer.loads(members[sha256] for sha256 in missing):
            if self._cancel.is_set():
                return
            ask(worker_side.receive, self._batch, load)

    def _retry(self, task: Task, error: BaseException) -> Outcome | None:
        self._faults[task.key] += not self._cancel.is_set()
        if self._faults[task.key] == _TRIES:
            return Outcome(message=f"the cluster failed {_TRIES} times to run it ({_line(error)})")
        self._waiting.appendleft(task)
        return None


def _line(error: BaseException) -> str:
    return one_line(error) or type(error).__name__
