"""Closes in on the Lipschitz constant: from below by climbing, and from above by splitting the steepest box."""

from dataclasses import replace

import numpy as np

from domains.norms import gain_above
from domains.rounding import Array
from verifier.engine.gradients import Softened
from verifier.engine.input_splits import MOST_COORDINATES, NO_AXIS, box_of, box_records
from verifier.search.bounder import Assess, Pace
from verifier.search.slopes.question import Lipschitz
from verifier.search.slopes.rare.climbing import steepest_slope
from verifier.search.slopes.state import SlopeState
from verifier.search.state import SLICE_SECONDS, Means
from verifier.search.witness import Candidate

_NEAR = 1.005  # the bound need not come nearer than this to the steepest slope
_FIRST_CHECK, _LEAST_FALL = 0.75, 1.1


class Constant:
    """Both ends are valid whenever a method raises. For a network in the IR."""

    def __init__(self, question: Lipschitz, means: Means, steepest: float) -> None:
        self._question, self._means = question, means
        self.steepest, self.bound, self.boxes = steepest, np.inf, 0

    def narrow(self, seconds: float) -> None:
        """It ends early once twice the work has gained little."""
        question = self._question
        climbed = steepest_slope(question, seconds / 16, self._means.settings.seed, self._means.clock.check)
        self.steepest = max(self.steepest, climbed.slope)
        self._state = state = SlopeState(replace(question, k=_NEAR * self.steepest), self._means)
        self.bound = state.slopes.quickly(question.law.support, max(seconds / 8, 0.15))
        roots = question.roots(by_rows=state.partition.fits_memory)
        records, retired = box_records(roots.box, roots.part, slope=float), 0.0
        records["slope"] = self.bound
        check, checked, pace = _FIRST_CHECK, np.inf, Pace(state.slopes.box_seconds)
        while True:
            done = records["slope"] <= _NEAR * self.steepest
            done |= records["assessed"] & (records["axis"] == NO_AXIS)
            retired, records = max(retired, records["slope"][done].max(initial=0)), records[~done]
            records = records[records["slope"] > retired]
            self.bound, self.boxes = float(max(retired, records["slope"].max(initial=0))), state.slopes.boxes
            if not len(records) or state.spent > seconds or records["lower"].size > MOST_COORDINATES:
                return
            if state.spent > check and records["assessed"].all():
                if not _LEAST_FALL * self.bound < checked and self.bound > 2 * self.steepest:
                    return
                check, checked = 2 * state.spent, self.bound
            count = max(SLICE_SECONDS / 2 / pace.box_seconds, len(records) / 32, 1)
            order = np.argsort(-records["slope"], kind="stable")
            chosen, rest = np.split(order, [int(min(count, len(records) // 2 + 8))])
            children, candidates = zip(*state.slopes.map(self._refined, records[chosen], pace), strict=True)
            records = np.concatenate([records[rest], *children])
            self._follow([each for some in candidates for each in some])

    def _refined(self, parents: Array, assess: Assess) -> tuple[Array, list[Candidate]]:
        records = self._state.splitter.children(parents)
        found = assess(box_of(records), records["part"])
        assert found.slope is not None
        axes = self._state.splitter.axes(box_of(records), found.blame, np.array(True))
        records["axis"], records["assessed"] = np.where(found.undecided > 0, axes, NO_AXIS), True
        records["slope"] = np.minimum(records["slope"], found.slope)
        return records, found.candidates

    def _follow(self, candidates: list[Candidate]) -> None:
        """A lead's region may be one that only rounding makes, so the slope is measured again at its point."""
        question, graph = self._question, self._question.graph
        if not candidates or graph is None or (question.law.around_rows and question.norm != "inf"):
            return
        points = np.array([each.point for each in candidates]).repeat(graph.output_size, axis=0)
        outputs = np.tile(np.eye(graph.output_size), (len(candidates), 1))
        with np.errstate(all="ignore"):
            rows = Softened(graph, question.units)(points).gradient(outputs) * question.step_scales
        jacobians = rows.reshape(len(candidates), graph.output_size, -1)
        gains = gain_above(jacobians, np.zeros(jacobians.shape[:2]), question.norm)
        self.steepest = max(self.steepest, float(gains[np.isfinite(gains)].max(initial=0)))
