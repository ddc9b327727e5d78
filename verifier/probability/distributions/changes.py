"""Changes of a whole image, each set by one or two numbers, its *amount*: brightness, contrast and shift.

On a box of amounts that has no *seam* inside it, a change is linear in each amount, before the result is clipped. So
the changed images are convex combinations of those at the box's corners.
"""

from abc import ABC, abstractmethod
from itertools import product
from math import ceil, inf
from typing import ClassVar

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.data.pixels import ImageLayout
from frontends.errors import InputError


class Change(ABC):
    """A change of a whole input. Every amount lies within `most` of 0, and at 0 the input stays as it is."""

    dimension: ClassVar[int] = 1
    """The number of amounts."""

    limit: float = inf
    """The largest value that `most` may have."""

    def __init__(self, most: float, units: Array, image: ImageLayout | None) -> None:
        self.most, self._units, self._image = most, units, image

    @abstractmethod
    def steps(self, rows: Array, amounts: Array) -> Array:
        """Returns x' - x for each row and its amounts, before clipping. It errs by a few roundings of `sizes`."""

    @abstractmethod
    def sizes(self, rows: Array) -> Array:
        """Returns a bound on the terms that make up each step, for any amounts."""

    @abstractmethod
    def guesses(self, row: Array, step: Array, is_free: Array) -> Array:
        """Returns some amounts, of which one gives `step` if any does. Only the inputs `is_free` were not clipped."""

    def seams(self, boxes: Interval) -> Array:
        """Returns the amount nearest to the middle of each side at which the change may not be linear."""
        return np.zeros(boxes.lower.shape)


class _AlongLine(Change):
    @abstractmethod
    def _direction(self, rows: Array) -> Array: ...

    def steps(self, rows: Array, amounts: Array) -> Array:
        return np.asarray(amounts * self._direction(rows))

    def sizes(self, rows: Array) -> Array:
        return np.asarray(self.most * np.abs(self._direction(rows)))

    def guesses(self, row: Array, step: Array, is_free: Array) -> Array:
        direction = self._direction(row[None])[0] * is_free
        longest = np.abs(direction).argmax()
        fitted = step[longest] / direction[longest] if direction[longest] else 0.0
        return np.array([[fitted], [-self.most], [self.most]])


class Brightness(_AlongLine):
    """Adds the amount to every input, in its units."""

    def _direction(self, rows: Array) -> Array:
        return np.broadcast_to(self._units, rows.shape)


class Contrast(_AlongLine):
    """Multiplies each pixel's distance from the mean of its channel by 1 + the amount."""

    limit = 1.0

    def __init__(self, most: float, units: Array, image: ImageLayout | None) -> None:
        if most > self.limit:
            raise InputError(
                f"a change of contrast multiplies by 1 - delta to 1 + delta, and delta is {most:g}; give at most 1"
            )
        super().__init__(most, units, image)
        self._channels = (
            np.arange(len(units))[None] if image is None else image.places.reshape(-1, image.channels).T
        )

    def sizes(self, rows: Array) -> Array:
        """A channel's mean errs by up to a rounding for each pixel, which this covers too."""
        largest = np.abs(rows).max(axis=1, keepdims=True)
        return np.broadcast_to(self.most * largest * (2 + rows.shape[1] / 8), rows.shape)

    def _direction(self, rows: Array) -> Array:
        means = np.empty(rows.shape)
        for channel in self._channels:
            means[:, channel] = rows[:, channel].mean(axis=1, keepdims=True)
        return rows - means


class Shift(Change):
    """Moves an image down and to the right by two amounts, in pixels. It interpolates bilinearly, and repeats edges."""

    dimension = 2

    def __init__(self, most: float, units: Array, image: ImageLayout | None) -> None:
        if image is None:
            raise InputError(
                "a shift needs images, and the shape of the model's input shows none; use another kind of noise"
            )
        if most > (side := min(image.height, image.width)):
            raise InputError(
                f"delta shifts by {most:g} pixels, and a side of the image has {side}; give less"
            )
        super().__init__(most, units, image)
        self._places, self.limit = image.places, float(side)

    def steps(self, rows: Array, amounts: Array) -> Array:
        whole = np.floor(amounts).astype(int)
        shares, steps = amounts - whole, np.zeros(rows.shape)
        for corner in product((0, 1), repeat=2):
            weights = np.where(corner, shares, 1 - shares).prod(axis=1, keepdims=True)
            steps += weights * (self._moved(rows, whole + corner) - rows)
        return steps

    def sizes(self, rows: Array) -> Array:
        return np.broadcast_to(np.ptp(rows, axis=1, keepdims=True) * (1 + self.most), rows.shape)

    def guesses(self, row: Array, step: Array, is_free: Array) -> Array:
        found, corners = [], np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
        for whole in product(range(-ceil(self.most), ceil(self.most)), repeat=2):
            first, *others = (self._moved(np.tile(row, (4, 1)), whole + corners) - row)[:, is_free]
            weights = np.linalg.lstsq((others - first).T, step[is_free] - first)[0]
            found.append(whole + (weights[:2] + weights[2]).clip(0, 1))
        return np.array(found)

    def seams(self, boxes: Interval) -> Array:
        return np.rint(boxes.centred()[0])

    def _moved(self, rows: Array, pixels: Array) -> Array:
        """Shifts each row by its own whole numbers of pixels."""
        height, width, _ = self._places.shape
        distinct, copies = np.unique(pixels, axis=0, return_inverse=True)
        sources = np.empty((len(distinct), rows.shape[1]), np.intp)
        for source, (down, right) in zip(sources, distinct, strict=True):
            ys, xs = (
                (np.arange(height) - down).clip(0, height - 1),
                (np.arange(width) - right).clip(0, width - 1),
            )
            source[self._places] = self._places[ys[:, None], xs]
        return np.take_along_axis(rows, sources[copies.ravel()], axis=1)


CHANGES: dict[str, type[Change]] = {"brightness": Brightness, "contrast": Contrast, "shift": Shift}
