"""Batches of zonotopes, each intersected with a box, and sound under rounding.

A zonotope is `centre + sum of generators[s] e[s] +- radius`. The noise symbols e are shared by all zonotopes with the
same `Symbols`. The first few may together range over the unit ball of a norm, to model a perturbation of the input,
and the rest each range over [-1, 1]. Where an entry overflows to infinity or NaN, only the box still bounds it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from domains.interval import Interval, Operator
from domains.norms import DUAL, Norm, gain_above, length_above
from domains.rounding import Array, gamma, padded

_NEGLIGIBLE = 2.0**-30  # noise under this share of an entry's size is not worth a symbol


@dataclass
class Symbols:
    """Allocates up to `cap` noise symbols. After that, new error terms widen a zonotope's `radius`, which is looser."""

    cap: int
    norm: Norm = "inf"
    in_ball: int = 0
    used: int = 0

    def take(self, wanted: int) -> range:
        taken = range(self.used, min(self.cap, self.used + wanted))
        self.used += len(taken)
        return taken


@dataclass(frozen=True, eq=False)
class Zonotope:
    """A batch of zonotopes. `centre`, `radius` and `box` are (batch, size); `generators` is (batch, symbols, size)."""

    centre: Array
    generators: Array
    radius: Array
    box: Interval
    symbols: Symbols

    @classmethod
    def of_box(cls, box: Interval, cap: int) -> "Zonotope":
        """Converts boxes to zonotopes with one noise symbol per axis, or none if there are more than `cap` axes."""
        centre, radius = box.centred()
        batch, size = centre.shape
        if size > cap:
            return cls(centre, np.zeros((batch, 0, size)), radius, box, Symbols(cap))
        bounded = np.isfinite(radius)
        generators = np.where(bounded, radius, 0.0)[:, None, :] * np.eye(size)
        return cls(centre, generators, np.where(bounded, 0.0, np.inf), box, Symbols(cap, used=size))

    @classmethod
    def of_ball(cls, scales: Array, norm: Norm, batch: int, cap: int) -> "Zonotope":
        """Returns `batch` copies of the norm's unit ball, stretched by `scales` on each axis."""
        reach = np.broadcast_to(scales, (batch, len(scales)))
        boxed = cls.of_box(Interval(-reach, reach), 0)
        if len(scales) > cap:
            return replace(boxed, symbols=Symbols(cap, norm))
        generators = np.broadcast_to(np.diag(scales), (batch, len(scales), len(scales)))
        symbols = Symbols(cap, norm, in_ball=len(scales), used=len(scales))
        return replace(boxed, generators=generators, radius=np.zeros(reach.shape), symbols=symbols)

    @cached_property
    def bounds(self) -> Interval:
        on_ball, rest = self.split()
        spread = length_above(on_ball, DUAL[self.symbols.norm]) + rest
        return Interval.around(self.centre, padded(spread, 2)).meet(self.box)

    def split(self) -> tuple[Array, Array]:
        """Returns (A, r) such that the zonotope lies in `centre + A e +- r`, where e ranges over a unit norm ball."""
        in_ball = self.symbols.in_ball
        rest = np.abs(self.generators[:, in_ball:]).sum(axis=1) + self.radius
        return self.generators[:, :in_ball].swapaxes(1, 2), padded(rest, self.generators.shape[1] + 1)

    def longest(self, norm: Norm) -> Array:
        """Bounds the norm of the points in each zonotope. The centres must be 0, and `symbols.norm` must be `norm`."""
        boxed = self.bounds.magnitude
        by_box = gain_above(np.zeros((*boxed.shape, 0)), boxed, norm)
        return np.minimum(gain_above(*self.split(), norm), by_box)

    def meet(self, box: Interval) -> "Zonotope":
        return replace(self, box=self.box.meet(box))

    def take(self, entries: Array) -> "Zonotope":
        """Selects entries of each zonotope of the batch, given a row of indices for each."""
        rows = np.arange(len(entries))[:, None]
        generators = np.take_along_axis(self.generators, entries[:, None, :], axis=2)
        box = self.bounds[rows, entries]
        return Zonotope(self.centre[rows, entries], generators, self.radius[rows, entries], box, self.symbols)

    def image(self, operator: Operator) -> "Zonotope":
        batch, count, size = self.generators.shape
        centre = operator(self.centre)
        generators = operator(self.generators.reshape(batch * count, size))
        radius = operator.absolute(self.radius + gamma(operator.fan_in) * self._size)
        return Zonotope(
            centre,
            generators.reshape(batch, count, centre.shape[1]),
            padded(radius, operator.fan_in + 2),
            self.bounds.image(operator),
            self.symbols,
        )

    def __add__(self, other: "Zonotope") -> "Zonotope":
        shorter, longer = sorted((self.generators, other.generators), key=lambda g: g.shape[1])
        generators = longer.copy()
        generators[:, : shorter.shape[1]] += shorter
        radius = self.radius + other.radius + gamma(1) * (self._size + other._size)
        box = self.bounds + other.bounds
        return Zonotope(self.centre + other.centre, generators, padded(radius, 4), box, self.symbols)

    def __neg__(self) -> "Zonotope":
        return Zonotope(-self.centre, -self.generators, self.radius, -self.box, self.symbols)

    def shifted(self, offset: Array) -> "Zonotope":
        centre = self.centre + offset
        radius = padded(self.radius + gamma(1) * np.abs(centre), 2)
        return Zonotope(centre, self.generators, radius, self.box + Interval.point(offset), self.symbols)

    def scaled(self, factor: Interval) -> "Zonotope":
        """Encloses the product of each entry with any number in its interval of `factor`."""
        middle, spread = factor.centred()
        noise = Interval(-spread, spread) * self.bounds
        return self.linearised(middle, noise).meet(self.bounds * factor)

    def linearised(self, slope: Array, offset: Interval) -> "Zonotope":
        """Returns a zonotope enclosing `slope` * self + `offset`. The widest offset intervals get new noise symbols."""
        middle, noise = offset.centred()
        centre = slope * self.centre + middle
        size = np.abs(slope) * self._size + np.abs(middle)
        radius = padded(np.abs(slope) * self.radius + noise + gamma(2) * size, 6)
        generators = self.generators * np.broadcast_to(slope, centre.shape)[:, None, :]
        # An entry times zero is zero, even if nothing was known about it.
        if (forgotten := (slope == 0) & ~np.isfinite(self._size + self.radius)).any():
            centre, radius = np.where(forgotten, middle, centre), np.where(forgotten, noise, radius)
            generators = np.where(forgotten[:, None, :], 0.0, generators)
        box = self.bounds * Interval.point(slope) + offset
        wanted = (noise > _NEGLIGIBLE * size + 2.0**-400) & np.isfinite(radius)
        return Zonotope(centre, generators, radius, box, self.symbols)._named(wanted)

    def _named(self, wanted: Array) -> "Zonotope":
        """Turns the `radius` of the `wanted` entries into new noise symbols, largest first, up to the symbol limit."""
        fresh = self.symbols.take(int(wanted.sum(axis=1).max(initial=0)))
        if not fresh:
            return self
        batch, count, size = self.generators.shape
        movable = np.where(wanted, self.radius, 0.0)
        rows = np.arange(batch)[:, None]
        entries = np.argsort(-movable, axis=1, kind="stable")[:, : len(fresh)]
        generators = np.zeros((batch, fresh.stop, size))
        generators[:, :count] = self.generators
        generators[rows, np.array(fresh), entries] = movable[rows, entries]
        radius = self.radius.copy()
        radius[rows, entries] -= movable[rows, entries]
        return replace(self, generators=generators, radius=radius)

    @cached_property
    def _size(self) -> Array:
        """For each entry, |centre| plus the sum of |generators|. Its rounding errors are proportional to this."""
        return padded(np.abs(self.centre) + np.abs(self.generators).sum(axis=1), self.generators.shape[1] + 1)
