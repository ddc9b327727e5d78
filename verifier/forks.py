"""Makes `os.fork` safe while other threads are inside the library.

A child process could otherwise inherit a held lock that no thread ever releases. If the lock guards state that may be
half changed, as during an import or a compilation, the fork waits for it. Any other lock is replaced in the child.
"""

import _imp

# These two modules take their own locks before a fork. Fork hooks run in reverse order of registration, so importing
# them first makes our hook run before theirs. It then never waits for a thread that is blocked on one of their locks.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Protocol
from weakref import WeakSet

_PACKAGES = ("domains", "frontends", "verifier")
_LONGEST_IMPORT = (
    10.0  # seconds, after which an importing thread is assumed to be waiting for the forking one
)


class Inherited(Protocol):
    def after_fork(self) -> None:
        """Reset the object in a forked child, where the thread that forked is the only one."""


class Lock:
    """A lock that is unlocked in a forked child, even if another thread of the parent held it."""

    def __init__(self) -> None:
        self._held = threading.local()
        self.after_fork()
        renewed.add(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        (lock := self._lock).acquire()
        self._held.lock = lock

    def __exit__(self, *_: object) -> None:
        self._held.lock.release()


renewed: WeakSet[Inherited] = WeakSet()

NO_FORK = threading.RLock()
"""Hold this lock during a short change that a forked child must see completely or not at all."""

_forking = threading.local()


def _before_fork() -> None:
    """Wait for other threads' imports, then take the locks that a fork needs: all or none, to avoid deadlock."""
    end = time.monotonic() + _LONGEST_IMPORT
    _forking.has_company = len(sys._current_frames()) > 1
    while True:
        with ExitStack() as held:
            _imp.acquire_lock()  # no import can begin
            held.callback(_imp.release_lock)
            importing = any(_imports_of_others()) and time.monotonic() < end
            if not importing and all(_took(lock, held) for lock in _awaited_locks()):
                _forking.held = held.pop_all()
                return
        time.sleep(0.01)


def _awaited_locks() -> Iterator[Any]:
    yield NO_FORK
    compiler = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    if compiler is not None:
        yield compiler._lock


def _took(lock: Any, held: ExitStack) -> bool:
    if taken := bool(lock.acquire(blocking=False)):
        held.callback(lock.release)
    return taken


def _module_locks() -> dict[str, Callable[[], Any]]:
    """Return weak references to the import locks by module. Python has no public way to list running imports."""
    return getattr(sys.modules.get("_frozen_importlib"), "_module_locks", {})


def _imports_of_others() -> Iterator[str]:
    for name, reference in _module_locks().copy().items():
        if getattr(reference(), "owner", None) not in (None, threading.get_ident()):
            yield name


def _release() -> None:
    vars(_forking).pop("held", ExitStack()).close()  # there is none if Ctrl-C cut the wait short


def _in_child() -> None:
    _release()
    if not _forking.has_company:
        return
    for name in list(_imports_of_others()):
        del _module_locks()[name]
    for each in list(renewed):
        each.after_fork()
    for attribute in _cached_properties():
        if hasattr(attribute, "lock"):  # before Python 3.12, all instances of a class share this lock
            attribute.lock = threading.RLock()


def _cached_properties() -> Iterator[cached_property[Any]]:
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] in _PACKAGES]
    classes = (value for module in modules for value in vars(module).values() if isinstance(value, type))
    return (value for kind in classes for value in vars(kind).values() if isinstance(value, cached_property))


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(before=_before_fork, after_in_parent=_release, after_in_child=_in_child)
