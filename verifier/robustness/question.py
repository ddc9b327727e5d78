"""The question that every analysis works on."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, nextafter

import numpy as np

from domains.interval import Interval
from domains.norms import Norm
from domains.rounding import Array, up
from frontends.ir import Graph, Scale
from frontends.network import Network
from verifier.distributions.law import Cells, PairLaw
from verifier.robustness.rational import RationalGraph
from verifier.robustness.rectify import rectified


@dataclass(frozen=True, eq=False)
class Question:
    """Is Pr(|(f(x') - f(x)) / output_units| > k |(x' - x) / units|) at most eps, under the law of close pairs?"""

    network: Network
    law: PairLaw
    k: float
    eps: float
    output_units: Array

    @property
    def norm(self) -> Norm:
        return self.law.closeness.norm

    @property
    def units(self) -> Array:
        return self.law.closeness.units

    @property
    def delta(self) -> float:
        return self.law.closeness.delta

    @property
    def longest(self) -> float:
        """A bound on the step of a close pair. A proof must cover steps up to this, and not just to delta."""
        return self.delta if self.law.stretch == 1 else nextafter(self.delta * self.law.stretch, inf)

    @property
    def step_scales(self) -> Array:
        """How far a step of length 1 can go on each input."""
        return np.where(self.law.moving, self.units, 0.0)

    @cached_property
    def graph(self) -> Graph | None:
        """The network, with its outputs divided by their units. None if it lies outside the IR."""
        graph = self.network._graph
        if graph is None or (self.output_units == 1).all():
            return graph
        return graph.then(Scale(np.ones(graph.output_size), self.output_units))

    @cached_property
    def rectified(self) -> Graph | None:
        """The graph with ReLU as its only case, if it is piecewise linear."""
        return None if self.graph is None else rectified(self.graph)

    @cached_property
    def rational(self) -> RationalGraph | None:
        """The rectified graph in exact arithmetic, if all its constants are rational."""
        return None if self.rectified is None else RationalGraph.of(self.rectified)

    def evaluate(self, inputs: Array) -> Array:
        """The outputs over their units, in floating point."""
        return self.network(inputs) / self.output_units

    def hull(self, cells: Cells) -> Interval:
        """For each cell, a box that holds x, x' and the segment between them."""
        return Interval.join(*self.law.ends(cells))

    def anchors_near(self, boxes: Interval) -> Interval:
        """Holds the anchor of every pair whose segment meets the box."""
        margin = up(self.longest * self.step_scales) * max(self.law.anchor, 1 - self.law.anchor)
        return Interval.outward(boxes.lower - margin, boxes.upper + margin)
