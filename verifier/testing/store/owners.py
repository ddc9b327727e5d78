"""Records which process is executing a test suite, and finds out whether that process is still alive."""

import os
import socket
import time
from contextlib import suppress

import psutil

HEARTBEAT = 5.0

_SILENCE = 12 * HEARTBEAT


def this_process() -> str:
    return _named(os.getpid())


def is_at_work(owner: str | None, heartbeat: float) -> bool:
    """Return whether the owning process is alive. A process on another machine is judged by its last heartbeat."""
    if owner is None:
        return False
    pid, _, host = owner.split(" ", 2)
    if host != _host():
        return time.time() - heartbeat < _SILENCE
    with suppress(psutil.Error):
        return _named(int(pid)) == owner and psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def _named(pid: int) -> str:
    """Identify a process by id, start time and host. The time is relative to boot, so clock changes do not alter it."""
    return f"{pid} {psutil.Process(pid).create_time() - psutil.boot_time():.1f} {_host()}"


def _host() -> str:
    """Identify the host by name and PID namespace, since containers may share a name but not their process ids."""
    with suppress(OSError):
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()
