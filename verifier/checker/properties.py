"""The checker's own properties: how to show a box or a linear region safe, and how to tell if a pair violates."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from frontends.ir import Array, Graph, Scale
from verifier.checker import exact, norms, points
from verifier.checker.boxes import Boxes, can_bound
from verifier.checker.clauses import Clauses
from verifier.checker.exact import Box, Row
from verifier.checker.graphs import without_maxima
from verifier.checker.laws import Law
from verifier.checker.locality import analyses
from verifier.checker.outcomes import UndecidedError
from verifier.checker.points import Near
from verifier.checker.regions import Ball
from verifier.checker.rounding import TINY, above, gamma, length, rational
from verifier.checker.substitution import Inputs, Substitution
from verifier.checker.twins import Twins, twins_in


class Bounded(NamedTuple):
    """For each box: whether it is proved safe, its count of unstable ReLUs, and a splitting score for each input."""

    safe: Array
    unstable: Array
    influence: Array
    shares: Array
    """For each box, a lower and an upper bound on the share of its probability that violates."""

    @classmethod
    def plain(cls, safe: Array, unstable: Array, influence: Array) -> "Bounded":
        return cls(safe, unstable, influence, np.tile([0.0, 1.0], (len(safe), 1)))

    @classmethod
    def none(cls, lower: Array) -> "Bounded":
        """Returns the result of proving nothing about a batch of boxes."""
        return cls.plain(np.zeros(len(lower), bool), np.zeros(len(lower), int), np.zeros(lower.shape))


class Target(NamedTuple):
    """What a box must miss to be safe: the clauses with these `numbers`, at its points within `ball`, if any."""

    clauses: Clauses
    numbers: Sequence[int]
    ball: Ball | None = None


class Property(ABC):
    """A condition on pairs of close inputs. A box is called *safe* if it is proved to contain no violating pair.

    Safety must also compose: if safe boxes cover a box of the distribution's support, no pair in that box violates.
    """

    ignores_thin_sets = False
    """Whether a box is safe once the interiors of its linear regions are, so that their faces need no check."""
    needs_shortest = False
    """Whether `is_safe_on` uses `shortest`, so that a tail bound must spend a share of its probability on that."""
    has_cases = True
    """Whether `obligations` can show a box to be safe."""
    has_tails = True
    """Whether `is_safe_on` can show a set to be safe."""
    has_shares = False
    """Whether `bound` tells how much of a box violates."""
    of_inputs = False
    """Whether x' alone decides if a pair violates. Its counterexample is then an input and a partner that shows it."""
    runs = 1
    """About how many evaluations of the model it takes to judge one input."""
    incomplete: str | None = None
    """If the checker finds only some of the violations, a sentence that says why."""

    def __init__(self, graph: Graph, law: Law) -> None:
        self.graph, self.law = graph, law

    @cached_property
    def rational(self) -> Graph | None:
        return exact.rational_graph(self.graph)

    @property
    def is_settled(self) -> bool:
        """Whether the model's structure shows that nothing in the support violates, with no need of a partition."""
        return False

    @abstractmethod
    def bound(self, lower: Array, upper: Array, roots: Array) -> Bounded: ...

    def is_safe_on(self, inputs: Inputs, root: int, shortest: float) -> bool:
        """Whether no pair violates within the convex set on which the bounds of `inputs` hold.

        Around data, x is row number `root`, and only x' is in the set, at least `shortest` away from x.
        """
        return False

    def obligations(self, outputs: Array, box: Box, root: int) -> list[list[Row]]:
        """Returns the polyhedra that a linear region must not meet to be safe. `outputs` is the model's affine map."""
        return [[]]

    @abstractmethod
    def classify(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        """Returns which pairs of floats certainly violate, and which may, given the rounding error."""

    @abstractmethod
    def violates(self, x: Array, x_prime: Array) -> bool | None:
        """Whether one rational pair violates: exactly if possible, else with bounds on rounding. None if in doubt."""

    def is_shown_by(self, point: Array, partner: Array) -> bool | None:
        """Whether a rational input violates a property `of_inputs`. `partner` may hint at what to compare it with."""
        return self.violates(point, point)

    def target(self, lower: Array, upper: Array, root: int) -> Target | None:
        """Returns what a box within this root must miss, or None if its safety is no matter of single inputs."""
        return None

    def stays_violated(self, x: Array, x_prime: Array) -> bool:
        """Whether all the pairs near enough to this violating one violate too."""
        return True


def near(values: Array) -> Near:
    """Converts floats or rationals to floats with a bound on the error of that conversion."""
    floats = values.astype(float)
    if values.dtype != object:
        return Near(floats, np.zeros(values.shape))
    return Near(floats, (gamma(0) * np.abs(floats) + TINY) * (values != floats))


def around(law: Law, values: Array) -> Near:
    """Returns a tiny box around each rational input, with room on every input that varies."""
    floats, error = near(values)
    return Near(floats, np.where(law.continuous | law.moving, gamma(0) * np.abs(floats) + TINY, error))


def ball_around(law: Law, root: int) -> Ball | None:
    """Returns the inputs near a data row, if they are fewer than those of its box."""
    radius, norm = float(above(np.array(law.closeness.delta * law.stretch))), law.closeness.norm
    if law.rows is None or norm == "inf" or not np.isfinite(radius):
        return None
    return Ball(law.rows[root], law.closeness.units, radius, norm)


class Lipschitz(Property):
    """The property |f(x') - f(x)| <= k |x' - x|.

    A box is safe if the slope of f on it is at most k, since changes in f add up along the segment from x to x'.
    """

    ignores_thin_sets = (
        True  # by continuity, a slope bound on the regions' interiors holds on their faces too
    )

    def __init__(self, graph: Graph, law: Law, k: float, output_units: Array) -> None:
        scaled = graph.then(Scale(np.ones(graph.output_size), output_units))
        super().__init__(graph if (output_units == 1).all() else scaled, law)
        self.k, self._norm, self.needs_shortest = k, law.closeness.norm, law.rows is not None
        self.has_cases = graph.is_piecewise_linear  # trees are not continuous

    def bound(self, lower: Array, upper: Array, roots: Array) -> Bounded:
        boxes = Boxes(lower, upper, self.law.scales, self._norm)
        gain = norms.gain_above(*boxes.changes(boxes.run(self.graph)), self._norm)
        return Bounded.plain(gain <= self.k, boxes.unstable, boxes.influence)

    def is_safe_on(self, inputs: Inputs, root: int, shortest: float) -> bool:
        if self.law.rows is not None:
            y = points.evaluate(self.graph, near(self.law.rows[[root]]))
            ranges = (bounds.outputs(both_ends=True) for bounds in analyses(self.graph, inputs))
            jumps = (length(np.maximum(high - y.lower, y.upper - low), self._norm) for low, high in ranges)
            allowed = min(self.k * shortest, float(np.finfo(float).max))  # so that no overflow is within it
            return any(above(jump[0], self.graph.output_size) <= allowed for jump in jumps)
        if not can_bound(graph := without_maxima(self.graph)):
            raise UndecidedError("The model is too large for the checker's bounds.")
        boxes = Boxes(inputs.lower[None], inputs.upper[None], self.law.scales, self._norm)
        run = boxes.run(graph, Substitution(graph, inputs).ranges)
        return bool(norms.gain_above(*boxes.changes(run), self._norm) <= self.k)

    def obligations(self, outputs: Array, box: Box, root: int) -> list[list[Row]]:
        jacobian = outputs[1:] * rational(self.law.scales)[:, None]
        return [] if norms.gain_is_at_most(jacobian, mpq(self.k), self._norm) else [[]]

    def classify(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        must, may = self._classified(near(x), near(x_prime))
        return must, may & ~(x == x_prime).all(axis=1)

    def stays_violated(self, x: Array, x_prime: Array) -> bool:
        """A model that jumps may violate at a single point, which has probability 0."""
        if self.graph.is_piecewise_linear:
            return True
        start = around(self.law, x[None]) if self.law.rows is None else near(x[None])
        return bool(self._classified(start, around(self.law, x_prime[None]))[0][0])

    def _classified(self, start: Near, end: Near) -> tuple[Array, Array]:
        least_step, most_step = self._distance(start, end, self.law.closeness.units)
        y, y_prime = points.evaluate(self.graph, start), points.evaluate(self.graph, end)
        least, most = self._distance(y, y_prime, 1.0)
        return least > above(self.k * most_step), ~(above(most) <= self.k * least_step)

    def violates(self, x: Array, x_prime: Array) -> bool | None:
        if self.rational is None:
            must, may = self.classify(x[None], x_prime[None])
            return bool(must[0]) if must[0] == may[0] else None
        y, y_prime = exact.evaluate(self.rational, np.array([x, x_prime]))
        allowed = (x_prime - x) / rational(self.law.closeness.units) * mpq(self.k)
        return bool(norms.size(y_prime - y, self._norm) > norms.size(allowed, self._norm))

    def _distance(self, start: Near, end: Near, units: Array | float) -> tuple[Array, Array]:
        sizes = np.abs(end.value - start.value)
        errors, count = above(start.error + end.error + gamma(0) * sizes), sizes.shape[1]
        least = length((sizes - errors).clip(min=0) / units, self._norm) * (1 - gamma(count)) - TINY
        return least, above(length((sizes + errors) / units, self._norm), count)


class Unsafe(Property):
    """A VNN-LIB property, violated by any input in one of `clauses`. `measured` rounds their input bounds to floats."""

    def __init__(
        self, graph: Graph, law: Law, clauses: Clauses, measured: bool, is_product: bool = False
    ) -> None:
        super().__init__(graph, law)
        self._set, self._exact_box, self._is_product = clauses, not measured, is_product

    @cached_property
    def twins(self) -> Twins:
        return twins_in(self.graph, self.law.pilot) if self._is_product else {}

    def bound(self, lower: Array, upper: Array, roots: Array) -> Bounded:
        return out_of_reach(self._set, lower, upper, self.twins)

    def is_safe_on(self, inputs: Inputs, root: int, shortest: float) -> bool:
        return misses(self._set, inputs)

    def target(self, lower: Array, upper: Array, root: int) -> Target | None:
        numbers = np.arange(len(self._set.clauses))
        if (
            self._exact_box
        ):  # each clause's box is a root, all of whose pieces must be safe, so no other need answer
            own = np.equal(self._set.boxes, [self.law.lower[root], self.law.upper[root]])
            numbers = numbers[own.all(axis=(1, 2))]
        return Target(self._set, numbers.tolist())

    def obligations(self, outputs: Array, box: Box, root: int) -> list[list[Row]]:
        meets = [((low <= box[1]) & (box[0] <= high)).all() for low, high in self._set.boxes]
        return [self._set.rows(n, outputs, exact_box=self._exact_box) for n, met in enumerate(meets) if met]

    def classify(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        scores = points.evaluate(self._set.graph, near(x))
        return self._set.classify(x, scores.lower, scores.upper)

    def violates(self, x: Array, x_prime: Array) -> bool | None:
        if self.rational is not None:
            return self._set.holds_at(x, exact.evaluate(self.rational, x[None])[0], exact_box=self._exact_box)
        most = points.evaluate(self._set.graph, near(x[None])).upper[0]
        return self._set.must_hold(self._set.around(x, exact_box=self._exact_box), most) or None


def out_of_reach(clauses: Clauses, lower: Array, upper: Array, twins: Twins | None = None) -> Bounded:
    """Tries to prove by linear bounds that no point of each box satisfies any of the clauses."""
    low, high = np.min([box[0] for box in clauses.boxes], 0), np.max([box[1] for box in clauses.boxes], 0)
    boxes = Boxes(lower.clip(low, high), upper.clip(low, high))
    least, _, spans = boxes.range(boxes.run(clauses.graph, twins=twins))
    influence = boxes.influence + np.nansum(spans / spans.sum(axis=(1, 2), keepdims=True), axis=2)
    return Bounded.plain(clauses.out_of_reach(lower, upper, least), boxes.unstable, influence)


def misses(clauses: Clauses, inputs: Inputs) -> bool:
    """Whether no input satisfies a clause, within the set on which the bounds of `inputs` hold."""
    leasts = (bounds.outputs(both_ends=False)[0] for bounds in analyses(clauses.graph, inputs))
    return any(
        clauses.out_of_reach(inputs.lower[None], inputs.upper[None], least[None])[0] for least in leasts
    )
