"""Fast sampling for the Lipschitz property: pairs are drawn box by box, and a float32 test discards most as safe.

Each box's draws are divided binomially between its halves, which leaves the distribution unchanged. But only a whole
batch of draws (a *round*) is an i.i.d. sample, so an unfinished round is no evidence. A larger round has smaller boxes,
which makes each pair cheaper.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from domains.rounding import Array
from frontends.ir import Hinge
from frontends.ir.graph import EVALUATION
from frontends.ir.rectify import relu_count
from verifier.costs import priced
from verifier.engine.kernels.lowering import fits_kernel, lowered
from verifier.engine.workers import Workers
from verifier.probability.distributions.law import Pairs
from verifier.probability.distributions.uniform import CubeLaw
from verifier.search.partition import Strata
from verifier.search.slopes.question import SlopeQuestion

if TYPE_CHECKING:
    from verifier.engine.kernels.screen import Screen

_MOST_DRAWS = 1 << 34
_LAST_ROUND = 6  # a round that is likely to settle eps may cost this many times all earlier sampling
_MOST_INPUTS = 16
_IN_TASK, _IN_BATCH = 1 << 18, 1400
_BOX_IN_PAIRS = 256  # folding the network on a box costs about as much as this many pairs


class Boxes(NamedTuple):
    """Boxes for the midpoint (x + x') / 2, each with the number of pairs to draw in it."""

    lower: Array
    upper: Array
    counts: Array

    def take(self, index: Array | slice) -> "Boxes":
        return Boxes(*(part[index] for part in self))


class Sweep:
    """A fast sampler for uniform inputs and the max norm. A compiled float32 test discards most pairs as safe."""

    def __init__(self, question: SlopeQuestion, workers: Workers) -> None:
        assert isinstance(question.law, CubeLaw)
        self._question, self._law, self._workers = question, question.law, workers
        self._weighed: tuple[Strata, Array] | None = None
        self._measured = False
        self._misjudged = 1.0  # what the last round cost, over the model's guess
        assert question.rectified is not None
        self._graph, self._relus = question.rectified, relu_count(question.rectified)
        self._box_seconds = priced(boxes=1, entries=question.rectified.operations)

    @staticmethod
    def applies_to(question: SlopeQuestion) -> bool:
        graph = question.rectified
        flat = isinstance(question.law, CubeLaw) and question.norm == "inf"
        return flat and graph is not None and graph.input_size <= _MOST_INPUTS and fits_kernel(graph)

    def prepare(self) -> None:
        """Compile the float32 filter that discards safe pairs, or load it from the cache."""
        _ = self._screen

    def masses(self, strata: Strata) -> Array:
        """Return an upper bound on each box's probability: its volume times the highest density of pair midpoints."""
        if self._weighed is None or self._weighed[0] is not strata:
            self._weighed = strata, self._law.flat_mass(strata.boxes)
        return self._weighed[1]

    def seconds(self, strata: Strata, exposure: float) -> float:
        """Estimate the seconds to draw and test n pairs, where n = `exposure` * (probability of the boxes `strata`)."""
        support, axes = self._law.support, self._law.divisible
        whole = (self._crossings * (support.upper - support.lower))[axes]
        share = _IN_BATCH / 2 / max(exposure, 1)
        across = min(whole.sum(), len(whole) * np.exp((np.log(whole).sum() + np.log(share)) / len(whole)))
        unstable = min(across + self._crossings @ self._law.half_step, self._relus)
        pair = priced(entries=4 * len(whole), screen_terms=(unstable + len(whole)) ** 1.7)
        masses = self.masses(strata)
        seconds = priced(calls=1500) + pair * exposure * masses.sum() + self._box_seconds * len(masses)
        return float(self._misjudged * seconds)

    def next_round(self, strata: Strata, wanted: float, spent: float, pair_seconds: float) -> float:
        """Return the size of the next batch, as draws / (probability of `strata`), or 0 if plain sampling is cheaper.

        `wanted` is the size that would give a verdict. If that is too costly, the batch is cut to take about `spent`
        seconds, the time of all sampling so far. Plain sampling takes `pair_seconds` per pair.
        """
        mass = float(self.masses(strata).sum())
        # The screen may clear nothing, as on a very deep network, and the first round must be bearable even so.
        draws = _MOST_DRAWS if self._measured else min(_MOST_DRAWS, 32 * spent / pair_seconds)
        exposure = min(1.001 * wanted, draws / mass)
        if self.seconds(strata, exposure) > (_LAST_ROUND if exposure >= wanted else 1) * spent:
            while exposure * mass > 1e3 and self.seconds(strata, exposure) > spent:
                exposure /= 1.25
        most = min(exposure * strata.mass * pair_seconds / 2, _LAST_ROUND * spent)
        return exposure if self.seconds(strata, exposure) < most else 0.0

    def record(self, strata: Strata, exposure: float, seconds: float) -> None:
        """Calibrate the cost model: drawing `exposure` * (probability of `strata`) pairs has just taken `seconds`."""
        self._misjudged *= seconds / self.seconds(strata, exposure)
        self._measured = True

    def tasks(self, strata: Strata, draws: int, rng: np.random.Generator) -> Iterator[Boxes]:
        """Distribute `draws` draws at random over small boxes, and group the boxes into tasks of similar size."""
        _, cells, masses = self._screen, strata.boxes, self.masses(strata)
        boxes = Boxes(cells.lower, cells.upper, rng.multinomial(draws, masses / masses.sum()))
        most = int(np.clip(draws // 16, _IN_BATCH, _IN_TASK))
        boxes = self._halved(boxes, most, rng)
        task = np.cumsum(boxes.counts + _BOX_IN_PAIRS) // most
        return map(boxes.take, np.split(np.arange(len(task)), np.flatnonzero(np.diff(task)) + 1))

    def suspects(self, task: Boxes, rng: np.random.Generator) -> tuple[Pairs, float]:
        """Draw a task's pairs. Return those that may violate, and the estimated seconds used. Thread-safe."""
        from verifier.engine.kernels.lanes import LANES
        from verifier.engine.kernels.screen import GRID

        lower, upper, counts = self._halved(task, _IN_BATCH, rng)
        centres, halves, inputs = lower / 2 + upper / 2, upper / 2 - lower / 2, lower.shape[1]
        blocks = -(-counts // LANES)
        words = rng.bit_generator.random_raw(int(blocks.sum()) * inputs * LANES // 2)
        integers = np.asarray(words).view(np.int16).reshape(-1, inputs, 2, LANES)
        suspect, folding, evaluating = self._screen(centres, halves, blocks, integers)

        block, lane = np.divmod(np.flatnonzero(suspect), LANES)
        starts = np.cumsum(blocks) - blocks
        box = np.searchsorted(starts, block, side="right") - 1
        drawn = (block - starts[box]) * LANES + lane < counts[box]  # the other lanes only fill a block
        block, lane, box = block[drawn], lane[drawn], box[drawn]
        shares = (integers[block, :, :, lane] + rng.random((len(box), inputs, 2))) / GRID
        middle, half = centres[box] + shares[..., 0] * halves[box], shares[..., 1] * self._law.half_step
        # From the gaps to the support, since the rounded midpoint loses the room on a side a few floats wide.
        support, along = self._law.support, (1 + shares[..., 0]) / 2 * (upper - lower)[box]
        room = np.minimum(lower[box] - support.lower + along, support.upper - lower[box] - along)
        inside = (np.abs(half) <= room).all(axis=1)
        seconds = priced(
            calls=50,
            screen_folds=folding,
            screen_multiply_adds=evaluating,
            entries=2 * inputs * (counts.sum() + 20 * len(box)),
        )
        return self._law.pairs_about(middle, 2 * half, inside), float(seconds)

    def _halved(self, boxes: Boxes, most: int, rng: np.random.Generator) -> Boxes:
        """Bisect boxes, sharing out their draws binomially, until each has from 1 to `most` draws."""
        done = []
        while len(boxes.counts):
            done.append(boxes.take((boxes.counts > 0) & (boxes.counts <= most)))
            lower, upper, counts = boxes.take(boxes.counts > most)
            self._workers.check()
            sides, middles = upper - lower, lower / 2 + upper / 2
            can_cut = (lower < middles) & (middles < upper)
            at = np.arange(len(counts)), np.where(can_cut, self._crossings * sides, -1).argmax(axis=1)
            above, below = lower.copy(), upper.copy()
            # A box that cannot be cut is copied.
            above[at], below[at] = (np.where(can_cut[at], middles[at], end[at]) for end in (lower, upper))
            share = np.full(len(counts), 0.5)
            np.divide(below[at] - lower[at], sides[at], out=share, where=can_cut[at])
            first = rng.binomial(counts, share)
            counts = np.append(first, counts - first)
            boxes = Boxes(np.vstack([lower, above]), np.vstack([below, upper]), counts)
        return Boxes(*map(np.concatenate, zip(*done, strict=True)))

    @cached_property
    def _crossings(self) -> Array:
        """An estimate of how many ReLUs change sign per unit of length along each input."""
        support, rng = self._law.support, np.random.default_rng(0)
        steps = np.vstack([0 * support.lower, np.diag(support.upper - support.lower) / 16])
        points = rng.uniform(support.lower, support.upper, (128, 1, len(support))) + steps
        with np.errstate(all="ignore"):
            values = list(self._graph.values(points.reshape(-1, len(support)), EVALUATION))
            relus = (values[i] for i, step in enumerate(self._graph.steps, 1) if isinstance(step.node, Hinge))
            on = np.hstack([values[0][:, :0], *relus]).reshape(*points.shape[:2], self._relus) > 0
            changes = 1 + (on[:, 1:] != on[:, :1]).sum(axis=(0, 2))
            return np.where(self._law.divisible, changes / len(on) / steps.max(axis=0), 0.0)

    @cached_property
    def _screen(self) -> "Screen":
        def build() -> "Screen":
            from verifier.engine.kernels.lanes import LANES
            from verifier.engine.kernels.screen import Screen

            question, reach = self._question, self._law.half_step
            with np.errstate(over="ignore"):
                screen = Screen(lowered(self._graph), reach, question.k * (2 * reach / question.units))
            none = np.zeros((0, len(reach)))
            screen(none, none, np.zeros(0, int), np.zeros((0, len(reach), 2, LANES), np.int16))  # compiles
            return screen

        return self._workers.compiled(build)
