"""Starts and tracks worker processes, so that a crash or a long proof cannot stop the server."""

import json
import os
import select
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from frontends.errors import InputError
from verifier.web.refusals import ConflictError

MOST_AT_ONCE = 8
_REPLY_TIMEOUT = 300_000  # milliseconds for a first answer


class WorkerError(OSError):
    """A worker process ended or stopped answering."""


class Jobs:
    def __init__(self, environment: Mapping[str, str]) -> None:
        places = [os.getcwd(), *map(os.path.abspath, filter(None, sys.path))]
        self._environment = {**environment, "PYTHONPATH": os.pathsep.join(places)}
        self._lock = threading.Lock()
        self._workers: dict[subprocess.Popen[bytes], int | None] = {}
        """Maps each live worker to the number of the collection that it is running, or to None."""

    def ask(self, folder: Path, job: str, **arguments: Any) -> dict[str, Any]:
        """Start a worker process on a job and return its first reply. A worker that runs a suite keeps running."""
        worker = self._started(folder)
        assert worker.stdin is not None and worker.stdout is not None  # noqa: PT018
        with suppress(BrokenPipeError):
            worker.stdin.write(json.dumps({"job": job, **arguments}).encode() + b"\n")
            worker.stdin.flush()
        (ready := select.poll()).register(worker.stdout, select.POLLIN)
        line = worker.stdout.readline() if ready.poll(_REPLY_TIMEOUT) else b""
        if not line.endswith(b"\n"):
            worker.kill()
            raise WorkerError("the process for this work ended or fell silent; see the server's output")
        answer: dict[str, Any] = json.loads(line)
        if "refusal" in answer:
            raise InputError(answer["refusal"].removeprefix(f"{arguments.get('suite')}: "))
        with self._lock:
            if worker in self._workers:
                self._workers[worker] = answer.get("collection")
        return answer

    def has(self, collection: int) -> bool:
        with self._lock:
            return collection in self._workers.values()

    def cancel(self, collection: int | None = None) -> None:
        """Cancel the worker of one collection, or by default all workers."""
        with self._lock:
            chosen = [each for each, number in self._workers.items() if collection in (None, number)]
        for worker in chosen:
            with suppress(OSError):
                assert worker.stdin is not None
                worker.stdin.close()

    def _started(self, folder: Path) -> subprocess.Popen[bytes]:
        with self._lock:
            if len(self._workers) >= MOST_AT_ONCE:
                raise ConflictError(f"{MOST_AT_ONCE} jobs are under way; wait for one to end, or cancel one")
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "verifier.web.worker"],
                cwd=folder,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C at the terminal is for the server to act on
            )
            self._workers[worker] = None
        threading.Thread(target=self._await, args=(worker,), daemon=True).start()
        return worker

    def _await(self, worker: subprocess.Popen[bytes]) -> None:
        worker.wait()
        with self._lock:
            del self._workers[worker]
