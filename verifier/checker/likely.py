"""Checks the evidence that needs no partition of the inputs: tail bounds, and branching on the amounts of a change."""

from collections import deque
from itertools import product
from math import fsum, log, nextafter
from typing import Any, NamedTuple

import numpy as np

from frontends.ir import Array
from verifier.checker import components
from verifier.checker.lines import Forms
from verifier.checker.noises import Changed
from verifier.checker.outcomes import Poll, RefusedError, UndecidedError
from verifier.checker.properties import Property
from verifier.checker.rounding import TINY, above, gamma, length
from verifier.checker.safety import Map
from verifier.checker.tails import MARGIN, Likely

_NARROWEST, _AT_ONCE = 2.0**-36, 8


class Excused(NamedTuple):
    """The data rows or regions that need no sampling, and a bound on the probability of the violations in them."""

    roots: list[int]
    probability: float


def by_tails(prop: Property, listed: Any, each: Map) -> Excused:
    """Tries to prove, for each [component, probability] in `listed`, that its violations are at most so likely."""
    law, count = prop.law, components.count_of(prop.law)
    budgets = {number: float(probability) for number, probability in listed}
    # To NumPy, an index of true or false is a mask.
    are_parts = all(type(number) is int and 0 <= number < count for number in budgets)
    if not (are_parts and all(1e-280 < budget <= 1 for budget in budgets.values())):
        raise RefusedError(
            "a tail bound is for no part of the distribution, or its probability is out of range"
        )

    def holds(number: int) -> bool:
        part, budget = components.component(law, number), budgets[number]
        if part.log_weight < log(budget) - MARGIN:  # too light to matter
            return True
        inputs = Likely(part, budget, with_step=prop.needs_shortest)
        return prop.is_safe_on(inputs, number, inputs.shortest)

    proved = [number for number, found in zip(budgets, each(holds, list(budgets)), strict=True) if found]
    probability = nextafter(fsum(budgets[number] for number in proved), 2) if proved else 0.0
    if law.rows is not None:
        return Excused(proved, probability)
    return Excused(list(range(len(law.lower))), probability) if len(proved) == count else Excused([], 0.0)


def by_amounts(prop: Property, eps: float, each: Map, poll: Poll) -> Excused:
    """Halves boxes of a change's amounts, breadth first, until those not proved safe have a probability <= eps."""
    if not isinstance(law := prop.law, Changed):
        raise RefusedError("it splits the amounts of a change, and the distribution has none")
    most, rows = law.closeness.delta, len(law.rows)
    waiting = deque(
        _Cell(row, np.full(law.dimension, -most), np.full(law.dimension, most)) for row in range(rows)
    )

    def halves(cell: _Cell) -> list[_Cell]:
        middle, widths = cell.low / 2 + cell.high / 2, cell.high - cell.low
        # The change is linear in each amount only between whole numbers.
        is_bent = (cell.low < middle.round()) & (middle.round() < cell.high)
        is_bent &= (law.dimension == 2) | (middle.round() == 0)
        if not is_bent.any() and prop.is_safe_on(hull := _Hull(law, cell), cell.row, hull.shortest):
            return []
        if widths.max() < _NARROWEST * most:
            raise UndecidedError("The checker's bounds do not show enough of the changes to be safe.")
        is_cut = np.arange(law.dimension) == (is_bent if is_bent.any() else widths).argmax()
        cut = np.where(is_bent, middle.round(), middle)
        return [
            cell._replace(high=np.where(is_cut, cut, cell.high)),
            cell._replace(low=np.where(is_cut, cut, cell.low)),
        ]

    while waiting:
        shares = np.array([np.prod((cell.high - cell.low) / (2 * most)) for cell in waiting])
        if (probability := float(above(shares.sum() / rows, len(shares)))) <= eps:
            return Excused(list(range(rows)), probability)
        poll()
        batch = [waiting.popleft() for _ in range(min(len(waiting), _AT_ONCE + len(waiting) // 8))]
        waiting.extend(half for found in each(halves, batch) for half in found)
    return Excused(list(range(rows)), 0.0)


class _Cell(NamedTuple):
    row: int
    low: Array
    high: Array


class _Hull:
    """The changed images of one cell: convex combinations of those at its corners, give or take `_error`."""

    def __init__(self, law: Changed, cell: _Cell) -> None:
        row, ends = law.rows[cell.row], product(*zip(cell.low, cell.high, strict=True))
        corners = np.array([law.unclipped(row, np.array(amounts)) for amounts in ends])
        self._corners, error = corners.clip(*law.bounds), law.error(row)
        self.lower, self.upper = self._corners.min(axis=0) - 2 * error, self._corners.max(axis=0) + 2 * error
        # An input that is clipped at only some of the corners may be anywhere in its range.
        is_bent = np.ptp(np.sign(corners - self._corners), axis=0) > 0
        rounding = gamma(len(row)) * np.maximum(-self.lower, self.upper)
        self._error = above(np.where(is_bent, self.upper - self.lower, 2 * error) + rounding)
        gaps = np.maximum(self.lower - row, row - self.upper).clip(min=0) / law.closeness.units
        self.shortest = float(length(gaps, law.closeness.norm) * (1 - MARGIN) - TINY)

    def typical(self) -> Array:
        return self._corners

    def most(self, forms: Forms, share: float) -> Array:
        return np.asarray(
            (forms @ self._corners.T).max(axis=1) + above(abs(forms) @ self._error, len(self.lower))
        )
