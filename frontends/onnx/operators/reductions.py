"""Sums, products, norms and extremes along axes. The axes are an attribute in old opsets, and an input in new ones."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from frontends.ir import Softmax
from frontends.ir.dependence import are_whole
from frontends.onnx.algebra import (
    divide,
    hinge,
    matrix_product,
    max_last,
    multiply,
    negated,
    plus,
    power,
    product,
    shift,
    smooth,
    staircase,
    sum_last,
)
from frontends.onnx.limits import UnsupportedError, check_table
from frontends.onnx.operators.table import operator
from frontends.onnx.tensors import Tensor, Variable, assemble, integers, lift

Reduction = Callable[[Variable], Variable]


def mean_last(x: Variable) -> Variable:
    return divide(sum_last(x), x.shape[-1])


def _product_last(x: Variable) -> Variable:
    """Multiply the entries in pairs, so that the number of nodes grows with the logarithm of their count."""
    while (half := x.shape[-1] // 2) > 0:
        first, second, odd = (x.view(part) for part in np.split(x.places, [half, 2 * half], axis=-1))
        parts = [product(first, second), *[odd] * bool(odd.size)]
        x = lift(x.builder, assemble(parts, partial(np.concatenate, axis=-1)))
    return x.view(x.places[..., 0])


def _log_sum_exp_last(x: Variable) -> Variable:
    """It is any one entry less that entry's LogSoftmax. Unlike a sum of exponentials, that cannot overflow."""
    logs = x.flat.then(Softmax(x.size, x.shape[-1], log=True), x.shape)
    return shift(x.view(x.places[..., 0]), multiply(logs.view(logs.places[..., 0]), -1))


def norm_last(x: Variable, p: int) -> Variable:
    if p < 1 or p.bit_count() > 1:  # 1 / p must be a float
        raise UnsupportedError(f"p = {p}")
    return power(sum_last(hinge(x, -1) if p == 1 else power(x, p)), 1 / p)


_ALONG_LAST_AXIS: dict[str, Reduction] = {
    "ReduceSum": sum_last,
    "ReduceMean": mean_last,
    "ReduceMax": max_last,
    "ReduceMin": lambda x: multiply(max_last(multiply(x, -1)), -1),
    "ReduceL1": partial(norm_last, p=1),
    "ReduceL2": partial(norm_last, p=2),
    "ReduceSumSquare": lambda x: sum_last(power(x, 2)),
    "ReduceLogSum": lambda x: smooth(sum_last(x), "log"),
    "ReduceLogSumExp": _log_sum_exp_last,
    "ReduceProd": _product_last,
}


@operator("CumSum")
def running_sum(x: Variable, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Variable:
    (along,) = integers(axis, "axis")
    check_table(x.size * x.shape[along])
    counted = np.tri(x.shape[along], k=-exclusive)
    sums = matrix_product(x.view(np.moveaxis(x.places, along, -1)), counted if reverse else counted.T)
    return sums.view(np.moveaxis(sums.places, -1, along))


@operator("ArgMax")
def arg_max(x: Variable, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Variable:
    along = partial(_arg_max_last, of_last=bool(select_last_index))
    return reduced(x, along, [axis], keep=bool(keepdims)).typed(np.int64)


@operator("ArgMin")
def arg_min(x: Variable, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Variable:
    return arg_max(multiply(x, -1), axis=axis, keepdims=keepdims, select_last_index=select_last_index)


def _arg_max_last(x: Variable, *, of_last: bool) -> Variable:
    """The first largest entry is at i or later exactly if max(x[i:]) > max(x[:i]). So count the i > 0 with that."""
    if (count := x.shape[-1]) == 1:
        return multiply(x.view(x.places[..., 0]), 0)
    check_table(x.size * count)
    places, cuts = np.arange(count), np.arange(1, count)[:, None]
    before, after = (
        max_last(x.view(x.places[..., window]))
        for window in (np.minimum(places, cuts - 1), np.maximum(places, cuts))
    )
    # Whole numbers, such as the 0 and 1 from which a bin is chosen, often tie. They differ by 1 if they differ at all.
    margin = 0.5 * are_whole(x.builder.graph(x.value))[x.places[x.places >= 0]].all()
    larger, smaller = (before, after) if of_last else (after, before)
    wins = sum_last(staircase(plus(larger, negated(smaller), np.array(-margin)), "step"))
    return shift(multiply(wins, -1), count - 1) if of_last else wins


@operator("GlobalAveragePool")
def global_average_pool(x: Variable) -> Variable:
    return reduced(x, mean_last, range(2, x.ndim))


@operator("GlobalLpPool")
def global_lp_pool(x: Variable, *, p: int = 2) -> Variable:
    return reduced(x, partial(norm_last, p=p), range(2, x.ndim))


@operator("GlobalMaxPool")
def global_max_pool(x: Variable) -> Variable:
    return reduced(x, max_last, range(2, x.ndim))


def _as_operator(reduction: Reduction) -> Callable[..., Variable]:
    def reduce_axes(
        x: Variable,
        axes_input: Tensor | None = None,
        *,
        axes: Sequence[int] = (),
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Variable:
        chosen = integers(axes if axes_input is None else axes_input, "list of axes")
        default = range(0 if noop_with_empty_axes else x.ndim)
        return reduced(x, reduction, chosen or default, keep=bool(keepdims))

    return reduce_axes


def reduced(x: Variable, reduction: Reduction, axes: Sequence[int], *, keep: bool = True) -> Variable:
    """Apply a reduction of the last axis to all of `axes` together. With `keep` they stay, with one entry each."""
    gone = sorted(normalize_axis_tuple(tuple(axes), x.ndim))
    kept = [axis for axis in range(x.ndim) if axis not in gone]
    shape = (*(x.shape[axis] for axis in kept), prod(x.shape[axis] for axis in gone))
    result = reduction(x.view(x.places.transpose(kept + gone).reshape(shape)))
    return result.view(np.expand_dims(result.places, gone)) if keep else result


for _name, _reduction in _ALONG_LAST_AXIS.items():
    operator(_name)(_as_operator(_reduction))
