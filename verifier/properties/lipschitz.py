"""The Lipschitz property of Mangal, Nori and Orso (2019): close inputs give outputs at most k times as far apart."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from frontends.ir import Graph, Scale
from verifier.search.deployed_check import DeployedCheck
from verifier.search.slopes import deployed, methods
from verifier.search.slopes.file_check import FileRatioCheck
from verifier.search.slopes.question import SlopeQuestion
from verifier.search.slopes.state import SlopeState
from verifier.search.slopes.violation_check import RatioCheck
from verifier.search.slopes.witness import RatioWitnesses
from verifier.search.state import Means


@dataclass(frozen=True, eq=False)
class Lipschitz(SlopeQuestion):
    allows_rounding = True

    def start(self, means: Means) -> tuple[SlopeState, Iterator[None]]:
        return (deployed.start if self.is_deployed else methods.start)(self, means)

    @cached_property
    def graph(self) -> Graph | None:
        """The network, with each output divided by its entry in `output_units`."""
        graph = self.whole_graph
        if graph is None or (self.output_units == 1).all():
            return graph
        return graph.then(Scale(np.ones(graph.output_size), self.output_units))

    def checks(self) -> tuple[RatioCheck | FileRatioCheck | DeployedCheck, RatioWitnesses]:
        if self.is_deployed:
            file = FileRatioCheck(on_file := replace(self, on_file=True))
            return DeployedCheck(deployed.EveryRatioCheck(self, file), file), RatioWitnesses(on_file, file)
        check = FileRatioCheck(self) if self.graph is None else RatioCheck(self)
        return check, RatioWitnesses(self, check)
