"""A ReLU-only graph in exact arithmetic: evaluated at points, or reduced on a box to its unstable ReLUs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import gmpy2
import numpy as np

from domains.exact import Rational, rational
from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import Affine, Graph, Hinge, Scale
from frontends.stopping import checkpoint
from verifier.costs import priced

_CONVERTED_AT_ONCE = 1 << 16
_MOST_RATIONALS = 1 << 24  # in one table of forms: about 2 GB


@dataclass(frozen=True, eq=False)
class Folded:
    """A network on one box, with its stable ReLUs multiplied out so that only the unstable ones remain.

    The variables are the inputs, then the output z[j] of each unstable ReLU. Its argument `cases[j]` is an affine
    function of the earlier variables (rational coefficients, the constant first), and lies in `ranges[j]` on the box.
    """

    inputs: int
    cases: tuple[Array, ...]
    ranges: Interval
    outputs: Array
    """Each output as an affine function of the inputs and the unstable ReLUs' outputs."""


@dataclass(frozen=True, eq=False)
class RationalGraph:
    graph: Graph
    """A ReLU-only graph without square roots. It shares its ReLU nodes with the graph that it was made from."""

    @classmethod
    def of(cls, graph: Graph) -> "RationalGraph | None":
        """Convert a graph to rationals, or return None if a scale factor is irrational, as in most batch norms."""
        steps = []
        for step in graph.steps:
            if isinstance(node := step.node, Scale) and node.variance is not None:
                roots = []
                for variance in node.variance.tolist():
                    square = gmpy2.mpq(variance) + gmpy2.mpq(node.epsilon)
                    if not (gmpy2.is_square(square.numerator) and gmpy2.is_square(square.denominator)):
                        return None
                    roots.append(gmpy2.mpq(gmpy2.isqrt(square.numerator), gmpy2.isqrt(square.denominator)))
                step = replace(step, node=Scale(node.numerator, rational(node.denominator) * np.array(roots)))
            steps.append(step)
        return cls(replace(graph, steps=tuple(steps)))

    def __call__(self, inputs: Array) -> Array:
        """Evaluate rows of rationals exactly."""
        return self._exact(inputs)

    @cached_property
    def _exact(self) -> Graph:
        return self.graph.converted(object, _converted)

    @property
    def row_seconds(self) -> float:
        return priced(rational_multiply_adds=self.graph.operations)

    def folding_seconds(self, unstable: int) -> float:
        """Estimate the seconds that `folded` takes, given the number of unstable ReLUs. Infinite if it is too large."""
        graph = self.graph
        if (1 + graph.input_size + unstable) * graph.width > _MOST_RATIONALS:
            return np.inf
        return priced(calls=200 * len(graph.steps)) + self.row_seconds * (1 + graph.input_size + unstable / 2)

    def folded(self, box: Interval, arguments: Mapping[object, Interval], poll: Callable[[], None]) -> Folded:
        """Reduce the network on a box to its unstable ReLUs, given bounds on each ReLU node's argument there."""
        inputs = len(box)
        cases: list[Array] = []
        ranges: list[tuple[float, float]] = []

        # A value is a table with a column for each entry, and a row for the constant and each variable so far.
        def full(table: Array) -> Array:
            missing = np.zeros((1 + inputs + len(cases) - len(table), table.shape[1]), dtype=object)
            return np.vstack([table, missing])

        def affine(node: Affine, *sources: Array) -> Array:
            table = full(node.bias[None])
            for operator, source in zip(node.operators, sources, strict=True):
                for row in np.flatnonzero(source.any(axis=1)):
                    poll()
                    table[row] += operator(source[None, row])[0]
            return table

        def relu(node: Hinge, source: Array) -> Array:
            table, bounds = source.copy(), arguments[node]
            table[:, bounds.upper <= 0] = 0
            for entry in np.flatnonzero((bounds.lower < 0) & (bounds.upper > 0)):
                poll()
                form = source[:, entry]
                # Outward rounding makes a ReLU that only touches 0 look unstable. Exact arithmetic may show it stable.
                if _never_negative(-form, box):
                    table[:, entry] = 0
                elif not _never_negative(form, box):
                    cases.append(full(form[:, None])[:, 0])
                    ranges.append((bounds.lower[entry], bounds.upper[entry]))
                    table = full(table)
                    table[:, entry], table[-1, entry] = 0, 1
            return table

        constant = box.lower == box.upper
        start = rational(np.vstack([np.where(constant, box.lower, 0.0), np.diag(~constant)]))
        outputs = full(self._exact.forward(start, {Affine: affine, Scale: Scale.__call__, Hinge: relu})).T
        return Folded(inputs, tuple(cases), Interval(*np.reshape(ranges, (-1, 2)).T), outputs)


def _converted(weights: Array) -> Array:
    parts = []
    for some in np.array_split(weights.ravel(), 1 + weights.size // _CONVERTED_AT_ONCE):
        checkpoint()
        parts.append(rational(some))
    return np.concatenate(parts).reshape(weights.shape)


def unstable_in(arguments: Mapping[object, Interval]) -> int:
    """Count the unstable ReLUs, given bounds on the argument of each ReLU node."""
    return sum(int(((bounds.lower < 0) & (bounds.upper > 0)).sum()) for bounds in arguments.values())


def _never_negative(form: Array, box: Interval) -> bool:
    """Whether the affine function `form` is >= 0, given only that inputs are in the box and ReLU outputs are >= 0."""
    if (form[1 + len(box) :] < 0).any():
        return False
    least: Rational = form[0]
    for coefficient, lower, upper in zip(form[1:], box.lower.tolist(), box.upper.tolist(), strict=False):
        if coefficient:
            end = lower if coefficient > 0 else upper
            if not np.isfinite(end):
                return False
            least += coefficient * gmpy2.mpq(end)
    return bool(least >= 0)
