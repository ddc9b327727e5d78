"""Sets of inputs, as CROWN sees them: each says how low a linear form can go on it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from domains.ball import Ball
from domains.interval import Interval
from domains.rounding import Array, gamma
from frontends.ir.arrays import like, namespace, to_numpy
from verifier.engine.crown.forms import Forms


class InputSets(Protocol):
    """A batch of sets."""

    @property
    def boxes(self) -> Interval:
        """(set, input): a box around each."""

    def minimise(self, forms: Forms) -> tuple[Array, Array]:
        """A lower bound on each form over its set, and a point at which it is about that low.

        The point has an entry for each coefficient of the form.
        """


@dataclass(frozen=True, eq=False)
class Boxes:
    boxes: Interval

    def minimise(self, forms: Forms) -> tuple[Array, Array]:
        xp, boxes = namespace(forms.coefficients), self.boxes
        corners = xp.where(forms.coefficients > 0, forms.aligned(boxes.lower), forms.aligned(boxes.upper))
        terms = forms.coefficients * corners
        return xp.sum(terms, axis=1) - gamma(terms.shape[1]) * xp.sum(xp.abs(terms), axis=1), corners


@dataclass(frozen=True, eq=False)
class BallsInBoxes:
    """The part of a ball that lies in each box. Its minimum is found in NumPy, whatever holds the forms."""

    ball: Ball
    boxes: Interval

    def minimise(self, forms: Forms) -> tuple[Array, Array]:
        def aligned(table: Array) -> Array:
            return to_numpy(forms.aligned(np.atleast_2d(table)))

        ball = Ball(aligned(self.ball.centre), aligned(self.ball.reach), self.ball.norm)
        least, point = ball.lowest(to_numpy(forms.coefficients), self.boxes.rearranged(aligned))
        on_box = to_numpy(Boxes(self.boxes).minimise(forms)[0])
        return like(np.fmax(least, on_box), forms.coefficients), like(point, forms.coefficients)
