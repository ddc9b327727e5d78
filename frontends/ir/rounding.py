"""The node that stands for a runtime's rounding. It occurs only in the graphs of `--arithmetic deployed`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, NoReturn

import numpy as np

from frontends.ir.arrays import Array, Shape
from frontends.ir.linear import Linear

_PAD = 1 + 2.0**-20  # covers the rounding, in float64, of sums of up to 2^30 terms that are not negative


class ProductTerm(NamedTuple):
    """A part of a `Rounding`'s radius: path(multiply(|left|, |right|)), for the operands at these two positions."""

    multiply: Callable[[Array, Array], Array]
    left: int
    right: int
    path: tuple[Linear, ...]


@dataclass(frozen=True, eq=False)
class Rounding:
    """y = the first source, plus any error of at most `radius`. So a graph with such nodes is a set of functions.

    The other sources are the *operands*, whose magnitudes set the radius. With m the largest of all those magnitudes,

        radius = share * (the sum over the operands of path(|operand|)) + floor + spill * m.

    Each of the `products` counts as one more operand, whose magnitudes are the product of two others'.
    If m is above `limit`, the runtime may overflow, and the radius is infinite. Calling the node gives the result with
    no error. An analysis that proves anything needs a rule of its own.
    """

    paths: tuple[tuple[Linear, ...] | None, ...]
    """For each operand, maps with no negative weight, to apply in turn. None for an operand that counts only for m."""
    share: float
    floor: Array
    spill: Array
    limit: float
    products: tuple[ProductTerm, ...] = ()

    @property
    def size(self) -> int:
        return len(self.floor)

    def shape(self, *sources: Shape) -> Shape:
        return sources[0]

    def map(self, convert: Callable[[Array], Array]) -> NoReturn:
        raise TypeError("a graph with a runtime's rounding has no counterpart in another number type")

    def radius(self, *magnitudes: Array) -> Array:
        """Bound the error, given a batch of bounds on the magnitude of each operand."""
        with np.errstate(all="ignore"):
            sizes = [each.multiply(magnitudes[each.left], magnitudes[each.right]) for each in self.products]
            largest = reduce(np.maximum, (each.max(axis=1, keepdims=True) for each in (*magnitudes, *sizes)))
            total = self.linear_part(*magnitudes) + self.rest(largest)
            for term, size in zip(self.products, sizes, strict=True):
                total += _along(term.path, size) * (self.share * _PAD)
            return np.where(largest <= self.limit, total, np.inf)

    def linear_part(self, *magnitudes: Array) -> Array:
        """Return the term of the radius that has the factor `share`, but for the `products`."""
        total = np.zeros((len(magnitudes[0]), self.size))
        for path, terms in zip(self.paths, magnitudes, strict=True):
            if path is not None:
                total += _along(path, terms)
        return total * (self.share * _PAD)

    def rest(self, largest: Array | float) -> Array:
        """Return the other terms of the radius, if no operand's magnitude is above `largest`."""
        return np.where(largest <= self.limit, (self.floor + self.spill * largest) * _PAD, np.inf)

    def __call__(self, source: Array, *operands: Array) -> Array:
        return source


def _along(path: tuple[Linear, ...], magnitudes: Array) -> Array:
    return reduce(lambda rows, operator: operator(rows), path, magnitudes)
