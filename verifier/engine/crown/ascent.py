"""The gradient ascent that tunes the parameters of linear bounds, for a batch of subproblems at once."""

from domains.rounding import TINY, Array
from frontends.ir.arrays import like, namespace

_MOMENTUM = 0.6


class Ascent:
    """An Adam-like optimiser. Each step is the momentum divided by the mean magnitude of recent gradients."""

    def __init__(self, parameters: Array) -> None:
        self._heading = self._size = namespace(parameters).zeros_like(parameters)
        self._turns = 0

    def move(self, gradient: Array, kept: Array) -> Array:
        """Return the next step. `kept` lists the rows of the previous call that are still being optimised."""
        heading, size, self._turns = take(self._heading, kept), take(self._size, kept), self._turns + 1
        self._heading = heading + (1 - _MOMENTUM) * (gradient - heading)
        self._size = size + (abs(gradient) - size) / min(self._turns, 8)
        return finite(self._heading / (self._size + TINY))


def take(array: Array, rows: Array) -> Array:
    """Select rows, given in rising order."""
    return array if len(rows) == array.shape[0] else namespace(array).take(array, like(rows, array), axis=0)


def finite(array: Array) -> Array:
    xp = namespace(array)
    cleaned: Array = xp.where(xp.isfinite(array), array, 0.0)
    return cleaned
