"""The Lipschitz property of Mangal, Nori and Orso (2019): close inputs give outputs at most k times as far apart."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from frontends.ir import Graph, Scale
from verifier.search.slopes.file_check import FileRatioCheck
from verifier.search.slopes.methods import start
from verifier.search.slopes.question import SlopeQuestion
from verifier.search.slopes.violation_check import RatioCheck
from verifier.search.slopes.witness import RatioWitnesses


@dataclass(frozen=True, eq=False)
class Lipschitz(SlopeQuestion):
    start = start

    @cached_property
    def graph(self) -> Graph | None:
        """The network, with each output divided by its entry in `output_units`."""
        graph = self.whole_graph
        if graph is None or (self.output_units == 1).all():
            return graph
        return graph.then(Scale(np.ones(graph.output_size), self.output_units))

    def checks(self) -> tuple[RatioCheck | FileRatioCheck, RatioWitnesses]:
        check = FileRatioCheck(self) if self.graph is None else RatioCheck(self)
        return check, RatioWitnesses(self, check)
