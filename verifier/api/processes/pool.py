"""A pool of supervisor processes that run commands. It is used on this machine and on Dask workers alike."""

import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress

import psutil

from verifier.api.processes.orders import Order, Outcome

_LEAST_MEMORY = 2 * 10**9


def memory_share(jobs: int, total: int | None = None) -> int:
    """Return the default memory limit in bytes for each of `jobs` concurrent jobs: an equal share, at least 2 GB."""
    return max(_LEAST_MEMORY, int(total or psutil.virtual_memory().total) // jobs)


class Processes:
    """A pool of supervisor processes that run commands. `run` is thread-safe, and each call has a process to itself."""

    def __init__(self) -> None:
        self._idle: list[_Supervisor] = []
        self._lock = threading.Lock()

    def run(self, order: Order, cancelled: Callable[[], bool]) -> Outcome | None:
        """Run the order in a subprocess and return its outcome, or None if it was cancelled."""
        with self._lock:
            supervisor = self._idle.pop() if self._idle else None
        if supervisor is not None and not supervisor.is_alive():
            supervisor.close()
            supervisor = None
        supervisor, outcome = supervisor or _Supervisor(), None
        try:
            outcome = supervisor.run(order, cancelled)
        finally:
            if outcome is None:  # it was cancelled, or an exception is on its way
                supervisor.close()
        if outcome is not None:
            with self._lock:
                self._idle.append(supervisor)
        return outcome

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for supervisor in idle:
            supervisor.close()


class _Supervisor:
    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "verifier.api.processes.supervisor"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))},
            start_new_session=True,  # Ctrl-C at the terminal is for the caller to act on
        )
        assert self._process.stdin is not None and self._process.stdout is not None  # noqa: PT018
        self._orders, self._answers = self._process.stdin, self._process.stdout

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def run(self, order: Order, cancelled: Callable[[], bool]) -> Outcome | None:
        with suppress(BrokenPipeError):
            pickle.dump(order, self._orders)
            self._orders.flush()
        answered = select.poll()  # select itself fails in a process with over 1,024 files open
        answered.register(self._answers, select.POLLIN)
        while not answered.poll(50):
            if cancelled():
                return None
        with suppress(EOFError, pickle.UnpicklingError):  # these mean that the supervisor has died
            outcome: Outcome = pickle.load(self._answers)
            return outcome
        self._end_group()
        self._errors.seek(0)
        reason = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        return Outcome(message=f"the process that watched over it ended: {reason or 'it was killed'}")

    def close(self) -> None:
        with suppress(OSError):
            self._orders.close()
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            self._end_group()
        self._answers.close()
        self._errors.close()

    def _end_group(self) -> None:
        """Kill the supervisor's process group, and only then reap the supervisor, so that its pid is not reused."""
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
