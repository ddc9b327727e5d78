"""Bounds each goal by back-substitution, and splits on the signs of ReLUs. For any number of inputs."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from domains.interval import Interval
from frontends.ir import Array
from verifier.coverage.reachability.goals import Goals, easiest
from verifier.engine.crown.relaxation import Relaxation
from verifier.engine.crown.subproblems import Improved, Subproblems, halves, improved, solved
from verifier.engine.workers import Workers

_ROUNDS = 12
_TASK_SECONDS = 0.05
_MOST_NUMBERS = 1 << 23  # subproblems times cases


@dataclass(frozen=True, eq=False)
class _Clauses:
    """Goals, as the `Rows` that subproblems read."""

    size: int
    sides: Array
    used: Array
    bounds: Interval

    def excess(self, scores: Array, clauses: Array) -> Array:
        sides = np.take_along_axis(np.hstack([scores, -scores]), self.sides[clauses], axis=1)
        over: Array = np.nan_to_num(sides - self.bounds.upper[clauses], nan=np.inf)
        return over


def by_cases(relaxation: Relaxation, limits: Array, goals: Goals, workers: Workers) -> None:
    """`limits` has one for each side."""
    clauses = _Clauses(
        len(limits) // 2, goals.sides, np.ones(goals.sides.shape, bool), Interval.point(limits[goals.sides])
    )
    cases, inputs = len(relaxation.heights), len(relaxation.box)
    each = 2 * _ROUNDS * (relaxation.pass_seconds + 2.5e-8 * cases)
    most = _MOST_NUMBERS // (cases + inputs + len(limits))
    first = np.flatnonzero(goals.open)[: min(int(goals.seconds_left / 2 / each), most)]
    problems, stuck = Subproblems.of(relaxation, clauses, first), np.zeros(len(goals.open), bool)
    while problems.size:
        tasks = np.array_split(
            np.arange(problems.size), min(problems.size, 1 + int(problems.size * each / _TASK_SECONDS))
        )
        found = list(workers.map(partial(_improved, relaxation, clauses), map(problems.take, tasks)))
        goals.spent += sum(task.passes for task in found) * each / (2 * _ROUNDS)
        goals.spent += len(tasks) * _ROUNDS * 1e-4 * len(relaxation.graph.steps)
        left = Subproblems.joined([task.open_ for task in found])
        points, weights = (np.concatenate([task[field] for task in found]) for field in (1, 2))
        goals.try_points(points[np.unique(left.clause, return_index=True)[1]])
        leaves = (left.signs != 0).all(axis=1)
        stuck[_unsolved(relaxation, clauses, left.take(leaves), goals)] = True
        goals.rule_out(np.setdiff1d(problems.clause[~stuck[problems.clause]], left.clause[~leaves]))
        kept = np.flatnonzero(~leaves & goals.open[left.clause] & ~stuck[left.clause])
        kept = kept[easiest(left.clause[kept], min(goals.seconds_left / 4 / each, most / 2))]
        if not len(kept):
            return
        problems = halves(relaxation, left.take(kept), weights[kept])


def _improved(relaxation: Relaxation, clauses: _Clauses, problems: Subproblems) -> Improved:
    with np.errstate(all="ignore"):
        return improved(relaxation, clauses, problems, _ROUNDS)


def _unsolved(relaxation: Relaxation, clauses: _Clauses, leaves: Subproblems, goals: Goals) -> Array:
    """Where every case is fixed, a linear program decides. Gives the goals of the leaves that it does not empty."""
    empty, points = np.zeros(leaves.size, bool), []
    for leaf in np.flatnonzero(goals.open[leaves.clause]):
        if goals.seconds_left <= 0:
            break
        with np.errstate(all="ignore"):
            empty[leaf], point = solved(relaxation, clauses, leaves.take(slice(leaf, leaf + 1)))
        goals.spent += 3e-3 + (len(relaxation.box) + 3) * (
            relaxation.pass_seconds + 3e-7 * len(relaxation.heights)
        )
        points += [] if empty[leaf] or point is None else [point]
    goals.try_points(np.array(points))
    return np.asarray(leaves.clause[~empty])
