"""Ratios and differences of the rates of independent groups, with intervals.

Each rate has Clopper and Pearson's interval, and a pair's is recovered from those two: the method of variance estimates
recovery (MOVER) of Zou and Donner (2008), for a ratio on the scale of logarithms.
"""

from collections import Counter
from collections.abc import Sequence
from math import inf

import numpy as np
from numpy.typing import NDArray

from verifier.testing.blackbox.intervals import Estimate, share

Rate = tuple[float, float]
"""The rows of a group that count, and all its rows."""

Floats = NDArray[np.float64]


def ratio(top: Rate, bottom: Rate, confidence: float) -> Estimate:
    if not (top[0] or bottom[0]):
        return Estimate(None)
    (_, lower), (inverse, _) = _lowest_ratios(*_intervals([top, bottom], confidence)).tolist()
    return Estimate(
        top[0] / top[1] / (bottom[0] / bottom[1]) if bottom[0] else inf,
        lower,
        1 / inverse if inverse else inf,
        round(top[1] + bottom[1]),
        lambda times: ratio(_scaled([top], times)[0], _scaled([bottom], times)[0], confidence),
    )


def least_ratio(rates: Sequence[Rate], confidence: float) -> Estimate:
    """The lowest rate over the highest.

    It is at least the least of the pairs' lower ends if that of the truly worst pair holds, so these need no
    correction for the number of pairs. To be at most the least of their upper ends, all of those must hold.
    """
    values = [hits / count for hits, count in rates]
    if not any(values):
        return Estimate(None)
    lower = _of_pairs(_lowest_ratios(*_intervals(_different(rates), confidence))).min()
    inverse = _of_pairs(_lowest_ratios(*_intervals(_different(rates), _jointly(confidence, rates)))).max()
    return Estimate(
        min(values) / max(values),
        float(lower),
        1 / max(float(inverse), 1),
        round(sum(count for _, count in rates)),
        lambda times: least_ratio(_scaled(rates, times), confidence),
    )


def largest_difference(rates: Sequence[Rate], confidence: float) -> Estimate:
    """The highest rate less the lowest. As for `least_ratio`, only the end that shows a gap needs a correction."""
    values = [hits / count for hits, count in rates]
    lower = _of_pairs(_lowest_differences(*_intervals(_different(rates), _jointly(confidence, rates)))).max()
    upper = -_of_pairs(_lowest_differences(*_intervals(_different(rates), confidence))).min()
    return Estimate(
        max(values) - min(values),
        max(float(lower), 0),
        float(upper),
        round(sum(count for _, count in rates)),
        lambda times: largest_difference(_scaled(rates, times), confidence),
    )


def _scaled(rates: Sequence[Rate], times: float) -> list[Rate]:
    return [(hits * times, count * times) for hits, count in rates]


def _different(rates: Sequence[Rate]) -> list[Rate]:
    """A third group with the same counts makes no new pair, and a column of names has thousands of such groups."""
    return [rate for rate, groups in Counter(rates).items() for _ in range(min(groups, 2))]


def _jointly(confidence: float, rates: Sequence[Rate]) -> float:
    """The confidence at which the intervals of all pairs hold at once, by Bonferroni's inequality."""
    return 1 - (1 - confidence) / (len(rates) * (len(rates) - 1))


def _intervals(rates: Sequence[Rate], confidence: float) -> Floats:
    """The values, the lower ends and the upper ends."""
    found = (share(*rate, confidence) for rate in rates)
    return np.array([(each.value, each.lower, each.upper) for each in found], np.float64).T


def _lowest_differences(values: Floats, lower: Floats, upper: Floats) -> Floats:
    """The lower end for each group's rate less each other's."""
    ends: Floats = values[:, None] - values - np.hypot((values - lower)[:, None], upper - values)
    return ends


def _lowest_ratios(values: Floats, lower: Floats, upper: Floats) -> Floats:
    """A rate of 0 has no logarithm, and there the quotient of the two ends serves."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = np.exp(_lowest_differences(np.log(values), np.log(lower), np.log(upper)))
    return np.where(np.outer(values, values) > 0, ends, lower[:, None] / upper)


def _of_pairs(square: Floats) -> Floats:
    return square[~np.eye(len(square), dtype=bool)]
