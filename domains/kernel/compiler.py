"""How the kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

HUGE = 1e100
"""A kernel gives up on larger numbers. Below this, TINY covers an underflowed coefficient times its symbol."""

NORMS = {"inf": 0, "1": 1, "2": 2}

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Sums may be reordered and multiply-adds fused, which a-priori error bounds allow. NaN keeps its meaning."""
    options = {"nogil": True, "fastmath": {"contract", "reassoc"}, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder for the cache can be written
        return cast(Function, numba.njit(**options)(function))
