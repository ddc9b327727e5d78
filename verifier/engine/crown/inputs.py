"""Sets of inputs, as CROWN sees them: each says how low a linear form can go on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from domains.ball import Ball
from domains.interval import Interval
from domains.rounding import Array, gamma
from frontends.ir.arrays import like, namespace, to_numpy
from verifier.engine.crown.forms import Forms


class Minimum(NamedTuple):
    least: Array
    """A lower bound on each form over its set."""
    point: Callable[[], Array]
    """Works out where each form is about that low, with an entry for each of its coefficients."""


class InputSets(Protocol):
    """A batch of sets."""

    @property
    def boxes(self) -> Interval:
        """(set, input): a box around each."""

    def minimise(self, forms: Forms) -> Minimum: ...


@dataclass(frozen=True, eq=False)
class Boxes:
    boxes: Interval

    def minimise(self, forms: Forms) -> Minimum:
        def corners() -> Array:
            lower, upper = forms.aligned(self.boxes.lower), forms.aligned(self.boxes.upper)
            corner: Array = namespace(lower).where(forms.coefficients > 0, lower, upper)
            return corner

        centre, reach = self._centred
        return Minimum(forms.dot(centre) - forms.dot(reach, absolute=True), corners)

    @cached_property
    def _centred(self) -> tuple[Array, Array]:
        """The reach is widened by as much as rounding can take from the two dot products and their difference."""
        centre, reach = self.boxes.centred()
        return centre, reach + gamma(centre.shape[1] + 8) * (np.abs(centre) + reach)


@dataclass(frozen=True, eq=False)
class BallsInBoxes:
    """The part of a ball that lies in each box. Its minimum is found in NumPy, whatever holds the forms."""

    ball: Ball
    boxes: Interval

    def minimise(self, forms: Forms) -> Minimum:
        def aligned(table: Array) -> Array:
            return to_numpy(forms.aligned(np.atleast_2d(table)))

        ball = Ball(aligned(self.ball.centre), aligned(self.ball.reach), self.ball.norm)
        least, point = ball.lowest(to_numpy(forms.coefficients), self.boxes.rearranged(aligned))
        on_box = to_numpy(Boxes(self.boxes).minimise(forms)[0])
        return Minimum(
            like(np.fmax(least, on_box), forms.coefficients), lambda: like(point, forms.coefficients)
        )
