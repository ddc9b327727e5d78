"""Calls SciPy in far tails and at poles, where it warns and sometimes raises. Callers check what it returns."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from domains.rounding import Array


class _NoWarnings:
    """The filters are global, so of the threads that overlap here the first sets them and the last restores them."""

    def __init__(self) -> None:
        self._lock, self._users, self._restore = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._restore.enter_context(warnings.catch_warnings(action="ignore"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._restore.close()


_NO_WARNINGS = _NoWarnings()


@contextmanager
def quietly() -> Iterator[None]:
    with np.errstate(all="ignore"), _NO_WARNINGS:
        yield


def guarded(curve: Callable[[Any], Array]) -> Callable[[Any], Array]:
    """The same function of each entry, in silence, and with NaN where it raises an overflow."""

    def by_halves(points: Array) -> Array:
        try:
            return curve(points)
        except ArithmeticError:
            if np.size(points) <= 1:
                return np.full(np.shape(points), np.nan)
            halves = np.array_split(np.ravel(points), 2)
            return np.concatenate([by_halves(half) for half in halves]).reshape(np.shape(points))

    def quiet(points: Any) -> Array:
        with quietly():
            return by_halves(points)

    return quiet
