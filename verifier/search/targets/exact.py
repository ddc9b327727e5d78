"""Decides in rational arithmetic whether an input box is safe, for the cases too close for floating-point bounds."""

import numpy as np

from domains.interval import Interval
from domains.linear_programs import OverBudgetError
from domains.polyhedron import Polyhedron
from verifier.costs import priced
from verifier.engine.clock import Clock
from verifier.engine.exact.rational import unstable_in
from verifier.search.bounder import Bounder, Finding
from verifier.search.targets.question import Reach
from verifier.search.targets.witnesses import PointWitnesses


class ExactReach:
    """Decides with z3 whether any input in a box gives unsafe outputs. The graph must have rational constants."""

    def __init__(self, question: Reach, bounder: Bounder, witnesses: PointWitnesses, clock: Clock) -> None:
        assert question.rational is not None
        self._question, self._graph = question, question.rational
        self._bounder, self._witnesses, self._clock = bounder, witnesses, clock
        self.polyhedra = self.solver_calls = 0
        self.solver_found = False
        self.spent = 0.0

    def folding_seconds(self, unstable: int) -> float:
        return self._graph.folding_seconds(unstable)

    def settle(self, box: Interval, part: int, seconds: float, most_unstable: float = np.inf) -> Finding:
        if self.folding_seconds(0) >= seconds or (goal := self._question.goal(part)) is None:
            return Finding.UNKNOWN
        arguments = self._bounder.arguments(self._graph.graph, box)
        unstable = unstable_in(arguments)
        self.spent += priced(calls=200 * len(self._graph.graph.steps))
        if unstable > most_unstable or (folding := self.folding_seconds(unstable)) >= seconds:
            return Finding.UNKNOWN
        from verifier.search.targets.smt import TargetEncoding

        network = self._graph.folded(box, arguments, self._clock.check)
        encoding = TargetEncoding(network, Polyhedron.of_box(box), self._clock.check, seconds - folding)
        self.solver_calls += 1
        try:
            point = encoding.reaching_point(self._question, goal)
        except OverBudgetError:
            return Finding.UNKNOWN
        finally:
            self.spent += priced(solver_starts=1) + folding + encoding.spent
        if point is None:
            return Finding.SAFE
        self.solver_found = True
        self.spent += self._witnesses.follow_exact(point, part)
        return Finding.UNSAFE
