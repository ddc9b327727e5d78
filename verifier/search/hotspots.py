"""Summarises where a property fails, as a few boxes that hold many of the violations but few of the random inputs."""

import numpy as np

from domains.rounding import Array
from verifier.results import Hotspot, Range

FEWEST = 30
"""The smallest number of violations for which hotspots are looked for."""

_MOST_BOXES, _MOST_RANGES, _MOST_CANDIDATES = 3, 4, 32
_LEAST_GAIN, _LEAST_SHARE, _LEAST_EXCESS = 0.2, 0.1, 1.3


def hotspots(violating: Array, ordinary: Array) -> tuple[Hotspot, ...]:
    """Find boxes that hold many `violating` points and few `ordinary` ones. Each box is checked on held-out points."""
    if min(len(violating), len(ordinary)) < FEWEST:
        return ()
    (fit, test), (background, control) = ((sample[::2], sample[1::2]) for sample in (violating, ordinary))
    candidates, totals = _candidates(fit, background), (len(test), len(control))
    found: list[Hotspot] = []
    while (
        len(found) < _MOST_BOXES and len(fit) >= FEWEST / 3 and (ranges := _box(fit, background, candidates))
    ):
        share, mass = (
            int(_inside(s, ranges).sum()) / n for s, n in zip((test, control), totals, strict=True)
        )
        if share < max(_LEAST_SHARE, _LEAST_EXCESS * mass):
            break
        found.append(Hotspot(tuple(sorted(ranges, key=lambda each: each.input)), share, mass))
        fit, test, background, control = (s[~_inside(s, ranges)] for s in (fit, test, background, control))
    return tuple(found)


def _candidates(fit: Array, background: Array) -> Array:
    """Return the input axes on which the quartiles of the two samples differ most."""
    if fit.shape[1] <= _MOST_CANDIDATES:
        return np.arange(fit.shape[1])
    ours, theirs = (np.quantile(sample[:256], [0.25, 0.5, 0.75], axis=0) for sample in (fit, background))
    with np.errstate(all="ignore"):
        shift = np.nan_to_num(np.abs(ours - theirs).max(axis=0) / background.std(axis=0))
    return np.argsort(-shift, kind="stable")[:_MOST_CANDIDATES]


def _box(fit: Array, background: Array, candidates: Array) -> list[Range]:
    """Build a box greedily, one input's range at a time, to contain much of `fit` and little of `background`."""
    ranges: list[Range] = []
    while len(ranges) < _MOST_RANGES and len(background) >= FEWEST / 3 and len(candidates):
        options = [_best_range(fit[:, axis], background[:, axis], axis) for axis in candidates.tolist()]
        gains = [_inside(fit, [each]).mean() - _inside(background, [each]).mean() for each in options]
        if max(gains) < _LEAST_GAIN + 1.2 * (1 / len(fit) + 1 / len(background)) ** 0.5:
            break
        ranges.append(best := options[int(np.argmax(gains))])
        fit, background = (sample[_inside(sample, [best])] for sample in (fit, background))
        candidates = candidates[candidates != best.input]
    return ranges


def _best_range(values: Array, background: Array, axis: int) -> Range:
    ends, counts = np.unique(values, return_counts=True)
    others, kept = np.sort(background), counts.cumsum()
    after = kept / len(values) - np.searchsorted(others, ends, "right") / len(others)
    before = (kept - counts) / len(values) - np.searchsorted(others, ends, "left") / len(others)
    last = int((after - np.minimum.accumulate(before)).argmax())
    return Range(axis, float(ends[before[: last + 1].argmin()]), float(ends[last]))


def _inside(points: Array, ranges: list[Range]) -> Array:
    sides = [(each.low <= points[:, each.input]) & (points[:, each.input] <= each.high) for each in ranges]
    inside: Array = np.logical_and.reduce(sides)
    return inside
