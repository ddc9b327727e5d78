"""Rules on pairs for a model outside the IR, where rounding has no bound and must be measured.

The measure is how far the outputs move when every node is given errors somewhat larger than its own. That shows
a step which rounds away inside the graph, where no comparison of plain runs can.
"""

from collections.abc import Callable

import numpy as np

from domains.rounding import Array
from verifier.robustness.question import Question
from verifier.robustness.rulings import Rulings

Look = Callable[[Array, Array, Array, Array], Rulings]
"""Rules on x and x', given the outputs at both, stacked, and an allowance for each entry of y' - y."""

_SECONDS = (2e-5, 5e-7)  # a guess at onnxruntime's cost for a row, and for each input of it
_SCREEN_MARGINS = (8, 256)  # for many pairs, and for one
_MARGIN = 4
_DRAWS = (2, -2, 3, -3)  # in opposite pairs, since a ReLU that is off hides errors of one sign


class RuntimeJudge:
    def __init__(self, question: Question, look: Look) -> None:
        assert question.network._finest is not None
        self._question, self._finest, self._look = question, question.network._finest, look
        self.pair_seconds = 2 * (_SECONDS[0] + _SECONDS[1] * len(question.units))
        self.precision = self._finest.precision

    def __call__(self, x: Array, x_prime: Array) -> Rulings:
        differ = (x != x_prime).any(axis=1)
        rulings = self._screened(x, x_prime)
        if len(open_ := np.flatnonzero(rulings.doubtful & differ)):
            closer = self._measured(x[open_], x_prime[open_])
            rulings.violates[open_], rulings.doubtful[open_] = closer.violates, closer.doubtful
            rulings.excess[open_] = closer.excess
            rulings.seconds += closer.seconds
        rulings.violates &= differ
        rulings.doubtful &= differ
        rulings.certain[:] = False
        return rulings

    def _screened(self, x: Array, x_prime: Array) -> Rulings:
        """The quick run against one shaken run. A single gap can be small by chance, so all take the largest."""
        units = self._question.output_units
        outputs = self._question.network._precise.run(np.concatenate([x, x_prime])) / units
        shaken = np.concatenate([self._finest.shaken(x, 1), self._finest.shaken(x_prime, -1)]) / units
        gaps = _of_pairs(np.abs(shaken - outputs))
        largest = np.where(np.isfinite(gaps), gaps, 0).max(axis=0)
        margin = max(_SCREEN_MARGINS[0], _SCREEN_MARGINS[1] / len(x) ** 2)
        return self._look(x, x_prime, outputs, margin * np.maximum(gaps, largest))

    def _measured(self, x: Array, x_prime: Array) -> Rulings:
        """The finest run, with an allowance that is each pair's own."""
        units, both = self._question.output_units, np.concatenate([x, x_prime])
        outputs = self._finest.run(both) / units
        moved = np.max([np.abs(self._finest.shaken(both, draw) / units - outputs) for draw in _DRAWS], axis=0)
        moved = _of_pairs(moved)
        # An entry can move little by chance, so none gets much less than the rest of its row.
        allowance = _MARGIN * np.maximum(moved, moved.mean(axis=1, keepdims=True) / 2)
        rulings = self._look(x, x_prime, outputs, allowance)
        rulings.seconds *= 1 + len(_DRAWS)
        return rulings


def _of_pairs(errors: Array) -> Array:
    at_x, at_x_prime = np.split(errors, 2)
    total: Array = at_x + at_x_prime
    return total
