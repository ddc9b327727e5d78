"""The functions that a Dask worker runs for one search.

All their state is in task results, which Dask frees when the client leaves.
"""

import pickle
from typing import Any

from verifier.cluster.edition import edition
from verifier.cluster.packing import unpacked_question, unpacked_work
from verifier.engine.workers import SINGLE_THREADED_BLAS


class Held:
    """Wraps a value that must stay in its worker's memory. If Dask moves or spills the wrapper, the value is lost."""

    def __init__(self, *contents: Any) -> None:
        self._contents = contents

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Held, ()

    @property
    def value(self) -> Any:
        if not self._contents:
            raise RuntimeError("Dask has moved the question out of the worker's memory")
        return self._contents[0]


def receive(expected: str, question: bytes) -> Held:
    """Build the worker's copy of the search, after checking that the worker runs the `expected` probverify code."""
    # The check on connecting does not cover a worker that joins later.
    if (own := edition()) != expected:
        raise RuntimeError(f"it has probverify {own}, and the client {expected}")
    with SINGLE_THREADED_BLAS:
        return Held(unpacked_question(question))


def is_ready(replica: Held) -> bool:
    return replica.value is not None


def load_step(replica: Held, work: bytes) -> Held:
    """Unpickle the function that one step of the search applies to each of its items."""
    with SINGLE_THREADED_BLAS:
        return Held(unpacked_work(work, replica.value))


def perform(work: Held, items: bytes) -> bytes:
    with SINGLE_THREADED_BLAS:
        return pickle.dumps([work.value(item) for item in pickle.loads(items)])
