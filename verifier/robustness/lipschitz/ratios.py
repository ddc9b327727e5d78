"""Bounds on the ratio |y' - y| / |x' - x| of many pairs, for every k at once."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.norms import length_above, length_below, length_bounds
from domains.rounding import Array, down, gamma, up
from verifier.robustness import measured
from verifier.robustness.jitter import with_jitter
from verifier.robustness.judge import Judge
from verifier.robustness.lipschitz.question import Lipschitz
from verifier.robustness.rounding_errors import with_error

_CLOSE_ENOUGH = 1e-4  # of the largest ratio in a batch

_Way = Callable[[Array, Array], tuple[Array, Array]]
"""The outputs at x and then at x', and an allowance for each entry of y' - y."""


class Ratios(NamedTuple):
    bounds: Interval
    certain: bool
    """Whether all rest on outward-rounded arithmetic."""
    seconds: float


def ratios(question: Lipschitz, judge: Judge, x: Array, x_prime: Array) -> Ratios:
    """Each way is slower than the last, and is for the pairs that rounding has left vague."""
    lower, upper, open_ = np.zeros(len(x)), np.zeros(len(x)), np.flatnonzero((x != x_prime).any(axis=1))
    certain, seconds = question.graph is not None, 0.0
    with np.errstate(all="ignore"):
        for way, cost, is_sound in _ways(question, judge):
            if not len(open_):
                break
            some = (x, x_prime) if len(open_) == len(x) else (x[open_], x_prime[open_])
            found = _bounds(question, *some, *way(*some))
            lower[open_], upper[open_] = found.lower, found.upper
            certain, seconds = certain and is_sound, seconds + cost * len(open_) * judge.pair_seconds
            open_ = open_[~(found.upper - found.lower <= _CLOSE_ENOUGH * lower.max() + 1e-9)]
    return Ratios(Interval(lower, upper), certain, seconds)


def _ways(question: Lipschitz, judge: Judge) -> Iterator[tuple[_Way, float, bool]]:
    graph, network, units = question.graph, question.network, question.output_units
    if graph is None:
        yield lambda *pair: measured.quickly(network, pair, units), 1, False
        yield lambda *pair: measured.finely(network, pair, units), measured.RUNS, False
        return

    def in_advance(*pair: Array) -> tuple[Array, Array]:
        return np.concatenate([judge.evaluator(end) for end in pair]), 2 * judge.evaluator.error(*pair)

    def own_error(*pair: Array) -> tuple[Array, Array]:
        outputs, error = with_error(graph, np.concatenate(pair))
        return outputs, 2 * error

    def jitter(*pair: Array) -> tuple[Array, Array]:
        outputs, moved = with_jitter(graph, np.concatenate(pair))
        return outputs, np.add(*np.split(moved, 2))

    yield from ((in_advance, 1.3, True), (own_error, 2, True), (jitter, 3, False))


def _bounds(question: Lipschitz, x: Array, x_prime: Array, outputs: Array, error: Array) -> Interval:
    jump = np.abs(outputs[len(x) :] - outputs[: len(x)])
    error = error + gamma(2) * jump
    shortest, longest = length_bounds((x_prime - x) / question.units, question.norm)
    lower = down(length_below(np.maximum(jump - error, 0), question.norm) / longest)
    upper = up(length_above(jump + error, question.norm) / shortest)
    return Interval(np.where(lower > 0, lower, 0.0), np.where(np.isnan(upper), np.inf, upper))
