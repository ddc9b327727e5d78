"""A rectified graph in exact arithmetic: evaluated at points, or folded on a box."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import gmpy2
import numpy as np

from domains.exact import Rational, rational
from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import Affine, Graph, Hinge, Scale
from frontends.stopping import checkpoint

OPERATION_SECONDS = 3e-7
"""About what one rational multiply-add costs."""

_CONVERTED_AT_ONCE = 1 << 16
_MOST_RATIONALS = 1 << 24  # in one table of forms: about 2 GB


@dataclass(frozen=True, eq=False)
class Folded:
    """A network in CAT form on one box, where only the undecided ReLUs are still cases.

    The variables are the inputs, then one z for each case. Forms are rational, with the constant first.
    z[j] = relu(cases[j]), a form in the variables before z[j], and `ranges[j]` holds that form on the box.
    """

    inputs: int
    cases: tuple[Array, ...]
    ranges: Interval
    outputs: Array
    """One form in all the variables for each output."""


@dataclass(frozen=True, eq=False)
class RationalGraph:
    graph: Graph
    _factors: Mapping[Scale, Array]
    _affine: dict[Affine, Affine] = field(default_factory=dict)  # converted on first use

    @classmethod
    def of(cls, graph: Graph) -> "RationalGraph | None":
        """None if a factor is irrational, as BatchNormalization's square roots mostly are."""
        factors = {}
        for node in (step.node for step in graph.steps if isinstance(step.node, Scale)):
            roots = np.ones(node.size, dtype=object)
            for i, variance in enumerate(() if node.variance is None else node.variance.tolist()):
                square = gmpy2.mpq(variance) + gmpy2.mpq(node.epsilon)
                if not (gmpy2.is_square(square.numerator) and gmpy2.is_square(square.denominator)):
                    return None
                roots[i] = gmpy2.mpq(gmpy2.isqrt(square.numerator), gmpy2.isqrt(square.denominator))
            factors[node] = rational(node.numerator) / (rational(node.denominator) * roots)
        return cls(graph, factors)

    def __call__(self, inputs: Array) -> Array:
        """The exact outputs for rows of rationals."""
        rules: dict[type, Callable[..., Array]] = {
            Affine: lambda node, *sources: self._exact(node)(*sources),
            Scale: self._scale,
            Hinge: Hinge.__call__,
        }
        return self.graph.interpret(inputs, rules)

    def folding_seconds(self, undecided: int) -> float:
        """Infinite if the forms would not fit in memory."""
        graph = self.graph
        if (1 + graph.input_size + undecided) * graph.width > _MOST_RATIONALS:
            return np.inf
        return 2e-3 * len(graph.steps) + OPERATION_SECONDS * graph.operations * (
            1 + graph.input_size + undecided / 2
        )

    def folded(self, box: Interval, arguments: Mapping[object, Interval], poll: Callable[[], None]) -> Folded:
        """The network on a box, given bounds on the argument of each ReLU node there."""
        inputs = len(box)
        cases: list[Array] = []
        ranges: list[tuple[float, float]] = []

        # A value is a table with a column for each entry, and a row for the constant and each variable so far.
        def full(table: Array) -> Array:
            missing = np.zeros((1 + inputs + len(cases) - len(table), table.shape[1]), dtype=object)
            return np.vstack([table, missing])

        def affine(node: Affine, *sources: Array) -> Array:
            exact = self._exact(node)
            table = full(exact.bias[None])
            for operator, source in zip(exact.operators, sources, strict=True):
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
                # Outward rounding leaves a ReLU open if it only touches 0. Exact arithmetic may close it.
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
        rules: dict[type, Callable[..., Array]] = {
            Affine: affine,
            Scale: self._scale,
            Hinge: relu,
        }
        outputs = full(self.graph.interpret(start, rules)).T
        return Folded(inputs, tuple(cases), Interval(*np.reshape(ranges, (-1, 2)).T), outputs)

    def _scale(self, node: Scale, source: Array) -> Array:
        scaled: Array = source * self._factors[node]
        return scaled

    def _exact(self, node: Affine) -> Affine:
        if node not in self._affine:
            self._affine[node] = Affine(
                tuple(op.map(_converted) for op in node.operators), rational(node.bias)
            )
        return self._affine[node]


def _converted(weights: Array) -> Array:
    parts = []
    for some in np.array_split(weights.ravel(), 1 + weights.size // _CONVERTED_AT_ONCE):
        checkpoint()
        parts.append(rational(some))
    return np.concatenate(parts).reshape(weights.shape)


def undecided_in(arguments: Mapping[object, Interval]) -> int:
    """How many ReLUs may take both signs, given the bounds that `folded` takes."""
    return sum(int(((bounds.lower < 0) & (bounds.upper > 0)).sum()) for bounds in arguments.values())


def _never_negative(form: Array, box: Interval) -> bool:
    """Whether that follows from the inputs being in the box and each z being at least 0."""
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
