"""The property that two inputs get the same label."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache

import gmpy2
import numpy as np

from frontends.ir import Affine, Array, Dense, Graph, Smooth, Softmax
from frontends.vnnlib import Clause, Inequality, Variable
from verifier.checker import exact, points
from verifier.checker.boxes import Boxes, centres
from verifier.checker.clauses import Clauses
from verifier.checker.exact import Box, Row
from verifier.checker.graphs import without_last
from verifier.checker.laws import Law
from verifier.checker.outcomes import UndecidedError
from verifier.checker.properties import (
    Bounded,
    Property,
    Target,
    around,
    ball_around,
    misses,
    near,
    out_of_reach,
)
from verifier.checker.rounding import float_above, float_below, rational
from verifier.checker.shares import Floors
from verifier.checker.substitution import Inputs

UNKNOWN = -1


class Labels(Property):
    """The property that both inputs of a pair get the same label. Tied outputs give the lowest label.

    A box is safe if all its points get one label. For pairs around data, that must be the label of the data row.
    """

    def __init__(self, graph: Graph, law: Law, decision: str | Fraction) -> None:
        """`decision` is "argmax", "argmin" or a threshold."""
        if decision == "own":
            raise UndecidedError("The model outputs a label by a rule that the checker cannot bound.")
        self._sign = -1 if decision == "argmin" else 1
        self._threshold = None if isinstance(decision, str) else (decision, decision)
        last = graph.steps[-1].node if graph.steps else None
        squashes = isinstance(last, Smooth) and last.function in ("sigmoid", "tanh")
        if squashes and isinstance(last, Smooth) and isinstance(decision, Fraction):
            self._threshold = _before(last.function, decision)
        if squashes or (isinstance(last, Softmax) and last.width == last.size > 1):  # these preserve order
            graph = without_last(graph)
        super().__init__(graph, law)
        self.count = max(graph.output_size, 2)
        """The number of labels."""
        self._others = cache(lambda label: Clauses(self.other_than(label), graph))

    def bound(self, lower: Array, upper: Array, roots: Array) -> Bounded:
        found, labels = Bounded.none(lower), self.wanted(lower, upper, roots)
        for label in np.unique(labels[labels != UNKNOWN]).tolist():
            some = labels == label
            bounded = out_of_reach(self._others(label), lower[some], upper[some])
            for whole, part in zip(found, bounded, strict=True):
                whole[some] = part
        found.safe[self.law.misses(lower, upper, roots)] = True
        return found

    def leads(self, boxes: Boxes, labels: Sequence[int]) -> list[Floors]:
        """Bounds from below by how much each of `labels` beats each other label. Above 0, it is the label."""
        forms, found = boxes.run(self.graph), []
        for label in labels:
            if self._threshold is None:
                each = np.eye(self.count)
                weights, bias = self._sign * (each[label] - np.delete(each, label, axis=0)), 0.0
            else:
                low, high = self._threshold
                weights, bias = np.array([[2.0 * label - 1]]), float_below(-high if label else low)
            found.append(
                boxes.floors(boxes.affine(Affine((Dense(weights),), np.full(len(weights), bias)), forms))
            )
        return found

    def is_safe_on(self, inputs: Inputs, root: int, shortest: float) -> bool:
        (label,) = self.wanted(inputs.lower[None], inputs.upper[None], np.array([root])).tolist()
        return label != UNKNOWN and misses(self._others(label), inputs)

    def target(self, lower: Array, upper: Array, root: int) -> Target | None:
        (label,) = self.wanted(lower[None], upper[None], np.array([root])).tolist()
        if label == UNKNOWN:
            return None
        others = self._others(label)
        return Target(others, range(len(others.clauses)), ball_around(self.law, root))

    def obligations(self, outputs: Array, box: Box, root: int) -> list[list[Row]]:
        (label,) = self.wanted(box[0][None], box[1][None], np.array([root])).tolist()
        if label == UNKNOWN:
            return [[]]
        others = self._others(label)
        return [others.rows(number, outputs, exact_box=True) for number in range(len(others.clauses))]

    def classify(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        first, second = self.enclosed(x), self.enclosed(x_prime)
        known = (first != UNKNOWN) & (second != UNKNOWN)
        return known & (first != second), ~known | (first != second)

    def violates(self, x: Array, x_prime: Array) -> bool | None:
        first, second = self.exactly(np.array([x, x_prime]))
        return None if UNKNOWN in (first, second) else bool(first != second)

    def stays_violated(self, x: Array, x_prime: Array) -> bool:
        """Whether nearby pairs violate too, which is so if neither input is at a tie between labels.

        An x that is a data row may be at a tie, since that exact point has positive probability.
        """
        ends = np.array([x_prime] if self.law.rows is not None else [x, x_prime])
        if self.graph.is_piecewise_linear:
            return UNKNOWN not in self.exactly(ends, ties=False)
        # The model may jump, so the labels must be the same on a small box around each input.
        outputs = points.evaluate(self.graph, around(self.law, ends))
        return UNKNOWN not in self._labels(outputs.lower, outputs.upper, ties=False)

    def wanted(self, lower: Array, upper: Array, roots: Array) -> Array:
        """Returns the label that each box must have throughout to be safe: its data row's if any, else its centre's.

        The centre's label suffices because two safe boxes that touch share a point, and so have the same label.
        """
        if self.law.rows is None:
            outputs = self.graph(centres(lower, upper))
            return self._labels(outputs, outputs, ties=True)
        distinct, places = np.unique(roots, return_inverse=True)
        labels = self.enclosed(rows := self.law.rows[distinct])
        if (labels == UNKNOWN).any():
            labels[labels == UNKNOWN] = self.exactly(rational(rows[labels == UNKNOWN]))
        return labels[places]

    def guessed(self, at: Array) -> Array:
        """Returns a label for each point, ignoring rounding."""
        outputs = np.nan_to_num(self.graph(at))
        return self._labels(outputs, outputs, ties=True).clip(min=0)

    def enclosed(self, at: Array, *, ties: bool = True) -> Array:
        outputs = points.evaluate(self.graph, near(at))
        return self._labels(outputs.lower, outputs.upper, ties=ties)

    def exactly(self, at: Array, *, ties: bool = True) -> Array:
        if self.rational is None:
            return self.enclosed(at, ties=ties)
        outputs = exact.evaluate(self.rational, at)
        return self._labels(outputs, outputs, ties=ties)

    def _labels(self, lower: Array, upper: Array, *, ties: bool) -> Array:
        """Returns the label that each row's output bounds imply, or UNKNOWN. A tie is UNKNOWN unless `ties` is set."""
        if self._threshold is not None:
            low, high = self._threshold
            least, most = (low, high) if lower.dtype == object else (float_below(low), float_above(high))
            below = (upper[:, 0] < least) | (ties & (upper[:, 0] <= least))
            return np.where(lower[:, 0] > most, 1, np.where(below, 0, UNKNOWN))
        lower, upper = (lower, upper) if self._sign > 0 else (-upper, -lower)
        best, places = lower.argmax(axis=1)[:, None], np.arange(lower.shape[1])
        top = np.take_along_axis(lower, best, axis=1)
        beaten = (upper < top) | (places == best) | (ties & (places > best) & (upper <= top))
        return np.where(beaten.all(axis=1), best[:, 0], UNKNOWN)

    def other_than(self, label: int, start: int = 0) -> list[Clause]:
        """Returns the outputs that get any label other than this one. In a product they begin at entry `start`."""
        if self._threshold is not None:
            (low, high), y, one = self._threshold, Variable("Y", start), Fraction(1)
            rows = [Inequality({y: one}, high, False, 0) if label else Inequality({y: -one}, -low, True, 0)]
        else:
            sign, own = Fraction(self._sign), Variable("Y", start + label)
            rivals = (rival for rival in range(self.graph.output_size) if rival != label)
            rows = [
                Inequality({own: sign, Variable("Y", start + n): -sign}, 0 * sign, n > label, 0)
                for n in rivals
            ]
        return [Clause({}, (row,)) for row in rows]


def _before(function: str, value: Fraction) -> tuple[Fraction, Fraction]:
    """Bounds the argument at which a sigmoid or tanh takes this value, using tanh(t) = 2 sigmoid(2 t) - 1."""
    share, factor = (value, 1) if function == "sigmoid" else ((1 + value) / 2, 2)
    if not 0 < share < 1:
        raise UndecidedError("The model's output never reaches the threshold.")
    with gmpy2.context(precision=256):
        logit = Fraction(*map(int, gmpy2.log(gmpy2.mpq(share / (1 - share))).as_integer_ratio()))
    error = (2 * share != 1) * (1 + abs(logit)) / 2**250
    return (logit - error) / factor, (logit + error) / factor
