"""Resizing. The nearest neighbour only repeats or drops entries, and interpolation has exact rational weights."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from math import floor, lcm
from typing import Any

import numpy as np

from frontends.ir import Array, Gather
from frontends.onnx.algebra import divide
from frontends.onnx.limits import UnsupportedError, check_size
from frontends.onnx.operators.table import operator, require
from frontends.onnx.tensors import REAL, Tensor, Variable, constant, integers, move

# Each maps (output coordinates, scale, input extent) to coordinates on the input axis, in float32 or in rationals.
_COORDINATES: dict[str, Callable[[Array, Any, int], Array]] = {
    "asymmetric": lambda new, scale, _: new / scale,
    "half_pixel": lambda new, scale, _: ((2 * new + 1) / scale - 1) / 2,
    "half_pixel_symmetric": lambda new, scale, old: ((2 * new + 1 - len(new)) / scale + old - 1) / 2,
    "pytorch_half_pixel": lambda new, scale, _: ((2 * new + 1) / scale - 1) / 2 if len(new) > 1 else new,
    "tf_half_pixel_for_nn": lambda new, scale, _: (2 * new + 1) / scale / 2,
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
    """The parameters that go unused matter only in modes that are refused here."""
    require("mode", mode, "nearest", "linear", "cubic")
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
    if mode != "nearest":
        if not isinstance(x, Variable) or x.dtype != REAL:
            raise UnsupportedError("interpolation of constants or of whole numbers")
        kernel = _triangle if mode == "linear" else partial(_cubic, Fraction(cubic_coeff_a))
        for axis, (size, extent) in enumerate(zip(shape, x.shape, strict=True)):
            exact = (
                Fraction(float(factors[axis]))
                if scales is not None and scales.size
                else Fraction(size, extent)
            )
            if exact != 1:
                places = locate(np.array([Fraction(each) for each in range(size)]), exact, extent)
                x = _interpolated(x, axis, places, kernel, inside_only=bool(exclude_outside))
        return x
    picks = []
    for size, factor, extent in zip(shape, factors, x.shape, strict=True):
        nearest = settle(locate(np.arange(size, dtype=np.float32), factor, extent))
        picks.append(np.clip(nearest, 0, extent - 1).astype(np.intp))
    return move(x, lambda entries: entries[np.ix_(*picks)])


def _triangle(distance: Fraction) -> Fraction:
    return max(1 - distance, Fraction(0))


def _cubic(a: Fraction, distance: Fraction) -> Fraction:
    """The cubic convolution kernel of Keys (1981), for a distance of at most 2."""
    if distance <= 1:
        return ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return a * (((distance - 5) * distance + 8) * distance - 4)


def _interpolated(
    x: Variable, axis: int, places: Array, kernel: Callable[[Fraction], Fraction], *, inside_only: bool
) -> Variable:
    """Read x at fractional `places` along one axis. Each output is a sum with whole weights, over a whole divisor."""
    extent, reach = x.shape[axis], 1 if kernel is _triangle else 2
    near = np.array([floor(place) for place in places])[:, None] + np.arange(1 - reach, 1 + reach)
    numerators = []
    for place, neighbours in zip(places, near.tolist(), strict=True):
        shares = [kernel(abs(place - at)) * (0 <= at < extent or not inside_only) for at in neighbours]
        common = lcm(*(share.denominator for share in shares))
        numerators.append([int(share * common) for share in shares])
    if max(sum(map(abs, row)) for row in numerators) >= 2**53:
        raise UnsupportedError("weights with more digits than float64 has")
    weights, source = np.array(numerators, np.float64), x.flat
    picks = np.moveaxis(source.places, axis, -1)[..., np.clip(near, 0, extent - 1)]
    table = Gather(np.broadcast_to(weights, picks.shape).reshape(-1, 2 * reach), picks.reshape(-1, 2 * reach))
    result = divide(source.through(table, picks.shape[:-1]), weights.sum(axis=1))
    return result.view(np.moveaxis(result.places, -1, axis))
