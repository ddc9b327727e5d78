"""The interface for checking whether given pairs violate a property, and its results."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from domains.rounding import Array
from verifier.engine.evaluation import Evaluator

EXACT_SECONDS = 1.0
"""The most estimated seconds of rational arithmetic to spend on one batch."""
LARGE_GRAPH = 20_000
"""With more multiply-adds than this in a graph, the careful checks are too slow for every pair of a sample."""
PROBED = 4
"""The number of doubtful pairs tried on a large graph, to see whether any tighter bound on rounding helps."""


@dataclass
class CheckResults:
    """The result for each pair of a batch: it `violates`, is `doubtful` (undecided due to rounding), or is safe."""

    violates: Array
    doubtful: Array
    excess: Array
    """An estimate of the amount by which each pair violates, such as |y' - y| - k |x' - x|."""
    seconds: float
    """The estimated seconds spent checking the batch."""

    @classmethod
    def of_none(cls) -> "CheckResults":
        none = np.zeros(0, dtype=bool)
        return cls(none, none, np.zeros(0), 0.0)


class ViolationCheck(ABC):
    """Decides whether pairs violate, allowing rigorously for rounding. It is stateless, so threads can share it."""

    evaluator: Evaluator
    """The evaluator of the question's graph. It is absent if the model is only run in onnxruntime."""

    pair_seconds: float

    def compile(self) -> None:
        """Switch to compiled kernels for later checks. This needs a parsed graph, not just a model in onnxruntime."""
        self.evaluator.compile()

    @abstractmethod
    def __call__(
        self, x: Array, x_prime: Array, y: Array | None = None, *, quick: bool = False
    ) -> CheckResults:
        """Check each pair (x[i], x'[i]) for a violation. All entries must be finite.

        `y` is the outputs at x from `evaluator`, if known. `quick` is for large samples: it lets the ONNX file run in
        batches, and on a very deep network leaves pairs undecided that slower methods might decide.
        """
