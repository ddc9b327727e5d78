"""Proves combinations of neuron states unreachable by branch and bound on inputs, for networks with few inputs.

A subproblem pairs a *cell* (a sub-box of the inputs) with a *goal* (a combination). Goals share a cell's linear bounds.
"""

from typing import TYPE_CHECKING

import numpy as np

from domains.half_spaces import HalfSpaces, blend, remainder
from domains.interval import Interval
from domains.rounding import down
from frontends.ir import Array, Graph
from verifier.costs import priced
from verifier.coverage.reachability.conditions import Conditions
from verifier.coverage.reachability.goals import Goals, easiest
from verifier.engine.branch_and_bound import BestFirst, BranchAndBound
from verifier.engine.kernels.lowering import fits_kernel, lowered
from verifier.engine.workers import Workers

if TYPE_CHECKING:
    from verifier.engine.kernels.bounds import Kernel

_MOST_INPUTS = 12
_MOST_SUBPROBLEMS = 1 << 21
_TASK_CELLS, _TASK_SUBPROBLEMS = 256, 1 << 14
_MOST_POINTS = 1024
_SLOPE_WEIGHT = 0.05  # of an input's slope in its branching score, beside its influence on relaxations


def branch_on_inputs(conditions: Conditions, box: Interval, goals: Goals, workers: Workers) -> None:
    """Reach or rule out `goals` (combinations of neuron states) by bisecting the input box, within their budget."""
    graph, free_inputs = conditions.graph, (box.lower < box.upper).sum()
    if not graph.is_piecewise_linear or free_inputs > _MOST_INPUTS or not fits_kernel(graph):
        return
    cells = _Cells(workers.compiled(lambda: _kernel(graph)), conditions, box, goals.sides, workers)
    frontier = BestFirst(cells.roots(np.flatnonzero(goals.open)))
    search = BranchAndBound(frontier, cells.branch, cells.bound)
    while len(pursued := frontier.open["goal"]):
        left, (seconds,) = search.step(len(pursued))
        goals.spent += seconds
        goals.rule_out(np.setdiff1d(pursued, left["goal"]))
        order = np.argsort(-left["hope"])
        best = order[np.unique(left["goal"][order], return_index=True)[1]]
        goals.try_points(left["point"][best[:: 1 + len(best) // _MOST_POINTS]])
        room = min(goals.seconds_left / 8 / seconds * cells.bounded, _MOST_SUBPROBLEMS)
        left = left[goals.open[left["goal"]]]
        frontier.open = left[easiest(left["goal"], room)]


class _Cells:
    """Branch and bound on subproblems that each pair an input sub-box (a cell) with a combination of neuron states.

    Its methods take all open subproblems at once, sorted by cell.
    """

    def __init__(
        self, kernel: "Kernel", conditions: Conditions, box: Interval, sides: Array, workers: Workers
    ) -> None:
        self._kernel, self._conditions, self._sides, self._workers = kernel, conditions, sides, workers
        self._boxes = box[None]
        self.bounded = 0
        """The number of subproblems that the last step bounded."""

    def roots(self, goals: Array) -> Array:
        """Return the initial subproblems: the whole input box, paired with each of the numbered `goals`.

        Bounding later fills in the fields `point`, a candidate input, and `hope`, by which candidates are ranked.
        """
        side = (float, self._boxes.lower.shape[1:])
        fields = {"cell": int, "goal": int, "hope": float, "point": side, "influence": side, "bounded": bool}
        roots = np.zeros(len(goals), list(fields.items()))
        roots["goal"] = goals
        return roots

    def branch(self, parents: Array) -> Array:
        """Bisect each sub-box along the input with the highest branching score, summed over its subproblems."""
        used, cell = np.unique(parents["cell"], return_inverse=True)
        boxes, scores = self._boxes[used], np.zeros((len(used), self._boxes.lower.shape[1]))
        np.add.at(scores, cell, parents["influence"])
        scores = np.where(scores.any(axis=1, keepdims=True), scores, boxes.upper - boxes.lower)
        at = np.arange(len(used)), scores.argmax(axis=1)
        lower, upper = boxes.lower.copy(), boxes.upper.copy()
        lower[at] = upper[at] = (lower[at] / 2 + upper[at] / 2).clip(lower[at], upper[at])
        self._boxes = Interval(np.vstack([boxes.lower, lower]), np.vstack([upper, boxes.upper]))
        children = np.tile(parents, 2)
        children["cell"] = np.concatenate([cell, cell + len(used)])
        return children

    def bound(self, problems: Array) -> tuple[Array, float]:
        """Return the subproblems that the bounds do not rule out, and the cost in estimated seconds."""
        self.bounded, places = len(problems), np.arange(len(problems))
        cuts = np.diff(problems["cell"] // _TASK_CELLS) | np.diff(places // _TASK_SUBPROBLEMS)
        tasks = np.split(problems, np.flatnonzero(cuts) + 1)
        parts, costs = zip(*self._workers.map(self._still_open, tasks), strict=True)
        return np.concatenate(parts), sum(costs)

    def _still_open(self, problems: Array) -> tuple[Array, float]:
        first = problems["cell"][0]
        centres, reaches = self._boxes[first : problems["cell"][-1] + 1].centred()
        bounds, operations = self._kernel.lower_bounds(centres, reaches)
        with np.errstate(all="ignore"):
            limits = self._conditions.limits(bounds.least)
            at = problems["cell"][:, None] - first, self._sides[problems["goal"]]
            possible = ~(bounds.least > limits)[at].any(axis=1)
            problems, at = problems[possible], (at[0][possible], at[1][possible])
            rows = HalfSpaces.of(down(bounds.constant[at] - limits[at]), bounds.slopes[at])
            blended = blend(rows)
            part, open_ = remainder(rows.extended(blended))
            problems["hope"] = np.nan_to_num(-blended.least / np.abs(blended.slopes).sum(axis=1))
            # The candidate is half-way from the centre of the cell's feasible part to its most promising corner.
            local = (part.lower + part.upper) / 2 - np.sign(blended.slopes) * (part.upper - part.lower) / 4
            problems["point"] = centres[at[0][:, 0]] + reaches[at[0][:, 0]] * local
            influence = bounds.influence[at] + _SLOPE_WEIGHT * np.abs(rows.slopes)
            scores = np.nan_to_num(influence.sum(axis=1), posinf=0)
            problems["influence"] = np.nan_to_num(scores / scores.sum(axis=1, keepdims=True))
        counts = {"entries": 20 * bounds.slopes.size, "half_space_entries": 5 * scores.size}
        return problems[open_], priced(calls=100, bound_multiply_adds=operations, **counts)


def _kernel(graph: Graph) -> "Kernel":
    from verifier.engine.kernels.bounds import Kernel

    kernel = Kernel(lowered(graph), graph.input_size)
    kernel.lower_bounds(*np.zeros((2, 0, graph.input_size)))  # compiles, or loads from the cache
    return kernel
