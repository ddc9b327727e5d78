"""Sets of inputs and outputs: unions of clauses, each a box of inputs and some linear inequalities."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property, reduce
from math import inf, nextafter
from typing import Any

import numpy as np
from gmpy2 import mpq
from numpy.random import Generator

from frontends import vnnlib
from frontends.ir import INPUT, Affine, Array, Dense, Graph
from frontends.stopping import with_checkpoints
from frontends.vnnlib import Clause, Inequality
from verifier.checker.exact import Box, Row
from verifier.checker.graphs import SMALLEST_FACTOR
from verifier.checker.laws import Closeness, Law, collected
from verifier.checker.outcomes import Poll, UndecidedError
from verifier.checker.rounding import TINY, float_above, float_below, gamma, nearest, rational

_MOST_NUMBERS = 1 << 26
Region = tuple[Array, Array, Array, Array]


class Clauses:
    """A union of clauses, each a box and some linear inequalities. `graph` maps inputs to all their left sides."""

    def __init__(self, clauses: Sequence[Clause], graph: Graph) -> None:
        self.clauses, inputs = clauses, graph.input_size
        distinct = {id(each): each for clause in clauses for each in clause.inequalities}
        if len(distinct) * (inputs + graph.output_size) + len(clauses) * inputs > _MOST_NUMBERS:
            raise UndecidedError("The specification is too large for the checker.")
        places = {key: place for place, key in enumerate(distinct)}
        self._scores = [[places[id(each)] for each in clause.inequalities] for clause in clauses]
        count = max(len(distinct), 1)
        self._weights = {"Y": np.zeros((count, graph.output_size)), "X": np.zeros((count, inputs))}
        self._bounds = np.zeros((2, count))
        for place, each in enumerate(distinct.values()):
            unit = max(map(abs, each.coefficients.values()))
            if min(map(abs, each.coefficients.values())) / unit < SMALLEST_FACTOR:
                raise UndecidedError("An inequality's coefficients differ too much in size for the checker.")
            # Each weight is rounded once, for which `gamma` has room.
            for variable, value in each.coefficients.items():
                self._weights[variable.side][place, variable.position] = value / unit
            self._bounds[:, place] = float_below(each.bound / unit), float_above(each.bound / unit)
        node = Affine((Dense(self._weights["Y"]), Dense(self._weights["X"])), np.zeros(count))
        self.graph = graph.then(node, len(graph.steps), INPUT)
        shared = {id(clause.box): clause.box for clause in clauses}  # rounding an image's box is slow
        rounded = {key: (_outer(box, inputs), _members(box, inputs)) for key, box in shared.items()}
        self.boxes = [rounded[id(clause.box)][0] for clause in clauses]
        """Each clause's box of inputs, rounded outward to floats."""
        self._members = [rounded[id(clause.box)][1] for clause in clauses]

    def out_of_reach(self, lower: Array, upper: Array, least_scores: Array) -> Array:
        """Whether each box misses every clause, by lying outside the clause's box or failing one of its inequalities.

        `least_scores` are lower bounds, on each box, for the left sides of the inequalities.
        """
        missed = (self.misses(number, lower, upper, least_scores) for number in range(len(self.clauses)))
        return reduce(np.logical_and, missed, np.ones(len(lower), bool))

    def misses(self, number: int, lower: Array, upper: Array, least_scores: Array) -> Array:
        (low, high), scores = self.boxes[number], self._scores[number]
        fails = least_scores[:, scores] > self._bounds[1, scores]
        return np.asarray(((upper < low) | (lower > high)).any(axis=1) | fails.any(axis=1))

    def limits(self, number: int) -> list[tuple[int, float]]:
        """Lists a clause's inequalities, each as an output of `graph` and a float that it may not exceed."""
        return [(score, float(self._bounds[1, score])) for score in self._scores[number]]

    def classify(self, points: Array, least: Array, most: Array) -> tuple[Array, Array]:
        """Says which points certainly satisfy a clause, and which may, from bounds on the inequalities' left sides."""
        must, may = np.zeros((2, len(points)), bool)
        for inside, scores in zip(self._in_boxes(points), self._scores, strict=True):
            must |= inside & (most < self._bounds[0])[:, scores].all(axis=1)
            may |= inside & ~(least > self._bounds[1])[:, scores].any(axis=1)
        return must, may

    def contains(self, points: Array, outputs: Array) -> Array:
        """Decides exactly which points satisfy a clause. The points and their outputs are floats, taken as exact."""
        terms = [(values, self._weights[side].T) for side, values in (("X", points), ("Y", outputs))]
        scores = sum(values @ weights for values, weights in terms)
        error = gamma(points.shape[1] + outputs.shape[1]) * sum(abs(v) @ abs(w) for v, w in terms) + TINY
        must, may = self.classify(points, np.subtract(scores, error), np.add(scores, error))
        for place in np.flatnonzero(may & ~must):
            must[place] = self.holds_at(rational(points[place]), rational(outputs[place]), exact_box=False)
        return must

    def depth(self, points: Array, outputs: Array) -> Array:
        """Estimates the margin by which each point's outputs satisfy some clause. It is negative if they satisfy none.

        It is inf for a non-finite output, and -inf if the point clearly fails every clause's constraints on the inputs.
        """
        finite, of_inputs = np.isfinite(outputs).all(axis=1, keepdims=True), ~self._weights["Y"].any(axis=1)
        room = self._bounds[0] - points @ self._weights["X"].T - np.nan_to_num(outputs) @ self._weights["Y"].T
        slack = 2.0**-30 * (1 + abs(points) @ abs(self._weights["X"].T))
        room = np.where(of_inputs, np.where(room >= -slack, inf, -inf), np.where(finite, room, inf))
        depths = np.full(len(points), -inf)
        for inside, scores in zip(self._in_boxes(points), self._scores, strict=True):
            depths = np.fmax(depths, np.where(inside, room[:, scores].min(axis=1, initial=inf), -inf))
        return depths

    def allows(self, points: Array) -> Array:
        """Returns which points lie in the input region of some clause, ignoring all constraints on the outputs."""
        return np.asarray(np.any([_in_region(points, *region) for region in self.regions], axis=0))

    def rows(self, number: int, outputs: Array, *, exact_box: bool) -> list[Row]:
        """Returns clause `number` as linear constraints on the inputs, given the `outputs` as affine forms of them.

        Without `exact_box`, the closed ends of the clause's box are rounded outward to floats.
        """
        clause, inputs = self.clauses[number], rational(np.eye(len(outputs)))
        forms = {"Y": outputs.T, "X": inputs[1:]}
        rows = [
            Row(inputs[0] * mpq(each.bound) - _left_side(each, forms), each.strict)
            for each in clause.inequalities
        ]
        for (axis, sign), (end, closed) in clause.box.items():
            bound = end if exact_box or not closed or float_above(end) == inf else float_above(end)
            rows.append(Row(inputs[0] * mpq(bound) - inputs[1 + axis] * sign, not closed))
        return rows

    def holds_at(self, point: Array, outputs: Array, *, exact_box: bool) -> bool:
        """Whether a rational point satisfies some clause. Box bounds are first rounded to floats unless `exact_box`."""

        def meets(each: Inequality) -> bool:
            total = _left_side(each, {"X": point, "Y": outputs})
            return bool(total < each.bound if each.strict else total <= each.bound)

        candidates = self.around(point, exact_box=exact_box)
        return any(all(map(meets, self.clauses[n].inequalities)) for n in candidates)

    def around(self, point: Array, *, exact_box: bool) -> list[int]:
        """Returns the indices of the clauses whose boxes contain a rational point."""
        if not exact_box:
            return [n for n, inside in enumerate(self._in_boxes(point.astype(float))) if inside]
        return [
            number
            for number, clause in enumerate(self.clauses)
            if all(
                sign * point[axis] <= end if closed else sign * point[axis] < end
                for (axis, sign), (end, closed) in clause.box.items()
            )
        ]

    def must_hold(self, numbers: Sequence[int], most_scores: Array) -> bool:
        return any((most_scores < self._bounds[0])[self._scores[n]].all() for n in numbers)

    @cached_property
    def regions(self) -> list[Region]:
        """The distinct input regions of the clauses, each as (low, high, A, b): a box cut by A x <= b."""
        found = {}
        for clause, scores in zip(self.clauses, self._scores, strict=True):
            cuts = [score for score in scores if not self._weights["Y"][score].any()]
            if (key := (id(clause.box), *cuts)) not in found:
                closed = {side: (end, True) for side, (end, _) in clause.box.items()}
                found[key] = (
                    *_members(closed, self.graph.input_size),
                    self._weights["X"][cuts],
                    self._bounds[1, cuts],
                )
        return list(found.values())

    def _in_boxes(self, points: Array) -> Iterator[Any]:
        return (((points >= low) & (points <= high)).all(axis=-1) for low, high in self._members)


class OnRegions(Law):
    """The uniform distribution of single inputs on a union of boxes, which inequalities may cut."""

    def __init__(self, regions: list[Region], closeness: Closeness, words: str) -> None:
        lower, upper = (np.array([region[end] for region in regions]) for end in (0, 1))
        super().__init__(lower, upper, closeness, words)
        self._regions, self.is_cut = regions, any(len(region[2]) for region in regions)

    def draw(self, roots: Array, count: int, rng: Generator, poll: Poll) -> tuple[Array, Array]:
        widths = self.upper - self.lower
        volumes = np.log(widths[:, (widths > 0).any(axis=0)]).sum(axis=1)
        if not np.isfinite(volumes).all():
            raise UndecidedError(
                "The checker draws from a region only if each of its boxes bounds every input."
            )
        chances = np.exp(volumes - volumes.max())

        def some() -> Array:
            picked = rng.choice(len(chances), count, p=chances / chances.sum())
            offsets = widths[picked] * rng.random(widths[picked].shape)
            x = np.minimum(self.lower[picked] + offsets, self.upper[picked])
            first = np.full(count, -1)  # a point that two regions hold belongs to the first
            for number, region in enumerate(self._regions):
                first[_in_region(x, *region) & (first < 0)] = number
            return np.compress(first == picked, x, axis=0)

        return (x := collected(count, poll, some)), x

    def admits(self, x: Array, x_prime: Array) -> bool:
        return any(self._holds(x, root) for root in range(len(self.lower)))


def _in_region(points: Array, low: Array, high: Array, matrix: Array, bounds: Array) -> Any:
    return ((points >= low) & (points <= high)).all(axis=1) & (points @ matrix.T <= bounds).all(axis=1)


def _left_side(each: Inequality, values: dict[str, Array]) -> Any:
    return sum(values[side][place] * mpq(value) for (side, place), value in each.coefficients.items())


def _outer(box: vnnlib.Box, inputs: int) -> Box:
    ends = np.full((2, inputs), inf)
    for (axis, sign), (end, _) in with_checkpoints(box.items()):
        ends[int(sign > 0), axis] = float_above(end)
    return -ends[0], ends[1]


def _members(box: vnnlib.Box, inputs: int) -> Box:
    """Rounds a rational box to floats: each non-strict bound to the nearest float, and each strict bound inward."""
    ends = np.full((2, inputs), inf)
    for (axis, sign), (end, closed) in with_checkpoints(box.items()):
        near = nearest(end)
        ends[int(sign > 0), axis] = near if closed or Fraction(near) < end else nextafter(near, -inf)
    return -ends[0], ends[1]
