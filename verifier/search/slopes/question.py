"""The base class of Lipschitz properties, which ask whether a network's slope exceeds a given bound k."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from domains.norms import DUAL
from domains.rounding import Array
from verifier.engine.gradients import aligned
from verifier.probability.distributions.law import Cells
from verifier.search.question import Question


@dataclass(frozen=True, eq=False)
class SlopeQuestion(Question):
    """A Lipschitz property: (x, x') violates it if |(f(x') - f(x)) / output_units| > k |(x' - x) / units|."""

    k: float
    output_units: Array

    easier: ClassVar[str] = "a larger k"
    clear_of_ties: ClassVar[str] = (
        "A larger delta or another k would take the doubtful pairs clear of rounding."
    )

    def evaluate(self, inputs: Array) -> Array:
        """Evaluate the outputs in floating point, divided by `output_units`."""
        return self.outputs(inputs) / self.output_units

    def violation_weights(self, x: Array, x_prime: Array) -> Array:
        return aligned(np.nan_to_num(self.evaluate(x_prime) - self.evaluate(x)), DUAL[self.norm])

    def roots(self, *, by_rows: bool) -> Cells:
        boxes = super().roots(by_rows=by_rows).box
        return Cells(boxes, np.arange(len(boxes)))
