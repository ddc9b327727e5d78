"""A clause with the signs of some ReLUs fixed: the best bound that can be had for it, and where to split it."""

from typing import NamedTuple, Protocol

import numpy as np

from domains.interval import Interval
from domains.rounding import TINY, Array, gamma
from verifier.engine.crown.relaxation import Choices, Descent, Relaxation

_SLOPE_STRIDE, _MULTIPLIER_STRIDE, _MIX_STRIDE = 0.25, 0.15, 0.1
_MOMENTUM = 0.6
_LOWER_GAP = 0.25  # what the gap under a ReLU counts for, beside the one above it


class Rows(Protocol):
    """What is read of a `Target`."""

    @property
    def size(self) -> int: ...

    @property
    def sides(self) -> Array: ...

    @property
    def used(self) -> Array: ...

    @property
    def bounds(self) -> Interval: ...

    def excess(self, scores: Array, clauses: Array) -> Array: ...


class Subproblems(NamedTuple):
    """A clause cannot hold where the `mix` of its rows' excesses is above 0. The next three are as in Choices."""

    signs: Array
    slopes: Array
    multipliers: Array
    mix: Array
    clause: Array
    bound: Array
    """On that mix, from below."""

    @classmethod
    def of(cls, relaxation: Relaxation, target: Rows, clauses: Array) -> "Subproblems":
        used = target.used[clauses]
        mix = used / np.maximum(used.sum(axis=1, keepdims=True), 1)
        return cls(*relaxation.first_choices(len(clauses)), mix, clauses, np.full(len(clauses), -np.inf))

    @classmethod
    def joined(cls, batches: list["Subproblems"]) -> "Subproblems":
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    @property
    def size(self) -> int:
        return len(self.clause)

    def take(self, places: Array | slice) -> "Subproblems":
        return Subproblems(*(field[places] for field in self))


class Improved(NamedTuple):
    """The subproblems that are still open, and for each its lowest point and each case's weight there."""

    open_: Subproblems
    points: Array
    weights: Array
    passes: int


def bounded(relaxation: Relaxation, target: Rows, problems: Subproblems) -> Descent:
    sides, bounds = target.sides[problems.clause], target.bounds.upper[problems.clause]
    signed = np.zeros((problems.size, 2 * target.size))
    np.add.at(signed, (np.arange(problems.size)[:, None], sides), problems.mix)
    descent = relaxation.descend(signed[:, : target.size] - signed[:, target.size :], Choices(*problems[:3]))
    size = (problems.mix * (np.abs(bounds) + relaxation.output_sizes[sides % target.size])).sum(axis=1)
    bound = descent.bound - (problems.mix * bounds).sum(axis=1) - gamma(sides.shape[1] + 4) * size - TINY
    return descent._replace(bound=np.nan_to_num(bound, nan=-np.inf, neginf=-np.inf))


def improved(relaxation: Relaxation, target: Rows, problems: Subproblems, rounds: int) -> Improved:
    """Gradient ascent on the bounds, with steps of about equal length that shrink."""
    best = Subproblems(*(field.copy() for field in problems))._replace(bound=np.full(problems.size, -np.inf))
    points, weights = np.zeros((problems.size, len(relaxation.box))), np.zeros(problems.slopes.shape)
    now, places, passes = problems, np.arange(problems.size), 0
    headings, sizes = ([np.zeros(field.shape) for field in now[1:4]] for _ in range(2))
    for turn in range(rounds):
        descent = bounded(relaxation, target, now)
        passes += 2 * len(places)
        better = (descent.bound > best.bound[places]) | (turn == 0)
        found = (*now[1:4], descent.bound, descent.point, descent.weights)
        for kept, new in zip((*best[1:4], best.bound, points, weights), found, strict=True):
            kept[places[better]] = new[better]
        left = ~(descent.bound > 0)
        if turn == rounds - 1 or not left.any():
            break
        arguments, scores = relaxation.ascend(descent.point, descent.lines)
        used = target.used[now.clause]
        excess = np.where(used, target.excess(scores, now.clause), 0.0)
        rises = (
            descent.weights.clip(min=0) * arguments * (now.signs == 0),
            -now.signs * arguments,
            (excess - (now.mix * excess).sum(axis=1, keepdims=True)) * used,
        )
        for heading, size, rise in zip(headings, sizes, rises, strict=True):
            heading += (1 - _MOMENTUM) * (rise - heading)
            size += (np.abs(rise) - size) / min(turn + 1, 8)
        moves = [
            np.nan_to_num(h / (s + TINY)) * 0.1 ** (turn / rounds)
            for h, s in zip(headings, sizes, strict=True)
        ]
        scale = np.abs(descent.weights)
        scale += scale.mean(axis=1, keepdims=True) if scale.size else 0
        mix = (now.mix + _MIX_STRIDE * moves[2]).clip(min=0)
        now = now._replace(
            slopes=(now.slopes + _SLOPE_STRIDE * moves[0]).clip(0, 1),
            multipliers=(now.multipliers + _MULTIPLIER_STRIDE * np.nan_to_num(scale * moves[1])).clip(min=0),
            mix=mix / (mix.sum(axis=1, keepdims=True) + TINY),
        ).take(left)
        places, headings, sizes = places[left], [h[left] for h in headings], [s[left] for s in sizes]
    open_ = ~(best.bound > 0)
    return Improved(best.take(open_), points[open_], weights[open_], passes)


def halves(relaxation: Relaxation, problems: Subproblems, weights: Array) -> Subproblems:
    """Each with its most harmful case on, and with it off. Each must have a case that is not yet fixed."""
    harm = np.nan_to_num(np.where(weights < 0, -weights, _LOWER_GAP * weights) * relaxation.heights)
    at = np.arange(problems.size), np.where(problems.signs == 0, harm, -1).argmax(axis=1)
    on, off = (Subproblems(*(field.copy() for field in problems)) for _ in range(2))
    on.signs[at], off.signs[at] = 1, -1
    # With these multipliers, a half starts from a bound that is no worse than that of the whole.
    rising = weights[at].clip(min=0)
    on.multipliers[at], off.multipliers[at] = rising * (1 - problems.slopes[at]), rising * problems.slopes[at]
    return Subproblems.joined([on, off])


def solved(relaxation: Relaxation, target: Rows, leaf: Subproblems) -> tuple[bool, Array | None]:
    """For one subproblem with every case fixed: whether it is shown to be empty, and else a likely point.

    A linear program finds the point that breaks its rows and signs the least. Only its multipliers are trusted,
    and only after they have given a bound.
    """
    from scipy.optimize import linprog

    centre, reach = relaxation.box.centred()
    points = np.vstack([centre, centre + np.diag(reach)])
    arguments, scores = relaxation.ascend(points, bounded(relaxation, target, leaf).lines)
    used = target.used[leaf.clause[0]]
    excess = target.excess(scores, leaf.clause.repeat(len(points)))[:, used]
    broken = np.hstack([-leaf.signs * arguments, excess])
    slopes = (broken[1:] - broken[0]).T
    units = np.abs(slopes).sum(axis=1) + np.abs(broken[0]) + TINY
    if not (len(units) and np.isfinite(units).all()):
        return False, centre
    solution = linprog(
        np.append(np.zeros(len(centre)), 1.0),
        A_ub=np.column_stack([slopes / units[:, None], -np.ones(len(units))]),
        b_ub=-broken[0] / units,
        bounds=[(-1, 1)] * len(centre) + [(None, None)],
    )
    if solution.status != 0:
        return False, None
    prices, mix = (-solution.ineqlin.marginals).clip(min=0) / units, np.zeros(leaf.mix.shape)
    multipliers, mix[0, used] = np.split(prices, [leaf.signs.shape[1]])
    bound = bounded(relaxation, target, leaf._replace(multipliers=multipliers[None], mix=mix)).bound[0]
    return bool(bound > 0), centre + reach * solution.x[:-1]
