"""Bounds the network's slope on boxes: by the compiled kernel where it applies, and else by `forward`."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from domains.interval import Interval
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

if TYPE_CHECKING:
    from domains.kernel import Kernel

_MOST_ELEMENTS = 1 << 22  # in the generators of one zonotope: 32 MB
_MOST_SECONDS = 2.0  # for one box, in NumPy
_TASK_SECONDS = (0.004, 0.05)  # the least and the most
_MOST_LISTING = 10_000_000  # multiply-adds, for the linear regions of one box

Outcome = TypeVar("Outcome")


class Lead(NamedTuple):
    """A point at which the network seems steeper than k, and its Jacobian there on the moving inputs, in units."""

    place: int
    """That of its box, or else its part of the law."""
    point: Array
    jacobian: Array


class Slopes(NamedTuple):
    """For each box."""

    bound: Array
    """No two points of the box that differ only in moving inputs have a larger ratio."""
    undecided: Array
    """How many neurons are not linear on it."""
    blame: Array
    """For each input, how much its width does to keep them so."""
    steep: Interval
    """The segment of any violating pair in the box meets this part of it."""
    leads: list[Lead]

    def leads_in(self, places: Array) -> list[Lead]:
        """The leads, with another place for each box."""
        return [lead._replace(place=int(places[lead.place])) for lead in self.leads]


Bound = Callable[[Interval], Slopes]


class SlopeBounder:
    def __init__(self, question: Question, graph: Graph, workers: Workers, clock: Clock) -> None:
        self._question, self._graph, self._workers, self._clock = question, graph, workers, clock
        self.boxes = 0
        self.spent = 0.0
        """Nominal seconds so far."""
        self._compiles = question.rectified is not None and fits_kernel(question.rectified)
        self._cap = self._affordable_symbols(_MOST_SECONDS)
        self.box_seconds = self._numpy_seconds(self._cap)
        """What one box has cost of late."""
        if self._compiles and question.rectified is not None:  # as if every ReLU were undecided
            relus = relu_count(question.rectified)
            self.box_seconds = 2e-6 + 1e-10 * (graph.input_size + relus) * (
                relus * (graph.input_size + relus) + graph.operations
            )

    def map(self, work: Callable[[Array, Bound], Outcome], items: Array, each: int = 1) -> list[Outcome]:
        """Give stretches of the items to `work`, on all cores, with the means to bound about `each` boxes an item."""
        if self._compiles:
            _ = self._kernel

        def task(stretch: Array) -> tuple[Outcome, int, float]:
            costs = []

            def bound(boxes: Interval) -> Slopes:
                slopes, seconds = self._bound(boxes)
                costs.append((len(boxes), seconds))
                return slopes

            return work(stretch, bound), sum(boxes for boxes, _ in costs), sum(cost for _, cost in costs)

        # Tasks are long enough to outweigh the interpreter, and many enough that no core waits long at the end.
        seconds = len(items) * each * self.box_seconds
        count = int(np.clip(min(seconds / _TASK_SECONDS[0], 8 + seconds / _TASK_SECONDS[1]), 1, len(items)))
        done = list(
            self._workers.map(task, np.array_split(items, count + (count % 2 and 1 < count < len(items))))
        )
        boxes, seconds = sum(part[1] for part in done), sum(part[2] for part in done)
        self.boxes += boxes
        self.spent += seconds + _TASK_SECONDS[0] / 4 * count
        self.box_seconds = seconds / boxes if boxes else self.box_seconds
        return [part[0] for part in done]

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
    def _kernel(self) -> "Kernel":
        def build() -> "Kernel":
            from domains.kernel import Kernel

            question = self._question
            assert question.rectified is not None
            kernel = Kernel(lowered(question.rectified), question.step_scales, question.norm)
            self._by_kernel(kernel, question.law.support[None][:0])  # compiles, or loads from the cache
            return kernel

        return self._workers.compiled(build)

    def _bound(self, boxes: Interval) -> tuple[Slopes, float]:
        compiled = np.asarray(np.isfinite(boxes.magnitude).all(axis=1) & self._compiles)
        if self._compiles and compiled.all():
            return self._by_kernel(self._kernel, boxes)
        bound, blame, steep = np.empty(len(boxes)), np.empty(boxes.lower.shape), boxes.rearranged(np.copy)
        undecided, leads, seconds = np.empty(len(boxes), dtype=int), [], 0.0
        size, rest = (
            max(1, _MOST_ELEMENTS // 8 // (self._graph.width * (self._cap + 8))),
            np.flatnonzero(~compiled),
        )
        for chosen in (np.flatnonzero(compiled), *(rest[at : at + size] for at in range(0, len(rest), size))):
            if len(chosen):
                found, cost = (self._bound if compiled[chosen[0]] else self._by_numpy)(boxes[chosen])
                bound[chosen], undecided[chosen], blame[chosen] = found[:3]
                steep.lower[chosen], steep.upper[chosen] = found.steep.lower, found.steep.upper
                leads += found.leads_in(chosen)
                seconds += cost
        return Slopes(bound, undecided, blame, steep, leads), seconds

    def _by_kernel(self, kernel: "Kernel", boxes: Interval) -> tuple[Slopes, float]:
        """Where the zonotope is not enough and few neurons are undecided, list the linear regions."""
        from domains.kernel import Folds, listable_cases, steep_regions

        question, (centres, reaches) = self._question, boxes.centred()
        few = listable_cases(self._graph.input_size, self._graph.output_size)
        found, folds, operations = kernel(centres, reaches, few)
        bound, steep = gain_above(found.matrix, found.radius, question.norm), boxes.rearranged(np.copy)
        seconds, leads = 2e-4 + 2e-6 * len(boxes) + 2e-10 * operations, []
        if few:
            chosen = np.flatnonzero((bound > question.k) & (found.undecided > 0) & (found.undecided <= few))
            arguments = (centres[chosen], reaches[chosen], question.step_scales, question.norm, question.k)
            listed, operations = steep_regions(Folds(*(a[chosen] for a in folds)), *arguments, _MOST_LISTING)
            seconds += 3e-10 * operations
            bound[chosen] = np.minimum(bound[chosen], listed.bound)
            known = np.flatnonzero((listed.bound > question.k) & np.isfinite(listed.bound))
            steep.lower[chosen[known]], steep.upper[chosen[known]] = listed.lower[known], listed.upper[known]
            leads = [
                Lead(int(chosen[i]), listed.point[i], listed.jacobian[i][:, question.law.moving])
                for i in known[np.argsort(-listed.bound[known], kind="stable")[:1]]
            ]
        return Slopes(bound, found.undecided, found.blame, steep, leads), seconds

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
        return Slopes(np.minimum(related, alone), undecided, blame, boxes, []), seconds

    def _start(self, boxes: Interval, value_cap: int, difference_cap: int) -> Twin:
        step = Zonotope.of_ball(self._question.step_scales, self._question.norm, len(boxes), difference_cap)
        return Twin(Zonotope.of_box(boxes, value_cap), step)

    def _affordable_symbols(self, seconds: float) -> int:
        graph = self._question.rectified
        useful = self._graph.input_size + (relu_count(graph) if graph else 2 * self._graph.entries)
        by_time = int(seconds / (self._numpy_seconds(1) - self._numpy_seconds(0)))
        return min(useful, by_time, _MOST_ELEMENTS // self._graph.width)

    def _numpy_seconds(self, symbols: int) -> float:
        return (symbols + 20) * (1.2e-10 * self._graph.operations + 2e-8 * (self._graph.entries + 1))
