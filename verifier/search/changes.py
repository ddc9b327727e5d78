"""Branch and bound on the amounts of a change of brightness, contrast or position, with zonotopes as the bounds."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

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

_MOST_SYMBOLS = 512  # the unstable neurons of a cell that keep their own noise symbol
_MOST_ELEMENTS = 1 << 23  # in the generators of one task: 64 MB
_NARROWEST = 2.0**-44  # of the largest amount: below it, rounding makes up most of a zonotope
_TASK_SECONDS = 0.05


class _Cost(NamedTuple):
    cells: int
    seconds: float


class ChangeBranching(Shrinking):
    """A strategy that halves the most probable boxes of amounts, and drops those that are proved safe."""

    def __init__(self, state: State, sampling: Sampling, judge: Judge) -> None:
        super().__init__(state, sampling)
        width = state.bounder.with_relus.width
        self._symbols = min(_MOST_SYMBOLS, _MOST_ELEMENTS // width)
        self._most_cells = max(1, _MOST_ELEMENTS // width // max(self._symbols, 1))
        self._cell_seconds = state.bounder.zonotope_seconds(self._symbols // 8)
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
        _, costs = self._search.step(max(2, int(SLICE_SECONDS / self._cell_seconds)))
        self._finished = not state.partition.refinable.any()
        cells, seconds = map(sum, zip(*costs, strict=True))
        self._cell_seconds = seconds / cells if cells else self._cell_seconds
        state.bounder.boxes += cells
        state.bounder.spent += seconds + priced(calls=1000 * len(costs))
        return 0.0

    def _spread(self, work: Bound[_Cost], parents: Array) -> list[tuple[Array, _Cost]]:
        size = np.clip(_TASK_SECONDS / self._cell_seconds, 1, self._most_cells)
        return list(self._state.workers.map(work, in_tasks(parents, size)))

    def _halves(self, parents: Array) -> Array:
        """Cut each box at a seam, where the change is not linear, or else in the middle."""
        boxes, at = box_of(parents), (np.arange(len(parents)), parents["axis"])
        cuts = np.where(self._law.has_seam(boxes), self._law.change.seams(boxes), boxes.centred()[0])[at]
        children = parents.repeat(2)
        children["upper"][2 * at[0], at[1]] = children["lower"][2 * at[0] + 1, at[1]] = cuts
        return children

    def _still_open(self, judge: Judge, records: Array) -> tuple[Array, _Cost]:
        """Return the boxes that are not proved safe, and what it took to bound them."""
        law, boxes = self._law, box_of(records)
        seams, widths = law.has_seam(boxes), boxes.upper - boxes.lower
        safe, plain = np.zeros(len(records), bool), ~seams.any(axis=1)
        cells, seconds = cells_of(records[plain]), 0.0
        if len(cells):
            inputs = law.enclosure(cells, self._symbols)
            with np.errstate(all="ignore"):
                safe[plain] = judge(cells, inputs)
            seconds = len(cells) * self._state.bounder.zonotope_seconds(inputs.symbols.used // 2)
        axes = np.where(plain, widths.argmax(axis=1), seams.argmax(axis=1))
        records["axis"] = np.where(widths.max(axis=1) > _NARROWEST * law.change.most, axes, NO_AXIS)
        self._state.partition.apportion(records, None)
        return self._state.partition.weighed(records[~safe]), _Cost(len(cells), seconds)


def for_changes(state: State, sampling: Sampling, judge: Judge) -> list[Strategy]:
    """Return the strategy that branches on the amounts of a change, if the distribution is such a change."""
    return [ChangeBranching(state, sampling, judge)] if isinstance(state.question.law, ChangeLaw) else []
