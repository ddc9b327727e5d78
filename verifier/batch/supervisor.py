"""A process that takes orders on its standard input, and forks a process for each and watches over it.

It loads the libraries once, so a job starts in milliseconds, and it does no work itself, so nothing passes from one
job to the next. Its input closes when the batch ends in any way. Then it ends its job, and itself.
"""

import ctypes
import gc
import json
import mmap
import os
import select
import signal
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NoReturn

import psutil

from verifier.batch.orders import Order, Outcome
from verifier.cli import live, main
from verifier.cli.status import Status

_TICK = 0.02
_TICKS_A_CENSUS = 50  # finding a process's children means reading all processes
_LONGEST_COMPILATION = 900.0
_PR_SET_PDEATHSIG = 1
_PRELOADED = (
    "verifier.cli.app",
    "verifier.cli.inputs",
    "verifier.api.robustness",
    "verifier.api.local",
    "verifier.api.spec",
    "verifier.api.profiling",
    "verifier.engine.kernels.bounds",
)


def serve() -> None:
    batch = os.getppid()
    with open(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # a library that prints must not be taken for an answer
        if sys.platform == "linux":  # the system libraries of macOS do not survive a fork
            _preload()
        for line in sys.stdin:
            outcome = _Watch(Order(**json.loads(line)), batch).run(answers)
            print(json.dumps(vars(outcome)), file=answers, flush=True)


def _preload() -> None:
    from numba.core.registry import cpu_target

    from verifier.api.provenance import versions
    from verifier.batch.commands import parsed

    for module in _PRELOADED:
        import_module(module)
    versions()
    parsed(["spec", "model", "specification"])  # the parser loads much on first use
    cpu_target.target_context.refresh()  # most of the time of loading a first kernel
    gc.freeze()  # or else a job's first collection copies every page


class _Watch:
    def __init__(self, order: Order, batch: int) -> None:
        self._order, self._batch = order, batch
        self._compiling = mmap.mmap(-1, 1)  # shared with the job
        self._asked_to_stop = False
        self._offence = ""

    def run(self, answers: IO[str]) -> Outcome:
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            started, supervisor = time.monotonic(), os.getpid()
            if not (pid := os.fork()):
                os.close(answers.fileno())
                _job(self._order, supervisor, out, err, self._compiling)
            status = self._wait(pid)
            seconds = round(time.monotonic() - started, 3)
            out.seek(0)
            err.seek(max(0, os.fstat(err.fileno()).st_size - 8192))
            return self._outcome(status, out.read(), err.read().decode(errors="replace"), seconds)

    def _wait(self, pid: int) -> int:
        family = [psutil.Process(pid)]
        spent = excused = 0.0
        ticks = 0
        try:
            while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
                before = time.monotonic()
                if select.select([sys.stdin], [], [], _TICK)[0] or os.getppid() != self._batch:
                    _kill(_with_children(family[0]))
                    os.waitpid(pid, 0)
                    sys.exit()
                if (ticks := ticks + 1) % _TICKS_A_CENSUS == 0:
                    family = _with_children(family[0])
                if self._compiling[0] and excused < _LONGEST_COMPILATION:
                    excused += time.monotonic() - before
                else:
                    spent += time.monotonic() - before
                self._enforce(family, spent)
            return os.waitstatus_to_exitcode(ended[1])
        finally:
            _kill(family)

    def _enforce(self, family: list[psutil.Process], spent: float) -> None:
        order = self._order
        if sum(map(_resident, family)) > order.memory:
            self._offence = f"it passed its memory limit of {order.memory / 1e6:,.0f} MB; raise --memory"
        elif spent > order.kill_after:
            self._offence = f"it was still running after {spent:.0f} s, and was ended; raise --timeout"
        elif spent > order.stop_after and not self._asked_to_stop:
            self._asked_to_stop = True
            family[0].send_signal(signal.SIGINT)
        if self._offence:
            _kill(_with_children(family[0]))

    def _outcome(self, status: int, out: bytes, err: str, seconds: float) -> Outcome:
        late = self._asked_to_stop and status == Status.INTERRUPTED
        if late or status in (Status.OK, Status.VIOLATED, Status.UNDECIDED):
            with suppress(ValueError):
                return Outcome(json.loads(out), "the job's time limit cut it short" * late, seconds)
        lines = [line.removeprefix("verify: ") for line in err.splitlines() if line.strip()]
        if self._offence:
            message = self._offence
        elif self._asked_to_stop and status in (Status.INTERRUPTED, -signal.SIGINT):
            message = "its time ran out before the search began; raise --timeout"
        elif status < 0:
            message = f"its process was ended by signal {-status} ({signal.strsignal(-status)})"
        elif len(lines) > 1 and lines[-1].startswith("internal failure"):
            message = f"internal failure ({lines[-2].strip()}); run the job alone to see where"
        else:
            message = lines[-1] if lines else f"its process ended with status {status} and no result"
        return Outcome(None, message, seconds, refused=status == Status.BAD_INPUT)


def _job(order: Order, supervisor: int, out: IO[bytes], err: IO[bytes], compiling: mmap.mmap) -> NoReturn:
    status: int = Status.FAILURE
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(out.fileno(), 1)
        os.dup2(err.fileno(), 2)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            with suppress(OSError):  # if the machine runs out of memory, a job goes before the batch
                Path("/proc/self/oom_score_adj").write_text("1000")
        if os.getppid() == supervisor:
            os.chdir(order.folder)
            _signal_compiling(compiling)
            live.mirror = order.progress
            sys.argv = ["verify", *order.arguments]
            status = main(order.arguments)
    finally:
        os._exit(status)


def _signal_compiling(flag: mmap.mmap) -> None:
    from numba.core import event

    waiting: list[None] = []

    class Compiling(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            waiting.append(None)
            flag[0] = True

        def on_end(self, _: Any) -> None:
            waiting.pop()
            flag[0] = bool(waiting)

    event.register("numba:compiler_lock", Compiling())


def _with_children(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return [process]


def _resident(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return int(process.memory_info().rss)
    return 0


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):  # psutil makes sure that the id has not passed to another process
            process.kill()


if __name__ == "__main__":
    serve()
    os._exit(0)  # unloading the libraries takes a second
