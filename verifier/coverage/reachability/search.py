"""Goes over the layers in rounds of growing effort, with each method in turn."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import get_args

import numpy as np

from domains.interval import Interval
from frontends.ir import Array, Node
from frontends.layers import Traced
from verifier.coverage.gauges import Gauge, gauges_of
from verifier.coverage.neurons import Neurons
from verifier.coverage.reachability import structure
from verifier.coverage.reachability.cases import by_cases
from verifier.coverage.reachability.cells import by_cells
from verifier.coverage.reachability.conditions import Conditions
from verifier.coverage.reachability.goals import Goals
from verifier.coverage.reachability.ledger import Ledger
from verifier.coverage.reachability.solver import by_solver
from verifier.engine.crown.relaxation import Relaxation
from verifier.engine.ibp import VALUES
from verifier.engine.workers import Workers

_FIRST_EFFORT, _GROWTH, _AMPLE_EFFORT = 0.05, 3.0, 30.0
_MOST_GOALS = 1 << 15  # cells of one table, in one round


class Search:
    """What it finds is in the ledger at all times, so that the clock may stop it anywhere."""

    def __init__(self, neurons: Neurons, traced: Traced, ledger: Ledger, workers: Workers, seed: int) -> None:
        self._neurons, self._graph, self._ledger, self._workers = neurons, traced.graph, ledger, workers
        self._gauges, self._box = gauges_of(neurons, traced), ledger.box
        self._generator = np.random.default_rng(seed)
        self._floored: dict[Gauge, bool] = {}
        """Once it is known, whether some ReLU of the layer gives 0 on every input."""
        self._spent = 0.0

    @property
    def spent(self) -> float:
        """Nominal seconds."""
        return self._spent + self._ledger.spent

    def run(self, seconds: float = np.inf, report: Callable[[], None] = lambda: None) -> None:
        """Until nothing is open, more effort would not help, or these nominal seconds are spent."""
        ledger, end, effort = self._ledger, self.spent + seconds, _FIRST_EFFORT
        ledger.rule_out(structure.impossible(self._graph, self._gauges, self._neurons.wiring))
        while ledger.open:
            before, open_before = self.spent, len(ledger.open)
            for layer in sorted(range(len(self._gauges)), key=self._at_stake, reverse=True):
                if self.spent >= end:
                    return
                self._workers.check()
                self._work_on(layer, min(effort, end - self.spent))
                report()
            if (
                effort >= _AMPLE_EFFORT
                and len(ledger.open) == open_before
                and self.spent - before < effort / 16
            ):
                return
            effort *= _GROWTH

    def _at_stake(self, layer: int) -> int:
        """The part in the score of the pairs that end in this layer and are open."""
        masks, memberships = self._ledger.open.masks, self._neurons.wiring.memberships
        return sum(
            count * int(np.count_nonzero(masks[t])) for t, count in memberships.items() if t[1] == layer
        )

    def _work_on(self, layer: int, effort: float) -> None:
        """First on its neurons alone, since a state that is ruled out takes many combinations with it."""
        wiring = self._neurons.wiring
        tables = [table for table in wiring.memberships if table[1] == layer]
        layers = sorted({layer, *(first for first, _ in tables)})
        neurons = np.concatenate([np.r_[wiring.spans[each]] for each in layers])
        side_of = np.zeros(2 * wiring.neurons, int)
        side_of[np.concatenate([neurons, wiring.neurons + neurons])] = np.arange(2 * len(neurons))
        own = np.r_[wiring.spans[layer]]
        singles = np.concatenate([own, wiring.neurons + own])[:, None].repeat(2, axis=1)
        problem = None
        for part in ([None], tables):
            listed = (singles if t is None else self._ledger.open.combinations(t, _MOST_GOALS) for t in part)
            combinations = self._generator.permutation(np.vstack([singles[:0], *listed]))
            combinations = combinations[self._ledger.open.holds(combinations)]
            if len(combinations) and (problem := problem or self._problem(layers, effort)):
                self._pursue(*problem, combinations, side_of[combinations], effort)

    def _problem(self, layers: list[int], effort: float) -> tuple[Conditions, Relaxation, Array] | None:
        """With the limits on the whole range. None if that alone would take too long."""
        if 4e-9 * self._graph.operations + 2e-7 * self._graph.entries > 4 * effort:
            return None
        gauges = [self._gauges[layer] for layer in layers]
        conditions = Conditions(self._graph, gauges, [self._entries[gauge] for gauge in gauges])
        relaxation = Relaxation(conditions.graph, self._box, None)
        for seconds in relaxation.build(self._workers, effort):
            self._spent += seconds
            self._workers.check()
        ends = relaxation.range_of(len(conditions.graph.steps))
        least = np.concatenate([ends.lower, -ends.upper])
        if (seconds := len(least) * relaxation.pass_seconds) <= 2 * effort:
            self._spent += seconds
            for sides in np.array_split(
                np.arange(len(least)), 1 + len(least) * conditions.graph.width // 2**22
            ):
                units = np.zeros((len(sides), conditions.size))
                units[np.arange(len(sides)), sides % conditions.size] = np.where(
                    sides < conditions.size, 1, -1
                )
                with np.errstate(all="ignore"):
                    least[sides] = np.maximum(least[sides], relaxation.descend(units).bound)
                self._workers.check()
        self._find_floors(conditions, relaxation, effort / 4)
        with np.errstate(all="ignore"):
            limits = conditions.limits(least[None])[0]
        # No side passes its own upper bound, so that is a limit too. One that cannot be met is marked as such.
        limits = np.where(least > limits, -np.inf, np.minimum(limits, -np.roll(least, conditions.size)))
        return conditions, relaxation, limits

    def _find_floors(self, conditions: Conditions, relaxation: Relaxation, effort: float) -> None:
        """Scaling turns the least neuron off. That matters only if all the ReLUs of a layer can be active at once."""
        for gauge, span in zip(conditions.gauges, conditions.spans, strict=True):
            if gauge.rectified and gauge.scaled and gauge not in self._floored:
                goals = Goals(conditions.size + np.r_[span][None], partial(_all_active, conditions, span))
                goals.allow(effort)
                by_cases(relaxation, np.zeros(2 * conditions.size), goals, self._workers)
                self._spent += goals.spent
                self._floored |= {} if goals.open[0] else {gauge: bool(goals.unreachable[0])}
        conditions.floored = {gauge for gauge, floored in self._floored.items() if floored}

    def _pursue(
        self,
        conditions: Conditions,
        relaxation: Relaxation,
        limits: Array,
        combinations: Array,
        sides: Array,
        effort: float,
    ) -> None:
        def reach(points: Array) -> Array:
            self._workers.check()
            self._ledger.try_points(points)
            return ~self._ledger.open.holds(combinations)

        goals = Goals(sides, reach)
        goals.rule_out(np.flatnonzero(np.isneginf(limits[sides]).any(axis=1)))
        methods: tuple[Callable[[], None], ...] = (
            lambda: by_cells(conditions, self._box, goals, self._workers),
            lambda: by_cases(relaxation, limits, goals, self._workers),
            lambda: by_solver(conditions, relaxation, limits, goals, self._workers.check),
        )
        try:
            for method in methods:
                if goals.open.any():
                    goals.allow(effort)
                    method()
        finally:
            self._spent += goals.spent
            self._ledger.rule_out(combinations[goals.unreachable])
            self._ledger.set_aside(combinations[goals.ties])

    @cached_property
    def _entries(self) -> dict[Gauge, Interval]:
        ranges = [self._box[None]]

        def enclose(node: Node, *sources: Interval) -> Interval:
            self._workers.check()
            ranges.append(VALUES[type(node)](node, *sources))
            return ranges[-1]

        with np.errstate(all="ignore"):
            self._graph.forward(ranges[0], dict.fromkeys(get_args(Node), enclose))
        return {gauge: ranges[gauge.value][0, gauge.places] for gauge in self._gauges}


def _all_active(conditions: Conditions, span: slice, points: Array) -> Array:
    """Whether one of the points has every ReLU of a layer active."""
    return np.array([(conditions.graph(points)[:, span] > 0).all(axis=1).any()])
