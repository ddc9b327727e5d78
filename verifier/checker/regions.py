"""Worst-case bounds on linear forms of the inputs, in a box or in the part of it that lies in a ball."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from verifier.checker.lines import Forms, dense
from verifier.checker.rounding import TINY, above, gamma, length

_ROUNDS = 6


class Ball(NamedTuple):
    """The inputs x with |(x - centre) / units| <= radius, in the 1-norm or the 2-norm."""

    centre: Array
    units: Array
    radius: float
    norm: str


@dataclass
class Region:
    lower: Array
    upper: Array
    ball: Ball | None = None

    def typical(self) -> Array:
        return np.array([self.lower, self.upper])

    def most(self, forms: Forms, share: float) -> Array:
        """Splits each form in two, and bounds one part on the ball and the rest on the box. Any split is sound."""
        ball, sizes, reach = self.ball, abs(forms), np.maximum(-self.lower, self.upper)
        total = np.zeros(forms.shape[0])
        if ball is not None:
            part = self.on_ball(forms := dense(forms))
            dual = length(part * ball.units, "2" if ball.norm == "2" else "inf") + TINY
            total += part @ ball.centre + above(ball.radius * dual, 2 * len(reach))
            forms, sizes, reach = forms - part, sizes + np.abs(part), reach + np.abs(ball.centre)
        rising = (forms + abs(forms)) / 2
        total += rising @ self.upper + (forms - rising) @ self.lower
        return np.asarray(total + above(gamma(4 * len(reach)) * (sizes @ reach)))

    def on_ball(self, forms: Array) -> Array:
        """Chooses the ball's part of each form: less of those inputs that the box stops first. No bound rests on it."""
        assert self.ball is not None
        centre, units, radius, norm = self.ball
        gains = np.abs(forms) * units
        rooms = np.where(forms > 0, self.upper - centre, centre - self.lower).clip(min=0) / units
        if norm == "2":
            kept = gains
            for _ in range(_ROUNDS):
                kept = np.minimum(gains, rooms * length(kept, "2")[:, None] / radius)
        else:  # the best point spends the radius on the inputs that gain most
            order = np.argsort(-gains, axis=1)
            is_beyond = np.take_along_axis(rooms, order, axis=1).cumsum(axis=1) >= radius
            level = (np.take_along_axis(gains, order, axis=1) * is_beyond).max(axis=1, keepdims=True)
            kept = np.minimum(gains, level)
        return np.asarray(np.sign(forms) * kept / units)
