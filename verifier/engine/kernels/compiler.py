"""How the kernels are compiled."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from domains import rounding
from verifier.engine.kernels.cache import keep

HUGE = 1e100
"""A kernel gives up on larger numbers. Below this, TINY covers an underflowed coefficient times its variable."""

NORMS = {"inf": 0, "1": 1, "2": 2}

Function = TypeVar("Function", bound=Callable[..., Any])


# Numba's cache notices a change in a function's own file only. Naming the code after all its sources keeps a stale
# copy of another file's function or constant from being loaded.
_SOURCES = (*sorted(Path(__file__).parent.glob("*.py")), Path(rounding.__file__))
_VERSION = sha256(b"".join(source.read_bytes() for source in _SOURCES)).hexdigest()[:12]


def compiled(function: Function, *, counts_references: bool = True) -> Function:
    """Compile with Numba. It may reorder and fuse sums, as the rounding bounds allow, but may not assume away NaN."""
    function.__qualname__ += f"_{_VERSION}"
    options = {"nogil": True, "fastmath": {"contract", "reassoc"}, "error_model": "numpy"}
    kernel = numba.njit(**options, _nrt=counts_references)(function)
    keep(kernel)
    return cast(Function, kernel)


def borrowing(function: Function) -> Function:
    """Compile a function that creates no array, without reference counts. Threads would contend for those."""
    return compiled(function, counts_references=False)
