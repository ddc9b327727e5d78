"""The ways in which the search spends its work, but for the cover, and how much each is worth at the moment."""

import numpy as np

from domains.rounding import Array
from verifier.robustness.exact import ExactAnalysis, Finding
from verifier.robustness.partition import cells_of
from verifier.robustness.rectify import relu_count
from verifier.robustness.slopes import Bound, Lead
from verifier.robustness.splitting import NO_AXIS, box_of
from verifier.robustness.state import SLICE_SECONDS, State
from verifier.robustness.whole import confine_to_violations, whole_violations

LEADING = 16.0
"""The share of an activity that saves more than it costs. Sampling's own is 1."""
BACKGROUND = 0.04
"""The share of one that does not pay now, but may later."""

_FEW_INPUTS = 16  # with more, halving each once takes more boxes than a search can bound
_STAKE, _FIRST_STAKE = 0.03, 0.25


class Sampling:
    """Importance sampling in the cells that are left."""

    def __init__(self, state: State, *, can_settle: bool) -> None:
        self._state, self._can_settle = state, can_settle
        self._few_inputs = state.question.law.moving.sum() <= _FEW_INPUTS

    @property
    def remaining(self) -> float:
        """A guess at the work that sampling alone would still take."""
        state = self._state
        return state.sampler.seconds_to_settle(state.partition.strata) if self._can_settle else np.inf

    def leaves_room(self, spent: float, advance: float = 0.0) -> bool:
        """Whether a kind of bound that has cost this much for no gain is worth more: the first cuts never gain.

        It may stake a small share of what sampling still needs, or a large share up to `advance`.
        """
        if not (self._can_settle and self._few_inputs):
            return not self._can_settle
        remaining = self.remaining
        return spent < max(_STAKE * remaining, min(_FIRST_STAKE * remaining, advance))

    def share(self) -> float:
        return 1.0 if self._can_settle else 0.25

    def step(self) -> float:
        state = self._state
        seconds = min(self.remaining, np.clip(state.sampler.spent / 4, SLICE_SECONDS, 5 * SLICE_SECONDS))
        return state.sampler.sample(state.partition.strata, seconds)


class _Shrinking:
    """An activity that lowers the mass of the cells, and leads while that saves more sampling than it costs."""

    def __init__(self, state: State, sampling: Sampling, hopeful: float = LEADING / 2) -> None:
        """`hopeful` is its share until it gains, where there is room for it."""
        self._state, self._sampling, self._hopeful = state, sampling, hopeful
        self._spent = self._gain = self._cost = self._advance = 0.0
        self._finished = not state.partition.fits_memory

    def share(self) -> float:
        if self._finished:
            return 0.0
        if self._state.question.eps == 0 and not self._state.cover_failed:
            return self._hopeful / 8
        if self._gain > 1e-6 and self._gain * self._sampling.remaining > self._cost:
            return LEADING
        return self._hopeful if self._sampling.leaves_room(self._spent, self._advance) else BACKGROUND

    def step(self) -> float:
        state = self._state
        mass, spent = state.partition.mass, state.spent
        cost = 1e-3 + self._shrink() + state.spent - spent + 1e-7 * len(state.partition.records)
        self._gain = self._gain / 2 + 1 - state.partition.mass / mass
        self._cost = self._cost / 2 + cost
        self._spent += cost
        return cost

    def _shrink(self) -> float:
        """Returns any cost that the state does not count."""
        raise NotImplementedError


class Splitting(_Shrinking):
    """Halves the heaviest cells, and drops those on whose hull the forward interpreter bounds the slope by k."""

    _ADVANCE = 0.3  # a few hundred boxes, after which most networks show whether cells will go

    def __init__(self, state: State, sampling: Sampling) -> None:
        super().__init__(state, sampling)
        question, support = state.question, state.question.law.support
        # No hull gets narrower than a step, so with long steps the bounds stay about what they are on the support.
        if (16 * question.longest * question.step_scales <= support.upper - support.lower).any():
            self._advance = self._ADVANCE

    def _shrink(self) -> float:
        state, partition = self._state, self._state.partition
        refinable = partition.refinable
        # Each step copies all the records, so it must refine a fair share of them.
        affordable = max(SLICE_SECONDS / state.slopes.box_seconds, len(refinable) / 32)
        places = partition.heaviest(int(np.clip(refinable.sum() // 2 + 8, 1, max(affordable, 1))), refinable)
        unsafe, leads = zip(*state.slopes.map(self._refined, partition.records[places], 2), strict=True)
        partition.replace(places, np.concatenate(unsafe))
        self._finished = not partition.refinable.any()
        return state.follow([lead for some in leads for lead in some])

    def _refined(self, parents: Array, bound: Bound) -> tuple[Array, list[Lead]]:
        """What is left of some cells. It runs on any thread."""
        state, question = self._state, self._state.question
        records = state.splitter.children(parents)
        cells, hulls = box_of(records), question.hull(cells_of(records))
        slopes = bound(hulls)
        with np.errstate(all="ignore"):
            own = np.nan_to_num((cells.upper - cells.lower) / (hulls.upper - hulls.lower), nan=1.0)
        # A cut helps only with the part of the hull's width that is the cell's own, and not delta's.
        axes = state.splitter.axes(cells, slopes.blame * own, question.law.divisible & (own > 1 / 16))
        records["axis"] = np.where(slopes.undecided > 0, axes, NO_AXIS)
        records["undecided"], records["assessed"], records["tried"] = slopes.undecided, True, 0
        unsafe = ~(slopes.bound <= question.k)
        left = state.partition.clipped(records[unsafe], question.anchors_near(slopes.steep[unsafe]))
        return state.partition.weighed(left), slopes.leads_in(records["part"])


class Backward(_Shrinking):
    """Exact analysis: first of the whole support, then of the heaviest cells with few undecided neurons.

    The budget is a part of all the work so far, so that one hard cell cannot hold up the search. What ran over it
    gets another try when the budget has grown fourfold.
    """

    _FEW = 12
    _WHOLE = 8  # the whole support gets this many times the budget of a cell

    def __init__(self, state: State, sampling: Sampling) -> None:
        graph = state.question.rectified
        super().__init__(
            state, sampling, 4.0 if graph is not None and relu_count(graph) <= self._FEW else 0.5
        )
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
        eligible: Array = records["assessed"] & due & (records["undecided"] <= self._FEW)
        return eligible

    def _shrink(self) -> float:
        state, partition, exact = self._state, self._state.partition, self._state.exact
        if exact is None:
            self._finished = True
        elif self._whole_is_due:
            self._whole_tried, budget = self._budget, self._WHOLE * self._budget
            if confine_to_violations(state, whole_violations(state, budget, 6), budget):
                self._whole_tried = np.inf
        else:
            place = partition.heaviest(1, self._eligible())
            left = self._analysed(exact, partition.records[place], self._budget)
            partition.replace(place, partition.weighed(left))
        return 0.0

    def _analysed(self, exact: ExactAnalysis, record: Array, budget: float) -> Array:
        """What is left of one cell."""
        question, cell, part = self._state.question, cells_of(record), int(record["part"][0])
        record["tried"] = budget
        if exact.by_regions(question.hull(cell)[0], part, budget) is Finding.SAFE:
            return record[:0]
        first, second = question.law.ends(cell)
        ends, anchors = (first[0], second[0]), cell.box[0]
        pieces = exact.violations(ends, anchors, part, budget, 6)
        undecided = pieces is None or (len(pieces) and not pieces.exact)
        if undecided and exact.by_solver(ends, anchors, part, budget) is Finding.SAFE:
            return record[:0]
        boxes = None if pieces is None else exact.anchor_boxes(pieces, budget)
        if boxes is None:
            return record
        record["tried"] = np.inf
        return self._state.partition.narrowed(record, boxes)
