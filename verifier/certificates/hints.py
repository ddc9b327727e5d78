"""Seeks the tilts and pulls with which the checker's bound rules out a subproblem, and failing that, its next cut."""

from typing import Any, NamedTuple, get_args

import numpy as np

from frontends.ir import Array, Elementwise, Hinge, Node, Product, Staircase
from frontends.ir.graph import EVALUATION
from verifier.checker.branches import FULL_TILT
from verifier.checker.leaves import Leaves, Root, Tuned
from verifier.checker.points import centred
from verifier.checker.regions import Region
from verifier.checker.rounding import TINY, length
from verifier.engine.crown.ascent import Ascent, finite

_TILT_STRIDE, _PULL_STRIDE, _MIX_STRIDE = 0.5, 0.15, 0.1
_GRID = 16  # tilts are multiples of its reciprocal, which loses little and lets them compress well
_OTHER_GAP = (
    0.25  # the weight in a branching score of a neuron's whole relaxation, beside that of the line in use
)
_NARROW = 1e-9  # lines that are closer than this, relative to the result, are not worth a tilt


class Bound(NamedTuple):
    most: Array
    linear: Array
    weights: dict[Node, Array]


class Hints:
    """Gradient descent on the checker's bound. It works on records with the fields of `neurons.py`."""

    def __init__(self, root: Root) -> None:
        self._root, ranges = root, root.bounds.ranges
        loose, starts = [np.zeros(0, bool)], [np.zeros(0)]
        for value, step in root.layers.items():
            (lower, upper), node = ranges[step.sources[0]], step.node
            if isinstance(node, Hinge):
                loose.append((lower < node.knot) & (upper > node.knot) & (node.below != node.above))
                starts.append(np.where(upper - node.knot > node.knot - lower, 1.0, -1.0))
            else:
                loose.append(np.ptp(ranges[value], axis=0) > _NARROW * (1 + root.bounds.magnitude(value)))
                starts.append(np.zeros(node.size))
        self.neurons = np.flatnonzero(np.concatenate(loose))
        """The neurons that have tilts."""
        self.first_tilts = np.concatenate(starts)[self.neurons]
        self._tuned = list(Tuned.listed(root, self.neurons))
        self._by_value = {each.value: each for each in self._tuned}

    def improve(self, problems: Array, rounds: int) -> int:
        """Gives each record its best hints and their bound, `most`. Returns the number of bounds computed.

        A record that is not ruled out also gets its next cut, with a `gain` of 0 if no cut would help.
        """
        depth, places, count = int(problems["depth"].max()), np.arange(len(problems)), 0
        cuts, problems["most"] = problems["cuts"][:, :depth], np.inf
        tilts, pulls = problems["tilts"] / FULL_TILT, problems["pulls"][:, :depth].astype(float)
        leaves, descents = Leaves(self._root, self._tuned, cuts), (Ascent(tilts), Ascent(pulls))
        for turn in range(rounds):
            # These are the numbers that the certificate will hold.
            stored, short = np.rint(tilts * _GRID) / _GRID, pulls.astype(np.float32).astype(float)
            bound, count = Bound(*leaves.most(stored, short)), count + len(places)
            better = bound.most < problems["most"][places]
            at = places[better]
            problems["most"][at], problems["pulls"][at, :depth] = bound.most[better], short[better]
            problems["tilts"][at] = self._needed(leaves, bound, stored)[better] * FULL_TILT
            if not (is_open := problems["most"][places] >= 0).any():
                break
            if turn == rounds - 1:
                self._choose(leaves, bound, stored, problems, places)
                break
            gradients, scales = self._gradients(leaves, bound, stored, short)
            is_mix = (cuts["argument"][places] >= self._root.first_arguments[-2]) & (
                cuts["sign"][places] != 0
            )
            gradients[1] -= is_mix * (is_mix * short * gradients[1]).sum(axis=1, keepdims=True)
            # Dropping the closed subproblems means relaxing the others again, which pays only if many go.
            kept = np.flatnonzero(is_open | (is_open.mean() > 0.7))
            turn_by, pull_by = (
                descent.move(-gradient[kept], kept) * 0.1 ** (turn / rounds)
                for descent, gradient in zip(descents, gradients, strict=True)
            )
            strides, is_mix = np.where(is_mix, _MIX_STRIDE, _PULL_STRIDE * scales)[kept], is_mix[kept]
            tilts = (tilts[kept] + _TILT_STRIDE * turn_by).clip(-1, 1)
            pulls = (pulls[kept] + finite(strides * pull_by)).clip(0, 1e30)
            pulls = np.where(is_mix, pulls / ((pulls * is_mix).sum(axis=1, keepdims=True) + TINY), pulls)
            if len(kept) < len(places):
                leaves = Leaves(self._root, self._tuned, cuts[places := places[kept]])
        return count

    def solve(self, problem: Any) -> None:
        """Takes one record's pulls from a linear program, if that shows it to be infeasible.

        Descent converges slowly where the cuts only just contradict one another. The program has a row for each cut's
        own linear bound, so it is exact once every neuron is linear.
        """
        from scipy.optimize import linprog

        region, depth = self._root.region, problem["depth"]
        leaves = Leaves(self._root, self._tuned, np.tile(problem["cuts"][:depth], (depth, 1)))
        most, linear, _ = leaves.most(np.tile(problem["tilts"] / FULL_TILT, (depth, 1)), np.eye(depth))
        constants, (middle, reach) = most - region.most(linear, 1.0), centred(region.lower, region.upper)
        slopes, constants = (linear * reach)[:, region.lower < region.upper], constants + linear @ middle
        units, count = np.abs(slopes).sum(axis=1) + np.abs(constants) + TINY, slopes.shape[1]
        if np.isfinite(units).all():  # it seeks the input that leaves the most room to every cut
            rows = np.column_stack([-slopes / units[:, None], np.ones(depth)])
            found = linprog(
                [0] * count + [-1], rows, constants / units, bounds=[(-1, 1)] * count + [(None, 1)]
            )
            if found.status == 0 and found.fun > 0:
                pulls = (-found.ineqlin.marginals).clip(min=0) / units
                problem["pulls"][:depth] = pulls / pulls.max()

    def _needed(self, leaves: Leaves, bound: Bound, tilts: Array) -> Array:
        """Sets the tilts that a finished leaf's bound does not depend on to 0, so that they compress."""
        matters = np.ones(tilts.shape, bool)
        for each in self._tuned if (bound.most < 0).any() else ():
            if isinstance(node := self._root.layers[each.value].node, Hinge):
                matters[:, each.columns] = leaves.used[node][1][0] * bound.weights[node][:, each.entries] != 0
        return np.asarray(tilts * (matters | (bound.most >= 0)[:, None]))

    def _gradients(
        self, leaves: Leaves, bound: Bound, tilts: Array, pulls: Array
    ) -> tuple[list[Array], Array]:
        """Differentiates the bound by tilts and pulls, from the relaxed model's values where the bound is attained.

        Also returns the size of the coefficient that each pull adds to.
        """
        root, by_tilt = self._root, np.zeros(tilts.shape)
        layers = {step.node: value for value, step in root.layers.items()}

        def neuron(node: Node, argument: Array) -> Array:
            lines = root.bounds.lines[node]
            result: Array = argument * lines.high_slope + lines.high
            if (tuned := self._by_value.get(layers[node])) is not None:
                (line, change), own = leaves.used[node], argument[:, tuned.entries]
                result[:, tuned.entries] = line[0] * own + line[1]
                by_tilt[:, tuned.columns] = bound.weights[node][:, tuned.entries] * (
                    change[0] * own + change[1]
                )
            return result

        def product(node: Product, a: Array, b: Array) -> Array:
            (_, (p, r), (q, u)), weights = leaves.planes(layers[node]), bound.weights[node]
            signs, (_, entries, columns, _) = np.where(weights < 0, -1.0, 1.0), self._by_value[layers[node]]
            change = (signs * node(r, b - q) - node(a - p, u))[:, entries]
            result: Array = node(a, q) + node(p, b - q) + signs * node(r, u)
            result[:, entries] += tilts[:, columns] * change
            by_tilt[:, columns] = weights[:, entries] * change
            return result

        rules: dict[type, Any] = {
            **EVALUATION,
            **dict.fromkeys(get_args(Elementwise), neuron),
            Product: product,
        }
        values = list(root.graph.values(_worst(root.region, bound.linear), rules))
        by_pull, scales = np.zeros((2, *pulls.shape))
        for argument, value, at, entries, signs, levels in leaves.sides:
            by_pull[at] = signs * (values[value][at[0], entries] - levels)
            if (tuned := self._by_value.get(root.arguments[argument][0])) is not None:
                step = root.layers[tuned.value]
                sizes = bound.weights[step.node]
                if not isinstance(step.node, Hinge | Staircase):
                    sizes = leaves.rule(tuned, tilts)(sizes)[0][step.sources.index(value)]
                usual = sizes if isinstance(step.node, Product) else sizes[:, tuned.entries]
                scales[at] = np.abs(sizes[at[0], entries]) + np.abs(usual).mean(axis=1)[at[0]]
        return [finite(by_tilt), finite(by_pull)], scales

    def _choose(self, leaves: Leaves, bound: Bound, tilts: Array, problems: Array, places: Array) -> None:
        """Notes for each subproblem the cut at which the relaxation adds most to the bound, as BaBSR does."""
        root, rows, problems["gain"][places] = self._root, np.arange(len(places)), 0
        for number, (reader, _) in enumerate(root.arguments[:-1]):
            if (tuned := self._by_value.get(reader)) is None:
                continue
            node, entries, starts = root.layers[reader].node, tuned.entries, np.zeros((2, 1, 1))
            weights = bound.weights[node]
            if isinstance(node, Product):
                _, left, right = leaves.planes(reader)
                is_left, sizes = number == 0 or root.arguments[number - 1][0] != reader, np.abs(weights)
                levels, radii = left if is_left else right
                gains = (
                    radii
                    * (node.to_left(sizes, right.error) if is_left else node.to_right(sizes, left.error))
                    / 2
                )
                entries = np.arange(gains.shape[1])
            else:
                gains, levels = self._gaps(leaves, tuned)
                gains = gains * np.abs(weights := weights[:, entries])
            if isinstance(node, Hinge):
                # With these pulls, a child starts from a bound that is no worse than its parent's.
                slopes = leaves.used[node][0][0]
                starts = weights * np.array([node.below[entries] - slopes, slopes - node.above[entries]])
            best = finite(gains).argmax(axis=1)
            won = rows[finite(gains)[rows, best] > problems["gain"][places]]
            at, to = (won, best[won]), places[won]
            problems["gain"][to], problems["level"][to] = gains[at], np.broadcast_to(levels, gains.shape)[at]
            problems["argument"][to] = root.first_arguments[number] + entries[at[1]]
            problems["starts"][to] = np.broadcast_to(starts, (2, *gains.shape))[:, *at].T.clip(min=0)

    def _gaps(self, leaves: Leaves, tuned: Tuned) -> tuple[Array, Array]:
        """Returns how far each neuron's lines are from it at the level where it would be cut, and that level."""
        step = self._root.layers[tuned.value]
        node, (lower, upper) = step.node, (end[:, tuned.entries] for end in leaves.ranges[step.sources[0]])
        assert isinstance(node, Elementwise)
        if isinstance(node, Staircase):
            bottom, top = (end[:, tuned.entries] for end in leaves.ranges[tuned.value])
            steps = np.floor(top) - np.ceil(bottom)
            return (steps > 0) / np.maximum(steps, 1), np.floor((np.ceil(bottom) + np.floor(top) - 1) / 2)
        levels = node.knot[tuned.entries] if isinstance(node, Hinge) else lower / 2 + upper / 2
        heights = levels if isinstance(node, Hinge) else node(levels)
        (slopes, offsets), middle = leaves.used[node][0], leaves.tables[tuned.value][1]
        width = (middle[2] - middle[0]) * levels + middle[3] - middle[1]
        gaps = np.maximum(np.abs(slopes * levels + offsets - heights), _OTHER_GAP * width)
        can_gain = isinstance(node, Hinge) | (width > _NARROW * (1 + np.abs(heights)))
        return gaps * (can_gain & (lower < levels) & (levels < upper)), levels


def _worst(region: Region, forms: Array) -> Array:
    """Returns an input of the region at which each form is about greatest."""
    corners = np.where(forms > 0, region.upper, region.lower)
    if region.ball is None:
        return corners
    centre, units, radius, norm = region.ball
    part = region.on_ball(forms) * units
    if norm == "2":
        steps = part * radius / (length(part, "2")[:, None] + TINY)
        return np.asarray(centre + steps * units).clip(region.lower, region.upper)
    return np.where(np.abs(forms * units) >= np.abs(part).max(axis=1, keepdims=True), corners, centre)
