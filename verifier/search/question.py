"""The question that every analysis works on: how likely is a violating set, under a law of pairs?"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from math import inf, nextafter
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from domains.exact import longer, rational
from domains.interval import Interval
from domains.norms import Norm
from domains.rounding import Array, up
from frontends.ir import Graph
from frontends.ir.rectify import rectified
from frontends.network import Network
from verifier.engine.exact.rational import RationalGraph
from verifier.probability.distributions.law import Cells, PairLaw

if TYPE_CHECKING:
    from verifier.search.state import Means, State
    from verifier.search.violation_check import ViolationCheck
    from verifier.search.witness import Witnesses

WHOLE = -1
"""In place of a part of the law, for a box that stands for all of them."""


@dataclass(frozen=True, eq=False)
class Question(ABC):
    """Is the chance that a pair violates at most eps? A subclass says which pairs do."""

    network: Network
    law: PairLaw
    eps: float
    exhaustive: bool = field(default=False, kw_only=True)
    """Whether no pair at all may violate. That is more than eps = 0, which overlooks sets of no mass."""
    on_file: bool = field(default=False, kw_only=True)
    """Whether it is about the file as it runs, which can only be sampled, and not about the real function."""

    noun: ClassVar[str] = "pair"
    easier: ClassVar[str]
    """The change to the question that would make it easier to prove."""
    clear_of_ties: ClassVar[str]
    """The advice for when most rulings are in doubt."""

    def __getstate__(self) -> dict[str, Any]:
        """A copy on another machine works out the rest for itself."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    @abstractmethod
    def graph(self) -> Graph | None:
        """The function that the analyses work on. None for the file as it runs."""

    @abstractmethod
    def checks(self) -> tuple["ViolationCheck", "Witnesses"]:
        """What decides whether given pairs violate, and what keeps the best counterexample."""

    @abstractmethod
    def start(self, means: "Means") -> tuple["State", Iterator[None]]:
        """A new search for this kind of condition: its state, and the steps of the chosen method."""

    @property
    def whole_graph(self) -> Graph | None:
        """The IR up to the network's own outputs, unless the question is about the file."""
        return None if self.on_file else self.network._graph

    def outputs(self, inputs: Array) -> Array:
        """The network's own outputs, in floating point, of the function that the question is about."""
        return (self.whole_graph or self.network._runtime.run)(inputs)[:, : self.network.output_size]

    def misreading(self, inputs: Array, read: Array, run: Array) -> str | None:
        """Where the IR is not what onnxruntime computes, given the outputs of both on inputs of the model's types."""
        return self.network._runtime.misreading(inputs, read, run)

    def as_inputs(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        """Pairs in the types of the model's inputs, where those hold one that is as close and as much inside."""
        rounded, support, same = self.network._runtime.rounded, self.law.support, x == x_prime
        between = (
            np.where(same, support.lower, np.minimum(x, x_prime)),
            np.where(same, support.upper, np.maximum(x, x_prime)),
        )
        if self.law.around_rows:
            return x, np.where(same, x, rounded(x_prime, between))
        return rounded(x, between), rounded(x_prime, between)

    @abstractmethod
    def violation_weights(self, x: Array, x_prime: Array) -> Array:
        """For each violating pair, weights on the graph's outputs whose sum is what makes it violate."""

    def evaluate(self, inputs: Array) -> Array:
        """The outputs that `violation_weights` weighs, in floating point."""
        return (self.graph or self.outputs)(inputs)

    def labels(self, x: Array, x_prime: Array) -> Array | None:
        """(pair, 2), if the property is about labels."""
        return None

    def undrawn_inputs(self, count: int, rng: np.random.Generator) -> Array:
        """Some inputs that the property is about, and that the law's draws are likely to miss."""
        return np.zeros((0, len(self.units)))

    def loosened(self, points: Array) -> "Question":
        """The same question, except that `undrawn_inputs` count even if rounding has put them just outside."""
        return self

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

    @property
    def dimension(self) -> int:
        """The number of inputs along which boxes must be cut."""
        return int(self.law.moving.sum())

    @cached_property
    def rectified(self) -> Graph | None:
        """The graph with ReLU as its only case, if it is piecewise linear."""
        return None if self.graph is None else rectified(self.graph)

    @cached_property
    def rational(self) -> RationalGraph | None:
        """The rectified graph in exact arithmetic, if all its constants are rational."""
        return None if self.rectified is None else RationalGraph.of(self.rectified)

    def is_close(self, x: Array, x_prime: Array) -> bool:
        """For one pair of floats or rationals, in exact arithmetic."""
        step = (rational(x_prime) - rational(x)) / rational(self.units)
        still = not step[~self.law.moving].any()
        return bool(still and not longer(step, rational(np.array([self.longest])), self.norm))

    def hull(self, cells: Cells) -> Interval:
        """For each cell, the box on which it is assessed. This one holds x, x' and the segment between them."""
        return Interval.join(*self.law.ends(cells))

    def anchors_near(self, boxes: Interval) -> Interval:
        """Holds the anchor of every pair whose segment meets the box."""
        margin = up(self.longest * self.step_scales) * max(self.law.anchor, 1 - self.law.anchor)
        return Interval.outward(boxes.lower - margin, boxes.upper + margin)

    def roots(self, *, by_rows: bool) -> Cells:
        """Closed boxes such that no pair violates if all are safe. `by_rows` allows one for each data row."""
        if by_rows and self.law.around_rows:
            cells = self.law.roots()
            return Cells(self.hull(cells), cells.part)
        return Cells(self.law.support[None], np.array([WHOLE]))
