"""Bounds the network's slope, by zonotope propagation, on *pieces*: the input regions that neuron splits cut out.

The bounds hold with high probability: they assume that each linear function of the input stays within a fixed number of
standard deviations of its centre. A neuron's range then grows with the 2-norm of its weights, not the 1-norm as on a
box, and inputs may be unbounded. The pairs that break the assumption have a total probability of at most `neglected`.
"""

from dataclasses import replace
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.rounding import TINY, Array, down, gamma, padded
from domains.zonotope import Zonotope
from frontends.ir import Affine, Graph, Node, Scale
from frontends.ir.duplicates import without_twins
from verifier.costs import priced
from verifier.engine.zonotopes import Twin, propagate
from verifier.probability.corners import around_corner
from verifier.probability.distributions.tails import HalfSpace, Tails
from verifier.search.slopes.question import SlopeQuestion
from verifier.search.slopes.rare.branching_score import best_splits

MOST_PIECES = 4096

_MOST_NOISE = 256  # symbols, beside the inputs'
_MOST_ELEMENTS = 1 << 23  # in the generators of one zonotope: 64 MB


class Limit(NamedTuple):
    """One side of a neuron split: sign * (pre-activation - level) >= 0, for neuron `entry` of graph step `step`."""

    step: int
    entry: int
    level: float
    sign: int


Piece = tuple[Limit, ...]


class Steep(NamedTuple):
    """A region of the input space, cut out by neuron splits, on which the slope may exceed the Lipschitz bound."""

    space: HalfSpace | None
    """A half-space that contains every pair whose segment meets the piece, if one is known."""
    halves: tuple[Piece, ...]
    """The two halves of the piece's next split, or nothing if it has no neuron left to split."""


class _Forms(NamedTuple):
    """Linear bounds on a layer: at input y, each neuron lies in `normals . (y - centre)` plus the interval `rest`."""

    normals: Array
    rest: Interval


class Pieces:
    """Bounds the slope on *pieces*, input regions cut out by neuron splits, up to MOST_PIECES of them in all."""

    def __init__(self, question: SlopeQuestion, tails: Tails, neglected: float) -> None:
        graph = question.graph if question.rectified is None else without_twins(question.rectified)
        assert graph is not None
        self._question, self._tails, self._inputs = question, tails, graph.input_size
        self._stem, self._graph = _cut_at_first_bend(graph)
        entries = self._graph.entries + self._graph.input_size
        self._cap = self._inputs + min(entries, _MOST_NOISE)
        # One share for each side of each form, and one for a piece that is too light to keep.
        self._share = neglected / 2 / (2 * self._inputs + MOST_PIECES * (2 * entries * len(graph.steps) + 1))
        self._deviations = sqrt(-2 * log(self._share))
        self._start: Twin | None = None
        self._radius = np.zeros(0)
        self.bounded = 0
        self.fits_memory = self._cap * graph.width <= _MOST_ELEMENTS

    def seconds(self, pieces: int) -> float:
        """Estimate the seconds needed to bound this many more input regions."""

        def cost(graph: Graph, rows: int) -> float:
            entries = graph.input_size + graph.entries
            per_symbol = priced(bound_multiply_adds=graph.operations, generator_entries=entries)
            return priced(calls=100 * len(graph.steps)) + rows * self._cap * per_symbol

        stem = cost(self._stem, 1) if self._start is None else 0
        return priced(calls=50 * pieces) + cost(self._graph, pieces) + stem

    def __call__(self, pieces: tuple[Piece, ...]) -> list[Steep]:
        """Bound the slope on each region. Return those not shown to be empty, safe, or of negligible probability."""
        self.bounded += len(pieces)
        if self.bounded > MOST_PIECES:
            raise RuntimeError("more pieces than the neglected mass allows for")
        numbers = {step.node: number for number, step in enumerate(self._graph.steps)}
        forms: dict[int, _Forms] = {}
        arguments: dict[int, Twin] = {}

        def narrow(node: Node, source: Twin, _: int) -> Twin:
            step = numbers[node]
            forms[step] = self._forms(source.value)
            box = self._bulk(forms[step].normals) + forms[step].rest
            for row, piece in enumerate(pieces):
                for limit in (limit for limit in piece if limit.step == step):
                    end, tighter = (box.lower, max) if limit.sign > 0 else (box.upper, min)
                    end[row, limit.entry] = tighter(end[row, limit.entry], limit.level)
            arguments[step] = Twin(source.value.meet(box), source.difference)
            return arguments[step]

        with np.errstate(all="ignore"):
            slope = propagate(self._graph, self._started(len(pieces)), narrow=narrow).difference
            gone = slope.longest(self._question.norm) <= self._question.k
            for value, _ in arguments.values():
                gone |= (value.bounds.lower > value.bounds.upper).any(axis=1)
            cuts = best_splits(self._graph, arguments, len(pieces))
            found = [
                Steep(self._enclosed(pieces[row], forms, row), _halves(pieces[row], cuts[row]))
                for row in np.flatnonzero(~gone).tolist()
            ]
        return [steep for steep in found if steep.space is None or not steep.space.mass <= self._share]

    def _started(self, batch: int) -> Twin:
        """Return `batch` copies of the zonotopes that the network's first affine layers output. They are cached."""
        if self._start is None:
            question, centre = self._question, self._tails.centre
            box = (self._bulk(np.eye(self._inputs)) + Interval.point(centre)).meet(question.law.support)
            self._radius = (box - Interval.point(centre)).magnitude
            value = Zonotope.of_ball(self._radius, "inf", 1, self._cap).shifted(centre).meet(box)
            step = Zonotope.of_ball(question.step_scales, question.norm, 1, self._cap)
            self._start = propagate(self._stem, Twin(value, step))
        return Twin(*(_repeated(zonotope, batch) for zonotope in self._start))

    def _bulk(self, normals: Array) -> Interval:
        """Bound `normals` . (y - centre) for every y between x and x', with high probability over the pair (x, x')."""
        reach = padded(self._deviations * self._tails.deviation(normals) + self._tails.sway(normals), 4)
        return Interval.outward(-reach, reach)

    def _forms(self, value: Zonotope) -> _Forms:
        """Turn a zonotope into linear bounds in the input y. Its first symbols must be (y - centre) / radius."""
        coefficients, noise = value.split()
        normals = np.zeros(coefficients.shape)
        np.divide(coefficients, self._radius, out=normals, where=self._radius > 0)
        rounding = gamma(1) * np.abs(coefficients).sum(axis=2) + TINY * self._radius.sum()
        return _Forms(normals, Interval.around(value.centre, padded(noise + rounding, self._inputs)))

    def _enclosed(self, piece: Piece, forms: dict[int, _Forms], row: int) -> HalfSpace | None:
        normals, offsets = np.zeros((len(piece), self._inputs)), np.zeros(len(piece))
        for i, (step, entry, level, sign) in enumerate(piece):
            rest = forms[step].rest[row, entry]
            normals[i] = sign * forms[step].normals[row, entry]
            offsets[i] = down(level - rest.upper if sign > 0 else rest.lower - level)
        return around_corner(self._tails, normals, offsets, self._radius)


def _halves(piece: Piece, cut: tuple[int, int, float] | None) -> tuple[Piece, ...]:
    return () if cut is None else tuple((*piece, Limit(*cut, sign)) for sign in (1, -1))


def _cut_at_first_bend(graph: Graph) -> tuple[Graph, Graph]:
    """Split the graph into its leading affine layers and the rest, at a point that no skip connection crosses."""
    steps = graph.steps
    nonlinear = (i for i, step in enumerate(steps) if not isinstance(step.node, Affine | Scale))
    affine = next(nonlinear, len(steps))
    cut = max(i for i in range(affine + 1) if all(min(step.sources) >= i for step in steps[i:]))
    return Graph(graph.input_shape, steps[:cut]), graph.after(cut)


def _repeated(one: Zonotope, batch: int) -> Zonotope:
    def repeat(array: Array) -> Array:
        return np.repeat(array, batch, axis=0)

    box = one.bounds.rearranged(repeat)
    return Zonotope(repeat(one.centre), repeat(one.generators), repeat(one.radius), box, replace(one.symbols))
