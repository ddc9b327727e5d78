"""Shows that no input of a region obeys some *cuts*, by one back-substitution with hints that need no trust.

A cut keeps an argument of a neuron, or the left side of an inequality, on one side of a level: sign (v - level) >= 0.
It narrows the range on which neurons are relaxed. Given a *pull* of at least 0 for each cut, the sum of
pull sign (v - level) is at least 0 wherever all the cuts are obeyed. So an upper bound below 0 rules that out.

A *tilt* from -1 to 1 chooses among a neuron's valid lines or planes. For ReLUs, tilts and pulls are the alpha and beta
of alpha,beta-CROWN (Wang and others, 2021).
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from frontends.ir import Affine, Array, Forest, Hinge, Node, Product, Scale, Smooth, Staircase
from verifier.checker import intervals
from verifier.checker.boxes import centres
from verifier.checker.graphs import without_softmax
from verifier.checker.lines import Lines, Planes, curve_lines, hinge_lines
from verifier.checker.points import Ends, centred
from verifier.checker.properties import Target
from verifier.checker.regions import Region
from verifier.checker.rounding import above, gamma
from verifier.checker.substitution import Rule, Substitution

CUT = np.dtype([("argument", np.int32), ("sign", np.int8), ("level", float)], align=True)
"""A cut on the argument with this number in `Root`. One with the sign 0 is only padding."""

_HIGHEST = 2.0**40  # up to this height, the jumps of a staircase are exact floats


class Root:
    """The bounds on a box before any cut, and the numbers of the neurons and their arguments, in the graph's order."""

    def __init__(self, target: Target, lower: Array, upper: Array) -> None:
        self.region, self._clauses = Region(lower, upper, target.ball), target.clauses
        self.graph = graph = without_softmax(target.clauses.graph, centres(lower, upper))
        self.bounds = Substitution(graph, self.region)
        least = self.bounds.outputs(both_ends=False)[0]
        self.left = [
            n for n in target.numbers if not target.clauses.misses(n, lower[None], upper[None], least[None])
        ]
        """The clauses that these bounds do not rule out."""
        self.is_finite = all(np.isfinite(ends).all() for ends in self.bounds.ranges)
        """Whether every value is bounded, and so defined. If not, an input may be on neither side of a cut."""
        self.layers = {
            v: step
            for v, step in enumerate(graph.steps, 1)
            if not isinstance(step.node, Affine | Scale | Forest)
        }
        """The steps whose arguments can be cut. Trees keep the bounds that they have on the whole box."""
        self.first_neurons = np.cumsum([0, *(step.node.size for step in self.layers.values())])
        self.arguments = [(v, source) for v, step in self.layers.items() for source in step.sources]
        """Each nonlinear value with each value that it reads, and at the end the inequalities' left sides."""
        self.arguments.append((len(graph.steps), len(graph.steps)))
        self.first_arguments = np.cumsum([0, *(len(self.bounds.ranges[v][0]) for _, v in self.arguments)])

    def cuts_of(self, clause: int) -> list[tuple[int, int, float]]:
        """Returns a clause's inequalities as cuts, which every input that satisfies the clause obeys."""
        return [(self.first_arguments[-2] + side, -1, most) for side, most in self._clauses.limits(clause)]

    def lines(self, value: int, entries: Array, argument: Ends, result: Ends) -> Array:
        """Returns the `Lines` of some neurons at the tilts -1, 0 and 1. They allow for mixing and substituting them."""
        if isinstance(node := self.layers[value].node, Hinge):
            some = Hinge(node.knot[entries], node.below[entries], node.above[entries])
            table = np.array([hinge_lines(some, *argument, share) for share in (0, 0.5, 1)])
        else:
            assert isinstance(node, Smooth | Staircase)
            table = np.array([curve_lines(node, argument, result, share) for share in (1 / 8, 0.5, 7 / 8)])
        slopes, offsets = (np.abs(table[:, part::2]).max(axis=(0, 1)) for part in (0, 1))
        margin = above(4 * self.bounds.slack * (slopes * np.maximum(-argument[0], argument[1]) + offsets))
        table[:, 1], table[:, 3] = table[:, 1] - margin, table[:, 3] + margin
        return table


class Tuned(NamedTuple):
    """The neurons of one layer that have tilts."""

    value: int
    entries: Array
    columns: slice
    """Where their tilts are among all."""
    table: Array
    """Their `Root.lines`. A product has none."""

    @classmethod
    def listed(cls, root: Root, neurons: Array) -> Iterator["Tuned"]:
        """Sorts `neurons`, whose numbers must rise, into their layers."""
        ends, ranges = np.searchsorted(neurons, root.first_neurons), root.bounds.ranges
        for layer, (value, step) in enumerate(root.layers.items()):
            entries = neurons[(columns := slice(*ends[layer : layer + 2]))] - root.first_neurons[layer]
            if isinstance(step.node, Product):
                yield cls(value, entries, columns, np.zeros(0))
            elif len(entries):
                both = ((ranges[v][0][entries], ranges[v][1][entries]) for v in (step.sources[0], value))
                yield cls(value, entries, columns, root.lines(value, entries, *both))


class Sides(NamedTuple):
    """The cuts of a batch that share one item of `Root.arguments`. `at` has their rows and columns in the batch."""

    argument: int
    value: int
    at: tuple[Array, Array]
    entries: Array
    signs: Array
    levels: Array


class Leaves:
    """A batch of subproblems, each with a row of `cuts`. The root must be finite."""

    def __init__(self, root: Root, tuned: list[Tuned], cuts: Array) -> None:
        self._root, self._tuned, self._count = root, tuned, len(cuts)
        self.sides: list[Sides] = []
        self.ranges: list[Ends] = []
        self._narrowed: dict[int, Array] = {}
        """Marks the rows in which cuts reach a value. The others keep the root's range, whatever batch they are in."""
        self._is_empty = np.zeros(len(cuts), bool)
        self._confine(self._sort(cuts))
        self.tables = {each.value: self._table(each) for each in tuned if each.table.size}
        self.used: dict[Node, tuple[Array, Array]] = {}
        """For whoever seeks hints: the slopes and offsets that the last bound used, and their change with the tilt."""

    def most(self, tilts: Array, pulls: Array) -> tuple[Array, Array, dict[Node, Array]]:
        """Returns a bound that is below 0 only if no input obeys the cuts, and the forms that `substituted` found."""
        bounds, tilts, pulls = self._root.bounds, tilts.clip(-1, 1), pulls.clip(min=0)
        seeds: dict[int, Array] = {len(self.ranges) - 1: np.zeros((self._count, bounds.graph.output_size))}
        levels, sizes = np.zeros((2, self._count))
        for _, value, at, entries, signs, level in self.sides:
            seed = seeds.setdefault(value, np.zeros(self.ranges[value][0].shape))
            np.add.at(seed, (at[0], entries), signs * pulls[at])
            np.add.at(levels, at[0], signs * pulls[at] * level)
            np.add.at(sizes, at[0], pulls[at] * (bounds.magnitude(value)[entries] + np.abs(level)))
        rules = {self._root.layers[each.value].node: self.rule(each, tilts) for each in self._tuned}
        linear, constant, weights = bounds.substituted(seeds, rules)
        margin = above((bounds.slack + gamma(pulls.shape[1])) * (sizes + np.abs(constant)))
        most = bounds.total(linear, constant - levels + margin, 1.0)
        return np.where(self._is_empty, -np.inf, most), linear, weights

    def planes(self, value: int) -> Planes:
        step = self._root.layers[value]
        assert isinstance(step.node, Product)
        rows = slice(None if self._narrowed.keys() & step.sources else 1)
        ends = (self.ranges[source] for source in step.sources)
        return Planes(step.node, *(centred(lower[rows], upper[rows]) for lower, upper in ends))

    def rule(self, tuned: Tuned, tilts: Array) -> Rule:
        node, (value, entries, columns, _) = self._root.layers[tuned.value].node, tuned
        if isinstance(node, Product):
            every = np.zeros((self._count, node.size))
            every[:, entries] = tilts[:, columns]
            return partial(self.planes(value).substituted, tilts=every)

        def mixed(forms: Array) -> tuple[list[Array], Array]:
            own, others, table = (
                forms[:, entries],
                np.array(self._root.bounds.lines[node]),
                self.tables[value],
            )
            others[:, entries] = 0
            (part,), constant = Lines(*others).substituted(forms)
            # A mix of two valid lines is valid.
            left, middle, right = np.where(own > 0, table[:, 2:], table[:, :2])
            change = np.where(tilts[:, columns] < 0, middle - left, right - middle)
            self.used[node] = (line := middle + tilts[:, columns] * change), change
            part[:, entries] = own * line[0]
            return [part], constant + np.vecdot(own, line[1])

        return mixed

    def _sort(self, cuts: Array) -> list[Sides]:
        """Sorts the cuts into `sides`. Returns those, and the limits that they imply for the results of staircases."""
        root, (rows, columns), limits = self._root, np.nonzero(cuts["sign"]), []
        places = np.searchsorted(root.first_arguments, cuts["argument"][rows, columns], "right") - 1
        for place in np.unique(places).tolist():
            (reader, value), at = root.arguments[place], (rows[places == place], columns[places == place])
            entries, signs = cuts["argument"][at] - root.first_arguments[place], cuts["sign"][at]
            sides = Sides(place, value, at, entries, signs, cuts["level"][at])
            if isinstance(node := root.graph.steps[reader - 1].node, Staircase):
                # Here the level is a height h. The result is at most h or at least h + 1, and its argument is then on
                # the same side of the jump between them.
                heights = np.floor(sides.levels.clip(-_HIGHEST, _HIGHEST)) * (node.function != "step")
                limits.append(sides._replace(value=reader, levels=heights + (signs > 0)))
                sides = sides._replace(levels=node.jump_from(heights))
            self.sides.append(sides)
        return [*self.sides, *limits]

    def _confine(self, limits: list[Sides]) -> None:
        """Applies the cuts to the ranges. Intervals pass that on, as from the argument of a gate to its product."""
        graph = self._root.graph
        for value, (step, known) in enumerate(
            zip([None, *graph.steps], self._root.bounds.ranges, strict=True)
        ):
            lower, upper = (np.broadcast_to(end, (self._count, len(end))) for end in known)
            rows = np.zeros(self._count, bool)
            if step and self._narrowed.keys() & step.sources and not graph.is_piecewise_linear:
                for source in step.sources:
                    rows |= self._narrowed.get(source, False)
                least, most = intervals.image(step, *(self.ranges[source] for source in step.sources))
                least, most = np.where(rows[:, None], [least, most], np.nan)
                lower, upper = intervals.meet((lower, upper), (least, most))
            for each in (each for each in limits if each.value == value):
                lower, upper, at = lower.copy(), upper.copy(), (each.at[0], each.entries)
                np.maximum.at(lower, at, np.where(each.signs > 0, each.levels, -np.inf))
                np.minimum.at(upper, at, np.where(each.signs < 0, each.levels, np.inf))
                rows[at[0]] = True
            if rows.any():
                self._narrowed[value] = rows
                self._is_empty |= (lower > upper).any(axis=1)
            self.ranges.append((lower, upper))

    def _table(self, tuned: Tuned) -> Array:
        """Returns each subproblem's `Root.lines`. Only those on a narrower range are computed again."""
        root, (value, entries, _, table) = self._root, tuned
        both, table = (
            (root.layers[value].sources[0], value),
            np.repeat(table[:, :, None], self._count, axis=2),
        )
        is_new = np.zeros(table.shape[2:], bool)
        for each in self._narrowed.keys() & both:
            for own, known in zip(self.ranges[each], root.bounds.ranges[each], strict=True):
                is_new |= own[:, entries] != known[entries]
        rows, columns = np.nonzero(is_new)
        if len(rows):
            at = rows, entries[columns]
            ends = ((self.ranges[each][0][at], self.ranges[each][1][at]) for each in both)
            table[:, :, rows, columns] = root.lines(value, at[1], *ends)
        return table
