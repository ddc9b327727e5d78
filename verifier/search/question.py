"""The base class of verification problems: a network, a distribution of input pairs, and a property of a pair."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from math import inf, nextafter
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from domains.ball import Ball
from domains.exact import longer, rational
from domains.interval import Interval
from domains.norms import Norm
from domains.rounding import Array, up
from frontends.ir import Graph, Rounding
from frontends.ir.rectify import rectified
from frontends.network import Network
from verifier.engine.exact.rational import RationalGraph
from verifier.probability.distributions.law import Cells, PairLaw

if TYPE_CHECKING:
    from verifier.search.state import Means, State
    from verifier.search.violation_check import ViolationCheck
    from verifier.search.witness import Witnesses

WHOLE = -1
"""Stands in for a box's data row or region number when the box covers the whole distribution."""


@dataclass(frozen=True, eq=False)
class Question(ABC):
    """Asks whether the probability that a pair violates is at most eps. A subclass says which pairs violate."""

    network: Network
    law: PairLaw
    eps: float
    exhaustive: bool = field(default=False, kw_only=True)
    """Whether no pair at all may violate. That is stronger than eps = 0, which ignores sets of probability 0."""
    on_file: bool = field(default=False, kw_only=True)
    """Whether the question is about the ONNX model as onnxruntime runs it, not the network in real arithmetic."""
    deployed: Graph | None = field(default=None, kw_only=True)
    """If the question is about every execution of the file, the graph with their rounding errors."""

    allows_rounding: ClassVar[bool] = False
    """Whether the property can be asked with `deployed`. It must then analyse `whole_graph`, and no other."""
    is_a_rate: ClassVar[bool] = False
    """Whether p is of interest in itself, as a share of inputs, whatever the verdict."""
    noun: ClassVar[str] = "pair"
    easier: ClassVar[str]
    """A phrase for messages that says what would make the question easier to prove, such as "a larger k"."""
    clear_of_ties: ClassVar[str]
    """The advice to give when rounding leaves most sampled pairs in doubt."""

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the fields. A copy on another machine recomputes the cached properties."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    @abstractmethod
    def graph(self) -> Graph | None:
        """The graph to analyse, or None if the model is only to be run in onnxruntime, as a black box."""

    @abstractmethod
    def checks(self) -> tuple["ViolationCheck", "Witnesses"]:
        """Create two objects: one that decides whether given pairs violate, and one that keeps the best violation."""

    @abstractmethod
    def start(self, means: "Means") -> tuple["State", Iterator[None]]:
        """Begin a search. Return its state, and an iterator that runs the chosen method step by step."""

    @property
    def whole_graph(self) -> Graph | None:
        """The network's graph as parsed, with no layer added or removed. None if it is only run in onnxruntime."""
        return None if self.on_file else self.deployed or self.network._graph

    @property
    def is_about_pairs(self) -> bool:
        """Whether a violation depends on x and x'. If not, it depends on x' alone, which may be x."""
        return bool(self.law.moving.any())

    @property
    def is_about_outputs(self) -> bool:
        """Whether two inputs of a box at which `graph` has equal outputs always violate alike."""
        return False

    @property
    def has_proved_rate(self) -> bool:
        """Whether bounds on boxes can prove that p is above an eps, and not only that it is below."""
        return self.is_a_rate and self.law.tight and self.graph is not None

    @property
    def unbounded(self) -> str | None:
        """Why the property has no graph though the network has one, if that is so."""
        return None

    @property
    def can_sample_file(self) -> bool:
        """Whether runs of the file can show that the property holds, and not only that it fails."""
        return True

    def file_first(self, needs_proof: bool) -> str | None:
        """If `--arithmetic auto` is to ask about the file alone, return a note that says why, which may be empty."""
        return None

    @property
    def is_deployed(self) -> bool:
        """Whether `graph` has `Rounding` nodes, and so stands for every execution of the file."""
        return self.deployed is not None and not self.on_file

    def outputs(self, inputs: Array) -> Array:
        """Evaluate the network on `inputs`: by its parsed graph, or by onnxruntime if it is treated as a black box."""
        if not len(inputs):
            return np.zeros((0, self.network.output_size))
        return (self.whole_graph or self.network._runtime.run)(inputs)[:, : self.network.output_size]

    def misreading(self, inputs: Array, read: Array, run: Array) -> str | None:
        """Describe how the parsed graph's outputs `read` differ from onnxruntime's, `run`. None if they agree."""
        return self.network._runtime.misreading(inputs, read, run)

    def as_inputs(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        """Round x and x' to the model's input types, without leaving the support or moving the two further apart."""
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
        """For each violating pair, return weights w such that w . outputs is the quantity that breaks the property."""

    def evaluate(self, inputs: Array) -> Array:
        """Evaluate in floating point the outputs that the property is stated on, which may be rescaled or logits."""
        return (self.graph or self.outputs)(inputs)

    def labels(self, x: Array, x_prime: Array) -> Array | None:
        """Return the labels of x and x', with shape (pair, 2), or None if the property is not about labels."""
        return None

    def arrays(self, x: Array, x_prime: Array) -> dict[str, Array]:
        """Return violating pairs with their outputs and any labels, as users get them. Each array is flat."""
        ends = {"": x, "_prime": x_prime} if self.law.moving.any() else {"": x}
        arrays = {f"x{mark}": end for mark, end in ends.items()}
        arrays |= {f"y{mark}": self.outputs(end) for mark, end in ends.items()}
        if (labels := self.labels(x, x_prime)) is not None:
            arrays["label"], arrays["label_prime"] = labels.T
        return arrays

    def drivers(self, x: Array, x_prime: Array) -> tuple[Array, Array] | None:
        """Return how much each output and each input is to blame for these violations. None leaves it to gradients."""
        return None

    def undrawn_inputs(self, count: int, rng: np.random.Generator) -> Array:
        """Return some inputs that the property covers, but that draws from the distribution are likely to miss."""
        return np.zeros((0, len(self.units)))

    def loosened(self, points: Array) -> "Question":
        """Return a copy with input constraints relaxed enough to admit `points` that rounding has put just outside."""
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
        """The largest distance from x to x' that proofs must cover. It may be slightly more than the stated delta."""
        return self.delta if self.law.stretch == 1 else nextafter(self.delta * self.law.stretch, inf)

    @property
    def step_scales(self) -> Array:
        """The unit of distance on each input, or 0 for an input that may not be perturbed."""
        return np.where(self.law.moving, self.units, 0.0)

    @property
    def dimension(self) -> int:
        """The number of inputs along which branch and bound must split boxes."""
        return int(self.law.moving.sum())

    @cached_property
    def rectified(self) -> Graph | None:
        """The graph rewritten with ReLU as its only nonlinear node, or None if it is not piecewise linear."""
        return None if self.graph is None else rectified(self.graph)

    @cached_property
    def rational(self) -> RationalGraph | None:
        """The ReLU-only graph in exact arithmetic, or None if there is none with rational constants."""
        if (graph := self.rectified) is None or any(isinstance(step.node, Rounding) for step in graph.steps):
            return None
        return None if self.is_deployed else RationalGraph.of(graph)

    @cached_property
    def reach(self) -> Array:
        """How far x' can be from x on each input, rounded up."""
        return np.where(self.law.moving, up(self.longest * self.units), 0.0)

    def ball_of(self, part: int) -> Ball | None:
        """Return the inputs around data row number `part`, or None if `part` is no row."""
        rows = None if part == WHOLE else self.law.pinned(np.array([part]))
        return None if rows is None else Ball(rows[0], self.reach, self.norm)

    def out_of_reach(self, boxes: Interval, parts: Array) -> Array:
        """Mark the boxes that lie outside the ball around their data row."""
        rows = None if self.norm == "inf" or WHOLE in parts else self.law.pinned(parts)
        return np.zeros(len(boxes), bool) if rows is None else Ball(rows, self.reach, self.norm).misses(boxes)

    def typical_inputs(self) -> Array:
        """Return a few inputs that are drawn from the distribution, and are the same on every call."""
        pairs = self.law.draw_anywhere(64, np.random.default_rng(0))
        return np.vstack([pairs.x, pairs.x_prime])

    def is_close(self, x: Array, x_prime: Array) -> bool:
        """Decide exactly whether one pair, of floats or rationals, is close and agrees on all fixed inputs."""
        step = (rational(x_prime) - rational(x)) / rational(self.units)
        still = not step[~self.law.moving].any()
        is_unlimited = self.longest == inf
        return still and (is_unlimited or not longer(step, rational(np.array([self.longest])), self.norm))

    def hull(self, cells: Cells) -> Interval:
        """Return the input box to analyse for each set of pairs in `cells`. By default it contains both x and x'."""
        return Interval.join(*self.law.ends(cells))

    def anchors_near(self, boxes: Interval) -> Interval:
        """Widen each box to hold the anchor point of every close pair whose segment from x to x' meets the box.

        A pair's anchor point, x + `law.anchor` (x' - x), decides which box of the search the pair belongs to.
        """
        margin = up(self.longest * self.step_scales) * max(self.law.anchor, 1 - self.law.anchor)
        return Interval.outward(boxes.lower - margin, boxes.upper + margin)

    def roots(self, *, by_rows: bool) -> Cells:
        """Return the input boxes that branch and bound starts from. With `by_rows`, each data row gets its own box."""
        if by_rows and self.law.around_rows:
            cells = self.law.roots()
            return Cells(self.hull(cells), cells.part)
        return Cells(self.law.support[None], np.array([WHOLE]))
