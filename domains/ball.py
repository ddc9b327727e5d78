"""A ball of any norm, stretched along the axes, and what it has in common with boxes."""

from dataclasses import dataclass

import numpy as np

from domains.interval import Interval
from domains.norms import DUAL, Norm, length, length_above, length_below
from domains.rounding import TINY, Array, gamma

_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Ball:
    """The x with |(x - centre) / reach| <= 1. Where the reach is 0, x equals the centre."""

    centre: Array
    reach: Array
    norm: Norm

    def misses(self, boxes: Interval) -> Array:
        """True only if the box holds no point of the ball. There may be a centre for each box."""
        gaps = np.maximum(boxes.lower - self.centre, self.centre - boxes.upper).clip(min=0)
        apart: Array = length_below(self._in_units(gaps), self.norm) > 1 + gamma(4)
        return apart

    def pulled_in(self, points: Array) -> Array:
        """Each point moved straight toward the centre until it is just inside. In the max norm, axis by axis."""
        steps = self._in_units(points - self.centre)
        # Rounding the sum may lengthen each step by half a unit in the centre's last place.
        radius = (
            1
            - gamma(len(self.reach) + 8)
            - length(self._in_units(np.spacing(np.abs(self.centre))), self.norm)
        )
        if self.norm == "inf":
            inside = steps.clip(-radius, radius)
        else:
            inside = steps * np.minimum(1, radius / (length(steps, self.norm) + TINY))[:, None]
        moved: Array = np.where(
            (inside == steps) & (self.reach > 0), points, self.centre + inside * self.reach
        )
        return moved

    def lowest(self, forms: Array, box: Interval) -> tuple[Array, Array]:
        """A lower bound on each linear form over the part of the ball in the box, and a point that is about as low.

        For any u, the least of (g - u) . x on the box plus the least of u . x on the ball is such a bound. The
        ball and the box may have a row for each form.
        """
        slopes = forms * self.reach
        room = np.abs(self._in_units(np.where(forms > 0, box.lower, box.upper) - self.centre))
        steps, prices = (self._spent_evenly if self.norm == "2" else self._spent_greedily)(
            np.abs(slopes), room
        )
        u = self._in_units(np.copysign(prices, forms))
        rest = forms - u
        on_box = (rest * np.where(rest > 0, box.lower, box.upper)).sum(axis=1)
        on_ball = np.vecdot(u, self.centre) - length_above(u * self.reach, DUAL[self.norm])
        size = np.vecdot(
            np.abs(forms) + 2 * np.abs(u), np.maximum(box.magnitude, np.abs(self.centre)) + self.reach
        )
        bound = on_box + on_ball - gamma(forms.shape[1] + 8) * size - TINY
        return bound, self.centre - np.sign(forms) * steps * self.reach

    def _in_units(self, lengths: Array) -> Array:
        scaled: Array = lengths / np.where(self.reach > 0, self.reach, np.inf)
        return scaled

    @staticmethod
    def _spent_evenly(slopes: Array, room: Array) -> tuple[Array, Array]:
        """In the 2-norm, each step is its slope over one price, as far as the box allows."""
        price = length(slopes, "2")[:, None] + TINY
        for _ in range(_ROUNDS):
            full = slopes > price * room
            left = 1 - np.square(np.where(full, room, 0)).sum(axis=1, keepdims=True)
            price = length(np.where(full, 0, slopes), "2")[:, None] / np.sqrt(left.clip(min=TINY)) + TINY
        steps = np.minimum(slopes / price, room)
        return steps, price * steps

    @staticmethod
    def _spent_greedily(slopes: Array, room: Array) -> tuple[Array, Array]:
        """In the 1-norm, the steepest axes go first, and the last that moves sets the price."""
        order = np.argsort(-slopes, axis=1, kind="stable")
        wanted = np.take_along_axis(room, order, axis=1)
        steps = np.empty(room.shape)
        np.put_along_axis(steps, order, (1 - (wanted.cumsum(axis=1) - wanted)).clip(0, wanted), axis=1)
        price = np.where(steps < room, slopes, 0).max(axis=1, keepdims=True)
        return steps, np.minimum(slopes, price)
