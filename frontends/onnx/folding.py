"""Constant folding: evaluates the operators whose inputs are all constant, as in the computation of a shape."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from frontends.ir import Array
from frontends.onnx.exact import exact_product, exact_quotient, exact_sum
from frontends.onnx.limits import UnsupportedError, check_size
from frontends.onnx.operators import Operator
from frontends.onnx.operators.quantization import by_axis, integer_type
from frontends.onnx.tensors import Variable


class Rounded(np.ndarray[Any, Any]):
    """A folded constant that may have a rounding error. It may determine a shape, but may never be a weight."""

    exact: Callable[[], Variable]
    """Computes the constant again by nodes of the IR, for use as a factor or a term."""


def _rounding(function: Callable[..., Array], exact: Callable[..., Array | None]) -> Callable[..., Array]:
    """Wrap an arithmetic `function` so that a float result is either exact or marked as `Rounded`.

    `exact` is the same operation in float64, and returns None if it would have to round.
    """

    def fold(*operands: Array) -> Array:
        check_size(np.broadcast_shapes(*(operand.shape for operand in operands)))
        own = np.asarray(function(*operands))
        if operands[0].dtype.kind != "f":
            return own.astype(operands[0].dtype)
        # Arithmetic with an infinity, as in an attention mask, involves no rounding.
        is_finite = reduce(np.logical_and, map(np.isfinite, operands))
        result = exact(*(np.where(is_finite, operand.astype(np.float64), 1.0) for operand in operands))
        if result is None:
            return own.view(Rounded)
        result = np.where(is_finite, result, own)
        return own if np.array_equal(own, result) else np.asarray(result)

    return fold


def _exactly(function: Callable[..., Array]) -> Callable[..., Array]:
    def fold(*operands: Array) -> Array:
        check_size(np.broadcast_shapes(*(operand.shape for operand in operands)))
        return function(*operands)

    return fold


def _divide(a: Array, b: Array) -> Array:
    quotient: Array = a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b  # toward zero
    return quotient


def _exact_root(a: Array) -> Array | None:
    root: Array = np.sqrt(a)
    square = exact_product(root, root)
    return root if square is not None and np.array_equal(square, a) else None


def _exact_power(a: Array, exponent: Array) -> Array | None:
    bases = a * np.ones_like(exponent)
    if np.all(exponent == 0.5):
        return _exact_root(bases)
    return exact_product(bases, bases) if np.all(exponent == 2) else None


def _modulo(a: Array, b: Array, *, fmod: int = 0) -> Array:
    return _exactly(np.fmod if fmod else np.mod)(a, b)


def _constant(
    *,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Array:
    options = value, sparse_value, value_float, value_floats, value_int, value_ints
    for given, dtype in zip(options, (None, None, np.float32, np.float32, np.int64, np.int64), strict=True):
        if given is not None:
            return np.asarray(given, dtype=dtype)
    raise UnsupportedError("no value")


def _constant_of_shape(shape: Array, *, value: Array | None = None) -> Array:
    check_size(shape.tolist())
    return np.full(shape.tolist(), np.float32(0) if value is None else value.ravel()[0])


def _range(start: Array, limit: Array, delta: Array) -> Array:
    count = max(int(np.ceil((limit.item() - start.item()) / delta.item())), 0)
    check_size([count])
    steps = _multiply(np.arange(count).astype(start.dtype), delta)
    entries = _add(start, steps)
    return entries.view(Rounded) if isinstance(steps, Rounded) else entries


def _reduction(function: Callable[..., Array], *, rounds: bool) -> Callable[..., Array]:
    def fold(
        x: Array,
        axes_input: Array | None = None,
        *,
        axes: Sequence[int] = (),
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Array:
        chosen = tuple(axes if axes_input is None else axes_input.tolist())
        every = not chosen and not noop_with_empty_axes
        result = np.asarray(function(x, axis=None if every else chosen, keepdims=bool(keepdims)), x.dtype)
        return _marked(result, x) if rounds else result

    return fold


def _running_sum(x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Array:
    terms = np.moveaxis(x, axis.item(), 0)[:: -1 if reverse else 1]
    sums = np.cumsum(terms, axis=0, dtype=x.dtype) - (terms if exclusive else 0)
    return _marked(np.moveaxis(sums[:: -1 if reverse else 1], 0, axis.item()), x)


def _marked(result: Array, terms: Array) -> Array:
    """Mark a sum or product of floats as `Rounded`, unless all its terms are whole and it is too small to round."""
    if terms.dtype.kind != "f":
        return result
    is_whole = np.all(terms == np.rint(terms)) and np.all(terms >= 0)
    is_small = max(terms.sum(dtype=np.float64), result.max(initial=0)) < 2 ** np.finfo(terms.dtype).nmant
    return result if is_whole and is_small else result.view(Rounded)


def _is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return np.asarray((np.isneginf(x) & bool(detect_negative)) | (np.isposinf(x) & bool(detect_positive)))


def _quantize(
    x: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
) -> Array:
    """Quantize stored weights. The division is in their own type, so that the integers are those that the file uses."""
    dtype, least, most = integer_type(zero, output_dtype)
    steps = np.rint(x / by_axis(scale, x.shape, axis, block_size).astype(scale.dtype)).astype(np.float64)
    offset = 0 if zero is None else by_axis(zero, x.shape, axis, block_size)
    return np.asarray(np.clip(steps + offset, least, most).astype(np.int64).astype(dtype))


def _dequantize(
    x: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    offset = 0 if zero is None else by_axis(zero, x.shape, axis, block_size)
    return _multiply(x.astype(np.float64) - offset, by_axis(scale, x.shape, axis, block_size))


_add = _rounding(np.add, exact_sum)
_multiply = _rounding(np.multiply, exact_product)

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Range": _range,
    "ReduceProd": _reduction(np.prod, rounds=True),
    "ReduceSum": _reduction(np.sum, rounds=True),
    "ReduceMax": _reduction(np.max, rounds=False),
    "ReduceMin": _reduction(np.min, rounds=False),
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "Add": _add,
    "Sub": _rounding(np.subtract, lambda a, b: exact_sum(a, -b)),
    "Mul": _multiply,
    "Div": _rounding(_divide, exact_quotient),
    "Reciprocal": _rounding(np.reciprocal, lambda a: exact_quotient(np.ones(()), a)),
    "Sqrt": _rounding(np.sqrt, _exact_root),
    "Pow": _rounding(np.power, _exact_power),
    "Mod": _modulo,
    "Max": _exactly(lambda *terms: reduce(np.maximum, terms)),
    "Min": _exactly(lambda *terms: reduce(np.minimum, terms)),
    "Neg": _exactly(np.negative),
    "Abs": _exactly(np.abs),
    "Sign": _exactly(np.sign),
    "Floor": _exactly(np.floor),
    "Ceil": _exactly(np.ceil),
    "Round": _exactly(np.rint),
    "Equal": _exactly(np.equal),
    "Less": _exactly(np.less),
    "LessOrEqual": _exactly(np.less_equal),
    "Greater": _exactly(np.greater),
    "GreaterOrEqual": _exactly(np.greater_equal),
    "Not": _exactly(np.logical_not),
    "And": _exactly(np.logical_and),
    "Or": _exactly(np.logical_or),
    "Xor": _exactly(np.logical_xor),
    "IsNaN": _exactly(np.isnan),
    "IsInf": _is_infinite,
    "CumSum": _running_sum,
}

FOLDS = {name: Operator(function, since=1, takes_constants=True) for name, function in _FUNCTIONS.items()}
"""The implementation of each operator for the case that all of its inputs are constant."""
