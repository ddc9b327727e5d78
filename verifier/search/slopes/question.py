"""The paper's question."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from domains.norms import DUAL
from domains.rounding import Array
from frontends.ir import Graph, Scale
from verifier.engine.gradients import aligned
from verifier.probability.distributions.law import Cells
from verifier.search.question import Question


@dataclass(frozen=True, eq=False)
class Lipschitz(Question):
    """A pair violates if |(f(x') - f(x)) / output_units| > k |(x' - x) / units|."""

    k: float
    output_units: Array

    easier: ClassVar[str] = "a larger k"
    clear_of_ties: ClassVar[str] = (
        "A larger delta or another k would take the doubtful pairs clear of rounding."
    )

    @cached_property
    def graph(self) -> Graph | None:
        """The network, with its outputs divided by their units."""
        graph = self.whole_graph
        if graph is None or (self.output_units == 1).all():
            return graph
        return graph.then(Scale(np.ones(graph.output_size), self.output_units))

    def evaluate(self, inputs: Array) -> Array:
        """The outputs over their units, in floating point."""
        return self.outputs(inputs) / self.output_units

    def culprits(self, x: Array, x_prime: Array) -> Array:
        return aligned(np.nan_to_num(self.evaluate(x_prime) - self.evaluate(x)), DUAL[self.norm])

    def roots(self, *, by_rows: bool) -> Cells:
        boxes = super().roots(by_rows=by_rows).box
        return Cells(boxes, np.arange(len(boxes)))
