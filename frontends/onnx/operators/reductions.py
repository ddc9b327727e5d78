"""Sums, means and extremes along axes. The axes are an attribute in old opsets, and an input in new ones."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from frontends.onnx.algebra import divide, hinge, max_last, multiply, sum_last
from frontends.onnx.operators.table import operator
from frontends.onnx.tensors import Tensor, Variable, integers

Reduction = Callable[[Variable], Variable]

_ALONG_LAST_AXIS: dict[str, Reduction] = {
    "ReduceSum": sum_last,
    "ReduceMean": lambda x: divide(sum_last(x), x.shape[-1]),
    "ReduceMax": max_last,
    "ReduceMin": lambda x: multiply(max_last(multiply(x, -1)), -1),
    "ReduceL1": lambda x: sum_last(hinge(x, -1)),
}


@operator("GlobalAveragePool")
def global_average_pool(x: Variable) -> Variable:
    return _reduce(x, _ALONG_LAST_AXIS["ReduceMean"], range(2, x.ndim), keep=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Variable) -> Variable:
    return _reduce(x, max_last, range(2, x.ndim), keep=True)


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
        return _reduce(x, reduction, chosen or default, keep=bool(keepdims))

    return reduce_axes


def _reduce(x: Variable, reduction: Reduction, axes: Sequence[int], *, keep: bool) -> Variable:
    gone = sorted(normalize_axis_tuple(tuple(axes), x.ndim))
    kept = [axis for axis in range(x.ndim) if axis not in gone]
    shape = (*(x.shape[axis] for axis in kept), prod(x.shape[axis] for axis in gone))
    result = reduction(x.view(x.places.transpose(kept + gone).reshape(shape)))
    return result.view(np.expand_dims(result.places, gone)) if keep else result


for _name, _reduction in _ALONG_LAST_AXIS.items():
    operator(_name)(_as_operator(_reduction))
