"""The tensors of a model during translation. A constant is a NumPy array; a `Variable` depends on the input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from frontends.ir import INPUT, Affine, Array, Builder, Diagonal, Gather, Linear, Node
from frontends.onnx.limits import UnsupportedError, check_size

ZERO = -1
"""In `Variable.places`, marks an entry that is always 0, such as padding."""
MASKED = -2
"""In `Variable.places`, marks an entry that is -infinity. The IR has no such number, so a Softmax must follow."""

REAL = np.dtype(np.float64)


@dataclass(frozen=True, eq=False)
class Variable:
    """A tensor that depends on the model's input. It is a view of the IR tensor numbered `value`.

    `places` has the shape of this tensor, and holds each entry's index in that IR tensor. Reshaping, transposing,
    slicing and padding only rearrange `places`, so they add no node to the IR.
    """

    builder: Builder
    value: int
    places: Array
    dtype: np.dtype[Any] = REAL
    """The file's type if it is boolean or integer, in which case the entries are whole numbers. Any float is `REAL`."""

    @classmethod
    def of(cls, builder: Builder, node: Node, sources: Sequence[int], shape: Sequence[int]) -> "Variable":
        """Add a step to the IR, and return a view of its result in row-major order."""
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
    def masked(self) -> Array:
        """Which entries are -infinity."""
        return np.asarray(self.places == MASKED)

    @cached_property
    def is_permutation(self) -> bool:
        """Whether this view contains each entry of the underlying IR tensor exactly once."""
        whole = self.size == self.builder.size(self.value)
        return whole and np.array_equal(np.sort(self.places, axis=None), np.arange(self.size))

    @cached_property
    def is_flat(self) -> bool:
        """Whether this view contains all entries of the underlying IR tensor, in their original order."""
        whole = self.size == self.builder.size(self.value)
        return whole and np.array_equal(self.places.ravel(), np.arange(self.size))

    @cached_property
    def flat(self) -> "Variable":
        """A contiguous version of this tensor. If it is a sliced or reordered view, an IR node is added to copy it."""
        return self if self.is_flat else self.through(self.selection(), self.shape).typed(self.dtype)

    def selection(self) -> Linear:
        """Return the linear operator that maps the underlying IR tensor to this view's entries, in row-major order."""
        if self.size == 0:
            raise UnsupportedError("an empty tensor")
        if self.masked.any():
            raise UnsupportedError("an infinite constant")
        return Diagonal(np.ones(self.size)) if self.is_flat else Gather.of(self.places.ravel())

    def view(self, places: Array) -> "Variable":
        return Variable(self.builder, self.value, np.asarray(places), self.dtype)

    def typed(self, dtype: DTypeLike) -> "Variable":
        """Return the same numbers as a tensor of another type, which must be able to hold them."""
        kept = REAL if np.dtype(dtype).kind == "f" else np.dtype(dtype)
        return self if kept == self.dtype else replace(self, dtype=kept)

    def masking(self, hidden: Array) -> "Variable":
        """Return this tensor with -infinity where `hidden` is true, with broadcasting."""
        return self.view(np.where(hidden, MASKED, self.places)) if hidden.any() else self

    def unmasked(self) -> "Variable":
        """Return this tensor with 0 in place of -infinity."""
        return self.view(np.maximum(self.places, ZERO)) if self.masked.any() else self

    def then(self, node: Node, shape: Sequence[int]) -> "Variable":
        """Apply a node to the whole underlying IR tensor, ignoring how this view slices or reorders it."""
        return Variable.of(self.builder, node, [self.value], shape)

    def through(self, operator: Linear, shape: Sequence[int]) -> "Variable":
        """Apply a linear operator to the whole underlying IR tensor, ignoring how this view slices or reorders it."""
        check_size(shape)
        return self.then(Affine((operator,), np.zeros(operator.size)), shape)

    def entrywise(self, make: Callable[..., Node], *parameters: ArrayLike) -> "Variable":
        """Apply the elementwise node `make(*parameters)`, with each parameter broadcast to the tensor's shape."""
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
    """Return the integers of an attribute or of a constant input. `role` names it in the error message."""
    entries = tensor if isinstance(tensor, Sequence) else constant(tensor, role).ravel()
    return [int(entry) for entry in entries]


def finite(weights: ArrayLike | Variable) -> Array:
    """Return constant weights as float64, which holds every narrower float exactly. Refuse any that are not finite."""
    if isinstance(weights, Variable):
        raise UnsupportedError("its weights depend on the input")
    widened = np.asarray(weights, dtype=np.float64)
    if not np.isfinite(widened).all():
        raise UnsupportedError("an infinite constant")
    if np.asarray(weights).dtype.kind in "iu" and np.abs(widened).max(initial=0) >= 2**53:
        raise UnsupportedError("a whole number that float64 may not hold")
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
    """Return the tensor as a `Variable`. A constant becomes the bias of an affine step with zero weights."""
    if isinstance(tensor, Variable):
        return tensor
    nothing = Variable(builder, INPUT, np.full(tensor.shape, ZERO)).selection()
    return Variable.of(builder, Affine((nothing,), finite(tensor).ravel()), [INPUT], tensor.shape)


def assemble(parts: Sequence[Tensor], arrange: Callable[[list[Array]], Array]) -> Tensor:
    """Combine constants and variables by `arrange`, a function such as np.concatenate that only copies entries."""
    variables = [part for part in parts if isinstance(part, Variable)]
    if not variables:
        return np.asarray(arrange([constant(part, "input") for part in parts]))
    bias = np.asarray(arrange([np.zeros(p.shape, p.dtype) if isinstance(p, Variable) else p for p in parts]))
    views = [
        Variable(variables[0].builder, value, np.asarray(arrange([_places_in(value, p) for p in parts])))
        for value in dict.fromkeys(variable.value for variable in variables)
    ]
    hidden = reduce(np.logical_or, (view.masked for view in views), bias == -np.inf)
    bias, whole = finite(np.where(hidden, 0, bias)), views[0]
    if len(views) > 1 or bias.any():
        node = Affine(tuple(view.unmasked().selection() for view in views), bias.ravel())
        whole = Variable.of(whole.builder, node, [view.value for view in views], bias.shape)
    return whole.masking(hidden).typed(variables[0].dtype)


def builder_of(*tensors: Tensor | None) -> Builder:
    """Return the builder of the first of the tensors that depends on the input."""
    return next(x.builder for x in tensors if isinstance(x, Variable))


def _places_in(value: int, part: Tensor) -> Array:
    return part.places if isinstance(part, Variable) and part.value == value else np.full(part.shape, ZERO)
