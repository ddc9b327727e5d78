"""Tries to prove that nothing violates, by covering the question's roots with closed boxes that are each safe.

For slopes, the segment of a pair stays in the support's box, and each stretch of it lies in one box of the cover.
So the boxes need no widening and delta plays no part. Only a whole cover proves anything.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from verifier.engine.input_splits import MOST_COORDINATES, NO_AXIS, box_of, box_records
from verifier.search.bounder import Assess, Finding, Pace
from verifier.search.state import SLICE_SECONDS, State
from verifier.search.strategies import LEADING, Sampling
from verifier.search.witness import Candidate

_FEW = 10  # undecided neurons, at which a block is as easy as it needs to be
_MOST_UNDECIDED = 64
_DEEPEST = 48
_NEW = -1  # in place of a block, for a box that is to start one


class Cover:
    """Splits depth first, which keeps few boxes in memory.

    Splitting never ends along a tie, or where two neurons share a hyperplane. So each box remembers its *block*:
    an ancestor with few undecided neurons. Once splitting inside a block has cost about what an exact analysis
    would, the whole block gets one.
    """

    def __init__(self, state: State, sampling: Sampling) -> None:
        self._state, self._sampling = state, sampling
        self._spent, self._pace = 0.0, Pace(state.bounder.box_seconds)
        self._stack: list[Array] | None = None
        self._blocks = 0
        self._settled: dict[int, Finding] = {}
        self._budget = 1.0
        self._gave_up = False

    def share(self) -> float:
        if self._state.cover_failed or self._gave_up:
            return 0.0
        if self._state.question.eps == 0:
            return LEADING
        return 2.0 if self._sampling.leaves_room(self._spent) else self._sampling.background(self._spent) / 2

    def step(self) -> float:
        state = self._state
        before = state.spent
        if self._stack is None:
            self._stack = [self._roots()]
        count = int(np.clip(SLICE_SECONDS / self._pace.box_seconds, 1, 4096))
        room = MOST_COORDINATES // 8 // len(state.question.units)  # the stack keeps as many at each depth
        count = max(count, min(int(count * state.stride(self._spent)), room))
        records = self._current(np.concatenate(list(self._pop(count))))
        probing = 0.0
        if stubborn := self._stubborn(records, count):
            self._settle(records[stubborn[0]])
            self._stack.append(records)
        elif len(records):
            found = state.bounder.map(partial(_still_open, state), records, self._pace)
            unsafe, candidates = zip(*found, strict=True)
            records = np.concatenate(unsafe)
            records = records[np.argsort(records["urgency"], kind="stable")]
            self._start_blocks(records, records["block"] == _NEW)
            self._stack += [records] if len(records) else []
            probing = state.follow([each for some in candidates for each in some])
            probing += self._probe(records, (state.spent - before) / 64)
        if not self._stack:
            state.partition.clear()
        cost = 1e-3 + state.spent - before + probing
        self._spent += cost
        return cost

    def _roots(self) -> Array:
        roots = self._state.question.roots(by_rows=self._state.partition.fits_memory)
        side = (float, roots.box.lower.shape[1])
        block: dict[str, Any] = {
            "block": int,
            "block_lower": side,
            "block_upper": side,
            "block_undecided": int,
            "depth": int,
        }
        return box_records(roots.box, roots.part, urgency=float, **block)

    def _pop(self, count: int) -> Iterator[Array]:
        while count and self._stack:
            top = self._stack.pop()
            if len(top) > count:
                self._stack.append(top[:-count])
            yield top[-count:]
            count -= len(top[-count:])

    def _current(self, records: Array) -> Array:
        """Without the boxes that are proved safe. Those of a block that was too hard start their own."""
        findings = {block: self._settled.get(block) for block in np.unique(records["block"]).tolist()}
        safe, hard = (
            [b for b, f in findings.items() if f is wanted] for wanted in (Finding.SAFE, Finding.UNKNOWN)
        )
        self._start_blocks(records, np.isin(records["block"], hard))
        return records[
            ~np.isin(records["block"], safe) & ~np.isin(records["part"], list(self._state.cleared))
        ]

    def _start_blocks(self, records: Array, chosen: Array) -> None:
        for name in ("lower", "upper", "undecided"):
            records[f"block_{name}"][chosen] = records[name][chosen]
        records["block"][chosen] = self._blocks + 1 + np.arange(chosen.sum())
        records["depth"][chosen] = 0
        self._blocks += int(chosen.sum())

    def _stubborn(self, records: Array, count: int) -> list[int]:
        """The places of boxes that cannot be split, or whose blocks are due for an exact analysis."""
        due = records["axis"] == NO_AXIS
        if (exact := self._state.exact) is not None:
            _, block, members = np.unique(records["block"], return_inverse=True, return_counts=True)
            price = min(exact.folding_seconds(_FEW) / self._pace.box_seconds, max(count / 2, 16))
            costly = (members[block] >= price) | (records["depth"] >= _DEEPEST)
            due |= costly & (records["block_undecided"] <= _MOST_UNDECIDED)
        places: list[int] = np.flatnonzero(due & records["assessed"]).tolist()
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
        self._state.cover_abandoned |= finding is Finding.UNSAFE
        self._gave_up = finding is Finding.UNKNOWN and hopeless

    def _probe(self, records: Array, seconds: float) -> float:
        """Spend about this much on a look for a violation in boxes that are still open. Returns the cost."""
        return 0.0


def _still_open(state: State, parents: Array, assess: Assess) -> tuple[Array, list[Candidate]]:
    """The next boxes that are not shown to be safe. It runs on any thread or machine."""
    records = state.splitter.children(parents)
    found = assess(box_of(records), records["part"])
    narrow = box_of(records).meet(found.suspect)
    records["lower"], records["upper"] = narrow.lower, narrow.upper
    axes = state.splitter.axes(narrow, found.blame, np.array(True))
    easier = (records["block_undecided"] > _FEW) & (found.undecided < records["block_undecided"])
    records["block"][easier | ~records["assessed"]] = _NEW
    records["axis"] = np.where(found.undecided > 0, axes, NO_AXIS)
    records["undecided"], records["assessed"] = found.undecided, True
    records["depth"] += 1
    records["urgency"] = 0 if found.urgency is None else found.urgency
    return records[~found.safe], found.candidates_in(records["part"])
