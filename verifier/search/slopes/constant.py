"""Brackets the Lipschitz constant: from below by gradient ascent, and from above by splitting inputs and LipSDP."""

from dataclasses import replace

import numpy as np

from domains.norms import gain_above
from domains.rounding import Array
from verifier.engine.branch_and_bound import BestFirst
from verifier.engine.gradients import Smoothed
from verifier.engine.input_splits import MOST_COORDINATES, NO_AXIS, box_of, box_records
from verifier.search.bounder import Summary
from verifier.search.slopes.question import SlopeQuestion
from verifier.search.slopes.rare.climbing import steepest_slope
from verifier.search.slopes.semidefinite import semidefinite_bounds
from verifier.search.slopes.state import SlopeState
from verifier.search.state import SLICE_SECONDS, Means, State
from verifier.search.witness import Candidate

_NEAR = 1.005  # stop once the upper bound is within this factor of the steepest slope found
_FIRST_CHECK, _LEAST_FALL = 0.75, 1.1


class Constant:
    """Holds a lower bound `steepest` and an upper `bound` on the Lipschitz constant. Both survive an interruption."""

    def __init__(self, question: SlopeQuestion, means: Means, steepest: float) -> None:
        self._question, self._means = question, means
        self.steepest, self.bound, self.boxes = steepest, np.inf, 0

    def narrow(self, seconds: float) -> None:
        """Tighten both bounds: by splitting inputs for up to `seconds`, and then by LipSDP for up to half as long."""
        self._split_inputs(seconds)
        if self.bound > _NEAR * self.steepest:
            for bound in semidefinite_bounds(self._question, self.bound, seconds / 2):
                self.bound = bound

    def _split_inputs(self, seconds: float) -> None:
        """Tighten both bounds on the Lipschitz constant for up to `seconds`, or until the upper one stops improving."""
        question = self._question
        climbed = steepest_slope(question, seconds / 16, self._means.settings.seed, self._means.clock.check)
        self.steepest = max(self.steepest, climbed.slope)
        state = SlopeState(replace(question, k=_NEAR * self.steepest), self._means)
        self.bound = state.slopes.quickly(question.law.support, max(seconds / 8, 0.15))
        roots = question.roots(by_rows=state.partition.fits_memory)
        records, retired = box_records(roots.box, roots.part, slope=float), 0.0
        records["slope"] = self.bound
        frontier = BestFirst(records, lambda records: records["slope"])
        check, checked, search = _FIRST_CHECK, np.inf, state.input_search(frontier, _with_slopes)
        while True:
            records = frontier.open
            done = records["slope"] <= _NEAR * self.steepest
            done |= records["bounded"] & (records["axis"] == NO_AXIS)
            retired, records = max(retired, records["slope"][done].max(initial=0)), records[~done]
            frontier.open = records = records[records["slope"] > retired]
            self.bound, self.boxes = float(max(retired, records["slope"].max(initial=0))), state.slopes.boxes
            if not len(records) or state.spent > seconds or records["lower"].size > MOST_COORDINATES:
                return
            if state.spent > check and records["bounded"].all():
                if not _LEAST_FALL * self.bound < checked and self.bound > 2 * self.steepest:
                    return
                check, checked = 2 * state.spent, self.bound
            count = max(SLICE_SECONDS / 2 / search.box_seconds, len(records) / 32, 1)
            self._follow(search.step(int(min(count, len(records) // 2 + 8)))[1])

    def _follow(self, candidates: list[Candidate]) -> None:
        """Raise the lower bound on the Lipschitz constant to the largest slope at the candidate points.

        Jacobians are computed afresh: a candidate's own may belong to a ReLU pattern that no input has.
        """
        question, graph = self._question, self._question.graph
        if not candidates or graph is None or (question.law.around_rows and question.norm != "inf"):
            return
        points = np.array([each.point for each in candidates]).repeat(graph.output_size, axis=0)
        outputs = np.tile(np.eye(graph.output_size), (len(candidates), 1))
        with np.errstate(all="ignore"):
            rows = Smoothed(graph, question.units)(points).gradient(outputs) * question.step_scales
        jacobians = rows.reshape(len(candidates), graph.output_size, -1)
        gains = gain_above(jacobians, np.zeros(jacobians.shape[:2]), question.norm)
        self.steepest = max(self.steepest, float(gains[np.isfinite(gains)].max(initial=0)))


def _with_slopes(state: State, records: Array) -> tuple[Array, Summary]:
    found = state.bounder(box_of(records), records["part"])
    assert found.slope is not None
    axes = state.splitter.axes(box_of(records), found.influence, np.array(True))
    records["axis"] = np.where(found.unstable > 0, axes, NO_AXIS)
    records["slope"] = np.minimum(records["slope"], found.slope)
    return records, found.summary(records["part"])
