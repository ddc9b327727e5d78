"""Numba's decorator, with the type of the function kept."""

from collections.abc import Callable
from typing import TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function) -> Function:
    """Nothing in the benchmark is a bound, so the compiler may reorder arithmetic."""
    return cast(Function, njit(cache=True, nogil=True, fastmath=True, error_model="numpy")(function))
