"""The nodes of the conditional-affine (CAT) IR. Each maps flat vectors to one flat vector of `size` entries.

`Affine` and `Scale` are the affine maps, `Hinge` and `Maximum` the cases. `Smooth` and `Softmax` lie outside
CAT: they have sound bounds, but no exact rational form. Every constant is a finite float64 and means exactly
that number. Calling a node evaluates a batch of rows in float64.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from frontends.ir.linear import Array, Linear
from frontends.ir.smooth import FUNCTIONS


@dataclass(frozen=True, eq=False)
class Affine:
    """y = the sum of operators[i](source i), plus the bias."""

    operators: tuple[Linear, ...]
    bias: Array

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def fan_in(self) -> int:
        """The most terms in one output, the bias included."""
        return 1 + sum(operator.fan_in for operator in self.operators)

    def __call__(self, *sources: Array) -> Array:
        total = self.operators[0](sources[0])
        for operator, source in zip(self.operators[1:], sources[1:], strict=True):
            total += operator(source)
        total += self.bias
        return total


@dataclass(frozen=True, eq=False)
class Scale:
    """y = x numerator / (denominator sqrt(variance + epsilon)): a factor that no float holds."""

    numerator: Array
    denominator: Array
    variance: Array | None = None
    epsilon: float = 0.0

    @property
    def size(self) -> int:
        return len(self.numerator)

    @cached_property
    def factor(self) -> Array:
        """The factor after at most four roundings."""
        root = 1.0 if self.variance is None else np.sqrt(self.variance + self.epsilon)
        factor: Array = self.numerator / (self.denominator * root)
        return factor

    def __call__(self, source: Array) -> Array:
        product: Array = source * self.factor
        return product


@dataclass(frozen=True, eq=False)
class Hinge:
    """y = knot + slope (x - knot), with the slope `below` where x < knot and `above` elsewhere.

    Relu is (0, 0, 1), Abs (0, -1, 1), max(x, c) is (c, 0, 1) and min(x, c) is (c, 1, 0). Wherever the knot is
    not 0 both slopes are 0 or 1, so each piece's intercept, knot (1 - slope), is exact in floating point.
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

    def __call__(self, source: Array) -> Array:
        if self.is_relu:
            rectified: Array = np.maximum(source, 0)
            return rectified
        slope = np.where(source < self.knot, self.below, self.above)
        value: Array = slope * source + self.knot * (1 - slope)
        return value


@dataclass(frozen=True, eq=False)
class Maximum:
    """y[i] = the largest of x[groups[i]]. A group that is shorter than the rest repeats an entry."""

    groups: NDArray[np.intp]

    @property
    def size(self) -> int:
        return len(self.groups)

    def __call__(self, source: Array) -> Array:
        largest = np.take(source, self.groups[:, 0], axis=1)
        for column in self.groups.T[1:]:
            np.maximum(largest, np.take(source, column, axis=1), out=largest)
        return largest


@dataclass(frozen=True, eq=False)
class Smooth:
    """One of `smooth.FUNCTIONS`, entry by entry."""

    function: str
    size: int

    def __call__(self, source: Array) -> Array:
        return FUNCTIONS[self.function].value(source)


@dataclass(frozen=True, eq=False)
class Softmax:
    """Softmax, or its logarithm, over each consecutive stretch of `width` entries."""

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
