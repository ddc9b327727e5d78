"""The property of a safety specification: no input, together with its outputs, may lie in the unsafe set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import ClassVar

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import Graph
from frontends.vnnlib.points import points_in
from verifier.probability.distributions.law import Cells
from verifier.probability.distributions.points import Anywhere
from verifier.probability.distributions.region import RegionPoints
from verifier.properties.last_layer import moved_back
from verifier.properties.specification import region
from verifier.properties.specification.checks import FileUnsafeCheck, UnsafeCheck
from verifier.properties.specification.witnesses import UnsafeWitnesses
from verifier.search.deployed_check import DeployedCheck
from verifier.search.targets.clauses import Clause, Row
from verifier.search.targets.methods import start
from verifier.search.targets.question import Depth, Goal, Reach
from verifier.search.targets.target import Target
from verifier.search.violation_check import ViolationCheck

_REGIONS = 16
_SLACK = Fraction(1, 2**30)


@dataclass(frozen=True, eq=False)
class Unsafe(Reach):
    """A safety property of single inputs: an input violates if it and its outputs satisfy one of the clauses."""

    clauses: Sequence[Clause]

    noun: ClassVar[str] = "input"
    easier: ClassVar[str] = "a smaller region"
    clear_of_ties: ClassVar[str] = (
        "Moving the bounds on the outputs a little would take those inputs clear of rounding."
    )

    reaching_violates = True
    allows_rounding = True
    start = start

    def checks(self) -> tuple[ViolationCheck, UnsafeWitnesses]:
        if self.is_deployed:
            file, witnesses = replace(self, on_file=True).checks()
            return DeployedCheck(UnsafeCheck(self), file), witnesses
        check = FileUnsafeCheck(self) if self.graph is None else UnsafeCheck(self)
        return check, UnsafeWitnesses(self, check)

    @cached_property
    def graph(self) -> Graph | None:
        return self._moved_back[0]

    @cached_property
    def stated(self) -> Target:
        """The unsafe set as the user stated it, on the network's own outputs."""
        return self._target(self.clauses)

    @cached_property
    def target(self) -> Target:
        """The unsafe set on the outputs of `graph`, which may lack the model's final Softmax or sigmoid."""
        clauses = self._moved_back[1]
        return self.stated if clauses is self.clauses else self._target(clauses)

    @property
    def dimension(self) -> int:
        boxes = self.target.members.meet(self.law.support)
        return int((boxes.lower < boxes.upper).sum(axis=1).max())

    def roots(self, *, by_rows: bool) -> Cells:
        boxes = self.target.boxes if self.exhaustive else self.target.boxes.meet(self.law.support)
        groups = np.flatnonzero((boxes.lower <= boxes.upper).all(axis=1))
        return Cells(boxes[groups], groups)

    def as_inputs(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        """Round each input to the model's input type, without leaving the specification's input box that it is in."""
        members = self.stated.members
        first = np.array([members.contains(point).all(axis=1).argmax() for point in x], int)
        box = members[first].meet(self.law.support)
        points = self.network._runtime.rounded(x, (box.lower, box.upper))
        return points, points

    def goal(self, part: int) -> Goal:
        return Goal(self.target, np.flatnonzero(self.target.group == part))

    def targets(self, boxes: Interval, parts: Array) -> Iterator[tuple[Target, Array]]:
        yield self.target, np.arange(len(boxes))

    def violation_weights(self, x: Array, x_prime: Array) -> Array:
        """For each unsafe x, return the output coefficients of its clause's inequality with the least slack at x."""
        outputs = self.evaluate(x)
        return -self.depth(x, outputs, outputs).of_outputs

    def depth(self, x_prime: Array, y: Array, y_prime: Array) -> Depth:
        return Depth(*self.target.deepest(x_prime, y_prime))

    def undrawn_inputs(self, count: int, rng: np.random.Generator) -> Array:
        """Draw about `count` points of the specification's input region, or none if ordinary sampling covers it."""
        law, size = self.law, len(self.units)
        boxes, cuts = region.parts_of(self.clauses, size, self.network.output_size)
        found = [np.zeros((0, size))]
        if not isinstance(law, RegionPoints | Anywhere) or any(cuts):
            boxes = boxes.meet(law.support)
            parts = rng.permutation(np.flatnonzero((boxes.lower <= boxes.upper).all(axis=1)))[:_REGIONS]
            for i in parts:
                found.append(points_in(boxes.lower[i], boxes.upper[i], cuts[i], 1 + count // len(parts), rng))
        return np.concatenate(found)

    def loosened(self, points: Array) -> "Unsafe":
        outputs, slack = self.network.output_size, _SLACK * Fraction(max(np.abs(points).max(), 1.0))

        def wider(row: Row) -> Row:
            if min(row.coefficients) < outputs:
                return row
            most = row.most + slack * sum(map(abs, row.coefficients.values()))
            return row._replace(least=most, most=most)

        return replace(self, clauses=[Clause(box, tuple(map(wider, rows))) for box, rows in self.clauses])

    @cached_property
    def _moved_back(self) -> tuple[Graph | None, Sequence[Clause]]:
        graph = self.whole_graph
        return (None, self.clauses) if graph is None else moved_back(graph, self.clauses)

    def _target(self, clauses: Sequence[Clause]) -> Target:
        network = self.network
        return Target(clauses, network.input_size, network.output_size, generous=not self.exhaustive)
