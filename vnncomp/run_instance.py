"""Puts one VNN-COMP instance to `verify spec`. The arguments are the model, specification, result file and seconds."""

import os
import sys
from math import isfinite
from pathlib import Path

from frontends.errors import InputError
from frontends.vnnlib.instances import model_paths
from verifier.cli import main
from verifier.cli.status import Status

_MARGIN = 3.0
"""The seconds kept for starting Python and for stopping, since a verdict written after the limit is lost."""


def run(model: str, specification: str, result_file: str, seconds: str) -> None:
    """Always leave a result file. The harness reads it only after status 0, so no verdict is an exit status here."""
    result = Path(result_file)
    result.unlink(missing_ok=True)  # the harness uses one name for all instances
    try:
        first, *others = map(_stored, model_paths(model, _stored(specification)))
        files = first, _stored(specification), *(f"--other={path}" for path in others)
        status = main(["spec", *files, f"--timeout={_search_time(seconds)}", f"--result-file={result}"])
    except InputError as error:
        print(f"run_instance.sh: {error}", file=sys.stderr)
        status = Status.BAD_INPUT
    if not result.exists():
        # A command is undecided without a result only if reading its files took all the time.
        result.write_text("timeout\n" if status == Status.UNDECIDED else "error\n")


def _stored(path: str) -> str:
    """The benchmarks are published compressed, while instances.csv has the names without .gz."""
    return f"{path}.gz" if not os.path.exists(path) and os.path.exists(f"{path}.gz") else path


def _search_time(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = 0.0
    if not (seconds > 0 and isfinite(seconds)):
        raise InputError(f"cannot read the time limit {text!r}; give a positive number of seconds")
    return max(seconds - _MARGIN, seconds / 2)


if __name__ == "__main__":
    run(*sys.argv[1:])
