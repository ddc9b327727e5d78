"""Bounds the many copies of a fairness question as one batch of boxes for the model by itself."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from domains.interval import Interval
from domains.rounding import down, padded
from frontends.ir import Array, Graph
from verifier.engine.clock import Clock
from verifier.engine.kernels.layers import OutputBounds
from verifier.engine.workers import Workers
from verifier.search.targets.bounder import ValueBounder
from verifier.search.targets.clauses import Clause
from verifier.search.targets.target import Target

if TYPE_CHECKING:
    from verifier.properties.relations.fairness import Fairness

_MOST_NUMBERS = 1 << 21


class FairnessBounder(ValueBounder):
    """Each inequality of the target reads one copy, and a copy is the model on a box with other protected values."""

    _question: "Fairness"

    def __init__(self, question: "Fairness", graph: Graph, workers: Workers, clock: Clock) -> None:
        super().__init__(question, graph, workers, clock)
        single, copies = question.single, question.bounded_copies
        assert single.graph is not None
        self._single = ValueBounder(single, single.graph, workers, clock)
        self.box_seconds = self._single.box_seconds * (len(copies) if self._single.full_batch == 1 else 2)
        self.full_batch = 1 + self._single.full_batch // len(copies)
        self._is_set = np.array([copy.reads < 0 for copy in copies])
        constants = np.array([copy.constants for copy in copies])
        slack = np.array([np.zeros(len(copy.reads)) if copy.slack is None else copy.slack for copy in copies])
        self._values = Interval.around(constants, slack).where(slack > 0, Interval.point(constants))

    def prepare(self) -> None:
        self._single.prepare()

    def linear_bounds(
        self, target: Target, boxes: Interval
    ) -> Iterator[tuple[Array, OutputBounds, None, float]]:
        copies, sides = self._sources(target)
        size = max(1, _MOST_NUMBERS // (self._is_set.size * 2 * self._scores.size))
        for chosen in np.array_split(np.arange(len(boxes)), -(-len(boxes) // size)):
            each = self._values.where(self._is_set, boxes[chosen, None]).rearranged(
                lambda ends: ends.reshape(-1, ends.shape[2])
            )
            places, parts, _, seconds = zip(*self._single.linear_bounds(self._scores, each), strict=True)
            order = np.argsort(np.concatenate(places)).reshape(len(chosen), -1)
            found = OutputBounds(*(np.concatenate(field)[order] for field in zip(*parts, strict=True)))
            slopes, is_set = found.slopes[:, copies, sides], self._is_set[copies]
            lost = padded(np.abs(slopes * is_set).sum(axis=2), slopes.shape[2])
            linear = OutputBounds(
                down(found.constant[:, copies, sides] - lost),
                slopes * ~is_set,
                found.least[:, copies, sides],
                found.unstable.sum(axis=1),
                found.influence[:, copies, sides] * ~is_set,
            )
            yield chosen, linear, None, sum(seconds)

    @cached_property
    def _scores(self) -> Target:
        """A target on the model by itself, with every score that its labels depend on."""
        decision, inputs = self._question.single.decision, len(self._question.units)
        return Target(
            [Clause({}, decision.region(label)) for label in range(decision.label_count)],
            inputs,
            decision.outputs,
        )

    def _sources(self, target: Target) -> tuple[Array, Array]:
        """For each side of the target's scores, return the copy that it reads, and the like side of `_scores`."""
        own = self._scores.output_weights(np.arange(2 * self._scores.size))
        weights = target.output_weights(np.arange(2 * target.size)).reshape(
            2 * target.size, len(self._is_set), -1
        )
        copies = np.abs(weights).sum(axis=2).argmax(axis=1)
        matches = (weights[np.arange(len(copies)), copies, None] == own).all(axis=2)
        assert matches.any(axis=1).all()
        return copies, matches.argmax(axis=1)
