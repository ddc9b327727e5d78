"""The ways in which a seed may be perturbed. To add one, subclass `Walk` and add a row to `CONSTRAINTS`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from frontends.data.pixels import ImageLayout
from frontends.ir import Array
from verifier.coverage.space import Space

LEAST_CONTRAST = 0.2
"""The share of its seed's contrast that an image must keep, in order not to count as blank."""

_FIRST_STRIDE, _LAST_STRIDE = 0.5, 0.08
_LINE_STRIDE = 0.06
_LEVELS = 128


@dataclass(frozen=True, eq=False)
class Freedom:
    """The limits that every perturbation must respect, in the data's units."""

    space: Space
    reach: Array
    """The most that each input may change."""
    patch: tuple[int, int]

    @property
    def image(self) -> ImageLayout:
        assert self.space.image is not None
        return self.space.image

    def room(self, seeds: Array) -> Interval:
        """Return the box of storable values that each seed may move in. It always contains the seed."""
        ends = self.space.inward(Interval(seeds - self.reach, seeds + self.reach).meet(self.space.ends))
        ends = ends.join(Interval.point(seeds))
        return ends.where(self.reach > 0, Interval.point(seeds))

    def is_blank(self, rows: Array, seeds: Array) -> Array:
        """Flag the images that are one flat colour, or keep less than `LEAST_CONTRAST` of their seed's contrast."""
        if self.space.image is None:
            return np.zeros(len(rows), bool)
        new, old = (self.off_mean(each) for each in (rows, seeds))
        # The contrast that is kept is the slope of a least-squares regression of the image on its seed.
        faint = (new * old).sum(axis=1) < LEAST_CONTRAST * (old * old).sum(axis=1)
        return np.asarray(faint | (np.abs(new).max(axis=1) <= 1e-9 * np.abs(rows).max(axis=1)))

    def off_mean(self, rows: Array) -> Array:
        image = self.image
        pixels = rows.reshape(
            (-1, image.channels, image.height * image.width)
            if image.channels_first
            else (len(rows), -1, image.channels)
        )
        means = pixels.mean(axis=2 if image.channels_first else 1, keepdims=True)
        return np.asarray(pixels - means).reshape(rows.shape)


class Walk(ABC):
    """Perturbs a batch of seed inputs step by step. The caller clips each result to the box `room` and rounds it."""

    def __init__(self, seeds: Array, freedom: Freedom, generator: np.random.Generator) -> None:
        self.seeds, self.room = seeds, freedom.room(seeds)
        self._freedom, self._generator = freedom, generator

    @abstractmethod
    def at_random(self) -> Array:
        """Return the seeds with a random perturbation of the same kind and size, as a baseline."""

    def start(self) -> Array:
        return self.seeds

    @abstractmethod
    def advance(self, ascent: Array, progress: float) -> Array:
        """Return the next inputs, given the direction of ascent and the fraction of the steps that are done."""

    def sweep(self) -> Iterator[Array]:
        """Yield further candidates, the smallest change first, for seeds on which gradient ascent found no failure."""
        return iter(())


class Noise(Walk):
    """Perturbs each input independently within its bounds, as projected gradient descent (PGD) does."""

    def at_random(self) -> Array:
        return np.where(self._generator.random(self.seeds.shape) < 0.5, self.room.lower, self.room.upper)

    def start(self) -> Array:
        self._inputs = np.asarray(self.seeds + 0.1 * (self.at_random() - self.seeds))
        return self._inputs

    def advance(self, ascent: Array, progress: float) -> Array:
        stride = _FIRST_STRIDE * (_LAST_STRIDE / _FIRST_STRIDE) ** progress
        moved = self._inputs + stride * np.sign(ascent) * (self.room.upper - self.room.lower) / 2
        self._inputs = moved.clip(self.room.lower, self.room.upper)
        return np.asarray(self._inputs)


class Ranges(Noise):
    def at_random(self) -> Array:
        return self._generator.uniform(self.room.lower, self.room.upper)


class Line(Walk):
    """A perturbation with one parameter: the seed plus t times a fixed direction, for t from -1 to 1."""

    @abstractmethod
    def _direction(self) -> Array: ...

    def at_random(self) -> Array:
        return self._at(self._generator.uniform(-1, 1, (len(self.seeds), 1)))

    def start(self) -> Array:
        self._amount = _LINE_STRIDE * self._generator.choice([-1, 1], (len(self.seeds), 1))
        return self._at(self._amount)

    def advance(self, ascent: Array, progress: float) -> Array:
        free = self.room.contains(self._at(self._amount))
        slope = (ascent * free * self._direction()).sum(axis=1, keepdims=True)
        self._amount = (self._amount + _LINE_STRIDE * (1 - progress / 2) * np.sign(slope)).clip(-1, 1)
        return self._at(self._amount)

    def sweep(self) -> Iterator[Array]:
        amounts = (sign * level / _LEVELS for level in range(1, _LEVELS + 1) for sign in (1, -1))
        return (self._at(np.array(amount)) for amount in amounts)

    def _at(self, amount: Array) -> Array:
        return np.asarray(self.seeds + amount * self._direction())


class Brightness(Line):
    def _direction(self) -> Array:
        reach = self._freedom.reach
        return np.asarray(np.min(reach, where=reach > 0, initial=reach.max()))


class Contrast(Line):
    """Changes an image's contrast, by multiplying each pixel's distance from its channel's mean by 0 to 2."""

    def _direction(self) -> Array:
        away, reach = self._freedom.off_mean(self.seeds), self._freedom.reach
        excess = np.abs(away / np.where(reach > 0, reach, np.inf)).max(axis=1, keepdims=True)
        return np.asarray(away / np.maximum(excess, 1))


class Occlusion(Walk):
    """Paints one rectangle black or white, or as near to that as the limit on the change allows."""

    def at_random(self) -> Array:
        self.start()
        return self.advance(np.zeros(self.seeds.shape), 0)

    def start(self) -> Array:
        image, (height, width) = self._freedom.image, self._freedom.patch
        self._tried = np.zeros((len(self.seeds), 2, image.height - height + 1, image.width - width + 1))
        return self.seeds

    def advance(self, ascent: Array, progress: float) -> Array:
        """Move the rectangle to the untried position and colour for which the gradient `ascent` predicts most gain."""
        places, (height, width) = self._freedom.image.places, self._freedom.patch
        paints = np.stack([self.room.lower, self.room.upper], axis=1)
        sums = ((paints - self.seeds[:, None]) * ascent[:, None])[:, :, places].sum(axis=4)
        sums = np.pad(sums, ((0, 0), (0, 0), (1, 0), (1, 0))).cumsum(axis=2).cumsum(axis=3)
        sums = sums[:, :, height:] - sums[:, :, :-height]
        gains = sums[..., width:] - sums[..., :-width]
        gains /= np.abs(gains).max(axis=(1, 2, 3), keepdims=True) + 1e-300
        merits = gains + 1e-3 * self._generator.random(gains.shape) - self._tried
        best = np.unravel_index(merits.reshape(len(merits), -1).argmax(axis=1), merits.shape[1:])
        inputs, near = self.seeds.copy(), max(1, min(height, width) // 4)
        for row, (shade, top, left) in enumerate(zip(*best, strict=True)):
            covered = places[top : top + height, left : left + width]
            inputs[row, covered] = paints[row, shade, covered]
            self._tried[
                row, shade, max(top - near, 0) : top + near + 1, max(left - near, 0) : left + near + 1
            ] += 1
        return inputs


class Constraint(NamedTuple):
    walk: type[Walk]
    for_images: bool
    default_share: float
    """The share of its range by which an input may change, if the user gives no limit."""


CONSTRAINTS = {
    "noise": Constraint(Noise, False, 0.1),
    "brightness": Constraint(Brightness, True, 1.0),
    "contrast": Constraint(Contrast, True, 1.0),
    "occlusion": Constraint(Occlusion, True, 1.0),
    "ranges": Constraint(Ranges, False, 1.0),
}
