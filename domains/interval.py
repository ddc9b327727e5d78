"""Intervals, rounded outward, whose ends may be infinite. An array of them is a box, or a batch of boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from domains.rounding import TINY, Array, down, gamma, up


class Operator(Protocol):
    """A linear map that is applied to each row of a batch. An output is a weighted sum of at most `fan_in` inputs."""

    @property
    def fan_in(self) -> int: ...

    @property
    def absolute(self) -> Self: ...

    def map(self, change: Callable[[Array], Array]) -> Self: ...

    def __call__(self, batch: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Interval:
    """The real numbers between `lower` and `upper`, entry by entry. Neither end is ever NaN."""

    lower: Array
    upper: Array

    @classmethod
    def point(cls, value: Array) -> "Interval":
        return cls(value, value)

    @classmethod
    def outward(cls, lower: Array, upper: Array) -> "Interval":
        """Builds an interval with each end moved outward by one float, to cover one rounding. NaN becomes infinite."""
        lower = np.where(np.isnan(lower), -np.inf, down(lower))
        return cls(lower, np.where(np.isnan(upper), np.inf, up(upper)))

    @classmethod
    def around(cls, centre: Array, radius: Array | float) -> "Interval":
        with np.errstate(all="ignore"):
            known = np.where(np.isfinite(centre), centre, np.nan)
            return cls.outward(known - radius, known + radius)

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, index: Any) -> "Interval":
        return Interval(self.lower[index], self.upper[index])

    def rearranged(self, move: Callable[[Array], Array]) -> "Interval":
        """Applies `move` to both ends. It must be monotone and free of rounding, as a reshape or a maximum is."""
        return Interval(move(self.lower), move(self.upper))

    @property
    def magnitude(self) -> Array:
        return np.maximum(np.abs(self.lower), np.abs(self.upper))

    @property
    def least_magnitude(self) -> Array:
        return np.maximum(np.maximum(self.lower, -self.upper), 0.0)

    def centred(self) -> tuple[Array, Array]:
        """Returns (centre, radius) such that centre +- radius contains the interval. The centre is always finite."""
        with np.errstate(all="ignore"):
            middle = self.lower / 2 + self.upper / 2
            centre = np.where(np.isfinite(middle), middle, 0.0)
            reach = np.maximum(self.upper - centre, centre - self.lower)
        return centre, np.where(reach == 0, 0.0, up(reach))

    def contains(self, values: Array) -> Array:
        return (self.lower <= values) & (values <= self.upper)

    def meet(self, other: "Interval") -> "Interval":
        """The intersection. Where it is empty, lower > upper."""
        return Interval(np.maximum(self.lower, other.lower), np.minimum(self.upper, other.upper))

    def join(self, other: "Interval") -> "Interval":
        """The least interval that contains both."""
        return Interval(np.minimum(self.lower, other.lower), np.maximum(self.upper, other.upper))

    def __neg__(self) -> "Interval":
        return Interval(-self.upper, -self.lower)

    def __add__(self, other: "Interval") -> "Interval":
        with np.errstate(all="ignore"):
            lower, upper = self.lower + other.lower, self.upper + other.upper
        # Adding 0 is exact. So is a sum that comes out as 0, since a sum never underflows.
        at_lower = (lower == 0) | (self.lower == 0) | (other.lower == 0)
        at_upper = (upper == 0) | (self.upper == 0) | (other.upper == 0)
        return Interval.outward(lower, upper)._except(at_lower, at_upper, Interval(lower, upper))

    def __sub__(self, other: "Interval") -> "Interval":
        return self + -other

    def __mul__(self, other: "Interval") -> "Interval":
        lower, upper = np.asarray(np.inf), np.asarray(-np.inf)
        for left in (self.lower, self.upper):
            for right in (other.lower, other.upper):
                with np.errstate(all="ignore"):
                    # An infinite end stands for large finite numbers, and zero times those is zero.
                    zero = (left == 0) | (right == 0)
                    product = np.where(zero, 0.0, left * right)
                    exact = zero | (right == 1)
                    lower = np.minimum(lower, np.where(exact, product, down(product)))
                    upper = np.maximum(upper, np.where(exact, product, up(product)))
        return Interval(lower, upper)

    def image(self, operator: Operator) -> "Interval":
        """The image of each box (a row) under a linear map. An end is exactly 0 if all of its terms are."""
        with np.errstate(all="ignore"):
            positive, negative = operator.map(lambda w: w.clip(min=0)), operator.map(lambda w: w.clip(max=0))
            finite = self.rearranged(lambda end: np.where(np.isfinite(end), end, 0.0))
            error = gamma(operator.fan_in + 1) * operator.absolute(finite.magnitude) + TINY
            lower = positive(finite.lower) + negative(finite.upper)
            upper = positive(finite.upper) + negative(finite.lower)
            zero_below, zero_above = lower == 0, upper == 0
            if zero_below.any() or zero_above.any():
                # A weight times 0 or 1 cannot underflow, so these sums of |weights| are 0 only if every term is.
                below, above = (self.lower != 0).astype(float), (self.upper != 0).astype(float)
                zero_below &= positive(below) - negative(above) == 0
                zero_above &= positive(above) - negative(below) == 0
            lower, upper = lower - error, upper + error
            lower[~np.isfinite(lower)], upper[~np.isfinite(upper)] = -np.inf, np.inf
            if not (np.isfinite(self.lower).all() and np.isfinite(self.upper).all()):
                below, above = np.isinf(self.lower).astype(float), np.isinf(self.upper).astype(float)
                lower[positive(below) - negative(above) != 0] = -np.inf
                upper[positive(above) - negative(below) != 0] = np.inf
        return Interval.outward(lower, upper)._except(zero_below, zero_above, Interval.point(np.zeros(())))

    def through(
        self, function: Callable[[Array], Array], turns: Sequence[Array], allowance: float, scale: float = 1.0
    ) -> "Interval":
        """Bounds an elementwise function on the interval. `turns` are points of it that include all local extrema.

        The function as computed must be within `allowance` times (`scale` + |result|) of the true one.
        """
        with np.errstate(all="ignore"):
            places = [self.lower, self.upper, *turns]
            values = np.array([function(place) for place in places])
            least, most = values.min(axis=0), values.max(axis=0)
            return Interval.outward(
                least - allowance * (scale + abs(least)), most + allowance * (scale + abs(most))
            )

    def where(self, condition: Array, other: "Interval") -> "Interval":
        """Selects this interval's entries where the condition holds, and those of `other` elsewhere."""
        return other._except(condition, condition, self)

    def _except(self, at_lower: Array, at_upper: Array, other: "Interval") -> "Interval":
        lower = np.where(at_lower, other.lower, self.lower)
        return Interval(lower, np.where(at_upper, other.upper, self.upper))
