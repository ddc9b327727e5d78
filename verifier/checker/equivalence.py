"""Equivalence of two models: their outputs are within a tolerance of each other, or they give the same label."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from frontends.data.model_columns import ModelColumns
from frontends.ir import Affine, Array, Diagonal, Gather, Graph, Hinge, Scale, Smooth
from frontends.ir.definedness import is_guarded
from frontends.network import Network
from frontends.vnnlib import Clause, Inequality, Variable
from verifier.checker.boxes import Boxes
from verifier.checker.clauses import Clauses
from verifier.checker.graphs import are_equal, side_by_side
from verifier.checker.labels import UNKNOWN, Labels
from verifier.checker.laws import Law
from verifier.checker.properties import Bounded, Property, Target, Unsafe, ball_around, misses
from verifier.checker.rounding import above, float_above, float_below, length
from verifier.checker.runs import InFile, LabelsInFile, is_broken
from verifier.checker.shares import Floors, all_positive
from verifier.checker.substitution import Inputs
from verifier.checker.variants import Variants, disagree, verdict


class Distance(NamedTuple):
    """An input violates if |(g(x) - f(x)) / units| > tolerance, in this norm."""

    tolerance: float
    units: Array
    norm: str


def reads_of(first: Network, other: Network, stated: Any) -> Array:
    """Checks and returns the place of each input of `other` among those of `first`.

    The models settle that, unless only `other` names its inputs. It then depends on the names in the user's data.
    """
    reads = list(range(first.input_size)) if stated is None else stated
    if first._input_names or not other._input_names:
        order = ModelColumns(other._input_names, other._categories).order(first._input_names, first.name)
        is_right = reads == (order or list(range(first.input_size)))
    else:
        is_right = all(type(place) is int for place in reads) and len(
            {*reads} & {*range(first.input_size)}
        ) == len(reads)
    if not is_right or len(reads) != other.input_size:
        raise ValueError("the inputs of the two models are not matched by their names or their order")
    if any(other._categories.get(own) != first._categories.get(place) for own, place in enumerate(reads)):
        raise ValueError("the two models do not have the same categories")
    return np.array(reads)


class Tolerance(Unsafe):
    """The unsafe inputs are those at which an output of the graph, a difference or their norm, exceeds a limit."""

    of_inputs = has_shares = True

    def __init__(self, graphs: Sequence[Graph], law: Law, distance: Distance) -> None:
        norm = distance.norm if len(distance.units) > 1 else "inf"
        graph, self._graphs = _distances(side_by_side(graphs), distance.units, norm), graphs
        self._limit = limit = Fraction(distance.tolerance) ** (2 if norm == "2" else 1)
        rows = (
            Inequality({Variable("Y", n): Fraction(-1)}, -limit, True, 0) for n in range(graph.output_size)
        )
        super().__init__(graph, law, Clauses([Clause({}, (row,)) for row in rows], graph), True, True)

    @property
    def is_settled(self) -> bool:
        return are_equal(*self._graphs) and not is_guarded(self.graph)

    def bound(self, lower: Array, upper: Array, roots: Array) -> Bounded:
        boxes, size = Boxes(lower, upper), self.graph.output_size
        forms = boxes.run(self.graph, twins=self.twins)

        def lead(sign: float, constant: float) -> Floors:
            return boxes.floors(
                boxes.affine(Affine((Diagonal(np.full(size, sign)),), np.full(size, constant)), forms)
            )

        def chances(floors: Floors) -> Array:
            constant, spans = floors.on(self.law.even)
            each = Floors(constant.reshape(-1, 1), spans.reshape(constant.size, 1, spans.shape[-1]))
            return all_positive(each, np.arange(constant.size)).reshape(constant.shape)

        room = lead(-1.0, float_below(self._limit))
        sizes = (np.nan_to_num(np.abs(room.spans), posinf=0) * ~(room.least > 0)[:, :, None]).sum(axis=1)
        influence = boxes.influence + np.nan_to_num(sizes / sizes.sum(axis=1, keepdims=True))
        found = Bounded.plain(
            (room.least > 0).all(axis=1) | self.law.misses(lower, upper, roots), boxes.unstable, influence
        )
        if self.law.has_shares:
            found.shares[:, 0] = chances(lead(1.0, -float_above(self._limit))).max(axis=1)
            found.shares[:, 1] = above((1 - chances(room)).sum(axis=1), size).clip(max=1)
        return found

    def target(self, lower: Array, upper: Array, root: int) -> Target:
        return Target(self._set, range(len(self._set.clauses)), ball_around(self.law, root))

    def classify(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        return super().classify(x_prime, x_prime)

    def violates(self, x: Array, x_prime: Array) -> bool | None:
        return super().violates(x_prime, x_prime)


def _distances(product: Graph, units: Array, norm: str) -> Graph:
    """Appends each scaled difference with both signs or, outside the max norm, the sum of their sizes or squares."""
    size = len(units)
    places = np.arange(2 * size).reshape(2, size).T
    graph = product.then(Affine((Gather(np.tile([-1.0, 1.0], (size, 1)), places),), np.zeros(size)))
    graph = graph if (units == 1).all() else graph.then(Scale(np.ones(size), units))
    if norm == "inf":
        both = Gather(np.repeat([1.0, -1.0], size)[:, None], np.tile(np.arange(size), 2)[:, None])
        return graph.then(Affine((both,), np.zeros(2 * size)))
    magnitude = Hinge(np.zeros(size), -np.ones(size), np.ones(size))
    graph = graph.then(magnitude if norm == "1" else Smooth("power", size, 2.0))
    return graph.then(Affine((Gather.of(np.arange(size)[None]),), np.zeros(1)))


class Agreement(Property):
    """Both models give an input the same label. A box is safe if each gives one and the same label to all of it."""

    of_inputs = has_shares = True
    has_cases = False

    def __init__(self, graphs: Sequence[Graph], law: Law, decisions: Sequence[str | Fraction]) -> None:
        self._models = [Labels(graph, law, rule) for graph, rule in zip(graphs, decisions, strict=True)]
        super().__init__(side_by_side([model.graph for model in self._models]), law)
        self._graphs, self._decisions, self._others = graphs, decisions, cache(self._other_than)

    @property
    def is_settled(self) -> bool:
        return len(set(self._decisions)) == 1 and are_equal(*self._graphs) and not is_guarded(self.graph)

    def bound(self, lower: Array, upper: Array, roots: Array) -> Bounded:
        variants = Variants.joined(
            [Variants.of(each, np.arange(len(lower)), lower, upper) for each in self._models]
        )
        found = variants.bounded(len(lower), self.law.even if self.law.has_shares else None)
        found.safe[self.law.misses(lower, upper, roots)] = True
        return found

    def is_safe_on(self, inputs: Inputs, root: int, shortest: float) -> bool:
        target = self.target(inputs.lower, inputs.upper, root)
        return target is not None and misses(target.clauses, inputs)

    def target(self, lower: Array, upper: Array, root: int) -> Target | None:
        (label,) = self._models[0].wanted(lower[None], upper[None], np.array([root])).tolist()
        if label == UNKNOWN:
            return None
        others = self._others(label)
        return Target(others, range(len(others.clauses)), ball_around(self.law, root))

    def classify(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        labels = np.concatenate([model.enclosed(x_prime) for model in self._models])
        return disagree(np.tile(np.arange(len(x)), 2), labels, len(x))

    def violates(self, x: Array, x_prime: Array) -> bool | None:
        labels = np.concatenate([model.exactly(x_prime[None]) for model in self._models])
        return verdict(*disagree(np.zeros(2, int), labels, 1))

    def _other_than(self, label: int) -> Clauses:
        first, second = self._models
        return Clauses(
            [*first.other_than(label), *second.other_than(label, first.graph.output_size)], self.graph
        )


class ToleranceInFile(InFile):
    of_inputs = True

    def __init__(self, network: Network, law: Law, distance: Distance) -> None:
        super().__init__(network, law)
        self._distance = distance

    def breaks(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        return ~(self.excess(x, x_prime, y, y_prime) <= 0)

    def excess(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        (tolerance, units, norm), (first, second) = (
            self._distance,
            np.hsplit(y_prime[:, : self.network.output_size], 2),
        )
        return np.asarray(length((second - first) / units, norm) - tolerance)


class AgreementInFile(InFile):
    of_inputs = True

    def __init__(self, network: Network, law: Law, decisions: Sequence[str | Fraction]) -> None:
        super().__init__(network, law)
        copies = zip(network._copies, decisions, strict=True)
        self._first, self._second = (LabelsInFile(copy.network, law, rule) for copy, rule in copies)

    def breaks(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        # After all the outputs, a run has a column for each model that outputs a label.
        first, second, own = np.hsplit(y_prime, [self._first.network.output_size, self.network.output_size])
        first = np.hstack([first, own[:, : int(self._first.network._decision is not None)]])
        second = second if self._second.network._decision is None else np.hstack([second, own])
        return np.asarray(is_broken(y_prime) | (self._first.labels(first) != self._second.labels(second)))

    def excess(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        return self._first.excess(x, x_prime, y, y_prime)
