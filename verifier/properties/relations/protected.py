"""Protected attributes, and the other values that an input could have had for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from math import prod

import numpy as np

from domains.interval import Interval
from frontends.errors import InputError
from frontends.ir import Array

MOST_COMBINATIONS = 1024
_CELLS = 16  # into which the ranges of all continuous attributes together are cut


@dataclass(frozen=True, eq=False)
class Attribute:
    """A protected attribute: inputs that change together, and a row of `values` for each way to set them."""

    name: str
    inputs: tuple[int, ...]
    values: Array
    is_range: bool = False
    """Whether its one input takes every number between its two `values`."""
    steps: Array | None = None
    """If trees test such an input, a number between each two of their thresholds."""
    is_complete: bool = True
    """Whether every input is known to have one of the `values` itself."""
    allowed: Array | None = None
    """If given, `allowed[i, j]` says whether an input with `values[i]` is compared with `values[j]`."""
    groups: tuple[str, ...] = ()
    """For each row of `values`, the name of the group of people that have it. Empty if there are too many."""

    def place_of(self, points: Array) -> Array:
        """Return which of the `values` each point has, or -1."""
        matches = (points[:, None, self.inputs] == self.values).all(axis=2)
        return np.where(matches.any(axis=1), matches.argmax(axis=1), -1)


class Alternatives:
    """All the combinations of values of some attributes, as rows with an entry for each of `inputs`."""

    def __init__(self, attributes: Sequence[Attribute]) -> None:
        self.attributes = tuple(attributes)
        self.inputs = [place for each in attributes for place in each.inputs]
        ranges = sum(each.is_range for each in attributes)
        self.has_ranges, self._cells = bool(ranges), max(2, int(_CELLS ** (1 / max(ranges, 1))))
        self._grids = [self._grid(each) for each in attributes]
        if (count := prod(map(len, self._grids))) > MOST_COMBINATIONS:
            raise InputError(
                f"the protected columns have {count:,} combinations of values, and the limit is "
                f"{MOST_COMBINATIONS:,}; ask about fewer of them at a time"
            )
        self.values = _combined(self._grids)
        """The combinations that are evaluated. A range has a grid of values here."""
        self.needs_own = any(each.allowed is not None or not each.is_complete for each in attributes)
        """Whether an input's own values must be evaluated too. If not, it is fair just if all combinations agree."""

    @cached_property
    def spans(self) -> Interval:
        """A box for each combination of the discrete attributes, which spans the others."""
        return self._boxes([each.values for each in self.attributes])

    @cached_property
    def cells(self) -> Interval:
        """The `spans`, cut at the grid."""
        return self._boxes(self._grids)

    def compared(self, points: Array, *, spans: bool = False) -> Array:
        """Return a mask of the rows of `values`, or of the `spans`, with which each point is compared."""
        masks = []
        for each, grid in zip(self.attributes, self._grids, strict=True):
            every = np.ones((len(points), 1 if spans and each.is_range else len(grid)), bool)
            masks.append(every if each.allowed is None else each.allowed[each.place_of(points)])
        return reduce(lambda a, b: (a[:, :, None] & b[:, None]).reshape(len(points), -1), masks)

    def _grid(self, attribute: Attribute) -> Array:
        if not attribute.is_range:
            return attribute.values
        low, high = attribute.values[:, 0]
        if attribute.steps is not None and len(attribute.steps) <= self._cells**2:
            return np.unique([low, *attribute.steps, high])[:, None]
        return np.linspace(low, high, self._cells + 1).clip(low, high)[:, None]

    def _boxes(self, grids: Sequence[Array]) -> Interval:
        sides = [
            (grid[:-1], grid[1:]) if each.is_range else (grid, grid)
            for each, grid in zip(self.attributes, grids, strict=True)
        ]
        return Interval(*map(_combined, zip(*sides, strict=True)))


def _combined(tables: Sequence[Array]) -> Array:
    return np.array([np.concatenate(rows) for rows in product(*tables)])
