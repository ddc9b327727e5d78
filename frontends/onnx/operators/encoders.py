"""The encoders of categories in ai.onnx.ml. Texts arrive here as whole-number codes: see `frontends/onnx/texts.py`."""

from collections.abc import Sequence

import numpy as np

from frontends.ir import Array, Forest
from frontends.onnx.algebra import require_defined, truncated
from frontends.onnx.limits import UnsupportedError, check_table
from frontends.onnx.operators.table import operator
from frontends.onnx.tensors import REAL, Variable, finite


@operator("ai.onnx.ml.OneHotEncoder", takes_integers=True)
def one_hot_encoder(x: Variable, *, cats_int64s: Sequence[int], zeros: int = 1) -> Variable:
    """An unknown category gives zeros. With `zeros` = 0 onnxruntime fails there, and is given the nearest one."""
    check_table(4 * x.size * len(cats_int64s) ** 2)
    count = len(cats_int64s)
    return _looked_up(
        truncated(x), finite(np.array(cats_int64s)), np.eye(count), np.zeros(count), (*x.shape, count)
    )


@operator("ai.onnx.ml.LabelEncoder", since=2, takes_integers=True)
def label_encoder(
    x: Variable,
    *,
    keys_int64s: Sequence[int] = (),
    keys_floats: Sequence[float] = (),
    values_int64s: Sequence[int] = (),
    values_floats: Sequence[float] = (),
    default_int64: int = -1,
    default_float: float = -0.0,
    keys_tensor: Array | None = None,
    values_tensor: Array | None = None,
    default_tensor: Array | None = None,
) -> Variable:
    keys = np.array(keys_int64s or keys_floats) if keys_tensor is None else keys_tensor
    values = np.array(values_int64s or values_floats) if values_tensor is None else values_tensor
    if values.dtype.kind not in "if":
        raise UnsupportedError("it gives texts")
    real = np.isfinite(keys)  # no real number is NaN or infinite
    if not real.all():
        require_defined(x, "its input may be undefined")
    stated = default_int64 if values.dtype.kind == "i" else default_float
    default = finite(np.ravel(stated if default_tensor is None else default_tensor))
    found = _looked_up(x, finite(keys[real]), finite(values[real, None]), default, x.shape)
    return found.typed(values.dtype)


def _looked_up(x: Variable, keys: Array, rows: Array, default: Array, shape: Sequence[int]) -> Variable:
    """Replace each entry by the row for its key, or else by `default`."""
    order = np.argsort(keys)
    if (np.diff(keys[order]) == 0).any():
        raise ValueError("a key occurs twice")
    # A whole number is matched by the range around it, so that bounds with a little slack still tell which it is.
    margin = 0.0 if x.dtype == REAL else 0.5
    ends = (keys[order, None] + [-margin, margin]).ravel()
    strict = np.resize([True, x.dtype != REAL], len(ends))
    values = np.tile(default, (len(ends) + 1, 1))
    values[1::2] = rows[order]
    has_room = np.append(True, (np.diff(ends) > 0) | (strict[1:] != strict[:-1]))[: len(ends)]
    forest = Forest.of_steps(
        np.arange(x.size), ends[has_room], strict[has_room], values[np.append(has_room, True)]
    )
    return x.flat.then(forest, shape)
