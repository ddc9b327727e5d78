"""For a graph outside the IR: the run that comes nearest to the real-valued function, and its rounding."""

from collections.abc import Callable
from functools import partial

import numpy as np

from frontends.ir import Array
from frontends.network import ShakenRuntime
from frontends.onnx.graphs import all_arrays
from frontends.onnx.precision import roughly_equal
from frontends.onnx.runner import Runner, probes
from frontends.onnx.selection import Selection
from frontends.onnx.sessions import RuntimeFailureError
from frontends.onnx.shaking import SEALED, Shaker, largest_of
from frontends.onnx.stepwise import Stepwise

_Run = Callable[[Array, Shaker | None], Array]
_MARGIN = 16  # times the change that errors of the file's own precision make


def finest_runtime(runner: Runner, selection: Selection) -> ShakenRuntime:
    """Node by node if that works and agrees with the runner, and else the runner itself, as one sealed node."""
    run, precision = _by_nodes(runner) or (_sealed(runner), runner.precision)

    def shaken(rows: Array, draw: int) -> Array:
        shaker = Shaker(draw)
        try:
            values = run(rows, shaker)
        except RuntimeFailureError:  # as when an error carries an index out of its range
            return np.full((len(rows), sum(port.size for port in selection.ports)), np.nan)
        with np.errstate(all="ignore"):
            return shaker.result(selection.chosen(runner, values), "float64", "relative")

    plain = selection.runtime(runner, lambda rows: run(rows, None))
    return ShakenRuntime(plain.run, precision, shaken)


def _by_nodes(runner: Runner) -> tuple[_Run, str] | None:
    def run(rows: Array, shaker: Shaker | None) -> Array:
        return runner.through(partial(stepwise.run, shaker=shaker), rows)

    try:
        stepwise = Stepwise(runner.model, runner.trial_feeds())
        return (run, stepwise.precision) if _agrees(run, runner) else None
    except RuntimeFailureError:
        return None


def _sealed(runner: Runner) -> _Run:
    largest = largest_of(all_arrays(runner.model))

    def run(rows: Array, shaker: Shaker | None) -> Array:
        if shaker is None:
            return runner(rows)
        with np.errstate(all="ignore"):
            values = runner(shaker.before_sealed(rows, runner.precision, largest))
            return shaker.result(values, runner.precision, "absolute", SEALED)

    return run


def _agrees(run: _Run, runner: Runner) -> bool:
    """Whether the runner's own rounding explains any difference."""
    rows = probes(runner.size)
    theirs, ours = runner(rows), run(rows, None)
    finite = np.isfinite(theirs).all(axis=1)  # a wider type need not overflow where the file does
    if not finite.any() or roughly_equal(ours[finite], theirs[finite], runner.precision):
        return True
    with np.errstate(all="ignore"):
        changes = [np.abs(run(rows, Shaker(draw, runner.precision)) - ours) for draw in (1, -1, 2, -2)]
        return not (np.abs(ours - theirs) > _MARGIN * np.max(changes, axis=(0, 2))[:, None])[finite].any()
