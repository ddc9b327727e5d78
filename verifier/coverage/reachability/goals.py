"""The goals that the reachability methods share: combinations of neuron states, each to be reached or ruled out."""

from collections.abc import Callable

import numpy as np

from frontends.ir import Array


class Goals:
    """Tracks whether each *goal*, a combination of on/off neuron states, is undecided, reached or unreachable."""

    def __init__(self, sides: Array, reach: Callable[[Array], Array]) -> None:
        """`sides[g]` lists goal g's neuron states. `reach` runs inputs, and returns a mask of the goals reached."""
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
    """Return a mask that keeps at most `room` subproblems. `goals` has the number of the goal that each serves.

    A goal keeps all its subproblems or none, and the goals with the fewest come first.
    """
    counts = np.bincount(goals)
    order = np.argsort(counts, kind="stable")
    kept = np.zeros(len(counts), bool)
    kept[order[np.cumsum(counts[order]) <= room]] = True
    return np.asarray(kept[goals])
