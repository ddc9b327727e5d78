"""Two strategies for the Lipschitz property: exact analysis of boxes, and branch and bound on inputs."""

import numpy as np

from domains.polyhedron import Polyhedron
from domains.powerset import Powerset
from domains.rounding import Array
from frontends.ir.rectify import relu_count
from verifier.engine.input_splits import box_of
from verifier.search.bounder import Finding
from verifier.search.input_branching import InputBranching
from verifier.search.partition import cells_of
from verifier.search.slopes.exact import ExactAnalysis
from verifier.search.slopes.state import SlopeState
from verifier.search.strategies import Sampling, Shrinking


def confine_to_violations(state: SlopeState, pieces: Powerset[Polyhedron] | None, seconds: float) -> bool:
    """Restrict the search to boxes around `pieces`, polyhedra that hold all violations. Return whether that worked."""
    boxes = None if pieces is None or state.exact is None else state.exact.anchor_boxes(pieces, seconds)
    if boxes is not None:
        state.partition.confine(boxes)
    return boxes is not None


class Backward(Shrinking):
    """A strategy that runs the exact analyses: on all inputs at once, then on likely boxes with few unstable ReLUs.

    Each attempt may take a fraction of the search's work so far, so that one hard box cannot stall the search. An
    attempt that ran out of time is repeated once that allowance has grown fourfold.
    """

    _state: SlopeState

    _FEW = 12
    _WHOLE = 8  # the whole support gets this many times the budget of a cell

    def __init__(self, state: SlopeState, sampling: Sampling) -> None:
        graph = state.question.rectified
        is_tiny = graph is not None and relu_count(graph) <= self._FEW
        super().__init__(state, sampling, 4.0 if is_tiny else 0.5)
        self._whole_tried = 0.0

    def share(self) -> float:
        share = super().share()
        return share if share and (self._whole_is_due or self._eligible().any()) else 0.0

    @property
    def _budget(self) -> float:
        return 0.1 + (self._state.spent + self._state.sampler.spent) / 16

    @property
    def _whole_is_due(self) -> bool:
        return 4 * self._whole_tried <= self._budget

    def _eligible(self) -> Array:
        records = self._state.partition.records
        due = 4 * records["tried"] <= self._budget
        eligible: Array = records["bounded"] & due & (records["unstable"] <= self._FEW)
        return eligible

    def _shrink(self) -> float:
        state, partition, exact = self._state, self._state.partition, self._state.exact
        if exact is None:
            self._finished = True
        elif self._whole_is_due:
            self._whole_tried, budget = self._budget, self._WHOLE * self._budget
            if confine_to_violations(state, exact.everywhere(budget, 6), budget):
                self._whole_tried = np.inf
        else:
            place = partition.heaviest(1, self._eligible())
            left = self._analysed(exact, partition.records[place], self._budget)
            partition.replace(place, partition.weighed(left))
        return 0.0

    def _analysed(self, exact: ExactAnalysis, record: Array, budget: float) -> Array:
        """Analyse one box exactly within `budget` seconds, and return the part that may still contain violations."""
        question, cell, part = self._state.question, cells_of(record), int(record["part"][0])
        record["tried"] = budget
        if exact.by_regions(question.hull(cell)[0], part, budget) is Finding.SAFE:
            return record[:0]
        first, second = question.law.ends(cell)
        ends, anchors = (first[0], second[0]), cell.box[0]
        pieces = exact.violations(ends, anchors, part, budget, 6)
        inexact = pieces is None or (len(pieces) and not pieces.exact)
        if inexact and exact.by_solver(ends, anchors, part, budget) is Finding.SAFE:
            return record[:0]
        boxes = None if pieces is None else exact.anchor_boxes(pieces, budget)
        if boxes is None:
            return record
        record["tried"] = np.inf
        return self._state.partition.narrowed(record, boxes)


class SlopeBranching(InputBranching):
    _state: SlopeState

    def step(self) -> float:
        cost = super().step()
        self._state.proof_abandoned |= self._gave_up  # nothing else can bound the slope everywhere
        return cost

    def _probe(self, records: Array, seconds: float) -> float:
        """Look for a violation at the centres of some unproved boxes. Return the estimated seconds used."""
        state, boxes = self._state, box_of(records)
        bounded = np.flatnonzero(np.isfinite(boxes.magnitude).all(axis=1))
        affordable = max(1, int(2 * seconds / (state.check.pair_seconds * len(state.question.units))))
        chosen = bounded[np.argsort(records["unstable"][bounded], kind="stable")[:affordable]]
        if not len(chosen):
            return 0.0
        return state.witnesses.probe(*boxes[chosen].centred(), records["part"][chosen])
