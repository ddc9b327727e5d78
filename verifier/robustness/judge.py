"""What rules on pairs, and what it says of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from domains.rounding import Array
from verifier.robustness.evaluator import Evaluator

ENCLOSED = "enclosed"

EXACT_SECONDS = 1.0
"""The most rational arithmetic for one batch."""
LARGE_GRAPH = 20_000
"""The multiply-adds from which the careful rules are too slow for every pair of a sample."""
PROBED = 4
"""How many doubtful pairs are tried, on such a graph, to see whether any bound on rounding helps."""


@dataclass
class Rulings:
    """For each pair. One that is neither `violates` nor `doubtful` is safe."""

    violates: Array
    doubtful: Array
    certain: Array
    """Whether the ruling rests on exact or outward-rounded arithmetic."""
    excess: Array
    """About how much it violates by, such as |y' - y| - k |x' - x|."""
    seconds: float
    """The nominal cost of ruling."""

    @classmethod
    def of_none(cls) -> "Rulings":
        none = np.zeros(0, dtype=bool)
        return cls(none, none, none, np.zeros(0), 0.0)


class Judge(ABC):
    """Decides whether pairs violate the real-valued network. It holds no state, so threads can share it."""

    evaluator: Evaluator
    """Of the question's graph, if it has one."""

    pair_seconds: float

    fallback: str
    """The arithmetic of a ruling that is not certain."""

    def compile(self) -> None:
        """From now on run compiled code where there is any. For a graph in the IR."""
        self.evaluator.compile()

    @abstractmethod
    def __call__(self, x: Array, x_prime: Array, y: Array | None = None, *, quick: bool = False) -> Rulings:
        """Rule on the rows of x and x', which must be finite.

        `y` is what `evaluator` gives for x, if that is known. With `quick`, rulings on a very deep network are
        mostly not certain.
        """
