"""Resizing by the nearest neighbour, which only repeats or drops entries."""

from collections.abc import Callable, Sequence

import numpy as np

from frontends.ir import Array
from frontends.onnx.limits import UnsupportedError, check_size
from frontends.onnx.operators.table import operator, require
from frontends.onnx.tensors import Tensor, constant, integers, move

# Each maps (output coordinates, scale, input extent) to coordinates on the input axis.
_COORDINATES: dict[str, Callable[[Array, np.float32, int], Array]] = {
    "asymmetric": lambda new, scale, _: new / scale,
    "half_pixel": lambda new, scale, _: (new + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda new, scale, _: (new + 0.5) / scale - 0.5 if len(new) > 1 else new,
    "tf_half_pixel_for_nn": lambda new, scale, _: (new + 0.5) / scale,
    "align_corners": lambda new, _, old: new * (old - 1) / max(len(new) - 1, 1),
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda place: np.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: np.floor(place + 0.5),
}


@operator("Upsample", "Resize", takes_constants=True)
def upsample(
    x: Tensor, scales_input: Tensor | None = None, *, mode: str = "nearest", scales: Sequence[float] = ()
) -> Tensor:
    factors = np.array(scales) if scales_input is None else constant(scales_input, "scale")
    if np.any(factors < 1):
        raise UnsupportedError("a scale below 1 before opset 11, where its rounding is not specified")
    return resize(
        x, None, factors, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )


@operator("Resize", since=11, takes_constants=True)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    """Resize by nearest neighbour. The parameters that go unused matter only in modes that are refused here."""
    require("mode", mode, "nearest")
    require("antialias", antialias, 0)
    require("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch")
    require("coordinate_transformation_mode", coordinate_transformation_mode, *_COORDINATES)
    require("nearest_mode", nearest_mode, *_ROUNDINGS)
    chosen = list(range(x.ndim) if axes is None else axes)
    # Which neighbour is nearest is decided in float32, the type of the scales.
    old, factors = np.array(x.shape, dtype=np.float32), np.ones(x.ndim, dtype=np.float32)
    new = np.array(x.shape, dtype=np.float64)
    if scales is not None and scales.size:
        factors[chosen] = constant(scales, "scale")
        new[chosen] = np.floor(old * factors)[chosen]
    elif sizes is not None:
        new[chosen] = integers(sizes, "size")
        factors = new.astype(np.float32) / old
    shape = [int(extent) for extent in new]
    check_size(shape)
    locate, settle = _COORDINATES[coordinate_transformation_mode], _ROUNDINGS[nearest_mode]
    picks = []
    for size, factor, extent in zip(shape, factors, x.shape, strict=True):
        nearest = settle(locate(np.arange(size, dtype=np.float32), factor, extent))
        picks.append(np.clip(nearest, 0, extent - 1).astype(np.intp))
    return move(x, lambda entries: entries[np.ix_(*picks)])
