"""Decides in real arithmetic whether some other value of the protected attributes changes given inputs' labels."""

from typing import TYPE_CHECKING

import numpy as np

from domains.interval import Interval
from domains.zonotope import Zonotope
from frontends.ir import Array
from verifier.costs import priced
from verifier.engine.zonotopes import Twin, motionless, propagate
from verifier.search.targets.reading import UNKNOWN
from verifier.search.violation_check import CheckResults, ViolationCheck

if TYPE_CHECKING:
    from verifier.properties.relations.fairness import Fairness

_MOST_HALVINGS, _MOST_BOXES = 44, 256  # for each input. What they leave open is in doubt.
_MOST_NUMBERS = 1 << 21
_SYMBOLS = 16


class FairnessCheck(ViolationCheck):
    """Labels each combination of values with the model by itself, and then bounds what lies between them."""

    def __init__(self, question: "Fairness") -> None:
        self._question, self._single = question, question.single
        assert self._single.graph is not None
        self._graph, self.evaluator = self._single.graph, self._single.reader.evaluator
        self._cap = min(self._graph.input_size, 64) + _SYMBOLS
        self._box_seconds = self._cap * priced(
            multiply_adds=self._graph.operations, generator_entries=self._graph.entries
        )
        self._points_seconds = len(question.network._copies) * self._single.reader.point_seconds
        self.pair_seconds = self._points_seconds + 4 * self._box_seconds * question.alternatives.has_ranges

    def __call__(
        self, x: Array, x_prime: Array, y: Array | None = None, *, quick: bool = False
    ) -> CheckResults:
        question, count = self._question, len(x)
        if not count:
            return CheckResults.of_none()
        if question.is_settled:
            return CheckResults(
                np.zeros(count, bool), np.zeros(count, bool), np.zeros(count), priced(calls=10)
            )
        labels, outputs, seconds = self._single.read(question.variants(x_prime), quick=quick)
        labels = labels.reshape(count, -1)
        verdicts = question.verdicts(x_prime, labels)
        if question.alternatives.has_ranges and len(same := np.flatnonzero(verdicts == 0)):
            verdicts[same], _, bounding = self.swept(x_prime[same], labels[same, 0])
            seconds += bounding
        with np.errstate(all="ignore"):
            margins = self._single.decision.margin(outputs).reshape(count, -1).min(axis=1)
        return CheckResults(
            verdicts == 1, verdicts == UNKNOWN, np.where(verdicts == 1, margins, -margins), seconds
        )

    def swept(self, points: Array, labels: Array) -> tuple[Array, Array, float]:
        """Bisect the continuous attributes' ranges, for a value at which a point loses its label.

        Return 1, 0 or UNKNOWN for each point, the input at which it does so if any, and the estimated seconds.
        """
        alternatives, seconds = self._question.alternatives, 0.0
        inputs, widths = alternatives.inputs, (alternatives.spans.upper - alternatives.spans.lower)[0]
        verdicts, partners = np.zeros(len(points), int), points.copy()
        owner, span = np.nonzero(alternatives.compared(points, spans=True))
        lower, upper = points[owner], points[owner]
        lower[:, inputs], upper[:, inputs] = alternatives.spans.lower[span], alternatives.spans.upper[span]
        for halving in range(_MOST_HALVINGS):
            seconds += len(owner) * self._box_seconds + priced(calls=100 * len(self._graph.steps))
            open_ = self._labels_on(Interval(lower, upper)) != labels[owner]
            owner, lower, upper = owner[open_], lower[open_], upper[open_]
            if not len(owner):
                break
            middle = (lower / 2 + upper / 2).clip(lower, upper)
            found = self._single.certain_labels(middle)
            hits = (found != labels[owner]) & (found != UNKNOWN)
            verdicts[(np.bincount(owner, minlength=len(points)) > _MOST_BOXES)] = UNKNOWN
            verdicts[owner[hits]], partners[owner[hits]] = 1, middle[hits]
            kept = np.flatnonzero(verdicts[owner] == 0)
            owner, lower, upper, middle = (
                owner[kept].repeat(2),
                lower[kept].repeat(2, 0),
                upper[kept].repeat(2, 0),
                middle[kept],
            )
            ranges = np.array(inputs)[widths > 0]
            axis = ranges[halving % len(ranges)]
            upper[::2, axis] = lower[1::2, axis] = middle[:, axis]
        verdicts[owner] = UNKNOWN
        return verdicts, partners, seconds

    def _labels_on(self, boxes: Interval) -> Array:
        size, found = 1 + _MOST_NUMBERS // (self._cap * self._graph.width), [np.zeros(0, int)]
        for start in range(0, len(boxes), size):
            inputs = Zonotope.of_box(boxes[start : start + size], self._cap)
            found.append(
                self._single.decision.labels(
                    propagate(self._graph, Twin(inputs, motionless(inputs))).value.bounds
                )
            )
        return np.concatenate(found)
