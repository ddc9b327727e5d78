"""Errors of rounding's size, made on purpose, and what each operator's rounding is like."""

from collections.abc import Iterable
from functools import cache
from math import ceil, copysign, log2, prod
from random import Random
from typing import Any, Literal

import numpy as np

from frontends.ir import Array

Rounding = Literal["none", "relative", "sum", "products", "terms", "absolute"]

_OPERATORS: dict[Rounding, str] = {
    # These move, compare or choose values, so a whole number that passes through them stays whole.
    "none": """Abs ArgMax ArgMin Cast CastLike Ceil Clip Compress Concat DepthToSpace Dropout Equal Expand Flatten
        Floor Gather GatherElements GatherND Greater GreaterOrEqual Identity IsInf IsNaN Less LessOrEqual Max
        MaxPool Min Neg Pad ReduceMax ReduceMin Relu Reshape Round Sign Slice SpaceToDepth Split Squeeze Tile TopK
        Transpose Trilu Unsqueeze Where SplitToSequence SequenceAt ConcatFromSequence""",
    # These lose nothing to underflow.
    "sum": "Add Sub ReduceSum",
    # A sum of products that underflow does not keep its sign.
    "products": "Conv ConvTranspose Einsum Gemm MatMul",
    # Stored operands can cancel each other, after they have absorbed the rest.
    "terms": "BatchNormalization Mean Sum",
    # onnxruntime approximates these to within a share of 1, however small the result.
    "absolute": "Celu Elu Gelu GRU HardSigmoid HardSwish LogSoftmax LSTM Mish RNN Selu Sigmoid Tanh",
}
_ROUNDINGS = {name: kind for kind, names in _OPERATORS.items() for name in names.split()}

_SIZES = {"float16": 2.0**-9, "float32": 2.0**-22, "float64": 2.0**-46}  # 4, 4 and 128 roundings
_TINY = {name: float(np.finfo(name).tiny) for name in _SIZES}
_POOL = 1 << 16

SEALED = 256
"""How many times larger the errors are around several nodes that run as one, whose own are out of sight."""


def rounding_of(operator: str) -> Rounding:
    return _ROUNDINGS.get(operator, "relative")


def largest_of(constants: Iterable[Any]) -> float:
    """The size of the largest finite float among them."""
    floats = (c for c in constants if isinstance(c, np.ndarray) and c.dtype.kind == "f")
    return max((float(np.abs(c[np.isfinite(c)]).max(initial=0)) for c in floats), default=0.0)


class Shaker:
    """A fixed series of errors for each `draw`. Draws n and -n make opposite ones.

    No error is smaller than those of the precision `finest`.
    """

    def __init__(self, draw: int, finest: str = "float64") -> None:
        self._generator, self._sign = Random(abs(draw)), copysign(1, draw)
        self._finest = finest

    def relative(self, values: Array, precision: str, times: float = 1.0) -> Array:
        return np.asarray(values * self._stretch(_factors(self._size(precision, times)), values.shape))

    def before_sealed(self, values: Array, precision: str, largest: float) -> Array:
        """The operand of nodes that run as one, and may add it to any of their constants, up to the `largest`."""
        shift = self._stretch(_pool(), values.shape) * (self._size(precision, 4) * largest)
        return np.asarray(self.relative(values, precision, SEALED) + shift)

    def result(self, values: Array, precision: str, rounding: Rounding, times: float = 1.0) -> Array:
        """What an operator might have given in place of these values."""
        if rounding == "absolute":
            values = values + self._stretch(_pool(), values.shape) * self._size(precision, times)
        tiny = max(_TINY[precision], _TINY[self._finest])
        if rounding != "sum" and (lost := np.abs(values) < tiny).any():
            noise = 2 * tiny * self._sign * self._stretch(_pool(), values.shape)
            values = np.where(lost, noise if rounding == "products" else np.copysign(noise, values), values)
        return self.relative(values, precision, times)

    def _size(self, precision: str, times: float) -> float:
        """A power of 2, so that there are few of them."""
        size = 2.0 ** ceil(log2(times)) * max(_SIZES[precision], _SIZES[self._finest])
        return self._sign * min(size, 0.25)

    def _stretch(self, pool: Array, shape: tuple[int, ...]) -> Array:
        """Drawing afresh would cost more than most operators do."""
        count, start = prod(shape), int(self._generator.random() * _POOL / 2)
        stretch = pool[start : start + count]
        return stretch.reshape(shape) if len(stretch) == count else np.resize(stretch, shape)


@cache
def _pool() -> Array:
    """From 1/2 to 1 in size, so that no single error is small by chance."""
    uniform = np.random.default_rng(0).uniform(-0.5, 0.5, _POOL)
    pool: Array = uniform + np.copysign(0.5, uniform)
    return pool


@cache
def _factors(size: float) -> Array:
    return 1 + size * _pool()
