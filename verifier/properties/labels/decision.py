"""The rule that turns a network's outputs into a label: argmax, argmin or a threshold."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

import numpy as np
from gmpy2 import mpq

from domains.exact import float_above, float_below
from domains.interval import Interval
from domains.rounding import Array
from frontends.errors import InputError
from frontends.ir import Graph
from verifier.properties import last_layer
from verifier.search.targets.clauses import Clause, Row
from verifier.search.targets.reading import UNKNOWN

_NUMBER = re.compile(r"[+-]?(\d{1,100}(\.\d{0,100})?|\.\d{1,100})([eE][+-]?\d{1,2})?", re.ASCII)


_TIE = 2.0**-9  # scores within this share of each other may round to another order, even in float16


@dataclass(frozen=True)
class Decision:
    """The rule that turns outputs into a label. A tie gives the lowest label, so an output at a threshold gives 0."""

    kind: Literal["argmax", "argmin", "threshold", "own"]
    """With "own", the model's single output is itself the label."""
    outputs: int
    least: Fraction = Fraction(0)
    most: Fraction = Fraction(0)
    """`least` and `most` bound the threshold. They differ only if it is irrational."""

    @classmethod
    def parse(cls, text: object, outputs: int) -> "Decision":
        kind, colon, number = text.partition(":") if isinstance(text, str) else ("", "", "")
        if kind == "threshold" and _NUMBER.fullmatch(number := number.strip()):
            if outputs > 1:
                raise InputError(
                    f"a threshold decides on one output, and the model has {outputs:,}; choose one with "
                    "--output NAME:INDEX, or decide by argmax or argmin"
                )
            return cls("threshold", 1, Fraction(number), Fraction(number))
        if kind not in ("argmax", "argmin") or colon:
            raise InputError(
                f"decision is {text!r}; it must be 'argmax', 'argmin' or a threshold such as 'threshold:0.5'"
            )
        if outputs == 1:
            raise InputError(
                f"the model has a single output, so {kind} always gives one label; state the decision as a "
                "threshold, such as --decision threshold:0.5"
            )
        return cls("argmax" if kind == "argmax" else "argmin", outputs)

    def moved_back(self, graph: Graph) -> tuple[Graph, "Decision"]:
        """Drop a final Softmax, sigmoid or tanh if possible. Return the graph, and a rule giving the same labels."""
        if self.kind == "argmax" and (earlier := last_layer.before_rounded_softmax(graph)):
            return earlier, self
        if not last_layer.keeps_order(graph):
            return graph, self
        if self.kind != "threshold":
            return last_layer.before_last(graph), self
        if last_layer.beyond_range(graph, self.most):
            raise InputError(
                f"the model ends in a sigmoid or tanh, which never reaches {float(self.most):g}, so that threshold "
                "always gives one label; state one on the model's own output, such as threshold:0.5"
            )
        if (ends := last_layer.inverse(graph, self.most)) is None:
            return graph, self
        return last_layer.before_last(graph), replace(self, least=ends[0], most=ends[1])

    @property
    def label_count(self) -> int:
        return max(self.outputs, 2)

    def region(self, label: int) -> tuple[Row, ...]:
        """Return inequalities that all hold exactly where the outputs get this label."""
        rows = (clause.rows[0] for clause in self.others(label))
        return tuple(
            Row({i: -c for i, c in r.coefficients.items()}, -r.most, -r.least, not r.strict) for r in rows
        )

    def others(self, label: int) -> list[Clause]:
        """Return clauses whose union is the set of outputs that get a label other than `label`."""
        one = Fraction(1)
        if self.kind == "threshold":
            above = Row({0: -one}, -self.most, -self.least, True)
            below = Row({0: one}, self.least, self.most, False)
            rows = [below if label else above]
        else:
            sign, zero = one if self.kind == "argmax" else -one, Fraction(0)
            rivals = (rival for rival in range(self.outputs) if rival != label)
            rows = [Row({label: sign, rival: -sign}, zero, zero, rival > label) for rival in rivals]
        everywhere: dict[tuple[int, int], tuple[Fraction, bool]] = {}
        return [Clause(everywhere, (row,)) for row in rows]

    def labels(self, outputs: Interval, *, ties: bool = True) -> Array:
        """Return the label that each row of bounds on the outputs implies, or UNKNOWN if the bounds allow several.

        An exact tie goes to the lowest label if `ties` is true, and gives UNKNOWN otherwise.
        """
        if self.kind == "threshold":
            exact = outputs.lower.dtype == object
            least, most = mpq(self.least), mpq(self.most)
            least, most = (least, most) if exact else (float_below(least), float_above(most))
            below = (outputs.upper[:, 0] <= least) if ties else (outputs.upper[:, 0] < least)
            return np.where(outputs.lower[:, 0] > most, 1, np.where(below, 0, UNKNOWN))
        scores = outputs if self.kind == "argmax" else -outputs
        best, places = scores.lower.argmax(axis=1)[:, None], np.arange(self.outputs)
        least = np.take_along_axis(scores.lower, best, axis=1)
        loses_tie = ties & (places > best) & (scores.upper <= least)
        beaten = (scores.upper < least) | (places == best) | loses_tie
        return np.where(beaten.all(axis=1), best[:, 0], UNKNOWN)

    def of_run(self, scores: Interval, own: Interval | None) -> Array:
        """Return the labels for bounds on a run in onnxruntime: the model's `own`, if it outputs a label."""
        if own is None:
            return self.labels(scores)
        is_known = own.lower == own.upper
        if self.kind != "own":
            # Where rounding may change the order of the scores, it may change the label too.
            is_known &= (scores.lower == scores.upper).all(axis=1) | (self.labels(scores) != UNKNOWN)
        return np.where(is_known, own.lower.astype(np.int64), UNKNOWN)

    def contradicts(self, scores: Array, labels: Array) -> bool:
        """Whether a model has output labels that this rule clearly does not give for its scores."""
        finite = np.isfinite(scores).all(axis=1) & np.isfinite(labels)
        scores, labels = scores[finite], labels[finite]
        clear = self.margin(scores) > _TIE * np.abs(scores).max(axis=1)
        return bool((clear & (self.guess(scores) != labels)).any())

    def guess(self, outputs: Array) -> Array:
        """Label each row of outputs, ignoring any rounding error in them."""
        if self.kind == "threshold":
            return np.where(outputs[:, 0] > float(self.most), 1, 0)
        labels: Array = outputs.argmax(axis=1) if self.kind == "argmax" else outputs.argmin(axis=1)
        return labels

    def margin(self, outputs: Array) -> Array:
        """Estimate how far each row of outputs is from getting another label."""
        if self.kind == "own":
            return np.zeros(len(outputs))
        if self.kind == "threshold":
            gap: Array = np.abs(outputs[:, 0] - float(self.most))
            return gap
        second, first = np.partition(outputs if self.kind == "argmax" else -outputs, -2, axis=1)[:, -2:].T
        return np.asarray(first - second)

    def lead_over(self, labels: Array, outputs: Array) -> tuple[Array, Array]:
        """Estimate by how much the best other label beats `labels[i]` in row i. Also return the gradient of that."""
        if self.kind == "threshold":
            signs = 1.0 - 2 * labels
            return signs * (outputs[:, 0] - float(self.most)), signs[:, None]
        sign, own = 1.0 if self.kind == "argmax" else -1.0, np.arange(self.outputs) == labels[:, None]
        rivals = np.where(own, -np.inf, sign * outputs).argmax(axis=1)
        weights = sign * (1.0 * (np.arange(self.outputs) == rivals[:, None]) - own)
        return (weights * outputs).sum(axis=1), weights
