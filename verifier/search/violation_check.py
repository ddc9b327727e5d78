"""What rules on pairs, and what it says of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from domains.rounding import Array
from verifier.engine.evaluation import Evaluator

EXACT_SECONDS = 1.0
"""The most rational arithmetic for one batch."""
LARGE_GRAPH = 20_000
"""The multiply-adds from which the careful rules are too slow for every pair of a sample."""
PROBED = 4
"""How many doubtful pairs are tried, on such a graph, to see whether any bound on rounding helps."""


@dataclass
class CheckResults:
    """For each pair. One that is neither `violates` nor `doubtful` is safe."""

    violates: Array
    doubtful: Array
    excess: Array
    """About how much it violates by, such as |y' - y| - k |x' - x|."""
    seconds: float
    """The nominal cost of ruling."""

    @classmethod
    def of_none(cls) -> "CheckResults":
        none = np.zeros(0, dtype=bool)
        return cls(none, none, np.zeros(0), 0.0)


class ViolationCheck(ABC):
    """Decides whether pairs violate, with no guess about rounding. It holds no state, so threads can share it."""

    evaluator: Evaluator
    """Of the question's graph, if it has one."""

    pair_seconds: float

    def compile(self) -> None:
        """From now on run compiled code where there is any. For a graph in the IR."""
        self.evaluator.compile()

    @abstractmethod
    def __call__(
        self, x: Array, x_prime: Array, y: Array | None = None, *, quick: bool = False
    ) -> CheckResults:
        """Rule on the rows of x and x', which must be finite.

        `y` is what `evaluator` gives for x, if that is known. `quick` is for long samples. It leaves pairs of a very
        deep network in doubt that slow methods might settle, and lets a file run in batches.
        """
