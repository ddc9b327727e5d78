"""Bounds the network's slope on boxes: by the compiled kernel where it applies, and else by `forward`."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.layers import Differences
from domains.norms import gain_above
from domains.rounding import Array
from domains.zonotope import Zonotope
from frontends.ir import Graph
from verifier.robustness.clock import Clock
from verifier.robustness.forward import Twin, forward
from verifier.robustness.lowering import fits_kernel, lowered
from verifier.robustness.question import Question
from verifier.robustness.rectify import relu_count
from verifier.robustness.workers import Workers

_MOST_ELEMENTS = 1 << 22  # in the generators of one zonotope: 32 MB
_MOST_SECONDS = 2.0  # for one box, in NumPy
_TASK_SECONDS = 0.01


class Slopes(NamedTuple):
    """For each box."""

    bound: Array
    """No two points of the box that differ only in moving inputs have a larger ratio."""
    undecided: Array
    """How many neurons are not linear on it."""
    blame: Array
    """For each input, how much its width does to keep them so."""


class SlopeBounder:
    def __init__(self, question: Question, graph: Graph, workers: Workers, clock: Clock) -> None:
        self._question, self._graph, self._workers, self._clock = question, graph, workers, clock
        self.boxes = 0
        self.spent = 0.0
        """Nominal seconds so far."""
        self._compiles = question.rectified is not None and fits_kernel(question.rectified)
        self._cap = self._affordable_symbols(_MOST_SECONDS)
        self.box_seconds = self._numpy_seconds(self._cap) / (20 if self._compiles else 1)
        """What one box has cost of late."""

    def __call__(self, boxes: Interval) -> Slopes:
        bounded = np.isfinite(boxes.magnitude).all(axis=1) & self._compiles
        if bounded.any():
            _ = self._kernel
        per_kernel = max(1, int(_TASK_SECONDS / self.box_seconds))
        per_numpy = max(1, min(1024, _MOST_ELEMENTS // 8 // (self._graph.width * (self._cap + 8))))
        tasks = [
            (method, chosen[start : start + size])
            for method, chosen, size in (
                (self._by_kernel, np.flatnonzero(bounded), per_kernel),
                (self._by_numpy, np.flatnonzero(~bounded), per_numpy),
            )
            for start in range(0, len(chosen), size)
        ]
        slopes = Slopes(
            np.full(len(boxes), np.inf), np.zeros(len(boxes), dtype=int), np.zeros(boxes.lower.shape)
        )
        seconds = 0.0
        outcomes = self._workers.map(lambda task: task[0](boxes[task[1]]), tasks)
        for (_, chosen), (found, cost) in zip(tasks, outcomes, strict=True):
            slopes.bound[chosen], slopes.undecided[chosen], slopes.blame[chosen] = found
            seconds += cost
        self.boxes += len(boxes)
        self.spent += seconds
        self.box_seconds = seconds / len(boxes) if len(boxes) else self.box_seconds
        return slopes

    def quickly(self, box: Interval, seconds: float) -> float:
        """A bound on one box for about this much work, and without loading the compiler."""
        if self._numpy_seconds(0) > seconds:
            return np.inf
        self.boxes += 1
        return float(self._by_numpy(box[None], self._affordable_symbols(seconds))[0].bound[0])

    def arguments(self, graph: Graph, box: Interval) -> Mapping[object, Interval]:
        """The range, on one box, of the argument of each nonlinear node of an equivalent graph."""
        ranges: dict[object, Interval] = {}
        start = self._start(box[None], self._cap, 0)
        forward(graph, start, lambda node, argument, _: ranges.update({node: argument.bounds[0]}))
        return ranges

    @cached_property
    def _kernel(self) -> Callable[[Array, Array], tuple[Differences, int]]:
        def build() -> Callable[[Array, Array], tuple[Differences, int]]:
            from domains.kernel import Kernel

            assert self._question.rectified is not None
            kernel = Kernel(
                lowered(self._question.rectified), self._question.step_scales, self._question.norm
            )
            kernel(*np.zeros((2, 0, self._graph.input_size)))  # compiles, or loads from the cache
            return kernel

        with self._clock.paused():
            return self._workers.in_background(build)

    def _by_kernel(self, boxes: Interval) -> tuple[Slopes, float]:
        found, operations = self._kernel(*boxes.centred())
        slopes = Slopes(
            gain_above(found.matrix, found.radius, self._question.norm), found.undecided, found.blame
        )
        return slopes, 2e-4 + 2e-6 * len(boxes) + 3e-10 * operations

    def _by_numpy(self, boxes: Interval, cap: int | None = None) -> tuple[Slopes, float]:
        cap, inputs = self._cap if cap is None else cap, self._graph.input_size
        undecided, blame = np.zeros(len(boxes), dtype=int), np.zeros((len(boxes), inputs))

        def observe(_: object, argument: Zonotope, nonlinear: Array) -> None:
            self._clock.check()
            undecided[:] += nonlinear.sum(axis=1)
            if inputs <= cap:
                pull = np.abs(argument.generators[:, :inputs]) * nonlinear[:, None]
                blame[:] += np.nan_to_num(pull / pull.sum(axis=1, keepdims=True)).sum(axis=2)

        difference = forward(self._graph, self._start(boxes, cap, cap), observe).difference
        with np.errstate(all="ignore"):
            related = gain_above(*difference.split(), self._question.norm)
            boxed = difference.bounds.magnitude
            alone = gain_above(np.zeros((*boxed.shape, 0)), boxed, self._question.norm)
        seconds = 1e-3 * len(self._graph.steps) + len(boxes) * self._numpy_seconds(cap)
        return Slopes(np.minimum(related, alone), undecided, blame), seconds

    def _start(self, boxes: Interval, value_cap: int, difference_cap: int) -> Twin:
        step = Zonotope.of_ball(self._question.step_scales, self._question.norm, len(boxes), difference_cap)
        return Twin(Zonotope.of_box(boxes, value_cap), step)

    def _affordable_symbols(self, seconds: float) -> int:
        graph = self._question.rectified
        useful = self._graph.input_size + (relu_count(graph) if graph else 2 * self._entries)
        by_time = int(seconds / (self._numpy_seconds(1) - self._numpy_seconds(0)))
        return min(useful, by_time, _MOST_ELEMENTS // self._graph.width)

    def _numpy_seconds(self, symbols: int) -> float:
        return (symbols + 20) * (1.2e-10 * self._graph.operations + 2e-8 * (self._entries + 1))

    @cached_property
    def _entries(self) -> int:
        return sum(step.node.size for step in self._graph.steps)
