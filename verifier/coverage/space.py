"""Defines which inputs may be generated: those that lie in a given range and that the data's dtype can represent."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from domains.interval import Interval
from frontends.data.dataset import Examples
from frontends.data.pixels import ImageLayout, shade_range
from frontends.errors import InputError
from frontends.ir import Array
from frontends.network import Network

SHADES = 255
"""The number of steps from black to white in an 8-bit image."""


class Units(NamedTuple):
    """Converts between the data's units and the model's: model value = data value * `multiplier` / `divisor`."""

    multiplier: Array
    divisor: Array

    def to_model(self, rows: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(rows * self.multiplier / self.divisor)

    def to_data(self, rows: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(rows * self.divisor / self.multiplier)


class Extent(NamedTuple):
    """Each input's minimum and maximum over some data, and whether all of its values were whole numbers."""

    least: Array
    most: Array
    whole: Array

    @classmethod
    def of(cls, batches: Iterable[Array]) -> "Extent":
        least, most, whole = np.full(1, np.inf), np.full(1, -np.inf), np.ones(1, bool)
        for rows in batches:
            least, most = np.minimum(least, rows.min(axis=0)), np.maximum(most, rows.max(axis=0))
            whole = whole & (rows == np.rint(rows)).all(axis=0)
        return cls(least, most, whole)


@dataclass(frozen=True, eq=False)
class Space:
    """The valid inputs: a range for each, and the grid of values, such as integers, that the data's type can store."""

    units: Units
    box: Interval
    """The range in the model's units. `ends`, `step` and `origin` are in the data's units."""
    ends: Interval
    dtype: np.dtype[np.generic]
    step: Array
    """Each input's grid spacing: its values are `origin` plus a multiple of this. 0 means that it has no grid."""
    origin: float = 0.0
    categories: tuple[tuple[int, ...], ...] = ()
    image: ImageLayout | None = None
    levels: Mapping[int, Sequence[float]] = field(default_factory=dict)
    """The values of each input that the model takes for a category."""

    @classmethod
    def of(
        cls,
        examples: Examples | None,
        units: Units,
        extent: Extent | None,
        bounds: Interval | None,
        image: ImageLayout | None,
    ) -> "Space":
        """Build the space. The default range is black to white for images, and otherwise the data's own extent."""
        if bounds is None:
            assert extent is not None
            own = shade_range(extent[:2]) if image else extent[:2]
            ends = Interval(*(np.broadcast_to(end, extent.least.shape).astype(np.float64) for end in own))
            bounds = _sorted(*map(units.to_model, (ends.lower, ends.upper)))
        else:
            ends = _sorted(*map(units.to_data, (bounds.lower, bounds.upper)))
        dtype: np.dtype[Any] = np.dtype(np.float64) if examples is None else examples.form.dtype
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype if dtype.kind != "b" else np.uint8)
        largest = 1 if dtype.kind == "b" else float(limits.max)
        ends = ends.rearranged(lambda end: end.clip(float(limits.min), largest))
        step = np.full(len(ends), float(dtype.kind != "f"))
        return cls(units, bounds, ends, dtype, step, 0.0, examples.categories if examples else (), image)

    @property
    def shades(self) -> tuple[float, float]:
        """The pixel values of black and of white."""
        return float(self.ends.lower.min()), float(self.ends.upper.max())

    def like(self, seeds: Array, extent: Extent) -> "Space":
        """Restrict this space to 8-bit pixel levels or to integers, if the float `seeds` take only such values."""
        black, white = self.shades
        if self.dtype.kind != "f":
            return self
        if self.image is None:
            return replace(self, step=extent.whole.astype(np.float64))
        shades = replace(self, step=np.full(len(self.step), (white - black) / SHADES), origin=black)
        if np.abs(shades.rounded(seeds) - seeds).max() <= 1e-4 * shades.step[0]:
            return shades
        return replace(self, step=np.ones(len(self.step))) if extent.whole.all() else self

    def taken_by(self, network: Network) -> "Space":
        """Restrict this space to whole numbers and to known categories, for the inputs where the model wants those."""
        levels, whole = network._levels, network._whole
        if not (levels or whole.any()):
            return self
        step = np.where(whole, np.maximum(self.step, np.abs(self.units.to_data(np.ones(1)))), self.step)
        step[list(levels)] = 0
        return replace(self, step=step, levels=levels)

    def require_inside(self, extent: Extent, source: str) -> None:
        slack = 1e-6 * self.ends.magnitude  # a bound such as 0.1 is no float32
        outside = (extent.least < self.ends.lower - slack) | (extent.most > self.ends.upper + slack)
        if outside.any():
            own, at = _sorted(*map(self.units.to_model, extent[:2])), int(outside.argmax())
            value = own.upper[at] if own.upper[at] > self.box.upper[at] else own.lower[at]
            raise InputError(
                f"input {at} of {source} reaches {value:g}, outside its range "
                f"[{self.box.lower[at]:g}, {self.box.upper[at]:g}]; scale the data or widen the range"
            )

    def rounded(self, rows: Array) -> Array:
        stepped = self.step > 0
        if stepped.any():
            step = np.where(stepped, self.step, 1)
            rows = np.where(stepped, self.origin + np.rint((rows - self.origin) / step) * step, rows)
        return rows.astype(self.dtype).astype(np.float64) if self.dtype.kind == "f" else rows

    def inward(self, ends: Interval) -> Interval:
        """Shrink an interval to the nearest values that the data can store."""
        lower, upper, slack = self.rounded(ends.lower), self.rounded(ends.upper), 1e-9 * self.step
        return Interval(
            np.where(lower < ends.lower - slack, self._next(lower, 1), lower),
            np.where(upper > ends.upper + slack, self._next(upper, -1), upper),
        )

    def snapped(self, rows: Array, room: Interval) -> Array:
        """Make rows valid inputs: clip to the box `room`, round to the data's grid, and repair categories."""
        rows = self.rounded(rows.clip(room.lower, room.upper)).clip(room.lower, room.upper)
        for group in map(list, self.categories):
            rows[:, group] = np.eye(len(group))[rows[:, group].argmax(axis=1)]
        for place, values in self.levels.items():
            rows[:, place] = np.take(values, np.abs(rows[:, place, None] - values).argmin(axis=1))
        return rows

    def _next(self, values: Array, sign: int) -> Array:
        stepped = self.rounded(values + sign * self.step)
        if self.dtype.kind != "f":
            return stepped
        with np.errstate(over="ignore"):
            adjacent = np.nextafter(values.astype(self.dtype), np.array(sign * np.inf, self.dtype))
        return np.where(self.step > 0, stepped, adjacent)


def _sorted(first: Array, second: Array) -> Interval:
    return Interval(np.minimum(first, second), np.maximum(first, second))
