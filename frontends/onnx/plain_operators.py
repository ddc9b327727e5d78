"""Translations for `--arithmetic deployed` of the operators whose usual translation would hide a runtime's error.

The usual ones join patterns into tighter nodes, and drop steps that change no real number. These keep the runtime's
steps. Where kernels differ in their formula, the steps are those of one formula, and a `Rounding` adds what the others
may err by. With no errors, each is still the real function.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod, sqrt
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from frontends.ir import Array, Diagonal, Gather, Product, Rounding
from frontends.ir.rounding import ProductTerm
from frontends.onnx.algebra import (
    divide,
    hinge,
    max_last,
    multiply,
    power,
    product,
    shift,
    staircase,
    sum_last,
)
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.operators import activations, arithmetic, conditions, normalization
from frontends.onnx.operators.reductions import mean_last, reduced
from frontends.onnx.runtime_errors import MOST_VARIANCE_SHARE, Format, mean_roundings, variance_roundings
from frontends.onnx.tensors import REAL, Tensor, Variable, finite, spread

_EPSILON = float(np.float32(1e-5))
_SHIFT_ROUNDINGS = 6  # of an entry x, in a kernel that computes x s + (bias - mean s)


class PlainOperators:
    """The translations for one model, in `functions`. They remember the nodes that a runtime may fuse."""

    def __init__(self, precision: str) -> None:
        self._precision = precision
        self.has_products = False
        """Whether a Mul has two computed factors, as that of a written-out Gelu has."""
        self._means: set[int] = set()
        self._centred: dict[int, tuple[Variable, Variable, Variable]] = {}
        self._roots: dict[int, tuple[Variable, Variable]] = {}
        self.functions: dict[str, Callable[..., Any]] = {
            "Abs": lambda x: hinge(x, -1),  # a computed sigmoid may be negative
            "Add": _add,
            "Sum": _add,
            "Mul": self._mul,
            "Div": self._div,
            "Where": _where,
            "Xor": _xor,
            "HardSwish": _hard_swish,
            "LayerNormalization": self._layer_normalization,
            "GroupNormalization": self._group_normalization,
            "InstanceNormalization": self._instance_normalization,
            "LpNormalization": self._lp_normalization,
            "ai.onnx.ml.Normalizer": self._normalizer,
            "ai.onnx.ml.Imputer": _imputer,
        }

    def note(self, name: str, operands: Sequence[Tensor | None], result: Tensor | None) -> None:
        """Remember a node that may be part of a written-out LayerNormalization."""
        match name, operands, result:
            case "ReduceMean", _, Variable() as mean:
                self._means.add(mean.value)
            case "Sub", [Variable() as x, Variable() as mean], Variable() as centred:
                if mean.value in self._means:
                    self._centred[centred.value] = x, mean, centred
            case "Sqrt", [Variable() as square], Variable() as root:
                self._roots[root.value] = square, root

    def _mul(self, a: Tensor, b: Tensor) -> Variable:
        self.has_products |= isinstance(a, Variable) and isinstance(b, Variable)
        return _times(a, b)

    def _div(self, a: Tensor, b: Tensor) -> Variable:
        """onnxruntime fuses (x - mean) / sqrt(variance) into a LayerNormalization, which has other formulas."""
        if not isinstance(b, Variable):
            return arithmetic.over(a, b)
        if b.value in self._roots and self._precision != "float32":
            raise UnsupportedError(f"by a root in {self._precision}, which may be fused with another epsilon")
        if not (isinstance(a, Variable) and a.value in self._centred and b.value in self._roots):
            return _times(a, power(b, -1))
        (x, mean, centred), (variance, root) = self._centred[a.value], self._roots[b.value]
        is_whole = np.array_equal(a.places, centred.places) and np.array_equal(b.places, root.places)
        if not (is_whole and x.shape == a.shape and mean.shape == b.shape and mean.ndim == x.ndim):
            raise UnsupportedError("a normalisation of an unusual shape")
        axes = [axis for axis, size in enumerate(mean.shape) if size == 1]
        return _standardised(x, centred, variance, axes, Format.of(self._precision))

    def _layer_normalization(
        self,
        x: Variable,
        scale: Tensor,
        bias: Tensor | None = None,
        *,
        axis: int = -1,
        epsilon: float = _EPSILON,
        stash_type: int = 1,
    ) -> Variable:
        """The standard has the statistics computed in float32 or better, whatever the type of x."""
        axes = range(normalize_axis_index(axis, x.ndim), x.ndim)
        scaled = _times(_normalised(x, axes, epsilon, scale, Format.of("float32")), scale)
        return scaled if bias is None else shift(scaled, bias)

    def _group_normalization(
        self,
        x: Variable,
        scale: Tensor,
        bias: Tensor,
        *,
        num_groups: int,
        epsilon: float = _EPSILON,
        stash_type: int = 1,
    ) -> Variable:
        groups = x.view(x.places.reshape(x.shape[0], num_groups, -1))
        unit = _normalised(groups, [2], epsilon, scale, Format.of(self._precision))
        return normalization.by_channel(unit, scale, bias, x.shape)

    def _instance_normalization(
        self, x: Variable, scale: Tensor, bias: Tensor, *, epsilon: float = _EPSILON
    ) -> Variable:
        return self._group_normalization(x, scale, bias, num_groups=x.shape[1], epsilon=epsilon)

    def _lp_normalization(self, x: Variable, *, axis: int = -1, p: int = 2) -> Variable:
        """There is no bound where the norm may be 0, so the kernel's special case for that needs no steps."""
        if p == 1:
            return product(x, power(reduced(hinge(x, -1), sum_last, [axis]), -1))
        # A kernel may compute the root of x^2 / sum. Flushing either moves its root by at most sqrt(tiny).
        lost = sqrt(Format.of(self._precision).tiny)
        inverse = power(reduced(power(x, 2), sum_last, [axis]), -0.5)
        return _within(product(_within(x, lost), inverse), lost)

    def _normalizer(self, x: Variable, *, norm: str = "MAX") -> Variable:
        if norm == "MAX":
            return product(x, power(reduced(x, max_last, [-1]), -1))
        return self._lp_normalization(x, p=int(norm[1]))


def _times(a: Tensor, b: Tensor) -> Variable:
    if not isinstance(a, Variable):
        assert isinstance(b, Variable)
        return multiply(b, a)
    return product(a, b) if isinstance(b, Variable) else multiply(a, b)


def _add(*terms: Tensor) -> Variable:
    """An overflow plus -infinity is NaN, so the entries that a mask hides must be bounded before they are dropped."""
    total = arithmetic.add(*terms)
    if not total.masked.any():
        return total
    whole = _within(total.view(np.arange(total.builder.size(total.value))), 0.0)
    return whole.view(total.places)


def _where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Weigh the computed branches by 0 and 1. Joining them at the threshold would compute them a second time."""
    if not isinstance(condition, Variable):
        return conditions.where(condition, a, b)
    signed = shift(condition.typed(REAL), -0.5)
    weights = staircase(signed, "step"), staircase(multiply(signed, -1), "step")
    return reduce(shift, map(_times, weights, (a, b))).typed(a.dtype)


def _xor(a: Tensor, b: Tensor) -> Variable:
    """The threshold is 1/2, where no error term in the difference of two booleans can decide the result."""
    first, second = (x.typed(REAL) if isinstance(x, Variable) else finite(x) for x in (a, b))
    return staircase(shift(hinge(arithmetic.subtract(first, second), -1), -0.5), "step").typed(bool)


def _imputer(
    x: Variable, *, imputed_value_floats: Sequence[float], replaced_value_float: float = 0.0
) -> Tensor:
    """Nothing is proved where an operand may be NaN, so an imputer of NaN changes nothing."""
    if np.isnan(replaced_value_float):
        return x
    is_missing = conditions.is_equal(x, finite(replaced_value_float))
    return _where(is_missing, np.array(imputed_value_floats), x)


def _hard_swish(x: Variable) -> Variable:
    return product(x, activations.clip_by_attributes(shift(divide(x, 6), 0.5), min=0, max=1))


def _normalised(x: Variable, axes: Sequence[int], epsilon: float, scale: Tensor, number: Format) -> Variable:
    # Where the variance has a positive lower bound, |x| / deviation < 2 / sqrt(u). A kernel may scale that.
    if np.abs(finite(scale)).max() * 8 / sqrt(number.unit) > number.largest:
        raise UnsupportedError("a scale that may overflow")
    centred = arithmetic.subtract(x, reduced(x, mean_last, axes))
    variance = shift(reduced(power(centred, 2), mean_last, axes), epsilon)
    return _standardised(x, centred, variance, axes, number)


def _standardised(
    x: Variable, centred: Variable, variance: Variable, axes: Sequence[int], number: Format
) -> Variable:
    """Return centred / sqrt(variance), with the errors of any of the kernels' formulas for the two.

    These errors grow with x itself, and not with x less its mean. `variance` includes epsilon.
    """
    x, count = x.flat, prod(x.shape[axis] for axis in axes)
    if (share := number.growth(variance_roundings(count))) > MOST_VARIANCE_SHARE:
        raise UnsupportedError(f"{count:,} entries are too many for its type")
    members = np.moveaxis(x.places, tuple(axes), range(-len(axes), 0)).reshape(-1, count)
    means = Gather(np.full(members.shape, 1 / count), members)
    groups = Gather.of(spread(np.arange(len(members)).reshape(variance.shape), x.shape).ravel())
    # No kernel's sum is above 4 count max(x^2). Each entry brings a few numbers that may be flushed to zero.
    limit, flushed = number.largest / (16 * count), 32 * count * number.tiny

    def floors(size: int) -> tuple[Array, Array]:
        return np.full(size, flushed), np.full(size, flushed)

    squares = ProductTerm(Product(x.size), 0, 0, (means,))
    of_variance = Rounding((None,), share, *floors(len(members)), limit, (squares,))
    own = Diagonal(np.full(x.size, number.growth(_SHIFT_ROUNDINGS)))
    of_mean = means.map(lambda weights: weights * number.growth(mean_roundings(count)))
    of_centred = Rounding(((own,), (of_mean, groups)), 1.0, *floors(x.size), limit)
    return product(_erring(centred, of_centred, x, x), power(_erring(variance, of_variance, x), -0.5))


def _within(x: Variable, radius: float) -> Variable:
    """Return x with any error of at most `radius`."""
    floor = np.full(x.size, radius)
    return _erring(x, Rounding((None,), 0.0, floor, np.zeros(x.size), float(np.finfo(float).max)), x.flat)


def _erring(x: Variable, error: Rounding, *operands: Variable) -> Variable:
    return Variable.of(x.builder, error, [x.flat.value, *(each.value for each in operands)], x.shape)
