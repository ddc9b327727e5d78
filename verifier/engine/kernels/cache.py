"""Keeps compiled kernels on disk, so that each is compiled once however many processes need it."""

import os
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import config
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

from verifier.engine.kernels.compiling import COMPILING

_LONGEST_WAIT = 120.0  # seconds to wait for another process, which may have been suspended
_MOST_NAMES = 16  # tries at a folder name: some file systems have no private folders at all

_compilations: list[ExitStack] = []
"""A stack with an entry for each kernel that Numba is now compiling, outermost first. Numba's lock guards it."""


def keep(kernel: Any) -> None:
    """Give a Numba function a cache: where Numba would put it, or else in a private temporary folder."""
    compile_now, kept = kernel.compile, _cache_for(kernel.py_func)

    def compile_in_turn(signature: Any) -> Any:
        with global_compiler_lock, ExitStack() as compilation:
            _compilations.append(compilation)
            compilation.callback(_compilations.pop)
            if kept is None:
                _await_turn(None)
            return compile_now(signature)

    kernel.compile = compile_in_turn
    if kept is not None:
        kernel._cache = kept


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load a cached kernel. On a miss, wait for the lock and look again: another process may have built it."""
        if (found := super().load_overload(signature, context)) is not None:
            return found
        _await_turn(self.cache_path)
        return super().load_overload(signature, context)


def _await_turn(folder: str | None) -> None:
    """Wait for the cache folder's compile lock, and keep it until the outermost kernel is compiled and saved."""
    if not COMPILING.is_set():
        COMPILING.set()
        _compilations[0].callback(COMPILING.clear)
        if folder is not None:
            # Windows has no fcntl. Without the lock, two processes merely do the same work.
            with suppress(OSError, ImportError):
                _compilations[0].enter_context(_locked(Path(folder, "compiling.lock")))


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold a POSIX record lock, which a forked child does not inherit and which ends with its process."""
    import fcntl

    with path.open("a") as file:
        end = time.monotonic() + _LONGEST_WAIT
        while time.monotonic() < end:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except (BlockingIOError, PermissionError):
                time.sleep(0.05)
        yield


def _cache_for(function: Callable[..., Any]) -> _Cache | None:
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        return _Cache(function)
    usual = config.CACHE_DIR
    try:
        config.CACHE_DIR = private_folder(tempfile.gettempdir())
        return _Cache(function)
    except (OSError, RuntimeError):
        return None
    finally:
        config.CACHE_DIR = usual


@cache
def private_folder(parent: str) -> str:
    """Return a folder in `parent` that only this user can write, the same one for each of the user's processes.

    Its contents will be run, so an existing folder counts only if it is the user's own and closed to others. Anyone may
    take a name first, so there are numbered ones to fall back on. Raises OSError if there can be none.
    """
    if sys.platform == "win32":
        raise PermissionError("on Windows, a folder's owner and mode do not tell who can write it")
    for number in range(_MOST_NAMES):
        path = Path(parent).resolve() / f"probverify-kernels-{os.geteuid()}-{number}"
        with suppress(FileExistsError):
            path.mkdir(mode=0o700)
        if _is_private(path.lstat()):
            return str(path) if all(map(_guards_entries, path.parents)) else _pinned(path)
    raise PermissionError(f"{parent} has no folder that is closed to other users")


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077


def _guards_entries(folder: Path) -> bool:
    """Whether this folder keeps other users from replacing an entry that belongs to us."""
    status = folder.stat()
    shared = status.st_mode & 0o022 and not status.st_mode & stat.S_ISVTX
    return status.st_uid in (0, os.geteuid()) and not shared


def _pinned(path: Path) -> str:
    """Return a path under /proc/self/fd that still leads to this folder if another user renames or replaces it."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    pinned = f"/proc/self/fd/{descriptor}"
    if not (_is_private(os.fstat(descriptor)) and os.path.isdir(pinned)):
        os.close(descriptor)
        raise PermissionError(f"other users could replace {path}")
    return pinned
