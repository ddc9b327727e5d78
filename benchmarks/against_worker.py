"""Answers the questions of `benchmarks.against` with the checkout that is first on Python's path.

That checkout may have any layout, so this file runs as a script and uses only the public API.
"""

import pickle
import sys
from contextlib import suppress
from typing import Any

from numba.core import event

import verifier


def answer(model: Any, asked: dict[str, Any]) -> tuple[str, float]:
    """Return the verdict and the solving time. A run in which Numba compiled or loaded a kernel is repeated."""
    with event.install_recorder("numba:compiler_lock") as compiler:
        result = _run(model, **asked)
    if compiler.buffer:
        result = _run(model, **asked)
    return str(result.verdict), result.work.seconds


def _run(model: Any, specification: Any = None, box: Any = None, **options: Any) -> Any:
    if specification is not None:
        return verifier.verify_spec(verifier.load(model), specification, **options)
    return verifier.verify(verifier.load(model), inputs=verifier.Uniform(*box), **options)


if __name__ == "__main__":
    with suppress(EOFError):
        while True:
            pickle.dump(answer(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
