"""A context manager for a process-wide setting, such as BLAS's thread count, that many threads can enter at once."""

import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

from verifier import forks


class GlobalSetting:
    """A process-wide setting, applied when the first thread enters and undone when the last thread leaves.

    It is applied again on entry if modules were imported in between, since a newly loaded library has missed it.
    """

    def __init__(self, setting: Callable[[], AbstractContextManager[object]]) -> None:
        self._setting, self._restore, self._modules = setting, ExitStack(), 0
        self._users: list[int] = []
        forks.renewed.add(self)

    def __enter__(self) -> None:
        with forks.NO_FORK:
            if not self._users or self._modules != len(sys.modules):
                self._modules = len(sys.modules)
                self._restore.enter_context(self._setting())
            self._users.append(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        with forks.NO_FORK:
            self._users.remove(threading.get_ident())
            self._restore_if_unused()

    def after_fork(self) -> None:
        """Forget the other threads in a forked child, where they no longer exist and so would never leave."""
        self._users = [user for user in self._users if user == threading.get_ident()]
        self._restore_if_unused()

    def _restore_if_unused(self) -> None:
        if not self._users:
            self._restore.close()
