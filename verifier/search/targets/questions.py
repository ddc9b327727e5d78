"""The questions that come down to whether a box of inputs reaches a target."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from domains.ball import Ball
from domains.interval import Interval
from domains.rounding import Array, up
from frontends.ir import Graph
from verifier.probability.distributions.law import Cells
from verifier.search.question import WHOLE, Question
from verifier.search.targets.clauses import Clause
from verifier.search.targets.decision import Decision
from verifier.search.targets.monotone import moved_back
from verifier.search.targets.reading import UNKNOWN, Reader, Readings
from verifier.search.targets.target import Target

_KEPT_TARGETS = 32
_TIE = 2.0**-9  # scores within this share of each other may round to another order, even in float16


class Goal(NamedTuple):
    """What a root must not reach."""

    target: Target
    clauses: Array
    ball: Ball | None = None
    """If only the inputs in it count."""


@dataclass(frozen=True, eq=False)
class Reach(Question):
    @cached_property
    def reader(self) -> Reader:
        return Reader(self)

    @abstractmethod
    def goal(self, part: int) -> Goal | None:
        """For the root of this part. None if rounding hides what it is."""

    @abstractmethod
    def targets(self, boxes: Interval, parts: Array) -> Iterator[tuple[Target, Array]]:
        """Targets, each with the places of boxes that are safe if they miss it. Some boxes may get none."""

    def out_of_reach(self, boxes: Interval, parts: Array) -> Array:
        """The boxes that are safe whatever the network does."""
        return np.zeros(len(boxes), bool)


@dataclass(frozen=True, eq=False)
class Unsafe(Reach):
    """An input violates if it and its outputs lie in the target. The law is one of single inputs."""

    clauses: Sequence[Clause]

    noun: ClassVar[str] = "input"
    easier: ClassVar[str] = "a smaller region"
    clear_of_ties: ClassVar[str] = (
        "Moving the bounds on the outputs a little would take those inputs clear of rounding."
    )

    @cached_property
    def graph(self) -> Graph | None:
        return self._moved_back[0]

    @cached_property
    def stated(self) -> Target:
        """On the outputs of the network."""
        return self._target(self.clauses)

    @cached_property
    def target(self) -> Target:
        """On the outputs of `graph`."""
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
        """Each stays in the first box that holds it."""
        members = self.stated.members
        first = np.array([members.contains(point).all(axis=1).argmax() for point in x], int)
        box = members[first].meet(self.law.support)
        points = self.network._runtime.rounded(x, (box.lower, box.upper))
        return points, points

    def goal(self, part: int) -> Goal:
        return Goal(self.target, np.flatnonzero(self.target.group == part))

    def targets(self, boxes: Interval, parts: Array) -> Iterator[tuple[Target, Array]]:
        yield self.target, np.arange(len(boxes))

    def culprits(self, x: Array, x_prime: Array) -> Array:
        """The row that is nearest to failing, of the clause that holds best."""
        target, outputs = self.target, self.evaluate(x)
        places, clauses = target.meeting(Interval.point(x), target.members)
        excess = target.excess(target.scores(x, outputs), clauses, places)
        order, sides = np.argsort(-excess.max(axis=1), kind="stable"), np.zeros(len(x), int)
        sides[places[order]] = target.sides[clauses, excess.argmax(axis=1)][order]
        return target.output_weights(sides)

    @cached_property
    def _moved_back(self) -> tuple[Graph | None, Sequence[Clause]]:
        graph = self.whole_graph
        return (None, self.clauses) if graph is None else moved_back(graph, self.clauses)

    def _target(self, clauses: Sequence[Clause]) -> Target:
        network = self.network
        return Target(clauses, network.input_size, network.output_size, generous=not self.exhaustive)


@dataclass(frozen=True, eq=False)
class Labels(Reach):
    """A pair violates if its two inputs get different labels."""

    stated: Decision

    easier: ClassVar[str] = "a smaller delta"
    clear_of_ties: ClassVar[str] = (
        "The outputs of those pairs are tied, or too nearly so for any arithmetic at hand."
    )

    def __getstate__(self) -> dict[str, Any]:
        """All boxes of a cover must keep the same label, so no copy may choose a reference of its own."""
        return super().__getstate__() | {"_reference": self._reference}

    @cached_property
    def graph(self) -> Graph | None:
        return self._moved_back[0]

    @property
    def decision(self) -> Decision:
        """On the outputs of `graph`."""
        return self._moved_back[1]

    @property
    def dimension(self) -> int:
        return int((self.law.moving | self.law.divisible).sum())

    def read(self, points: Array, outputs: Array | None = None, *, quick: bool = False) -> Readings:
        if self.graph is not None:
            return self.reader(points, lambda _, bounds: self.decision.labels(bounds), outputs, quick=quick)
        runtime = self.network._runtime
        run = runtime.run(points)
        labels = np.where(
            np.isfinite(run).all(axis=1), self.file_labels(Interval.point(np.nan_to_num(run))), UNKNOWN
        )
        return Readings(labels, run[:, : self.stated.outputs], len(points) * runtime.row_seconds)

    def file_labels(self, run: Interval) -> Array:
        """From bounds on what a run of the file gives, which ends in its own label if it has one."""
        if self.network._decision is None:
            return self.stated.labels(run)
        return np.where(run.lower[:, -1] == run.upper[:, -1], run.lower[:, -1].astype(np.int64), UNKNOWN)

    def certain_labels(self, points: Array) -> Array:
        return self.read(points).values

    def misreading(self, inputs: Array, read: Array, run: Array) -> str | None:
        """The rule that was read from the graph must also give the file's own label, but for ties."""
        if (own := self.network._decision) is not None:
            finite = run[np.isfinite(run).all(axis=1)]
            scores, labels = finite[:, :-1], finite[:, -1]
            clear = self.stated.margin(scores) > _TIE * np.abs(scores).max(axis=1)
            if (clear & (self.stated.guess(scores) != labels)).any():
                return f"its output '{own.output}' is not what {own.rule} of its scores gives"
        return super().misreading(inputs, read, run)

    def origin(self, part: int) -> Array:
        """The point whose label a root must keep: its data row, or else any one."""
        rows = self.law.pinned(np.array([max(part, 0)]))
        point: Array = self._reference if rows is None else rows[0]
        return point

    def hull(self, cells: Cells) -> Interval:
        return self.law.ends(cells)[1] if self.law.around_rows else super().hull(cells)

    def anchors_near(self, boxes: Interval) -> Interval:
        return boxes if self.law.around_rows else super().anchors_near(boxes)

    def goal(self, part: int) -> Goal | None:
        origin = self.origin(part)
        if (label := int(self.certain_labels(origin[None])[0])) == UNKNOWN:
            return None
        target = _others(self.decision, label, len(origin))
        ball = Ball(origin, self._reach, self.norm) if self.law.around_rows and part != WHOLE else None
        return Goal(target, np.arange(len(target.group)), ball)

    def targets(self, boxes: Interval, parts: Array) -> Iterator[tuple[Target, Array]]:
        """A cell of a continuous law may keep any one label, so that of its centre is tried."""
        labels, own = np.empty(len(boxes), int), parts != WHOLE
        if not own.all():
            labels[~own] = self.certain_labels(self.origin(WHOLE)[None])[0]
        if own.any():
            distinct, places = np.unique(parts[own], return_inverse=True)
            if (rows := self.law.pinned(distinct)) is None:
                labels[own] = self.decision.guess(self.reader.evaluator(boxes[own].centred()[0]))
            else:
                labels[own] = self.certain_labels(rows)[places]
        for label in np.unique(labels[labels != UNKNOWN]).tolist():
            yield _others(self.decision, label, len(self.units)), np.flatnonzero(labels == label)

    def out_of_reach(self, boxes: Interval, parts: Array) -> Array:
        rows = None if self.norm == "inf" or WHOLE in parts else self.law.pinned(parts)
        return (
            np.zeros(len(boxes), bool) if rows is None else Ball(rows, self._reach, self.norm).misses(boxes)
        )

    def labels(self, x: Array, x_prime: Array) -> Array:
        if not len(x):
            return np.zeros((0, 2), int)
        return np.column_stack([self.read(end, quick=True).values for end in (x, x_prime)])

    def culprits(self, x: Array, x_prime: Array) -> Array:
        """The output of the new label, less that of the old."""
        first, second = self.labels(x, x_prime).T
        if self.decision.outputs == 1:
            return np.ones((len(x), 1))
        places = np.arange(self.decision.outputs)
        weights: Array = 1.0 * (places == second[:, None]) - (places == first[:, None])
        return weights

    @cached_property
    def _moved_back(self) -> tuple[Graph | None, Decision]:
        graph = self.whole_graph
        return (None, self.stated) if graph is None else self.stated.moved_back(graph)

    @cached_property
    def _reach(self) -> Array:
        return np.where(self.law.moving, up(self.longest * self.units), 0.0)

    @cached_property
    def _reference(self) -> Array:
        pairs = self.law.draw_anywhere(64, np.random.default_rng(0))
        support = self.law.support
        points = pairs.x[pairs.accepted] if pairs.accepted.any() else support.centred()[0][None]
        points = points.clip(support.lower, support.upper)
        best: Array = points[np.nan_to_num(self.decision.margin(self.read(points).outputs)).argmax()]
        return best


@lru_cache(maxsize=_KEPT_TARGETS)
def _others(decision: Decision, label: int, inputs: int) -> Target:
    return Target(decision.others(label), inputs, decision.outputs)
