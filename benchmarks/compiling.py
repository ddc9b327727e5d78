"""Wraps Numba's `njit` so that type checkers still see the decorated function's signature."""

from collections.abc import Callable
from typing import TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function) -> Function:
    """Compile a function with fast-math, which is safe here since the benchmark computes no sound bounds."""
    return cast(Function, njit(cache=True, nogil=True, fastmath=True, error_model="numpy")(function))
