"""Branch and bound on inputs, to prove that nothing violates: it splits the input boxes until every one is safe.

If every box is k-Lipschitz then so is their convex union, since the segment between any two inputs passes through the
boxes one after another. So the proof covers pairs at any distance, but nothing is proved until every box is safe.
"""

from functools import cached_property
from typing import Any

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from verifier.costs import priced
from verifier.engine.branch_and_bound import DepthFirst
from verifier.engine.input_splits import MOST_COORDINATES, NO_AXIS, box_of, box_records
from verifier.search.bounder import Finding, InputSearch, Summary
from verifier.search.state import SLICE_SECONDS, State
from verifier.search.strategies import LEADING, Sampling

_FEW = 10  # unstable ReLUs, at which a block is easy enough for an exact analysis
_MOST_UNSTABLE = 64
_DEEPEST = 48
_NEW = -1  # in place of a block, for a box that is to start one


class InputBranching:
    """The strategy of branch and bound on inputs. It splits depth first, which keeps few boxes in memory.

    Splitting alone never finishes where the property holds with no margin, or two ReLUs switch on the same hyperplane.
    So each box remembers an ancestor with few unstable ReLUs, its *block*. Once splitting inside a block has cost about
    as much as solving the block in exact arithmetic would, the block is solved that way.
    """

    def __init__(self, state: State, sampling: Sampling) -> None:
        self._state, self._sampling = state, sampling
        self._spent = 0.0
        self._blocks = 0
        self._settled: dict[int, Finding] = {}
        self._budget = 1.0
        self._gave_up = False

    def share(self) -> float:
        if self._state.proof_failed or self._gave_up:
            return 0.0
        if self._state.question.eps == 0:
            return LEADING
        return 2.0 if self._sampling.leaves_room(self._spent) else self._sampling.background(self._spent) / 2

    def step(self) -> float:
        state, frontier = self._state, self._frontier
        before, probing = state.spent, 0.0
        count = int(np.clip(SLICE_SECONDS / self._search.box_seconds, state.bounder.full_batch, 4096))
        room = MOST_COORDINATES // 8 // len(state.question.units)  # the stack keeps as many at each depth
        count = max(count, min(int(count * state.stride(self._spent)), room))
        if frontier:
            frontier.replace(records := self._current(frontier.select(count)))
            if due := self._due_for_exact(records, count):
                self._settle(records[due[0]])
            elif len(records):
                children, candidates = self._search.step(len(records))
                probing = state.follow(candidates) + self._probe(children, (state.spent - before) / 64)
        if not frontier:
            state.partition.clear()
        cost = priced(calls=100) + state.spent - before + probing
        self._spent += cost
        return cost

    @cached_property
    def _frontier(self) -> DepthFirst:
        return DepthFirst(self._roots(), lambda records: records["urgency"])

    @cached_property
    def _search(self) -> InputSearch:
        return self._state.input_search(self._frontier, _still_open)

    def _roots(self) -> Array:
        roots = self._state.question.roots(by_rows=self._state.partition.fits_memory)
        side = (float, roots.box.lower.shape[1])
        block: dict[str, Any] = {"block": int, "block_lower": side, "block_upper": side}
        return box_records(roots.box, roots.part, urgency=float, **block, block_unstable=int, depth=int)

    def _current(self, records: Array) -> Array:
        """Return the boxes in `records` that are still unproved: an exact analysis may have proved an ancestor safe.

        If the analysis of a box's ancestor ran out of time, the next exact analysis is of the box itself.
        """
        findings = {block: self._settled.get(block) for block in np.unique(records["block"]).tolist()}
        safe = [block for block, finding in findings.items() if finding is Finding.SAFE]
        hard = [block for block, finding in findings.items() if finding is Finding.UNKNOWN]
        self._start_blocks(records, np.isin(records["block"], [_NEW, *hard]))
        proved = np.isin(records["block"], safe) | np.isin(records["part"], list(self._state.cleared))
        return records[~proved]

    def _start_blocks(self, records: Array, chosen: Array) -> None:
        for name in ("lower", "upper", "unstable"):
            records[f"block_{name}"][chosen] = records[name][chosen]
        records["block"][chosen] = self._blocks + 1 + np.arange(chosen.sum())
        records["depth"][chosen] = 0
        self._blocks += int(chosen.sum())

    def _due_for_exact(self, records: Array, count: int) -> list[int]:
        """Return the indices of the boxes to analyse exactly, because splitting them is impossible or too costly."""
        due = records["axis"] == NO_AXIS
        if (exact := self._state.exact) is not None:
            _, block, members = np.unique(records["block"], return_inverse=True, return_counts=True)
            price = min(exact.folding_seconds(_FEW) / self._search.box_seconds, max(count / 2, 16))
            costly = (members[block] >= price) | (records["depth"] >= _DEEPEST)
            due |= costly & (records["block_unstable"] <= _MOST_UNSTABLE)
        places: list[int] = np.flatnonzero(due & records["bounded"]).tolist()
        return places

    def _settle(self, record: Array) -> None:
        exact, finding = self._state.exact, Finding.UNKNOWN
        if exact is not None:
            box, part = Interval(record["block_lower"], record["block_upper"]), int(record["part"])
            finding = exact.settle(box, part, self._budget)
        if finding is Finding.UNKNOWN:
            self._budget *= 1.5
        self._settled[int(record["block"])] = finding
        hopeless = exact is None or self._budget > 100
        self._state.proof_abandoned |= finding is Finding.UNSAFE
        self._gave_up = finding is Finding.UNKNOWN and hopeless

    def _probe(self, records: Array, seconds: float) -> float:
        """Look for a violation in these unproved boxes for about `seconds`. Return the estimated seconds used."""
        return 0.0


def _still_open(state: State, records: Array) -> tuple[Array, Summary]:
    """Bound some boxes. Return those not proved safe, each shrunk to the part that may violate, and a summary."""
    found = state.bounder(box_of(records), records["part"])
    narrow = state.splitter.snapped(box_of(records).meet(found.suspect))
    records["lower"], records["upper"] = narrow.lower, narrow.upper
    axes = state.splitter.axes(narrow, found.influence, np.array(True))
    easier = (records["block_unstable"] > _FEW) & (found.unstable < records["block_unstable"])
    records["block"][easier | (records["block"] == 0)] = _NEW
    records["axis"] = np.where(found.unstable > 0, axes, NO_AXIS)
    records["unstable"] = found.unstable
    records["depth"] += 1
    records["urgency"] = 0 if found.urgency is None else found.urgency
    is_empty = (narrow.lower > narrow.upper)[:, list(state.splitter.values)].any(axis=1)
    return records[~(found.safe | is_empty)], found.summary(records["part"])
