"""Distributions of single inputs. The search knows only pairs, so each input x is given as the pair (x, x)."""

from collections.abc import Callable, Sequence
from math import ceil, floor

import numpy as np

from domains.interval import Interval
from domains.rounding import UNIT, Array
from verifier.probability.distributions.boxed import SMALLEST_MASS, has_volume, product, within
from verifier.probability.distributions.law import Cells, Closeness, PairLaw, Pairs
from verifier.probability.distributions.marginals import Atoms, Density, Marginal, support_of


class PointLaw(PairLaw):
    """The distribution of one input x, as pairs (x, x). By default it only samples, and the search cannot split it."""

    def __init__(
        self, support: Interval, draw: Callable[[int, np.random.Generator], Array] | None = None
    ) -> None:
        self.support, self._points = support, draw
        self.moving = self.divisible = np.zeros(len(support), bool)
        self.closeness = Closeness(0.0, "inf", np.ones(len(support)), ~self.moving)

    def mass(self, cells: Cells) -> Interval:
        return Interval.point(np.ones(len(cells)))

    def draw(self, cells: Cells, rng: np.random.Generator) -> Pairs:
        return self.draw_anywhere(len(cells), rng)

    def draw_anywhere(self, count: int, rng: np.random.Generator) -> Pairs:
        if self._points is None:
            return self.draw(self.roots()[rng.integers(self.parts, size=count)], rng)
        return alone(self._points(count, rng))

    def ends(self, cells: Cells) -> tuple[Interval, Interval]:
        return cells.box, cells.box

    def admits(self, x: Array, x_prime: Array) -> Array:
        return np.asarray(self.support.contains(x).all(axis=1))

    @property
    def continuous(self) -> Array:
        """A mask of the inputs known to be continuous: no single value has positive probability."""
        return self.divisible

    def atoms(self) -> Array | None:
        """Returns the data rows if the input is always one of them, and else None."""
        return None

    def reaches(self, boxes: Interval) -> Array:
        """Whether each box, which must lie within the support, has a probability large enough for float64 to hold."""
        reached = self.solid(boxes)
        if reached.any():
            cells = Cells(boxes[reached], np.zeros(reached.sum(), np.intp))
            reached[reached] = self.mass(cells).upper > 2 * SMALLEST_MASS
        return np.asarray(reached)

    def solid(self, box: Interval) -> Array:
        return has_volume(box, self.divisible)


def alone(x: Array, accepted: Array | None = None) -> Pairs:
    return Pairs(x, x, np.ones(len(x), bool) if accepted is None else accepted)


class Opaque(PointLaw):
    """Single inputs from a user's sampler. The support is unknown, so no point can be shown to be possible."""

    def admits(self, x: Array, x_prime: Array) -> Array:
        return np.zeros(len(x), bool)


class Anywhere(PointLaw):
    """Draws test points in a box when no distribution is given: uniform on bounded axes, heavy-tailed on others."""

    def __init__(self, box: Interval) -> None:
        super().__init__(box, self._scattered)

    def _scattered(self, count: int, rng: np.random.Generator) -> Array:
        low, high = self.support.lower, self.support.upper
        share, far = rng.random((count, len(low))), rng.standard_t(3, (count, len(low)))
        with np.errstate(all="ignore"):
            inside = np.where(np.isfinite(high), low * (1 - share) + high * share, low + np.abs(far))
            beyond = np.where(np.isfinite(high), high - np.abs(far), far)
        return np.where(np.isfinite(low), inside, beyond).clip(low, high)


class RowPoints(PointLaw):
    """The uniform distribution on the rows of a data set. The search starts from one point-sized box for each row."""

    tight = True

    def __init__(self, rows: Array, hull: Interval) -> None:
        super().__init__(
            hull, lambda count, rng: rows[rng.integers(len(rows), size=count)].astype(np.float64)
        )
        self._rows, self.parts = rows, len(rows)

    def roots(self) -> Cells:
        return self.rows_as_cells(np.arange(self.parts))

    def rows_as_cells(self, part: Array) -> Cells:
        return Cells(Interval.point(self._rows[part].astype(np.float64)), part)

    def mass(self, cells: Cells) -> Interval:
        return within(np.full(len(cells), 1 / self.parts), 4 * UNIT)

    def atoms(self) -> Array:
        return self._rows

    def sharpened(self, least: float, most: float) -> tuple[float, float]:
        """Rounds probability bounds inward to multiples of 1 / (number of rows), the only possible values."""
        # The quotients are rounded to nearest, as the user's eps was, so that 3 rows of 10 equal an eps of 0.3.
        return ceil(least * self.parts) / self.parts, floor(most * self.parts) / self.parts

    def draw(self, cells: Cells, rng: np.random.Generator) -> Pairs:
        return alone(self._rows[cells.part].astype(np.float64))

    def admits(self, x: Array, x_prime: Array) -> Array:
        return np.array([(self._rows == point).all(axis=1).any() for point in x], dtype=bool)


class MarginalPoints(PointLaw):
    """Single inputs whose coordinates are independent. Proofs may rest on their probabilities in known families."""

    draw_cost = 15

    def __init__(self, marginals: Sequence[Marginal]) -> None:
        super().__init__(support_of(marginals))
        self._marginals, self.divisible = marginals, np.array([isinstance(m, Density) for m in marginals])
        self.values = {
            i: m.values for i, m in enumerate(marginals) if isinstance(m, Atoms) and m.low < m.high
        }
        self.certain = self.tight = all(m.certain for m in marginals)
        self.even = np.array([isinstance(m, Density) and m.law.name == "uniform" for m in marginals])

    def mass(self, cells: Cells) -> Interval:
        sides = [m.mass(cells.box.lower[:, i], cells.box.upper[:, i]) for i, m in enumerate(self._marginals)]
        shares = Interval(
            np.column_stack([s.lower for s in sides]), np.column_stack([s.upper for s in sides])
        )
        return product(shares, self.solid(cells.box))

    def reaches(self, boxes: Interval) -> Array:
        """This goes by the estimates, since an upper bound with a margin for SciPy's error is never 0."""
        sides = [m.spans(boxes.lower[:, i], boxes.upper[:, i]).mass for i, m in enumerate(self._marginals)]
        return np.asarray(self.solid(boxes) & (np.prod(sides, axis=0) > SMALLEST_MASS))

    def draw(self, cells: Cells, rng: np.random.Generator) -> Pairs:
        lower, upper = cells.box.lower, cells.box.upper
        columns = [
            m.point(m.spans(lower[:, i], upper[:, i]), rng.random(len(cells)))
            for i, m in enumerate(self._marginals)
        ]
        x = np.column_stack(columns).clip(lower, upper)
        return alone(x, np.isfinite(x).all(axis=1))

    def admits(self, x: Array, x_prime: Array) -> Array:
        admitted: Array = np.logical_and.reduce([m.holds(x[:, i]) for i, m in enumerate(self._marginals)])
        return admitted
