"""Branching on smooth functions, staircases and products, as in GenBaB (Shi and others, 2025). It runs in NumPy.

A *cut* confines one entry of a nonlinear node's argument to one side of a level. The node is then relaxed on the
narrower range, and a Lagrange multiplier, the cut's *pull*, brings the constraint into the bound.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from domains.interval import Interval
from domains.rounding import TINY, Array, gamma
from frontends.ir import Affine, Node, Product, Smooth, Staircase, Step
from verifier.costs import priced
from verifier.engine.crown.ascent import Ascent, finite, take
from verifier.engine.crown.tilts import Tilted, TiltedCurve, TiltedProduct
from verifier.engine.ibp import VALUES

if TYPE_CHECKING:
    from verifier.engine.crown.bounds import Crown

MOST_CUTS = 64

CUT = np.dtype(
    [
        ("value", np.int32),
        ("entry", np.int32),
        ("level", float),
        ("pull", float),
        ("stride", float),
        ("sign", np.int8),
        ("strict", bool),
    ],
    align=True,
)
"""The constraint sign * (entry of the graph's value - level) >= 0, or > 0 if `strict`. An unused cut has the sign 0.

`stride` is the last change of the pull, or 0 before the first.
"""

_TILT_STRIDE = 0.4
_FIRST_STRIDE = 0.15  # of a pull, as a share of the coefficient that it adds to
_FASTER, _SLOWER, _RESTART = 1.4, 0.5, 3.0


def add_cuts(cuts: Array, new: Array) -> None:
    """Add one cut to each row of `cuts`, in place of any earlier one on the same side of the same entry."""
    is_same = np.all([cuts[name] == new[name][:, None] for name in ("value", "entry", "sign")], axis=0)
    at = (
        np.arange(len(new)),
        np.where(is_same.any(axis=1), is_same.argmax(axis=1), (cuts["sign"] == 0).argmax(axis=1)),
    )
    new["pull"] = cuts["pull"][at]
    cuts[at] = new


class Curves:
    """The nodes of an analysis that cuts apply to, and where their tilts lie in a subproblem."""

    def __init__(self, crown: "Crown") -> None:
        self.crown = crown
        self.steps = [
            step for step in crown.graph.steps if isinstance(step.node, Smooth | Staircase | Product)
        ]
        counts = [
            step.node.size * (step.node.inner if isinstance(step.node, Product) else 1) for step in self.steps
        ]
        ends = np.cumsum([0, *counts]).tolist()
        self.places = {step.node: slice(*ends[i : i + 2]) for i, step in enumerate(self.steps)}
        self.sources = {step.node: step.sources for step in self.steps}
        self.fields = [("tilts", np.float32, (ends[-1],)), ("cuts", CUT, (MOST_CUTS * bool(self.steps),))]
        """What a subproblem stores."""
        curves = sum(step.node.size for step in self.steps if not isinstance(step.node, Product))
        self.pass_seconds = priced(entries=10 * ends[-1] + 80 * curves)
        """The cost that these nodes add to a pass through the graph, for one subproblem."""


class Tuning:
    """The relaxations of `Curves` on a batch of subproblems, and the gradient ascent on their tilts and pulls."""

    def __init__(self, curves: Curves, boxes: Array, tilts: Array, cuts: Array) -> None:
        self._curves, self.tilts, self.cuts = curves, tilts.astype(float), cuts.copy()
        self._ranges: dict[int, Interval] = {}
        self.is_empty = np.zeros(len(boxes), bool)
        """Marks the subproblems whose cuts contradict one another."""
        self._narrow(boxes)
        self.nodes: Mapping[Node, Tilted] = {step.node: self._relaxed(step, boxes) for step in curves.steps}
        self._ascent = Ascent(self.tilts)
        self.cuts["stride"] *= _RESTART
        self._arguments: dict[Node, tuple[Array, ...]] = {}
        self._scales = np.zeros(cuts.shape)

    def pulls(self, slack: float) -> tuple[dict[int, Array], Array]:
        """Return the cuts' terms in the lower bound: coefficients of some of the graph's values, and a constant."""
        cuts, seeds = self.cuts, {}
        forces, size = cuts["sign"] * cuts["pull"], np.zeros(len(cuts))
        for value in np.unique(cuts["value"][forces != 0]).tolist():
            at, known = self._of(value), self._curves.crown.ranges[value]
            seeds[value] = np.zeros((len(cuts), known.lower.shape[1]))
            np.add.at(seeds[value], (at[0], cuts["entry"][at]), -forces[at])
            np.add.at(size, at[0], cuts["pull"][at] * known.magnitude.max(axis=0)[cuts["entry"][at]])
        size += np.vecdot(cuts["pull"], np.abs(cuts["level"]))
        return seeds, np.vecdot(forces, cuts["level"]) - (slack + gamma(MOST_CUTS)) * size

    def substituted(self, node: Node, weights: Array, slack: float) -> tuple[list[Array], Array]:
        """Back-substitute through one node. The constant allows for a rounding error of `slack` times the terms."""
        tilted = self.nodes[node]
        parts, constant = tilted.substituted(weights, self.tilts[:, self._curves.places[node]])
        for value, part in zip(self._curves.sources[node], parts, strict=True):
            if value in self._ranges:  # a pull is of the order of the coefficient that it adds to
                at = self._of(value)
                self._scales[at] = (
                    np.abs(part[at[0], self.cuts["entry"][at]]) + np.abs(part).mean(axis=1)[at[0]]
                )
        return parts, constant - np.vecdot(slack * np.abs(weights) + TINY, tilted.sizes)

    def evaluated(self, node: Node, *arguments: Array) -> Array:
        self._arguments[node] = arguments
        return self.nodes[node].evaluated(*arguments)

    def ascend(self, rows: Array, stride: float) -> None:
        """Take one step from the last bound, at whose minimiser the nodes have been `evaluated`. Keep only `rows`."""
        cuts, slopes, breach = self.cuts, [], np.zeros(self.cuts.shape)
        for step in self._curves.steps:
            arguments = self._arguments[step.node]
            slopes.append(self.nodes[step.node].gradient(*arguments))
            for value, argument in zip(step.sources, arguments, strict=True):
                if value in self._ranges:
                    at = self._of(value)
                    breach[at] = cuts["sign"][at] * (cuts["level"][at] - argument[at[0], cuts["entry"][at]])
            self.nodes[step.node].keep(rows)
        turn = stride * self._ascent.move(take(np.hstack(slopes), rows), rows)
        self.tilts = (take(self.tilts, rows) + _TILT_STRIDE * turn).clip(-1, 1)
        self.cuts, self._scales, self.is_empty = cuts[rows], self._scales[rows], self.is_empty[rows]
        # The best pull is at a kink of the bound, so its steps halve each time that they overshoot, as in Rprop.
        last, ways = self.cuts["stride"], np.sign(finite(breach[rows]))
        lengths = np.abs(last) * np.where(last * ways > 0, _FASTER, _SLOWER)
        moves = ways * np.where(last == 0, _FIRST_STRIDE * finite(self._scales), lengths)
        self.cuts["stride"] = np.where((self.cuts["pull"] > 0) | (moves > 0), moves, 0.0)
        self.cuts["pull"] = np.maximum(self.cuts["pull"] + moves, 0)

    def next_cuts(self) -> tuple[Array, Array]:
        """Return the cut that promises each subproblem's last bound most, and that gain. It is 0 if none is left."""
        rows = np.arange(len(self.cuts))
        best, gains = np.zeros(len(rows), CUT), np.zeros(len(rows))
        for step in self._curves.steps:
            for value, choice in zip(step.sources, self.nodes[step.node].choices(), strict=True):
                entries = finite(choice.gain).argmax(axis=1)
                gain, level, owner = (each[rows, entries] for each in choice)
                better = (finite(gain) > gains) & np.isfinite(level)
                for name, new in {"value": value, "entry": entries, "level": level, "sign": owner}.items():
                    best[name] = np.where(better, new, best[name])
                gains = np.where(better, gain, gains)
        return best, gains * (self.cuts["sign"] == 0).any(axis=1)

    def _of(self, value: int) -> tuple[Array, ...]:
        return np.nonzero((self.cuts["value"] == value) & (self.cuts["sign"] != 0))

    def _range(self, value: int, boxes: Array) -> Interval:
        return self._ranges[value] if value in self._ranges else self._curves.crown.ranges[value][boxes]

    def _narrow(self, boxes: Array) -> None:
        """Apply the cuts to the ranges, and pass the gain on to the values that are functions of one entry each."""
        graph, cut = self._curves.crown.graph, set(self.cuts["value"][self.cuts["sign"] != 0].tolist())
        for value, step in enumerate([None, *graph.steps]):
            node = step and step.node
            passes = isinstance(node, Smooth | Staircase) or (isinstance(node, Affine) and node.is_entrywise)
            if step and passes and not self._ranges.keys().isdisjoint(step.sources):
                image = VALUES[type(node)](node, *self._arguments_of(step, boxes))
                self._ranges[value] = self._range(value, boxes).meet(image)
            if value in cut:
                self._ranges[value] = self._confined(value, self._range(value, boxes), self.cuts["level"])
                self.is_empty |= (self._ranges[value].lower > self._ranges[value].upper).any(axis=1)

    def _confined(self, value: int, known: Interval, levels: Array) -> Interval:
        at, known = self._of(value), known.rearranged(np.copy)
        places, is_floor = (at[0], self.cuts["entry"][at]), self.cuts["sign"][at] > 0
        np.maximum.at(known.lower, places, np.where(is_floor, levels[at], -np.inf))
        np.minimum.at(known.upper, places, np.where(is_floor, np.inf, levels[at]))
        return known

    def _arguments_of(self, step: Step, boxes: Array) -> list[Interval]:
        ranges = [self._range(value, boxes) for value in step.sources]
        if not isinstance(step.node, Staircase):
            return ranges
        # A strict cut is at a jump, so a staircase is constant from there to the next float. Its lines allow for that.
        beyond = np.nextafter(self.cuts["level"], np.copysign(np.inf, self.cuts["sign"]))
        levels = np.where(self.cuts["strict"], beyond, self.cuts["level"])
        return [self._confined(step.sources[0], ranges[0], levels)]

    def _relaxed(self, step: Step, boxes: Array) -> Tilted:
        if isinstance(step.node, Product):
            return TiltedProduct(step.node, *self._arguments_of(step, boxes))
        assert isinstance(step.node, Smooth | Staircase)
        return TiltedCurve(step.node, *self._arguments_of(step, boxes))
