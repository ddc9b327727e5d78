"""Rules on pairs for a model outside the IR."""

from collections.abc import Callable

import numpy as np

from domains.rounding import Array
from verifier.robustness import measured
from verifier.robustness.judge import Rulings
from verifier.robustness.lipschitz.question import Lipschitz

Look = Callable[[Array, Array, Array, Array], Rulings]
"""Rules on x and x', given the outputs at both, stacked, and an allowance for each entry of y' - y."""


class RuntimeJudge:
    def __init__(self, question: Lipschitz, look: Look) -> None:
        assert question.network._finest is not None
        self._question, self._look = question, look
        self.pair_seconds = 2 * measured.row_seconds(question.network)
        self.precision = question.network._finest.precision

    def __call__(self, x: Array, x_prime: Array) -> Rulings:
        differ = (x != x_prime).any(axis=1)
        network, units = self._question.network, self._question.output_units
        rulings = self._look(x, x_prime, *measured.quickly(network, (x, x_prime), units))
        if len(open_ := np.flatnonzero(rulings.doubtful & differ)):
            pairs = x[open_], x_prime[open_]
            closer = self._look(*pairs, *measured.finely(network, pairs, units))
            rulings.violates[open_], rulings.doubtful[open_] = closer.violates, closer.doubtful
            rulings.excess[open_] = closer.excess
            rulings.seconds += measured.RUNS * closer.seconds
        rulings.violates &= differ
        rulings.doubtful &= differ
        rulings.certain[:] = False
        return rulings
