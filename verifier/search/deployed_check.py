"""Checks pairs under `--arithmetic deployed`: a pair is safe only if every execution is, and violates only in a run."""

import numpy as np

from domains.rounding import Array
from verifier.search.violation_check import CheckResults, ViolationCheck


class DeployedCheck(ViolationCheck):
    """Runs the file on each pair that `bounds` does not show to be safe. If that run passes, the pair is in doubt.

    So the upper bound on the violation probability holds for every execution, and the lower one for onnxruntime's.
    """

    def __init__(self, bounds: ViolationCheck, file: ViolationCheck) -> None:
        self._bounds, self._file = bounds, file
        self.evaluator, self.pair_seconds = bounds.evaluator, bounds.pair_seconds

    def __call__(
        self, x: Array, x_prime: Array, y: Array | None = None, *, quick: bool = False
    ) -> CheckResults:
        checked = self._bounds(x, x_prime, y)
        open_ = np.flatnonzero(checked.violates | checked.doubtful)
        run = self._file(x[open_], x_prime[open_])
        checked.violates[open_], checked.doubtful[open_] = run.violates, ~run.violates
        checked.excess[open_] = run.excess
        checked.seconds += run.seconds
        return checked
