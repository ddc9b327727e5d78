"""The values of a translation. A constant is a NumPy array; a `Variable` depends on the model's input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from frontends.ir import INPUT, Affine, Array, Builder, Diagonal, Gather, Linear, Node, Smooth
from frontends.onnx.limits import UnsupportedError, check_size

ZERO = -1
"""The place of an entry that is always 0."""


@dataclass(frozen=True, eq=False)
class Variable:
    """A view of one value of the IR: `places` has the tensor's shape and says where each entry lies.

    Reshaping, transposing, slicing and padding only rearrange `places`, so they cost no node.
    """

    builder: Builder
    value: int
    places: Array

    @classmethod
    def of(cls, builder: Builder, node: Node, sources: Sequence[int], shape: Sequence[int]) -> "Variable":
        """The result of a new step, in row-major order."""
        check_size(shape)
        if node.size == 0:
            raise UnsupportedError("an empty tensor")
        return cls(builder, builder.add(node, *sources, shape=shape), np.arange(node.size).reshape(shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.places.shape

    @property
    def ndim(self) -> int:
        return self.places.ndim

    @property
    def size(self) -> int:
        return self.places.size

    @cached_property
    def is_permutation(self) -> bool:
        """Whether the view shows each entry of its value exactly once."""
        whole = self.size == self.builder.size(self.value)
        return whole and np.array_equal(np.sort(self.places, axis=None), np.arange(self.size))

    @cached_property
    def is_flat(self) -> bool:
        """Whether the view shows its whole value in order."""
        whole = self.size == self.builder.size(self.value)
        return whole and np.array_equal(self.places.ravel(), np.arange(self.size))

    @cached_property
    def flat(self) -> "Variable":
        """The same tensor as a value of its own, in row-major order."""
        return self if self.is_flat else self.through(self.selection(), self.shape)

    def selection(self) -> Linear:
        """The operator that takes the value to this tensor's entries, in row-major order."""
        if self.size == 0:
            raise UnsupportedError("an empty tensor")
        return Diagonal(np.ones(self.size)) if self.is_flat else Gather.of(self.places.ravel())

    def view(self, places: Array) -> "Variable":
        return replace(self, places=np.asarray(places))

    def then(self, node: Node, shape: Sequence[int]) -> "Variable":
        """A node applied to the whole underlying value."""
        return Variable.of(self.builder, node, [self.value], shape)

    def through(self, operator: Linear, shape: Sequence[int]) -> "Variable":
        """A linear operator applied to the whole underlying value."""
        check_size(shape)
        return self.then(Affine((operator,), np.zeros(operator.size)), shape)

    def entrywise(self, make: Callable[..., Node], *parameters: ArrayLike) -> "Variable":
        """Apply the node `make(*parameters)`, each parameter being broadcast to one number an entry."""
        weights = [finite(parameter) for parameter in parameters]
        shape = np.broadcast_shapes(self.shape, *(weight.shape for weight in weights))
        x = self if shape == self.shape else self.view(spread(self.places, shape))
        # A permutation commutes with the node, so it stays a view, and a later transpose may cancel it.
        x = x if x.is_permutation else x.flat
        arranged = [np.empty(x.size) for _ in weights]
        for target, weight in zip(arranged, weights, strict=True):
            target[x.places] = weight
        return x.then(make(*arranged), shape if x.is_flat else x.builder.shape(x.value)).view(x.places)


Tensor = Variable | Array


def constant(tensor: Tensor, role: str) -> Array:
    if isinstance(tensor, Variable):
        raise UnsupportedError(f"its {role} depends on the input")
    return tensor


def integers(tensor: Tensor | Sequence[int], role: str) -> list[int]:
    """A list of whole numbers, given as an attribute or as a constant input."""
    entries = tensor if isinstance(tensor, Sequence) else constant(tensor, role).ravel()
    return [int(entry) for entry in entries]


def finite(weights: ArrayLike | Variable) -> Array:
    """Constant weights as float64, which holds every narrower float exactly."""
    if isinstance(weights, Variable):
        raise UnsupportedError("its weights depend on the input")
    widened = np.asarray(weights, dtype=np.float64)
    if not np.isfinite(widened).all():
        raise UnsupportedError("an infinite constant")
    return widened


def move(tensor: Tensor, rearrange: Callable[[Array], Array]) -> Tensor:
    """Rearrange the entries of a constant or of a variable."""
    if isinstance(tensor, Variable):
        return tensor.view(rearrange(tensor.places))
    return np.asarray(rearrange(tensor))


def spread(array: Array, shape: Sequence[int]) -> Array:
    check_size(shape)
    return np.broadcast_to(array, shape)


def lift(builder: Builder, tensor: Tensor) -> Variable:
    """A constant as a value of the IR."""
    if isinstance(tensor, Variable):
        return tensor
    nothing = Variable(builder, INPUT, np.full(tensor.shape, ZERO)).selection()
    return Variable.of(builder, Affine((nothing,), finite(tensor).ravel()), [INPUT], tensor.shape)


def assemble(parts: Sequence[Tensor], arrange: Callable[[list[Array]], Array]) -> Tensor:
    """A tensor each of whose entries is copied from one of the parts, as `arrange` does it for arrays."""
    variables = [part for part in parts if isinstance(part, Variable)]
    if not variables:
        return np.asarray(arrange([constant(part, "input") for part in parts]))
    bias = arrange([np.zeros(p.shape) if isinstance(p, Variable) else finite(p) for p in parts])
    views = [
        Variable(variables[0].builder, value, np.asarray(arrange([_places_in(value, p) for p in parts])))
        for value in dict.fromkeys(variable.value for variable in variables)
    ]
    if len(views) == 1 and not bias.any():
        return views[0]
    node = Affine(tuple(view.selection() for view in views), bias.ravel())
    return Variable.of(views[0].builder, node, [view.value for view in views], bias.shape)


def placeholder(operator: str, size: int) -> Node:
    """A step for what the IR cannot express. A graph that still needs one in the end is outside the IR."""
    return Smooth(operator, size)


def _places_in(value: int, part: Tensor) -> Array:
    return part.places if isinstance(part, Variable) and part.value == value else np.full(part.shape, ZERO)
