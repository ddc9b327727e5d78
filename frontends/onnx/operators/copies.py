"""Operators that are the identity in real arithmetic."""

import numpy as np
from onnx import helper

from frontends.onnx.algebra import truncated
from frontends.onnx.graphs import FLOATS, type_name
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.operators.conditions import differs
from frontends.onnx.operators.table import operator
from frontends.onnx.tensors import REAL, Tensor, Variable, constant


@operator("Identity", takes_constants=True)
def identity(x: Tensor) -> Tensor:
    return x


@operator("Dropout", takes_constants=True)
def dropout(
    x: Tensor,
    ratio_input: Tensor | None = None,
    training_mode: Tensor | None = None,
    *,
    ratio: float = 0.5,  # like the seed, it matters only in training
    seed: int = 0,
) -> Tensor:
    training = training_mode is not None and constant(training_mode, "mode").item()
    if training and (ratio_input is None or constant(ratio_input, "ratio").item()):
        raise UnsupportedError("training mode")
    return x


@operator("Cast", takes_constants=True)
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """Treat a cast to a float type as the identity. `saturate` and `round_mode` concern only 8-bit floats."""
    if isinstance(x, Variable):
        if to in FLOATS:
            return x.typed(REAL)
        if (target := helper.tensor_dtype_to_np_dtype(to)).kind in "biu" and np.can_cast(x.dtype, target):
            return x.typed(target)
        if target.kind == "b":
            return differs(x, np.zeros((), x.dtype))
        if target == np.int64 or (target == np.int32 and x.dtype == REAL):
            return truncated(x).typed(target)
    elif to in FLOATS:
        narrow = x.astype(FLOATS[to])
        return narrow if np.array_equal(narrow, x) else x.astype(np.float64)
    elif (target := helper.tensor_dtype_to_np_dtype(to)).kind in "biu":
        return x.astype(target)
    raise UnsupportedError(f"to {type_name(to)}")


@operator("CastLike", takes_constants=True)
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, to=helper.np_dtype_to_tensor_dtype(like.dtype))
