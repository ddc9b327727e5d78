"""What the methods of the search work on and report to."""

from collections.abc import Callable

import numpy as np

from frontends.ir import Array


class Goals:
    """Goal g is an input at which all of `sides[g]` are within their limits."""

    def __init__(self, sides: Array, reach: Callable[[Array], Array]) -> None:
        """`reach` tries some points, and says which goals are known to be reached."""
        self.sides, self._reach = sides, reach
        self.open = np.ones(len(sides), bool)
        self.unreachable, self.ties = np.zeros((2, len(sides)), bool)
        self.spent, self._allowed = 0.0, 0.0

    @property
    def seconds_left(self) -> float:
        """Nominal ones."""
        return self._allowed - self.spent

    def allow(self, seconds: float) -> None:
        self._allowed = self.spent + seconds

    def rule_out(self, goals: Array | int) -> None:
        self.unreachable[goals], self.open[goals] = True, False

    def try_points(self, points: Array) -> None:
        if len(points):
            self.open &= ~self._reach(points)


def easiest(goals: Array, room: float) -> Array:
    """Given the goal of each open piece, which pieces to keep: all those of the goals that have the fewest."""
    counts = np.bincount(goals)
    order = np.argsort(counts, kind="stable")
    kept = np.zeros(len(counts), bool)
    kept[order[np.cumsum(counts[order]) <= room]] = True
    return np.asarray(kept[goals])
