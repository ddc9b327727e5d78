"""Tries to prove p = 0 by covering the support with closed boxes, on each of which the slope is at most k.

The segment of a pair stays in the support's box, and each stretch of it lies in one box of the cover, so the
boxes need no widening and delta plays no part. Only a whole cover proves anything.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from verifier.robustness.activities import BACKGROUND, LEADING, Sampling
from verifier.robustness.exact import Finding
from verifier.robustness.slopes import Bound, Lead
from verifier.robustness.splitting import NO_AXIS, box_of, box_records
from verifier.robustness.state import SLICE_SECONDS, State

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
        self._spent = 0.0
        self._stack: list[Array] | None = None
        self._blocks = 0
        self._settled: dict[int, Finding] = {}
        self._budget = 1.0

    def share(self) -> float:
        if self._state.cover_failed:
            return 0.0
        if self._state.question.eps == 0:
            return LEADING
        return 2.0 if self._sampling.leaves_room(self._spent) else BACKGROUND / 2

    def step(self) -> float:
        state = self._state
        before = state.spent
        if self._stack is None:
            self._stack = [self._roots()]
        count = int(np.clip(SLICE_SECONDS / state.slopes.box_seconds, 1, 4096))
        records = self._current(np.concatenate(list(self._pop(count))))
        probing = 0.0
        if stubborn := self._stubborn(records, count):
            self._settle(records[stubborn[0]])
            self._stack.append(records)
        elif len(records):
            unsafe, leads = zip(*state.slopes.map(self._assess, records, 2), strict=True)
            records = np.concatenate(unsafe)
            self._start_blocks(records, records["block"] == _NEW)
            self._stack += [records] if len(records) else []
            probing = state.follow([lead for some in leads for lead in some])
            probing += self._probe(records, (state.spent - before) / 64)
        if not self._stack:
            state.partition.clear()
        cost = 1e-3 + state.spent - before + probing
        self._spent += cost
        return cost

    def _roots(self) -> Array:
        question, law = self._state.question, self._state.question.law
        around_rows = law.around_rows and self._state.partition.fits_memory
        boxes = question.hull(law.roots()) if around_rows else law.support[None]
        side = (float, len(law.moving))
        block: dict[str, Any] = {
            "block": int,
            "block_lower": side,
            "block_upper": side,
            "block_undecided": int,
            "depth": int,
        }
        return box_records(boxes, np.arange(len(boxes)), **block)

    def _pop(self, count: int) -> Iterator[Array]:
        while count and self._stack:
            top = self._stack.pop()
            if len(top) > count:
                self._stack.append(top[:-count])
            yield top[-count:]
            count -= len(top[-count:])

    def _current(self, records: Array) -> Array:
        """Without the boxes of blocks that are proved safe. Those of a block that was too hard start their own."""
        findings = {block: self._settled.get(block) for block in np.unique(records["block"]).tolist()}
        safe, hard = (
            [b for b, f in findings.items() if f is wanted] for wanted in (Finding.SAFE, Finding.UNKNOWN)
        )
        self._start_blocks(records, np.isin(records["block"], hard))
        return records[~np.isin(records["block"], safe)]

    def _assess(self, parents: Array, bound: Bound) -> tuple[Array, list[Lead]]:
        """The next boxes that are not shown to be safe. It runs on any thread."""
        state = self._state
        records = state.splitter.children(parents)
        slopes = bound(box_of(records))
        axes = state.splitter.axes(box_of(records), slopes.blame, np.array(True))
        easier = (records["block_undecided"] > _FEW) & (slopes.undecided < records["block_undecided"])
        records["block"][easier | ~records["assessed"]] = _NEW
        records["axis"] = np.where(slopes.undecided > 0, axes, NO_AXIS)
        records["undecided"], records["assessed"] = slopes.undecided, True
        records["depth"] += 1
        return records[~(slopes.bound <= state.question.k)], slopes.leads_in(records["part"])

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
            price = min(exact.folding_seconds(_FEW) / self._state.slopes.box_seconds, max(count / 2, 16))
            costly = (members[block] >= price) | (records["depth"] >= _DEEPEST)
            due |= costly & (records["block_undecided"] <= _MOST_UNDECIDED)
        places: list[int] = np.flatnonzero(due & records["assessed"]).tolist()
        return places

    def _settle(self, record: Array) -> None:
        exact, finding = self._state.exact, Finding.UNKNOWN
        if exact is not None:
            box, part = Interval(record["block_lower"], record["block_upper"]), int(record["part"])
            finding = exact.by_regions(box, part, self._budget)
            if finding is Finding.UNKNOWN:
                finding = exact.by_solver((box, box), None, part, self._budget)
        if finding is Finding.UNKNOWN:
            self._budget *= 1.5
        self._settled[int(record["block"])] = finding
        hopeless = exact is None or self._budget > 100
        self._state.cover_abandoned = finding is Finding.UNSAFE or (finding is Finding.UNKNOWN and hopeless)

    def _probe(self, records: Array, seconds: float) -> float:
        """Look for a violation at the centres of some boxes: one would end the attempt."""
        state, boxes = self._state, box_of(records)
        bounded = np.flatnonzero(np.isfinite(boxes.magnitude).all(axis=1))
        affordable = max(1, int(2 * seconds / (state.judge.pair_seconds * len(state.question.units))))
        chosen = bounded[np.argsort(records["undecided"][bounded], kind="stable")[:affordable]]
        return (
            state.witnesses.probe(*boxes[chosen].centred(), records["part"][chosen]) if len(chosen) else 0.0
        )
