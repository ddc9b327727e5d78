"""Splits the range into cells, each of which serves all the goals at once. For networks with few inputs."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from domains.half_spaces import HalfSpaces, blend, remainder
from domains.interval import Interval
from domains.rounding import down
from frontends.ir import Array, Graph
from verifier.coverage.reachability.conditions import Conditions
from verifier.coverage.reachability.goals import Goals, easiest
from verifier.engine.kernels.lowering import fits_kernel, lowered
from verifier.engine.workers import Workers

if TYPE_CHECKING:
    from verifier.engine.kernels.values import ValueKernel

_MOST_INPUTS = 12
_MOST_PIECES = 1 << 21
_TASK_CELLS, _TASK_PIECES = 256, 1 << 14
_MOST_POINTS = 1024
_SLOPE_BLAME = 0.05


class _Left(NamedTuple):
    """The pieces that stay open. A piece is a cell with a goal."""

    cell: Array
    goal: Array
    hope: Array
    """The share of the cell's depth at which the goal's conditions may hold."""
    point: Array
    blame: Array


def by_cells(conditions: Conditions, box: Interval, goals: Goals, workers: Workers) -> None:
    graph = conditions.graph
    if (
        not graph.is_piecewise_linear
        or (box.lower < box.upper).sum() > _MOST_INPUTS
        or not fits_kernel(graph)
    ):
        return
    kernel = workers.compiled(lambda: _kernel(graph))
    cells, goal = box[None], np.flatnonzero(goals.open)
    cell = np.zeros(len(goal), int)
    while len(goal):
        left, seconds = _assessed(kernel, conditions, cells, goals.sides, cell, goal, workers)
        goals.spent += seconds
        goals.rule_out(np.setdiff1d(goal, left.goal))
        order = np.argsort(-left.hope)
        best = order[np.unique(left.goal[order], return_index=True)[1]]
        goals.try_points(left.point[best[:: 1 + len(best) // _MOST_POINTS]])
        room = min(goals.seconds_left / 8 / seconds * len(goal), _MOST_PIECES)
        kept = np.flatnonzero(goals.open[left.goal])
        kept = kept[easiest(left.goal[kept], room)]
        cells, cell, goal = _halves(cells, _Left(*(field[kept] for field in left)))


def _kernel(graph: Graph) -> "ValueKernel":
    from verifier.engine.kernels.values import ValueKernel

    kernel = ValueKernel(lowered(graph), graph.input_size)
    kernel(*np.zeros((2, 0, graph.input_size)))  # compiles, or loads from the cache
    return kernel


def _assessed(
    kernel: "ValueKernel",
    conditions: Conditions,
    cells: Interval,
    sides: Array,
    cell: Array,
    goal: Array,
    workers: Workers,
) -> tuple[_Left, float]:
    """For pieces that are sorted by cell. With the nominal cost."""

    def assess(pieces: Array) -> tuple[_Left, float]:
        first = cell[pieces[0]]
        centres, reaches = cells[first : cell[pieces[-1]] + 1].centred()
        floors, operations = kernel(centres, reaches)
        with np.errstate(all="ignore"):
            limits = conditions.limits(floors.least)
            at = cell[pieces, None] - first, sides[goal[pieces]]
            possible = ~(floors.least > limits)[at].any(axis=1)
            pieces, at = pieces[possible], (at[0][possible], at[1][possible])
            rows = HalfSpaces.of(down(floors.constant[at] - limits[at]), floors.slopes[at])
            blended = blend(rows)
            part, open_ = remainder(rows.extended(blended))
            hope = np.nan_to_num(-blended.least / np.abs(blended.slopes).sum(axis=1))
            # Half-way from the middle of what is left to its best corner.
            local = (part.lower + part.upper) / 2 - np.sign(blended.slopes) * (part.upper - part.lower) / 4
            points = centres[at[0][:, 0]] + reaches[at[0][:, 0]] * local
            blame = np.nan_to_num(
                (floors.blame[at] + _SLOPE_BLAME * np.abs(rows.slopes)).sum(axis=1), posinf=0
            )
            blame = np.nan_to_num(blame / blame.sum(axis=1, keepdims=True))
        seconds = 1e-3 + 2e-10 * operations + 2e-8 * floors.slopes.size + 5e-7 * blame.size
        return _Left(*(field[open_] for field in (cell[pieces], goal[pieces], hope, points, blame))), seconds

    places = np.arange(len(cell))
    cuts = np.flatnonzero(np.diff(cell // _TASK_CELLS) | np.diff(places // _TASK_PIECES)) + 1
    parts, costs = zip(*workers.map(assess, np.split(places, cuts)), strict=True)
    return _Left(*map(np.concatenate, zip(*parts, strict=True))), sum(costs)


def _halves(cells: Interval, left: _Left) -> tuple[Interval, Array, Array]:
    """The halves of the cells that have pieces, and the cell and goal of each new piece."""
    used, cell = np.unique(left.cell, return_inverse=True)
    cells, blame = cells[used], np.zeros((len(used), cells.lower.shape[1]))
    np.add.at(blame, cell, left.blame)
    blame = np.where(blame.any(axis=1, keepdims=True), blame, cells.upper - cells.lower)
    at = np.arange(len(used)), blame.argmax(axis=1)
    lower, upper = cells.lower.copy(), cells.upper.copy()
    lower[at] = upper[at] = (lower[at] / 2 + upper[at] / 2).clip(lower[at], upper[at])
    halves = Interval(np.vstack([cells.lower, lower]), np.vstack([upper, cells.upper]))
    return halves, np.concatenate([cell, cell + len(used)]), np.tile(left.goal, 2)
