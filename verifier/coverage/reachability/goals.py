"""The goals that the reachability methods share: combinations of neuron states, each to be reached or ruled out."""

from collections.abc import Callable

import numpy as np

from frontends.ir import Array


class Goals:
    """The status of each goal. Goal g asks for an input at which the linear forms `sides[g]` meet their limits."""

    def __init__(self, sides: Array, reach: Callable[[Array], Array]) -> None:
        """`reach` runs some inputs, and returns a boolean for each goal that says whether it has been reached."""
        self.sides, self._reach = sides, reach
        self.open = np.ones(len(sides), bool)
        self.unreachable, self.ties = np.zeros((2, len(sides)), bool)
        self.spent, self._allowed = 0.0, 0.0

    @property
    def seconds_left(self) -> float:
        """The remaining budget, in nominal seconds, which are estimated from counts of operations."""
        return self._allowed - self.spent

    def allow(self, seconds: float) -> None:
        self._allowed = self.spent + seconds

    def rule_out(self, goals: Array | int) -> None:
        self.unreachable[goals], self.open[goals] = True, False

    def try_points(self, points: Array) -> None:
        if len(points):
            self.open &= ~self._reach(points)


def easiest(goals: Array, room: float) -> Array:
    """Given each subproblem's goal, return a mask that keeps at most `room`, from the goals that have the fewest."""
    counts = np.bincount(goals)
    order = np.argsort(counts, kind="stable")
    kept = np.zeros(len(counts), bool)
    kept[order[np.cumsum(counts[order]) <= room]] = True
    return np.asarray(kept[goals])
