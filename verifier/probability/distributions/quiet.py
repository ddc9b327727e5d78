"""Silences the warnings and errors that SciPy gives in far tails and at poles. Callers must check the results."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from domains.rounding import Array
from frontends.stopping import in_pieces
from verifier.global_setting import GlobalSetting

_NO_WARNINGS = GlobalSetting(lambda: warnings.catch_warnings(action="ignore"))


@contextmanager
def quietly() -> Iterator[None]:
    with np.errstate(all="ignore"), _NO_WARNINGS:
        yield


def guarded(curve: Callable[[Any], Array]) -> Callable[[Any], Array]:
    """Wraps an elementwise SciPy function so that it gives no warnings, and returns NaN where it would overflow."""

    def by_halves(points: Array) -> Array:
        try:
            return curve(points)
        except ArithmeticError:
            if np.size(points) <= 1:
                return np.full(np.shape(points), np.nan)
            halves = np.array_split(np.ravel(points), 2)
            return np.concatenate([by_halves(half) for half in halves]).reshape(np.shape(points))

    piecewise: Callable[[Any], Array] = in_pieces(by_halves)

    def quiet(points: Any) -> Array:
        with quietly():
            return piecewise(points)

    return quiet
