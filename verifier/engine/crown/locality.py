"""Treats the gaps of CROWN's relaxations as random, where each neuron depends on few of many independent inputs.

CROWN adds up the largest gap of every neuron, as if all were extreme at once. Let Q be the distribution of the inputs,
given a violation of probability exp(-K). Its relative entropy to the true distribution is K, and Shearer's inequality
says that its *surprise* k[j], the relative entropy on the field of neuron j, cannot be large in many fields:

    sum of c[j] k[j] <= K * (the largest sum of c[j] over the fields that cover any one input).

So each neuron gets bounds of the form "the mean gap under Q is at most height + load * k[j]". Back-substitution turns
them into the same kind of bound on later neurons. A bound on a mean under Q is a tail bound, since an event on which a
form exceeds that bound cannot have probability exp(-K). Janson (2004) bounds sums of locally dependent terms alike.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from domains.rounding import TINY, Array, gamma
from frontends.ir import Node
from verifier.engine.crown.backward import LinearBounds
from verifier.engine.crown.fields import Fields
from verifier.engine.crown.noise import Noise

LEVELS = 0.25 * 4.0 ** np.arange(4)
"""The surprises at which each bound is made as tight as possible."""

_ERROR = 1e-9  # relative, and far above that of the sums, logarithms and interpolations here
_LOADS = np.array(
    [0.05, 0.1, 0.15, 0.22, 0.32, 0.45, 0.7, 1, 1.5]
)  # those tried for a gap, relative to a typical one
_LINEAR_SHARES = (1, 0.55, 0.2)  # of the load that a form's linear part would take if it were alone


class Envelope(NamedTuple):
    """Bounds on some functions f: for each line, E_Q f <= height + load * (Q's surprise on the field of f).

    The first axis is the line. The last line has load 0, and bounds f itself.
    """

    heights: Array
    loads: Array

    def at(self, surprise: Array | float) -> Array:
        return np.asarray((self.heights + self.loads * surprise).min(axis=0))

    def scaled(self, factors: Array) -> "Envelope":
        return Envelope(self.heights * factors, self.loads * factors)

    def of_maximum(self) -> "Envelope":
        """Bound the largest of the functions along the last axis, which share a field, and of which one is >= 0.

        Conditioning Q on which function is largest adds the entropy H of that choice to the surprise. So at a common
        load c, the mean is at most the mean height + c H + c surprise, and the first two are at most a log-sum-exp.
        """
        loads = np.multiply.outer(_LOADS, self.loads[1].max(axis=-1)) + TINY
        heights = np.where(self.heights[-1] < 0, -np.inf, self._heights_at(loads[..., None]))
        soft = loads * np.logaddexp.reduce(heights / loads[..., None], axis=-1)
        soft += _ERROR * (np.abs(self.heights).max(axis=(0, -1)) + loads)
        hard = self.heights[-1].max(axis=-1, keepdims=True).T
        return Envelope(
            np.vstack([np.where(np.isfinite(soft), soft, np.inf), hard]), np.vstack([loads, 0 * hard])
        )

    def _heights_at(self, loads: Array) -> Array:
        """Return the least height that a mix of two successive lines has, if its load may be up to `loads`."""
        least = self.heights[-1] + 0 * loads
        for line in range(len(self.loads) - 1):
            (first, second), (steep, flat) = self.heights[line : line + 2], self.loads[line : line + 2]
            share = np.where(loads >= steep, 1.0, (loads - flat) / (steep - flat) * (1 - _ERROR))
            mixed = share * first + (1 - share) * second
            least = np.where((loads >= np.minimum(steep, flat)) & (mixed < least), mixed, least)
        return np.asarray(least)


class _Terms(NamedTuple):
    """Some forms, each a constant, a linear function of the inputs, and a weighted sum of gaps."""

    constant: Array
    """The value of each form at the inputs' mean, if every gap is at its largest."""
    variances: Array
    """The sub-Gaussian variance of the linear part, with shape (form, place)."""
    reliefs: Array
    """How far the height of a group's gaps is below their largest value, with shape (form, level, group)."""
    loads: Array
    covers: Array


class Locality:
    """The bounds on the gaps of the layers so far, for one random input, whose entries must be independent."""

    def __init__(self, fields: Fields, noise: Noise) -> None:
        self.fields, self._centre = fields, noise.centre[0]
        self._drift = noise.drift[0] + gamma(len(self._centre) + 8) * np.abs(self._centre)
        inputs = np.arange(len(self._centre))
        self._variances = sparse.csr_array((noise.variances[0] * (1 + _ERROR), (inputs, fields.place)))
        self._tables: dict[Node, sparse.csr_array] = {}

    def note(self, node: Node, neurons: Array, gaps: Envelope, offsets: Array) -> None:
        """Keep bounds on how far these neurons lie above the linear part of their upper lines, which add `offsets`."""
        layer, every = self.fields.layers[node], np.arange(len(neurons))
        best = [(gaps.heights + gaps.loads * level).argmin(axis=0) for level in LEVELS]
        reliefs = (offsets - gaps.heights[best, every] - _ERROR * np.abs(offsets)).clip(min=0)
        entries = np.vstack([reliefs, np.where(reliefs > 0, gaps.loads[best, every], 0.0)])
        columns = len(layer.covers) * np.arange(len(entries))[:, None] + layer.group[neurons]
        places = np.tile(neurons, len(entries)), columns.ravel()
        shape = len(layer.group), len(entries) * len(layer.covers)
        self._tables[node] = sparse.csr_array((entries.ravel(), places), shape=shape)

    def envelope(self, found: LinearBounds, surprise: float, *, at_levels: bool) -> Envelope:
        """Bound from above the negatives of the forms that back-substitution has bounded from below in `found`.

        The last line fails with chance exp(-surprise). With `at_levels`, a line for each of LEVELS comes before it.
        """
        terms = self._terms(found)
        shares = _normalised(terms.variances) + _normalised(terms.loads[:, 1] @ terms.covers)
        lines: list[tuple[Array, Array]] = []
        for budget in [*LEVELS, surprise] if at_levels else [surprise]:
            height, load, shares = _line(terms, budget, shares, rounds=1 if lines else 2 if at_levels else 6)
            lines.append((height, load))
        hard = height + load * surprise
        lines[-1] = np.fmin(hard + _ERROR * (np.abs(height) + load * surprise), -found.least), 0 * hard
        heights, loads = map(np.array, zip(*lines, strict=True))
        is_known = np.isfinite(heights + loads)
        return Envelope(np.where(is_known, heights, heights[-1]), np.where(is_known, loads, 0.0))

    def work(self, *, at_levels: bool) -> float:
        """Estimate how many entries of arrays `envelope` passes over for each form."""
        groups = sum(len(self.fields.layers[node].covers) for node in self._tables)
        dense = len(self._centre) + sum(table.shape[0] for table in self._tables.values())
        return float(10 * dense + (40 if at_levels else 50) * (self._variances.shape[1] + 2 * groups))

    def _terms(self, found: LinearBounds) -> _Terms:
        linear, count = found.forms.dense().coefficients, len(found.least)
        constant = np.abs(linear) @ self._drift - linear @ self._centre - found.constant
        variances = np.square(linear) @ self._variances
        sums, covers = [np.zeros((count, 2 * len(LEVELS), 0))], [np.zeros((0, variances.shape[1]))]
        for node, forms in found.trace.arrivals.items():
            if node in self._tables:
                # In a lower bound, it is the negative coefficients that take a neuron's upper line.
                weights = (-forms.dense().coefficients).clip(min=0)
                by_group = (weights @ self._tables[node]).reshape(count, 2 * len(LEVELS), -1)
                used = by_group.any(axis=(0, 1))
                sums.append(by_group[:, :, used])
                covers.append(self.fields.layers[node].covers[used])
        (reliefs, loads), covered = np.split(np.concatenate(sums, axis=2), 2, axis=1), np.vstack(covers)
        used = covered.any(axis=0) | variances.any(axis=0) | (np.arange(variances.shape[1]) == 0)
        return _Terms(constant, variances[:, used] + TINY, reliefs, loads, covered[:, used])


def _line(terms: _Terms, budget: float, shares: Array, rounds: int) -> tuple[Array, Array, Array]:
    """Return the height and load of a line for each form, which is low at the surprise `budget`, and new `shares`.

    Each group may take any mix of its levels. The best mix is that for the surprise which the worst Q puts on the
    group's field, so a few rounds move Q's `shares` of the budget toward the places where they gain most.
    """
    for _ in range(rounds):
        spent = budget * _normalised(shares) + TINY
        level = np.log(spent @ terms.covers.T / LEVELS[0]) / np.log(LEVELS[1] / LEVELS[0])
        mix = (1 - np.abs(level.clip(min=0)[:, None] - np.arange(len(LEVELS))[:, None])).clip(min=0)
        loads = np.einsum("flg,flg->fg", mix, terms.loads) @ terms.covers * (1 + _ERROR)
        gains = loads + np.sqrt(terms.variances / (2 * spent))
        ratios = (gains * (budget / np.vecdot(gains, spent))[:, None]).clip(0.3, 3)
        shares = spent * ratios * np.sqrt(ratios)
    relief = np.einsum("flg,flg->f", mix, terms.reliefs)
    # A place's inputs get the load c that the gaps leave, and then add at most variance / (2 c) to the height.
    most, alone = loads.max(axis=1), np.sqrt(terms.variances.sum(axis=1) / (2 * budget))
    room = most[:, None] - loads
    extras = np.multiply.outer(_LINEAR_SHARES, alone)
    linear = np.array([(terms.variances / (room + extra[:, None])).sum(axis=1) / 2 for extra in extras])
    best = (linear + extras * budget).argmin(axis=0), np.arange(len(most))
    height = (
        terms.constant - relief + linear[best] + _ERROR * (np.abs(terms.constant) + relief + linear[best])
    )
    return height, (most + extras[best]) * (1 + _ERROR), shares


def _normalised(weights: Array) -> Array:
    return np.asarray(weights / (weights.sum(axis=1, keepdims=True) + TINY))
