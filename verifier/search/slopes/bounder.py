"""Bounds the network's slope on boxes."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from domains.interval import Interval
from domains.norms import gain_above
from domains.rounding import Array
from verifier.engine.kernels.lowering import lowered
from verifier.search.bounder import Assessment, Bounder
from verifier.search.slopes.question import Lipschitz
from verifier.search.witness import Candidate

if TYPE_CHECKING:
    from verifier.engine.kernels.bounds import Kernel

_MOST_LISTING = 10_000_000  # multiply-adds, for the linear regions of one box


class _Slopes(NamedTuple):
    """As in Assessment."""

    slope: Array
    undecided: Array
    blame: Array
    steep: Interval
    candidates: list[Candidate]
    seconds: float


class SlopeBounder(Bounder):
    _question: Lipschitz

    def quickly(self, box: Interval, seconds: float) -> float:
        """A bound on one box for about this much work, and without loading the compiler."""
        if self._numpy_seconds(0) > seconds:
            return np.inf
        self.boxes += 1
        return float(self._by_numpy(box[None], self._affordable_symbols(seconds)).slope[0])

    def _load(self) -> None:
        _ = self._kernel

    @cached_property
    def _kernel(self) -> "Kernel":
        def build() -> "Kernel":
            from verifier.engine.kernels.bounds import Kernel

            question = self._question
            assert question.rectified is not None
            kernel = Kernel(lowered(question.rectified), question.step_scales, question.norm)
            self._by_kernel(kernel, question.law.support[None][:0])  # compiles, or loads from the cache
            return kernel

        return self._workers.compiled(build)

    def _assess(self, boxes: Interval, parts: Array) -> tuple[Assessment, float]:
        slope, blame, steep = np.empty(len(boxes)), np.empty(boxes.lower.shape), boxes.rearranged(np.copy)
        undecided, candidates, seconds = np.empty(len(boxes), dtype=int), [], 0.0
        for chosen, compiled in self._batches(boxes):
            some = boxes[chosen]
            found = self._by_kernel(self._kernel, some) if compiled else self._by_numpy(some, self._cap)
            slope[chosen], undecided[chosen], blame[chosen] = found[:3]
            steep.lower[chosen], steep.upper[chosen] = found.steep.lower, found.steep.upper
            candidates += [each._replace(place=int(chosen[each.place])) for each in found.candidates]
            seconds += found.seconds
        return Assessment(slope <= self._question.k, undecided, blame, steep, candidates, slope), seconds

    def _by_kernel(self, kernel: "Kernel", boxes: Interval) -> _Slopes:
        """Where the zonotope is not enough and few neurons are undecided, list the linear regions."""
        from verifier.engine.kernels.vertices import Folds, listable_cases, steep_regions

        question, (centres, reaches) = self._question, boxes.centred()
        few = listable_cases(self._graph.input_size, self._graph.output_size)
        found, folds, operations = kernel(centres, reaches, few)
        bound, steep = gain_above(found.matrix, found.radius, question.norm), boxes.rearranged(np.copy)
        seconds, candidates = 2e-4 + 2e-6 * len(boxes) + 2e-10 * operations, []
        if few:
            chosen = np.flatnonzero((bound > question.k) & (found.undecided > 0) & (found.undecided <= few))
            arguments = (centres[chosen], reaches[chosen], question.step_scales, question.norm, question.k)
            listed, operations = steep_regions(Folds(*(a[chosen] for a in folds)), *arguments, _MOST_LISTING)
            seconds += 3e-10 * operations
            bound[chosen] = np.minimum(bound[chosen], listed.bound)
            known = np.flatnonzero((listed.bound > question.k) & np.isfinite(listed.bound))
            steep.lower[chosen[known]], steep.upper[chosen[known]] = listed.lower[known], listed.upper[known]
            candidates = [
                Candidate(int(chosen[i]), listed.point[i], listed.jacobian[i][:, question.law.moving])
                for i in known[np.argsort(-listed.bound[known], kind="stable")[:1]]
            ]
        return _Slopes(bound, found.undecided, found.blame, steep, candidates, seconds)

    def _by_numpy(self, boxes: Interval, cap: int) -> _Slopes:
        (_, difference), undecided, blame, seconds = self._forward(self._graph, boxes, cap, cap)
        with np.errstate(all="ignore"):
            slope = difference.longest(self._question.norm)
        return _Slopes(slope, undecided, blame, boxes, [], seconds)
