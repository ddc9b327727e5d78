"""A setting of the whole process, for callers on any number of threads."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack


class GlobalSetting:
    """Of the threads that overlap inside it, the first makes the setting and the last restores what was there."""

    def __init__(self, setting: Callable[[], AbstractContextManager[object]]) -> None:
        self._setting, self._lock, self._users, self._restore = setting, threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._restore.enter_context(self._setting())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._restore.close()
