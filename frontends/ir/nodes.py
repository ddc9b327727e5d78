"""The nodes of the IR. Each maps some tensors to one tensor of `size` entries.

`Affine` and `Scale` are affine, and `Hinge` and `Maximum` piecewise linear. `Smooth` and `Softmax` have sound bounds,
but no exact rational form. Every constant is a finite float64 and means exactly that number. Calling a node evaluates a
batch of rows, in the number type of its constants.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from frontends.ir.arrays import Array, Shape, columns, like
from frontends.ir.linear import Gather, Linear
from frontends.ir.smooth import FUNCTIONS


class _Node:
    def shape(self, *sources: Shape) -> Shape:
        """Return the shape of the result, given the shapes of the sources."""
        return sources[0]

    def map(self, convert: Callable[[Array], Array]) -> Self:
        """Return the same node with `convert` applied to its constants, to change their number type."""
        return self


@dataclass(frozen=True, eq=False)
class Affine(_Node):
    """y = the sum of operators[i](source i), plus the bias."""

    operators: tuple[Linear, ...]
    bias: Array

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def fan_in(self) -> int:
        """The largest number of terms summed in one output, the bias included."""
        return 1 + sum(operator.fan_in for operator in self.operators)

    def shape(self, *sources: Shape) -> Shape:
        return max((op.shape(source) for op, source in zip(self.operators, sources, strict=True)), key=len)

    def map(self, convert: Callable[[Array], Array]) -> Self:
        return type(self)(tuple(operator.map(convert) for operator in self.operators), convert(self.bias))

    def __call__(self, *sources: Array) -> Array:
        total = self.operators[0](sources[0])
        for operator, source in zip(self.operators[1:], sources[1:], strict=True):
            total += operator(source)
        total += like(self.bias, total)
        return total


@dataclass(frozen=True, eq=False)
class Scale(_Node):
    """y = x * numerator / (denominator * sqrt(variance + epsilon)). The constants stay separate to avoid rounding."""

    numerator: Array
    denominator: Array
    variance: Array | None = None
    epsilon: float = 0.0

    @property
    def size(self) -> int:
        return len(self.numerator)

    @cached_property
    def factor(self) -> Array:
        """The number that each input is multiplied by, in floating point. It is within four roundings of exact."""
        root = 1 if self.variance is None else np.sqrt(self.variance + self.epsilon)
        factor: Array = self.numerator / (self.denominator * root)
        return factor

    def map(self, convert: Callable[[Array], Array]) -> Self:
        variance = None if self.variance is None else convert(self.variance)
        return type(self)(convert(self.numerator), convert(self.denominator), variance, self.epsilon)

    def __call__(self, source: Array) -> Array:
        product: Array = source * like(self.factor, source)
        return product


@dataclass(frozen=True, eq=False)
class Hinge(_Node):
    """A generalised ReLU: y = knot + slope (x - knot), with the slope `below` where x < knot and `above` elsewhere.

    As (knot, below, above), Relu is (0, 0, 1), Abs (0, -1, 1), max(x, c) is (c, 0, 1) and min(x, c) is (c, 1, 0). Where
    the knot is not 0 both slopes are 0 or 1, so each piece's intercept, knot (1 - slope), is exact in floating point.
    """

    knot: Array
    below: Array
    above: Array

    def __post_init__(self) -> None:
        shifted = self.knot != 0
        if not np.isin([self.below[shifted], self.above[shifted]], (0, 1)).all():
            raise ValueError("a hinge away from 0 needs slopes of 0 or 1")

    @classmethod
    def relu(cls, size: int) -> "Hinge":
        return cls(np.zeros(size), np.zeros(size), np.ones(size))

    @property
    def size(self) -> int:
        return len(self.knot)

    @cached_property
    def is_relu(self) -> bool:
        return not self.knot.any() and not self.below.any() and bool((self.above == 1).all())

    def map(self, convert: Callable[[Array], Array]) -> Self:
        return self if self.is_relu else type(self)(*map(convert, (self.knot, self.below, self.above)))

    def slope(self, source: Array) -> Array:
        """Return the derivative. At the knot it is the derivative from the right."""
        return source >= 0 if self.is_relu else np.where(source < self.knot, self.below, self.above)

    def __call__(self, source: Array) -> Array:
        if self.is_relu:
            rectified: Array = np.maximum(source, 0)
            return rectified
        slope = self.slope(source)
        value: Array = slope * source + self.knot * (1 - slope)
        return value


@dataclass(frozen=True, eq=False)
class Maximum(_Node):
    """Max pooling: y[i] = max(x[groups[i]]). A short group is padded by repeating one of its indices."""

    groups: NDArray[np.intp]

    @property
    def size(self) -> int:
        return len(self.groups)

    @cached_property
    def members(self) -> Gather:
        """A linear map that gathers the first entry of each pooling window, then the second, etc., in any dtype."""
        return Gather(np.ones((self.groups.size, 1), np.float32), self.groups.T.reshape(-1, 1))

    def shape(self, *sources: Shape) -> Shape:
        return (self.size,)

    def __call__(self, source: Array) -> Array:
        source = np.asfortranarray(source)
        largest = columns(source, self.groups[:, 0])
        for column in self.groups.T[1:]:
            np.maximum(largest, columns(source, column), out=largest)
        return largest


@dataclass(frozen=True, eq=False)
class Smooth(_Node):
    """An elementwise smooth activation. `function` is its name in `smooth.FUNCTIONS`."""

    function: str
    size: int

    def slope(self, source: Array) -> Array:
        return FUNCTIONS[self.function].slope(source)

    def __call__(self, source: Array) -> Array:
        return FUNCTIONS[self.function].value(source)


@dataclass(frozen=True, eq=False)
class Softmax(_Node):
    """Softmax, or its logarithm, over each consecutive group of `width` entries."""

    size: int
    width: int
    log: bool = False

    def __call__(self, source: Array) -> Array:
        groups = source.reshape(-1, self.width)
        shifted = groups - groups.max(axis=1, keepdims=True)
        powers = np.exp(shifted)
        total = powers.sum(axis=1, keepdims=True)
        value: Array = shifted - np.log(total) if self.log else powers / total
        return value.reshape(source.shape)


Node = Affine | Scale | Hinge | Maximum | Smooth | Softmax
