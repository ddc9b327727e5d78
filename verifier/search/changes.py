"""Branch and bound on the amounts of a change of brightness, contrast or position, with zonotopes as the bounds."""

from collections.abc import Callable
from functools import partial

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from domains.zonotope import Zonotope
from verifier.costs import priced
from verifier.engine.branch_and_bound import Bound, BranchAndBound, in_tasks
from verifier.engine.input_splits import NO_AXIS, box_of
from verifier.probability.distributions.change_law import ChangeLaw
from verifier.probability.distributions.law import Cells
from verifier.search.partition import HeaviestFirst, cells_of
from verifier.search.state import SLICE_SECONDS, State, Strategy
from verifier.search.strategies import LEADING, Sampling, Shrinking

Judge = Callable[[Cells, Zonotope], Array]
"""Takes cells and a zonotope around every x' of each. Returns a mask of the cells in which no pair violates."""

_SYMBOLS = 96  # the unstable neurons of a small cell that keep their own noise symbol
_NARROWEST = 2.0**-44  # of the largest amount: below it, rounding makes up most of a zonotope
_TASK_SECONDS = 0.05


class ChangeBranching(Shrinking):
    """A strategy that halves the most probable boxes of amounts, and drops those that are proved safe."""

    def __init__(self, state: State, sampling: Sampling, judge: Judge) -> None:
        super().__init__(state, sampling)
        self._cell_seconds = state.bounder.zonotope_seconds(_SYMBOLS) / 2
        bound = partial(self._still_open, judge)
        self._search = BranchAndBound(HeaviestFirst(state.partition), self._halves, bound, self._spread)

    def share(self) -> float:
        """Lead until the proof has cost as much as sampling still would. With one or two amounts it soon succeeds."""
        if self._finished:
            return 0.0
        least = len(self._state.partition.records) * self._cell_seconds
        return LEADING if self._spent + least < self._sampling.remaining / 2 else super().share()

    @property
    def _law(self) -> ChangeLaw:
        law = self._state.question.law
        assert isinstance(law, ChangeLaw)
        return law

    def _shrink(self) -> float:
        state = self._state
        _, counts = self._search.step(max(2, int(SLICE_SECONDS / self._cell_seconds)))
        self._finished = not state.partition.refinable.any()
        state.bounder.boxes += sum(counts)
        state.bounder.spent += sum(counts) * self._cell_seconds + priced(calls=1000 * len(counts))
        return 0.0

    def _spread(self, work: Bound[int], parents: Array) -> list[tuple[Array, int]]:
        return list(
            self._state.workers.map(work, in_tasks(parents, max(1, _TASK_SECONDS / self._cell_seconds)))
        )

    def _halves(self, parents: Array) -> Array:
        """Cut each box at a seam, where the change is not linear, or else in the middle."""
        boxes, at = box_of(parents), (np.arange(len(parents)), parents["axis"])
        cuts = np.where(self._law.has_seam(boxes), self._law.change.seams(boxes), boxes.centred()[0])[at]
        children = parents.repeat(2)
        children["upper"][2 * at[0], at[1]] = children["lower"][2 * at[0] + 1, at[1]] = cuts
        return children

    def _still_open(self, judge: Judge, records: Array) -> tuple[Array, int]:
        """Return the boxes that are not proved safe, and the number that were bounded."""
        law, boxes = self._law, box_of(records)
        seams, widths = law.has_seam(boxes), boxes.upper - boxes.lower
        safe, plain = np.zeros(len(records), bool), ~seams.any(axis=1)
        if plain.any():
            cells = cells_of(records[plain])
            with np.errstate(all="ignore"):
                safe[plain] = judge(cells, law.enclosure(cells, _SYMBOLS))
        axes = np.where(plain, widths.argmax(axis=1), seams.argmax(axis=1))
        records["axis"] = np.where(widths.max(axis=1) > _NARROWEST * law.change.most, axes, NO_AXIS)
        self._state.partition.apportion(records, None)
        return self._state.partition.weighed(records[~safe]), int(plain.sum())


def for_changes(state: State, sampling: Sampling, judge: Judge) -> list[Strategy]:
    """Return the strategy that branches on the amounts of a change, if the distribution is such a change."""
    return [ChangeBranching(state, sampling, judge)] if isinstance(state.question.law, ChangeLaw) else []


def motionless(inputs: Zonotope) -> Zonotope:
    """Return a zonotope of differences that is 0, for a propagation that needs only the values."""
    return Zonotope.of_box(Interval.point(np.zeros(inputs.centre.shape)), 0)
