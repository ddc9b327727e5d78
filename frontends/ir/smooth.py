"""Smooth activations. A new one is one row of `FUNCTIONS`, from which every analysis derives its bounds."""

from collections.abc import Callable
from dataclasses import dataclass
from math import pi, sqrt

import numpy as np

from frontends.ir.arrays import Array

ALLOWANCE = 2.0**-44
"""The error of a computed activation or derivative is at most ALLOWANCE * (1 + |result|), about 500 roundings."""


@dataclass(frozen=True)
class SmoothFunction:
    """A function and its derivative, both defined at +-infinity by their limits.

    `turns` lists where the function has local extrema, and `slope_turns` where its derivative has. Nine digits suffice:
    a curve is flat at an extremum, so the error in height is far below the `ALLOWANCE` that bounds add.
    """

    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    turns: tuple[float, ...]
    slope_turns: tuple[float, ...]


def _sigmoid(t: Array) -> Array:
    small = np.exp(-np.abs(t))
    value: Array = np.where(t < 0, small, 1.0) / (1 + small)
    return value


def _sigmoid_slope(t: Array) -> Array:
    small = np.exp(-np.abs(t))
    slope: Array = small / (1 + small) ** 2
    return slope


def _normal_cdf(t: Array) -> Array:
    from scipy.special import ndtr

    value: Array = ndtr(t)
    return value


def _gated(
    gate: Callable[[Array], Array], gate_slope: Callable[[Array], Array], turn: float, slope_turn: float
) -> SmoothFunction:
    """Build the activation f(t) = t * gate(t), such as SiLU. In floats, the gate must be 0 or 1 beyond +-1000."""

    def value(t: Array) -> Array:
        product: Array = np.maximum(t, -1e3) * gate(np.clip(t, -1e3, 1e3))
        return product

    def slope(t: Array) -> Array:
        near = np.clip(t, -1e3, 1e3)
        total: Array = gate(near) + near * gate_slope(near)
        return total

    return SmoothFunction(value, slope, (turn,), (-slope_turn, slope_turn))


_CUBIC = 0.044715
_GAIN = 2 * sqrt(2 / pi)  # (1 + tanh(u)) / 2 = sigmoid(2 u)

FUNCTIONS = {
    "sigmoid": SmoothFunction(_sigmoid, _sigmoid_slope, turns=(), slope_turns=(0.0,)),
    "tanh": SmoothFunction(np.tanh, lambda t: 4 * _sigmoid_slope(2 * t), turns=(), slope_turns=(0.0,)),
    "softplus": SmoothFunction(lambda t: np.logaddexp(0, t), _sigmoid, turns=(), slope_turns=()),
    # With alpha = 1, where Elu has no kink. Any other alpha is a Hinge of this.
    "elu": SmoothFunction(
        lambda t: np.where(t < 0, np.expm1(np.minimum(t, 0)), t), lambda t: np.exp(np.minimum(t, 0)), (), ()
    ),
    "silu": _gated(_sigmoid, _sigmoid_slope, -1.278464542761074, 2.399357280515468),
    "gelu": _gated(_normal_cdf, lambda t: np.exp(-t * t / 2) / sqrt(2 * pi), -0.751791524693564, sqrt(2)),
    "gelu_tanh": _gated(
        lambda t: _sigmoid(_GAIN * (t + _CUBIC * t**3)),
        lambda t: _sigmoid_slope(_GAIN * (t + _CUBIC * t**3)) * _GAIN * (1 + 3 * _CUBIC * t * t),
        -0.7524614220710163,
        1.4185040087908283,
    ),
}
