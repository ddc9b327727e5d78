"""Proves combinations of neuron states unreachable by branch and bound on ReLUs, for any number of inputs."""

from collections.abc import Iterator

import numpy as np

from frontends.ir import Array
from verifier.coverage.reachability.goals import Goals, easiest
from verifier.engine.branch_and_bound import BestFirst, Bound, BranchAndBound, in_tasks
from verifier.engine.crown.bounds import Crown
from verifier.engine.crown.neuron_splits import Clauses, Findings, NeuronSplits
from verifier.engine.workers import Workers

_TASK_SECONDS = 0.05
_MOST_NUMBERS = 1 << 23  # subproblems times unstable ReLUs


def branch_on_neurons(crown: Crown, limits: Array, goals: Goals, workers: Workers) -> None:
    """Reach or rule out `goals` (combinations of neuron states) by splitting ReLUs, within their budget."""
    clauses = Clauses(len(limits) // 2, goals.sides, np.ones(goals.sides.shape, bool), limits[goals.sides])
    splits, stuck = NeuronSplits(crown, clauses), np.zeros(len(goals.open), bool)
    tilts = splits.dtype["tilts"].shape[0]
    most = _MOST_NUMBERS // (crown.unstable_count + tilts + crown.graph.input_size + len(limits))

    def spread(work: Bound[Findings], parents: Array) -> Iterator[tuple[Array, Findings]]:
        size = np.clip(_TASK_SECONDS / splits.seconds, 1, crown.forms_at_once)
        return workers.map(work, in_tasks(parents, size))

    first = np.flatnonzero(goals.open)[: max(0, min(int(goals.seconds_left / 2 / splits.seconds), most))]
    frontier = BestFirst(splits.roots(first))
    search = BranchAndBound(frontier, splits.branch, splits.bound, spread)
    while len(pursued := frontier.open["clause"]):
        left, found = search.step(len(pursued))
        points, reached, leaves, _, seconds = Findings.joined(found)
        goals.spent += seconds
        goals.try_points(points[np.unique(reached, return_index=True)[1]])
        stuck[_unsolved(splits, leaves, goals)] = True
        goals.rule_out(np.setdiff1d(pursued[~stuck[pursued]], left["clause"]))
        left = left[goals.open[left["clause"]] & ~stuck[left["clause"]]]
        frontier.open = left[easiest(left["clause"], min(goals.seconds_left / 4 / splits.seconds, most / 2))]


def _unsolved(splits: NeuronSplits, leaves: Array, goals: Goals) -> Array:
    """Solve an LP for each subproblem with no unstable ReLU left. Return the goals of those not proved infeasible."""
    empty, points = np.zeros(len(leaves), bool), []
    for leaf in np.flatnonzero(goals.open[leaves["clause"]]):
        if goals.seconds_left <= 0:
            break
        empty[leaf], point = splits.solve(leaves[leaf : leaf + 1])
        goals.spent += splits.leaf_seconds
        points += [] if empty[leaf] or point is None else [point]
    goals.try_points(np.array(points))
    return np.asarray(leaves["clause"][~empty])
