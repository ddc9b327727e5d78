"""Tracks the on/off combinations of neurons, called goals, that the search tries to reach or to prove unreachable."""

from collections.abc import Callable

import numpy as np

from frontends.ir import Array


class Goals:
    """Tracks whether each *goal*, a combination of on/off neuron states, is undecided, reached or unreachable."""

    def __init__(self, sides: Array, reach: Callable[[Array], Array]) -> None:
        """`sides[g]` lists the neuron states that goal g needs. `reach(inputs)` returns a mask of the goals reached."""
        self.sides, self._reach = sides, reach
        self.open = np.ones(len(sides), bool)
        self.unreachable, self.ties = np.zeros((2, len(sides)), bool)
        self.spent, self._allowed = 0.0, 0.0

    @property
    def seconds_left(self) -> float:
        """The remaining budget, in seconds as estimated from counts of operations."""
        return self._allowed - self.spent

    def allow(self, seconds: float) -> None:
        self._allowed = self.spent + seconds

    def rule_out(self, goals: Array | int) -> None:
        self.unreachable[goals], self.open[goals] = True, False

    def try_points(self, points: Array) -> None:
        if len(points):
            self.open &= ~self._reach(points)


def easiest(goals: Array, room: float) -> Array:
    """Choose at most `room` branch-and-bound subproblems to keep, and return them as a mask.

    `goals[i]` numbers the goal (a combination of neuron states) that subproblem i belongs to. A goal keeps all of its
    subproblems or none, and the goals with the fewest are preferred.
    """
    counts = np.bincount(goals)
    order = np.argsort(counts, kind="stable")
    kept = np.zeros(len(counts), bool)
    kept[order[np.cumsum(counts[order]) <= room]] = True
    return np.asarray(kept[goals])
