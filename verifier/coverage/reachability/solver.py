"""Decides combinations of neuron states with z3, in exact arithmetic, where bounds and gradients cannot."""

from collections.abc import Callable
from functools import cache, reduce
from math import isfinite

import numpy as np
import z3

from domains.interval import Interval
from domains.linear_programs import OverBudgetError
from domains.polyhedron import Polyhedron
from frontends.ir import Array, Hinge
from verifier.costs import priced
from verifier.coverage.reachability.conditions import Conditions
from verifier.coverage.reachability.goals import Goals
from verifier.engine.crown.bounds import Crown
from verifier.engine.exact.rational import Folded, RationalGraph
from verifier.engine.exact.smt import Encoding, Term

_MOST_UNSTABLE, _MOST_SCORES = 64, 256
_MARGINS = (1e-2, 1e-4, 1e-6)  # slack, relative to a score's magnitude, so that a solution survives rounding


def by_solver(
    conditions: Conditions, crown: Crown, limits: Array, goals: Goals, poll: Callable[[], None]
) -> None:
    graph, box = conditions.graph, crown.inputs.boxes[0]
    too_large = crown.unstable_count > _MOST_UNSTABLE or conditions.size > _MOST_SCORES
    if too_large or not graph.is_piecewise_linear:
        return
    exact = RationalGraph.of(graph)
    if exact is None or (folding := exact.folding_seconds(crown.unstable_count)) > goals.seconds_left / 2:
        return
    hinges = (step for step in graph.steps if isinstance(step.node, Hinge))
    network = exact.folded(box, {step.node: crown.ranges[step.sources[0]][0] for step in hinges}, poll)
    goals.spent += folding
    encoding = _StateEncoding(network, box, poll, goals.seconds_left)
    encoding.define(conditions, limits, crown.ranges[-1].magnitude[0])
    try:
        for goal in np.flatnonzero(goals.open).tolist():
            if goals.open[goal] and encoding.spent + priced(solver_terms=encoding.terms) < goals.seconds_left:
                _settle(encoding, goals, goal)
    except OverBudgetError:
        pass
    finally:
        goals.spent += encoding.spent + priced(solver_terms=encoding.terms)


def _settle(encoding: "_StateEncoding", goals: Goals, goal: int) -> None:
    for margin in (0.0, *_MARGINS):
        goals.spent += priced(solver_calls=1)
        if (point := encoding.point(goals.sides[goal], margin)) is not None:
            goals.try_points(point[None])
        elif not margin:
            goals.rule_out(goal)
        if not goals.open[goal]:
            return
    if encoding.is_exact(goals.sides[goal]):
        goals.ties[goal], goals.open[goal] = True, False


class _StateEncoding(Encoding):
    def __init__(self, network: Folded, box: Interval, poll: Callable[[], None], seconds: float) -> None:
        super().__init__(network, Polyhedron.of_box(box), poll, seconds)
        self._margin = z3.Real("margin", self._context)
        self._state = cache(self._term)
        self.terms = 0

    def define(self, conditions: Conditions, limits: Array, sizes: Array) -> None:
        self._scores = [self._affine(form) for form in self._network.outputs]
        self._limits, self._sizes = limits, np.nan_to_num(sizes, posinf=1)
        layers = zip(conditions.rules, conditions.spans, strict=True)
        self._layers = [(rule, span) for rule, span in layers for _ in rule.places]
        self.terms += int(np.count_nonzero(self._network.outputs))

    def is_exact(self, sides: Array) -> bool:
        """Whether z3 has the on/off neuron states `sides` exactly. It has a relaxation for min-max scaled channels."""
        rules = (self._layers[side % len(self._layers)][0] for side in sides)
        return all(rule.positions == 1 or not rule.scaled for rule in rules)

    def point(self, sides: Array, margin: float) -> Array | None:
        """Find an input that gives the on/off neuron states `sides` by at least `margin`, or None if none exists."""
        goal = z3.And(self._margin == self._number(margin), *map(self._state, sides.tolist()))
        return self._point().astype(np.float64) if self._satisfiable(goal) else None

    def _term(self, side: int) -> Term:
        on, neuron = divmod(side, len(self._scores))
        score, room = self._scores[neuron], self._margin * self._number(float(self._sizes[neuron]))
        if not self.is_exact(np.array([side])):
            limit = float(self._limits[side])
            if not isfinite(limit):
                return z3.BoolVal(limit > 0, self._context)
            return (-score if on else score) + room <= self._number(limit)
        levels = self._levels(neuron)
        self.terms += 4 * len(levels)
        if on:
            return z3.Or(*(score - room > level for level in levels), self._context)
        return z3.And(*(score + room <= level for level in levels), self._context)

    def _levels(self, neuron: int) -> list[Term]:
        """Return thresholds as z3 terms: the neuron is on exactly if the sum of its tensor entries exceeds any of them.

        In a min-max scaled layer there is a threshold for each other neuron, which might be the layer's minimum.
        """
        rule, span = self._layers[neuron]
        share = self._number(float(rule.thresholds[neuron - span.start]))
        if not rule.scaled:
            return [share * rule.positions]
        values = [z3.If(score > 0, score, 0) if rule.rectified else score for score in self._scores[span]]
        others = values[: neuron - span.start] + values[neuron - span.start + 1 :]
        if not rule.thresholds[neuron - span.start]:
            return others
        most = reduce(lambda first, second: z3.If(first > second, first, second), values)
        return [(1 - share) * least + share * most for least in others]
