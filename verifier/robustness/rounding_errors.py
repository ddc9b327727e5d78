"""Evaluates a batch in float64 beside one bound, for all its rows, on each output's rounding error."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.rounding import TINY, Array, gamma, padded
from frontends.ir import Affine, Graph, Hinge, Maximum, Scale, Smooth, Softmax
from frontends.ir.smooth import ALLOWANCE
from verifier.robustness.intervals import slope_range


class Computed(NamedTuple):
    """The true values lie within `error`, a single row, of `values`. Overflow makes the error infinite or NaN."""

    values: Array
    error: Array

    @property
    def size(self) -> Array:
        largest: Array = np.maximum(self.values.max(axis=0), -self.values.min(axis=0))
        return largest[None]


def with_error(graph: Graph, batch: Array) -> Computed:
    with np.errstate(all="ignore"):
        return graph.interpret(Computed(batch, np.zeros((1, graph.input_size))), _RULES)


def _affine(node: Affine, *sources: Computed) -> Computed:
    # Summed at full size before the slack is applied, so that this overflows whenever a partial sum can.
    slack = gamma(node.fan_in)
    size = np.abs(node.bias)[None]
    for operator, source in zip(node.operators, sources, strict=True):
        size += operator.absolute(source.size + source.error / slack)
    return Computed(
        node(*(source.values for source in sources)), padded(size, node.fan_in + 4) * slack + TINY
    )


def _scale(node: Scale, source: Computed) -> Computed:
    size = source.size
    error = (source.error + gamma(5) * size) * np.abs(node.factor) + TINY * (size + source.error)
    return Computed(node(source.values), padded(error, 8))


def _hinge(node: Hinge, source: Computed) -> Computed:
    values = node(source.values)
    if node.is_relu:  # exact, and where it is off in every row it passes no error on
        return Computed(values, np.where(source.values.max(axis=0) < -source.error, 0.0, source.error))
    steepest = np.maximum(np.abs(node.below), np.abs(node.above))
    return Computed(values, padded(steepest * (source.error + gamma(1) * source.size), 2))


def _smooth(node: Smooth, source: Computed) -> Computed:
    result = Computed(node(source.values), source.error)
    return result._replace(
        error=padded(_steepest(node.function) * source.error + ALLOWANCE * (1 + result.size), 2)
    )


def _softmax(node: Softmax, source: Computed) -> Computed:
    """The logarithm of a softmax moves by at most twice its largest input change, and the softmax by less."""
    result = Computed(node(source.values), source.error)
    inherited = 2 * np.repeat(source.error.reshape(-1, node.width).max(axis=1), node.width)
    return result._replace(
        error=padded(inherited + (ALLOWANCE + gamma(2 * node.width)) * (1 + result.size), 2)
    )


@cache
def _steepest(function: str) -> float:
    everywhere = Interval(np.array(-np.inf), np.array(np.inf))
    return float(slope_range(Smooth(function, 1), everywhere).magnitude)


_RULES: dict[type, Callable[..., Computed]] = {
    Affine: _affine,
    Scale: _scale,
    Hinge: _hinge,
    Maximum: lambda node, source: Computed(node(source.values), node(source.error)),
    Smooth: _smooth,
    Softmax: _softmax,
}
