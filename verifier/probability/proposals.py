"""Proposals for importance sampling: Gaussian mixtures over the standard normal numbers that generate a pair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from domains.rounding import Array


@dataclass(frozen=True, eq=False)
class Block:
    """A Gaussian on z[place], with std `along` in the direction of `mean` and std `across` in all other directions."""

    place: slice
    mean: Array
    along: float = 1.0
    across: float = 1.0
    scales: Array | float = 1.0
    """A further factor on each coordinate's distance from the mean."""

    @property
    def axis(self) -> Array:
        """The unit vector in the direction of the mean, or the first coordinate axis if the mean is about 0."""
        size = np.linalg.norm(self.mean)
        axis: Array = self.mean / size if size > 1e-9 else np.eye(1, len(self.mean))[0]
        return axis

    def moved(self, standard: Array) -> Array:
        axis = self.axis
        stretch = (self.along - self.across) * np.outer(standard @ axis, axis)
        z: Array = self.mean + self.scales * (self.across * standard + stretch)
        return z

    def log_density(self, z: Array) -> Array:
        """Returns the log density at each row of z, leaving out the factors of 2 pi."""
        axis, away = self.axis, (z - self.mean) / self.scales
        on = away @ axis
        squares = (on / self.along) ** 2 + np.square(away - np.outer(on, axis)).sum(axis=1) / self.across**2
        volume = np.log(self.along) + (len(axis) - 1) * np.log(self.across)
        logs: Array = -squares / 2 - volume - np.log(np.broadcast_to(self.scales, len(axis))).sum()
        return logs


@dataclass(frozen=True, eq=False)
class Component:
    """One Gaussian of a mixture, as a product of independent `blocks`. `part` is the data row it samples near, or 0."""

    part: int
    blocks: tuple[Block, ...]

    @classmethod
    def at(cls, part: int, mean: Array, places: Sequence[slice]) -> Self:
        return cls(part, tuple(Block(place, mean[place]) for place in places if len(mean[place])))

    @property
    def size(self) -> int:
        return sum(len(block.mean) for block in self.blocks)

    def mirrored(self, place: slice) -> Self:
        """Returns the component with its mean negated on the block of coordinates at `place`."""
        blocks = (replace(b, mean=-b.mean) if b.place == place else b for b in self.blocks)
        return replace(self, blocks=tuple(blocks))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        z = rng.standard_normal((count, self.size))
        for block in self.blocks:
            z[:, block.place] = block.moved(z[:, block.place])
        return z

    def log_gain(self, z: Array) -> Array:
        """Returns the log of the ratio of this component's density to the standard normal one."""
        density = sum(block.log_density(z[:, block.place]) for block in self.blocks)
        logs: Array = np.square(z).sum(axis=1) / 2 + density
        return logs


class Proposal:
    """A Gaussian mixture for importance sampling of a standard normal z and a uniform index `part` below `parts`."""

    def __init__(self, components: Sequence[Component], shares: Array, parts: int) -> None:
        self._components, self._shares, self._parts = tuple(components), shares / shares.sum(), parts

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws `count` independent vectors, and returns them with the `part` (data row) of each one's component."""
        chosen = rng.choice(len(self._components), count, p=self._shares)
        z = np.empty((count, self._components[0].size))
        for index in np.unique(chosen):
            z[chosen == index] = self._components[index].draw(int((chosen == index).sum()), rng)
        return z, np.array([component.part for component in self._components])[chosen]

    def log_weight(self, z: Array, part: Array) -> Array:
        """Returns log importance weights: target density over mixture density, at each z in its `part` (data row)."""
        gains = np.full(len(z), -np.inf)
        for component, share in zip(self._components, self._shares, strict=True):
            rows = part == component.part
            gains[rows] = np.logaddexp(gains[rows], np.log(share) + component.log_gain(z[rows]))
        logs: Array = -np.log(self._parts) - gains
        return logs
