"""The property of label robustness: two close inputs must get the same label."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import Graph
from verifier.costs import priced
from verifier.probability.distributions.law import Cells
from verifier.properties.labels.checks import FileLabelCheck, LabelCheck
from verifier.properties.labels.decision import Decision
from verifier.properties.labels.witnesses import LabelWitnesses
from verifier.search.deployed_check import DeployedCheck
from verifier.search.question import WHOLE
from verifier.search.targets.methods import start
from verifier.search.targets.question import Depth, Goal, Reach
from verifier.search.targets.reading import UNKNOWN, Readings
from verifier.search.targets.target import Target
from verifier.search.violation_check import ViolationCheck

_KEPT_TARGETS = 32


@dataclass(frozen=True, eq=False)
class Labels(Reach):
    """Label robustness: a pair of close inputs violates it if the two get different labels."""

    stated: Decision

    easier: ClassVar[str] = "a smaller delta"
    clear_of_ties: ClassVar[str] = (
        "The outputs of those pairs are tied, or too nearly so for any arithmetic at hand."
    )

    allows_rounding = True
    start = start

    def checks(self) -> tuple[ViolationCheck, LabelWitnesses]:
        if self.is_deployed:
            file, witnesses = replace(self, on_file=True).checks()
            return DeployedCheck(LabelCheck(self), file), witnesses
        check = FileLabelCheck(self) if self.graph is None else LabelCheck(self)
        return check, LabelWitnesses(self, check)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields and the reference input, so that all machines of a cluster try to prove the same label."""
        return super().__getstate__() | {"_reference": self._reference}

    @cached_property
    def graph(self) -> Graph | None:
        return self._moved_back[0]

    @property
    def decision(self) -> Decision:
        """The decision rule on the outputs of `graph`, which may lack the model's final Softmax or sigmoid."""
        return self._moved_back[1]

    @property
    def dimension(self) -> int:
        return int((self.law.moving | self.law.divisible).sum())

    def read(self, points: Array, outputs: Array | None = None, *, quick: bool = False) -> Readings:
        if self.graph is not None:
            return self.reader(points, lambda _, bounds: self.decision.labels(bounds), outputs, quick=quick)
        runtime = self.network._runtime
        run = runtime.run(points)
        finite = np.isfinite(run).all(axis=1)
        labels = np.where(finite, self.file_labels(Interval.point(np.nan_to_num(run))), UNKNOWN)
        return Readings(labels, run[:, : self.stated.outputs], len(points) * priced(**runtime.work_alone))

    def file_labels(self, run: Interval) -> Array:
        """Return the labels for bounds `run` on onnxruntime's outputs. If the model outputs a label, that is used."""
        own = None if self.network._decision is None else run[:, -1]
        return self.stated.of_run(run[:, : self.stated.outputs], own)

    def certain_labels(self, points: Array) -> Array:
        return self.read(points).values

    def misreading(self, inputs: Array, read: Array, run: Array) -> str | None:
        """Describe how the parsed graph's outputs or labels differ from onnxruntime's. None if they agree."""
        if (own := self.network._decision) is not None and self.stated.contradicts(run[:, :-1], run[:, -1]):
            return f"its output '{own.output}' is not what {own.rule} of its scores gives"
        return super().misreading(inputs, read, run)

    def origin(self, part: int) -> Array:
        """Return the input whose label the others must share: data row `part` or, without data, a reference input."""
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
        return Goal(target, np.arange(len(target.group)), self.ball_of(part))

    def targets(self, boxes: Interval, parts: Array) -> Iterator[tuple[Target, Array]]:
        """Group boxes by the label to prove on them. Yield each group's unsafe set (other labels) and box indices.

        A box whose entry in `parts` is WHOLE must have the label of a fixed reference input. Any other box must have
        the label of its data row or, without data, of its own centre.
        """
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

    def depth(self, x_prime: Array, y: Array, y_prime: Array) -> Depth:
        return Depth(*self.decision.lead_over(self.decision.guess(y), y_prime))

    def labels(self, x: Array, x_prime: Array) -> Array:
        if not len(x):
            return np.zeros((0, 2), int)
        return np.column_stack([self.read(end, quick=True).values for end in (x, x_prime)])

    def violation_weights(self, x: Array, x_prime: Array) -> Array:
        """Return weights w for each pair, such that w . outputs is the score of x_prime's label minus that of x's."""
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
