"""Relaxations of curves and products that each subproblem can tune, as alpha tunes the line below a ReLU.

A *tilt* from -1 to 1 picks one of a family of valid lines or planes. Every array has a row for each subproblem.
"""

from typing import NamedTuple, Protocol

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import Product, Smooth, Staircase
from verifier.engine.crown.ascent import take
from verifier.engine.crown.products import term_sizes
from verifier.engine.elementwise import Line, curve_lines

_TOUCHES = 9  # points of a curve's range, each with the lines that are tightest there
_LARGEST_CUT = 2.0**40  # a staircase is cut only where its jumps are many floats apart


class Choice(NamedTuple):
    """For each entry of a node's argument, a place to cut its range, and an estimate of what the bound would gain."""

    gain: Array
    level: Array
    owner: Array
    """The sign of the side to which the level itself belongs, or 0 if both sides may have it."""


class Tilted(Protocol):
    sizes: Array
    """A bound on the terms that replace each entry, at any tilt. Rounding errors are proportional to it."""

    def substituted(self, weights: Array, tilts: Array) -> tuple[list[Array], Array]:
        """Bound `weights` . result from below. Return the coefficients of each argument, and a constant."""

    def evaluated(self, *arguments: Array) -> Array:
        """Apply the linear bounds of the last `substituted`."""

    def gradient(self, *arguments: Array) -> Array:
        """Differentiate the last bound by each tilt, given the arguments at which it is least."""

    def choices(self) -> list[Choice]:
        """Say for each argument how to split it, to tighten the last bound."""

    def keep(self, rows: Array) -> None:
        """Drop all other subproblems. `substituted` must come next."""


class TiltedCurve:
    """An elementwise function. The tilt moves the point at which its line is tightest from one end to the other."""

    def __init__(self, node: Smooth | Staircase, argument: Interval) -> None:
        shares = np.linspace(0, 1, _TOUCHES)[:, None, None]
        lines: Array = np.array(curve_lines(node, argument, shares))
        self._node, self._argument = node, argument
        self._table = np.ascontiguousarray(lines.transpose(3, 4, 0, 2, 1)).reshape(*lines.shape[3:], -1, 2)
        slopes, offsets = np.abs(lines).max(axis=(0, 2))
        self.sizes = 4 * (slopes * argument.magnitude + offsets)

    def substituted(self, weights: Array, tilts: Array) -> tuple[list[Array], Array]:
        # A mix of two valid lines is valid.
        position = (tilts + 1) * ((_TOUCHES - 1) / 2)
        first = np.minimum(position.astype(np.intp), _TOUCHES - 2)
        starts = 2 * _TOUCHES * np.arange(weights.size).reshape(weights.shape)
        at, table = starts + _TOUCHES * (weights < 0) + first, self._table.reshape(-1, 2)
        line, change = table[at], table[at + 1] - table[at]
        line += (position - first)[..., None] * change
        self._weights, self._line, self._change = weights, Line(*line.transpose(2, 0, 1)), change
        return [weights * self._line.slope], np.vecdot(weights, self._line.offset)

    def evaluated(self, *arguments: Array) -> Array:
        return np.asarray(self._line.slope * arguments[0] + self._line.offset)

    def gradient(self, *arguments: Array) -> Array:
        return np.asarray(self._weights * (self._change[..., 0] * arguments[0] + self._change[..., 1]))

    def choices(self) -> list[Choice]:
        node, (lower, upper) = self._node, (self._argument.lower, self._argument.upper)
        level = lower / 2 + upper / 2
        if isinstance(node, Smooth):
            gaps = np.abs([node(t) - self.evaluated(t) for t in (lower, level, upper)])
            # A line that touches at the middle is off at the ends, where the bound is seldom least.
            gap, owner = np.maximum(gaps[1], (gaps[0] + gaps[2]) / 8), np.zeros(level.shape)
            return [
                Choice(0.75 * np.abs(self._weights) * gap * (lower < level) * (level < upper), level, owner)
            ]
        low, high = node(lower), node(upper)
        height = np.floor((low + high - 1) / 2)
        level = node.jump_from(height)
        gain = (
            np.abs(self._weights) / np.maximum(high - low, 1) * (low < high) * (np.abs(level) < _LARGEST_CUT)
        )
        return [Choice(gain, level, np.where(node(level) > height, 1, -1))]

    def keep(self, rows: Array) -> None:
        self._table, self.sizes, self._argument = (
            take(self._table, rows),
            take(self.sizes, rows),
            self._argument[rows],
        )


class TiltedProduct:
    """A product of two tensors, with a tilt for each of its terms. `products.py` gives the planes."""

    def __init__(self, node: Product, left: Interval, right: Interval) -> None:
        self._node, self._factors = node, [*left.centred(), *right.centred()]
        self.sizes = term_sizes(node, *self._factors)

    def substituted(self, weights: Array, tilts: Array) -> tuple[list[Array], Array]:
        node, (p, r, q, u) = self._node, self._factors
        self._weights, self._tilts = (
            weights,
            tilts.reshape(-1, node.blocks, node.rows, node.inner, node.columns),
        )
        magnitudes, count = np.abs(weights), len(weights)
        turn_left = np.einsum("nbijk,nbik,nbjk->nbij", self._tilts, self._result(weights), self._right(u))
        turn_right = np.einsum("nbijk,nbik,nbij->nbjk", self._tilts, self._result(magnitudes), self._left(r))
        left = node.to_left(weights, q) + turn_left.reshape(count, -1)
        right = node.to_right(weights, p) + turn_right.reshape(count, -1)
        at_centre = np.vecdot(weights, node(p, q)) - np.vecdot(magnitudes, node(r, u))
        return [left, right], at_centre - np.vecdot(left, p) - np.vecdot(right, q)

    def evaluated(self, *arguments: Array) -> Array:
        node, (p, r, q, u) = self._node, self._factors
        signs, (a, b) = np.where(self._weights < 0, -1.0, 1.0), arguments

        def tilted(left: Array, right: Array) -> Array:
            sums = np.einsum(
                "...bijk,...bij,...bjk->...bik", self._tilts, self._left(left), self._right(right)
            )
            return np.asarray(sums.reshape(len(a), -1))

        return np.asarray(
            node(a, q) + node(p, b - q) + tilted(a - p, u) + signs * (tilted(r, b - q) - node(r, u))
        )

    def gradient(self, *arguments: Array) -> Array:
        (p, r, q, u), (a, b), weights = self._factors, arguments, self._result(self._weights)[:, :, :, None]
        terms = weights * self._left(a - p)[..., None] * self._right(u)[:, :, None]
        terms += np.abs(weights) * self._left(r)[..., None] * self._right(b - q)[:, :, None]
        return np.asarray(terms.reshape(len(a), -1))

    def choices(self) -> list[Choice]:
        node, (p, r, q, u), weights = self._node, self._factors, np.abs(self._weights)
        gains = r * node.to_left(weights, u), u * node.to_right(weights, r)
        return [
            Choice(gain / 2, level, np.zeros(level.shape)) for gain, level in zip(gains, (p, q), strict=True)
        ]

    def keep(self, rows: Array) -> None:
        self._factors, self.sizes = [take(each, rows) for each in self._factors], take(self.sizes, rows)

    def _left(self, rows: Array) -> Array:
        return rows.reshape(-1, self._node.blocks, self._node.rows, self._node.inner)

    def _right(self, rows: Array) -> Array:
        return rows.reshape(-1, self._node.blocks, self._node.inner, self._node.columns)

    def _result(self, rows: Array) -> Array:
        return rows.reshape(-1, self._node.blocks, self._node.rows, self._node.columns)
