"""Tries to clear each root by splitting on the signs of ReLUs, which does not care how many inputs there are."""

from collections.abc import Generator, Iterator
from functools import partial

import numpy as np

from domains.rounding import Array
from frontends.ir.rectify import with_relus
from verifier.engine.crown.relaxation import Relaxation
from verifier.engine.crown.subproblems import Improved, Subproblems, halves, improved, solved
from verifier.search.state import SLICE_SECONDS
from verifier.search.targets.questions import Goal
from verifier.search.targets.state import ReachState
from verifier.search.targets.target import Target

_FIRST_ROUNDS, _ROUNDS = 40, 12
_TASK_SECONDS, _TASKS = 0.06, 2
_FIRST_BUILD_SECONDS = 0.3
_MOST_BYTES = 1 << 29


def branch(state: ReachState) -> Iterator[float]:
    """Yields the nominal cost as it goes."""
    assert state.question.graph is not None
    graph = with_relus(state.question.graph)
    for box, part, goal in state.open_roots():
        for seconds in (_FIRST_BUILD_SECONDS, np.inf) if np.isfinite(box.magnitude).all() else ():
            relaxation = Relaxation(goal.target.after(graph), box, goal.ball)
            yield from relaxation.build(state.workers, seconds)
            if (yield from _Tree(state, relaxation, part, goal).cleared()):
                state.clear_root(part)
            if part in state.cleared or not relaxation.is_rough:
                break
        yield 1e-3


class _Tree:
    """Depth first, with the lowest bounds first among each batch."""

    def __init__(self, state: ReachState, relaxation: Relaxation, part: int, goal: Goal) -> None:
        self._state, self._relaxation, self._part, self._goal = state, relaxation, part, goal
        self._scores = relaxation.graph

    def cleared(self) -> Generator[float, None, bool]:
        state, relaxation, target = self._state, self._relaxation, self._goal.target
        pass_seconds = relaxation.pass_seconds + 2.5e-8 * len(relaxation.heights)
        size = int(np.clip(_TASK_SECONDS / (2 * _ROUNDS * pass_seconds), 4, 128))
        stack, stuck = [Subproblems.of(relaxation, target, self._goal.clauses)], False
        task_seconds = _ROUNDS * (2 * size * pass_seconds + 1e-4 * len(self._scores.steps))
        work, spent = partial(_improved, relaxation, target), 0.0
        while stack and self._part not in state.cleared:
            # Long steps fill the stack, and must not be the reason to give up.
            more = (state.stride(spent) - 1) * SLICE_SECONDS if _bytes(stack) < _MOST_BYTES / 8 else 0
            problems = _popped(stack, (_TASKS + int(more / task_seconds)) * size)
            rounds = _ROUNDS if problems.signs.any() else _FIRST_ROUNDS
            tasks = np.array_split(np.arange(problems.size), -(-problems.size // size))
            batches = [(problems.take(task), rounds) for task in tasks]
            found = list(state.workers.spread("cases", work, batches, len(tasks) * task_seconds))
            open_ = Subproblems.joined([each.open_ for each in found])
            points, weights = (np.concatenate([each[field] for each in found]) for field in (1, 2))
            state.cases += problems.size
            seconds = sum(each.passes for each in found) * pass_seconds
            seconds += len(tasks) * rounds * 1e-4 * len(self._scores.steps)
            spent += seconds
            yield seconds + self._try(points, open_.clause)
            if relaxation.is_rough and open_.size:
                return False
            leaves = (open_.signs != 0).all(axis=1)
            for leaf in np.flatnonzero(leaves):
                with np.errstate(all="ignore"):
                    empty, point = solved(relaxation, target, open_.take(slice(leaf, leaf + 1)))
                stuck |= not empty
                seconds = 5e-3 + (len(points[0]) + 3) * (pass_seconds + 3e-7 * len(relaxation.heights))
                yield seconds + (
                    0 if empty or point is None else self._try(point[None], open_.clause[[leaf]])
                )
            if not leaves.all():
                children = halves(relaxation, open_.take(~leaves), weights[~leaves])
                stack.append(children.take(np.argsort(-children.bound, kind="stable")))
            if _bytes(stack) > _MOST_BYTES:
                return False
        return not stuck

    def _try(self, points: Array, clauses: Array) -> float:
        """See whether the network itself reaches the clauses where its relaxation does."""
        if not len(points):
            return 0.0
        box = self._relaxation.box
        points = np.nan_to_num(points).clip(box.lower, box.upper)
        excess = self._goal.target.excess(self._scores(points), clauses).max(axis=1)
        best = int(excess.argmin())
        seconds = len(points) * self._relaxation.pass_seconds
        return seconds + (self._state.try_point(points[best], self._part) if excess[best] < 1e-9 else 0.0)


def _improved(relaxation: Relaxation, target: Target, task: tuple[Subproblems, int]) -> Improved:
    with np.errstate(all="ignore"):
        return improved(relaxation, target, *task)


def _bytes(stack: list[Subproblems]) -> int:
    return sum(field.nbytes for batch in stack for field in batch)


def _popped(stack: list[Subproblems], count: int) -> Subproblems:
    taken = []
    while count and stack:
        top = stack.pop()
        if top.size > count:
            stack.append(top.take(np.arange(top.size - count)))
        taken.append(top.take(slice(-count, None)))
        count -= taken[-1].size
    return Subproblems.joined(taken)
