"""Pairs around data in which x' is a random row after one change of the whole image, by a uniform amount."""

import math
from itertools import product

import numpy as np

from domains.interval import Interval
from domains.rounding import UNIT, Array, gamma, padded
from domains.zonotope import Symbols, Zonotope
from verifier.probability.distributions import boxed
from verifier.probability.distributions.changes import Change
from verifier.probability.distributions.law import Cells, Closeness, Pairs
from verifier.probability.distributions.row_law import RowLaw


class ChangeLaw(RowLaw):
    """Pairs in which x' is a changed row, clipped to the bounds. A cell is a box of amounts, and not of inputs."""

    stretch, fills_balls, draw_cost = math.inf, False, 0.5

    def __init__(
        self, closeness: Closeness, rows: Array, hull: Interval, bounds: Interval, change: Change
    ) -> None:
        super().__init__(closeness, rows, hull, bounds)
        self.change, self.divisible = change, np.zeros(closeness.size, bool)
        # No change moves an input by more than delta in its units, or than the range of the data.
        reach = padded(np.maximum(self.reach, hull.upper.max() - hull.lower.min()), 8)
        self.support = (
            Interval.outward(hull.lower - reach, hull.upper + reach).meet(bounds).where(self.moving, hull)
        )

    def rows_as_cells(self, part: Array) -> Cells:
        most = np.full((len(part), self.change.dimension), self.change.most)
        return Cells(Interval(-most, most), part)

    def ends(self, cells: Cells) -> tuple[Interval, Interval]:
        x = Interval.point(self.pinned(cells.part))
        return x, self.support.where(self.moving, x)

    def mass(self, cells: Cells) -> Interval:
        shares = (cells.box.upper - cells.box.lower) / (2 * self.change.most)
        shares = np.column_stack([shares, np.full(len(cells), 1 / self.parts)])
        return boxed.product(boxed.within(shares, 4 * UNIT), np.ones(len(cells), bool))

    def draw(self, cells: Cells, rng: np.random.Generator) -> Pairs:
        x, amounts = self.pinned(cells.part), rng.uniform(cells.box.lower, cells.box.upper)
        return Pairs(x, self._changed(x, amounts), np.ones(len(x), bool), cells.part)

    def draw_anywhere(self, count: int, rng: np.random.Generator) -> Pairs:
        return self.draw(self.rows_as_cells(rng.integers(self.parts, size=count)), rng)

    def admits(self, x: Array, x_prime: Array) -> Array:
        """Whether some amount changes the row x into x', to within the rounding of float64."""
        admitted, most = super().admits(x, x_prime), self.change.most
        for i in np.flatnonzero(admitted):
            is_free = self.moving & (self._bounds.lower < x_prime[i]) & (x_prime[i] < self._bounds.upper)
            amounts = self.change.guesses(x[i], x_prime[i] - x[i], is_free).clip(-most, most)
            errors = np.abs(self._changed(np.tile(x[i], (len(amounts), 1)), amounts) - x_prime[i])
            admitted[i] = (errors <= 16 * self._rounding(x[i, None]).max()).all(axis=1).any()
        return admitted

    def has_seam(self, boxes: Interval) -> Array:
        """Marks each side of a box of amounts along which the change may not be linear."""
        seams = self.change.seams(boxes)
        return np.asarray((boxes.lower < seams) & (seams < boxes.upper))

    def enclosure(self, cells: Cells, cap: int) -> Zonotope:
        """Returns a zonotope of up to `cap` symbols around every x' of each cell, which must have no seam.

        A function that is linear in each of two amounts is a + b u + c v + d u v, for u and v in [-1, 1].
        """
        x, signs = self.pinned(cells.part), np.array(list(product((1.0, -1.0), repeat=self.change.dimension)))
        corners = np.array([self._moved(x, np.where(s > 0, cells.box.upper, cells.box.lower)) for s in signs])
        error, clipped = self._rounding(x), corners.clip(self._bounds.lower, self._bounds.upper)
        box = Interval.outward(clipped.min(axis=0) - error, clipped.max(axis=0) + error)
        terms = np.column_stack([signs, signs.prod(axis=1)])[:, : len(signs) - 1] / len(signs)
        generators = np.einsum("cs,cbi->bsi", terms, clipped)
        # An input that is clipped at some corners and not at others is known only to lie in its box.
        excess = np.sign(corners - clipped)
        is_bent = (excess != excess[0]).any(axis=0)
        generators *= ~is_bent[:, None]
        centre = np.where(is_bent, box.centred()[0], clipped.mean(axis=0))
        radius = np.where(is_bent, box.centred()[1], 0.0) + 4 * error
        symbols = Symbols(cap, used=generators.shape[1])
        return Zonotope(centre, generators, radius, box, symbols)

    def rays(self, cells: Cells) -> tuple[Array, Interval]:
        """Marks the cells in which every x' - x is a share from 0 to 1 of one step. Also encloses that step."""
        x, boxes = self.pinned(cells.part), cells.box
        step = self.change.steps(x, boxes.lower + boxes.upper) * self.moving
        step[((step < 0) & (x == self._bounds.lower)) | ((step > 0) & (x == self._bounds.upper))] = 0
        ray = Interval.around(
            step, self._rounding(x) * np.abs(boxes.lower + boxes.upper)[:, :1] / self.change.most
        )
        ends = Interval.point(x) + ray
        is_whole = (step == 0) | (self._bounds.contains(ends.lower) & self._bounds.contains(ends.upper))
        starts_at_row = (boxes.least_magnitude == 0).all(axis=1) & (self.change.dimension == 1)
        return starts_at_row & is_whole.all(axis=1), ray

    def _changed(self, rows: Array, amounts: Array) -> Array:
        return self._moved(rows, amounts).clip(self._bounds.lower, self._bounds.upper)

    def _moved(self, rows: Array, amounts: Array) -> Array:
        return np.where(self.moving, rows + self.change.steps(rows, amounts), rows)

    def _rounding(self, rows: Array) -> Array:
        """Bounds the rounding error of a changed row."""
        return np.asarray(gamma(16) * (np.abs(rows) + self.change.sizes(rows)))
