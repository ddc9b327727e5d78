"""The Lipschitz property under `--arithmetic deployed`.

Let x and x' be the inputs as rounded to their type, and let an execution F be within E of the real function f at both.
If f has a slope of at most k between them, then |F(x') - F(x)| <= k |x' - x| + 2 E. So a box is safe if the slope is at
most k on it, and 2 E is within the allowance that `file_check.py` gives every pair.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from domains.interval import Interval
from domains.norms import length_above
from domains.rounding import Array, down, padded
from frontends.ir.rectify import with_relus
from frontends.onnx.runtime_errors import Format
from verifier.costs import priced
from verifier.engine.clock import Clock
from verifier.engine.drift import drift, executions, executions_seconds
from verifier.engine.evaluation import Evaluator
from verifier.engine.ibp import enclose
from verifier.engine.workers import Workers
from verifier.probability.distributions.law import Cells
from verifier.search.bounder import BoxBounds
from verifier.search.slopes.bounder import SlopeBounder
from verifier.search.slopes.file_check import FileRatioCheck
from verifier.search.slopes.question import SlopeQuestion
from verifier.search.slopes.semidefinite import SemidefiniteProof
from verifier.search.slopes.state import SlopeState
from verifier.search.slopes.strategies import SlopeBranching
from verifier.search.state import Means, State, Strategy
from verifier.search.strategies import SAMPLING_ALONE, CellBranching, Sampling, sample_alone, schedule
from verifier.search.violation_check import CheckResults, ViolationCheck

_QUICK_SECONDS = 0.15
_SYMBOLS = 3  # times those of a slope bound, since each rounded neuron takes one too
_MOST_ELEMENTS = 1 << 22  # in the generators of one zonotope: 32 MB


class EveryRatioCheck(ViolationCheck):
    """Applies the rule for the file to bounds on the outputs of every execution."""

    def __init__(self, question: SlopeQuestion, file: FileRatioCheck) -> None:
        assert question.deployed is not None
        self._graph, self._file = question.deployed, file
        self._with_relus = with_relus(self._graph)
        self.evaluator = Evaluator(self._graph, question.law.support)
        self.pair_seconds = 2 * self.evaluator.row_seconds + priced(entries=100 + 20 * self._graph.input_size)

    def __call__(
        self, x: Array, x_prime: Array, y: Array | None = None, *, quick: bool = False
    ) -> CheckResults:
        if not len(x):
            return CheckResults.of_none()
        ways: tuple[tuple[Callable[[Array], Interval], float], ...] = (
            (
                lambda ends: Interval.around(self.evaluator(ends), self.evaluator.error(ends)),
                self.pair_seconds,
            ),
            (lambda ends: enclose(self._graph, Interval.point(ends)), 10 * self.pair_seconds),
            (lambda ends: executions(self._with_relus, ends), 2 * executions_seconds(self._graph)),
        )
        checked = CheckResults(np.zeros(len(x), bool), np.ones(len(x), bool), np.zeros(len(x)), 0.0)
        for outputs, seconds in ways:
            if count := len(open_ := np.flatnonzero(checked.doubtful)):
                with np.errstate(all="ignore"):
                    bounds = outputs(np.concatenate([x[open_], x_prime[open_]]))
                    found = self._file.rule(x[open_], x_prime[open_], bounds[:count], bounds[count:])
                checked.violates[open_], checked.doubtful[open_], checked.excess[open_] = found
                checked.seconds += count * seconds
        return checked


class DeployedSlopes(SlopeBounder):
    """Bounds the real function's slope on each box, and how far rounding takes an execution from that function."""

    def __init__(self, question: SlopeQuestion, workers: Workers, clock: Clock) -> None:
        self.real = replace(question, deployed=None)
        assert self.real.graph is not None
        assert question.graph is not None
        super().__init__(self.real, self.real.graph, workers, clock)
        self._rounded, self._runtime = question.graph, question.network._runtime
        self._most = float(down(question.k * FileRatioCheck(question).allowance / 2))
        self.drift_seconds = 2 * self.zonotope_seconds(_SYMBOLS * self._cap)

    def without_kernel(self) -> None:
        super().without_kernel()
        self.box_seconds += self.drift_seconds

    def with_rounded(self, boxes: Interval) -> Interval:
        """Widen boxes to hold their points as rounded to the input types. Rounding is monotone, so the ends suffice."""
        return boxes.join(boxes.rearranged(self._runtime.rounded))

    @cached_property
    def rounds_little(self) -> bool:
        """Whether rounding is within the allowance on the whole support, so that no box needs a bound of its own."""
        return bool(self._within_allowance(self.with_rounded(self._question.law.support[None]))[0])

    def quickly(self, box: Interval, seconds: float) -> float:
        wide = self.with_rounded(box[None])
        slope = super().quickly(wide[0], seconds)
        return slope if slope <= self._question.k and self._within_allowance(wide)[0] else np.inf

    def __call__(self, boxes: Interval, parts: Array) -> BoxBounds:
        wide = self.with_rounded(boxes)
        found = super().__call__(wide, parts)._replace(slope=None)
        if self._compiles and self.rounds_little:  # a bound on rounding is far dearer than one by the kernel
            # A point of the segment between two rounded inputs is this near to one of the segment between the inputs.
            unit, tiny, _ = Format.of(self._runtime.precision)
            reach = 2 * unit * wide.magnitude + tiny
            return found._replace(suspect=(found.suspect + Interval(-reach, reach)).meet(boxes))
        gentle = np.flatnonzero(found.safe)
        found.safe[gentle] = self._within_allowance(wide[gentle])
        failed = gentle[~found.safe[gentle]]
        # Splitting such a box helps only if the bound is met at least at its centre.
        found.unstable[failed] = self._within_allowance(Interval.point(wide[failed].centred()[0]))
        drifting = (
            priced(calls=100 * len(self._rounded.steps)) + (len(gentle) + len(failed)) * self.drift_seconds
        )
        return found._replace(suspect=boxes, seconds=found.seconds + drifting * bool(len(gentle)))

    def _within_allowance(self, boxes: Interval) -> Array:
        cap, within = _SYMBOLS * self._cap, np.zeros(len(boxes), bool)
        size = max(1, _MOST_ELEMENTS // 8 // (self._rounded.width * (cap + 8)))
        for some in (slice(start, start + size) for start in range(0, len(boxes), size)):
            with np.errstate(all="ignore"):
                within[some] = (
                    length_above(drift(self._rounded, boxes[some], cap), self._question.norm) <= self._most
                )
        return within


class DeployedSlopeState(SlopeState):
    def __init__(self, question: SlopeQuestion, means: Means) -> None:
        State.__init__(self, question, means)
        self._bounder = self.rounding = DeployedSlopes(question, self.workers, self.clock)

    def prepare(self) -> None:
        self.bounder.prepare()


def start(question: SlopeQuestion, means: Means) -> tuple[SlopeState, Iterator[None]]:
    state = DeployedSlopeState(question, means)
    return state, sample_alone(state) if means.settings.method == "sampling" else _auto(state)


def _bulk(state: SlopeState) -> tuple[Interval, float] | None:
    """Return a finite box, and a bound of at most eps on the probability that a pair leaves it. None if there is none.

    Every network overflows somewhere on an unbounded support, so only such a box can be proved safe.
    """
    question, law = state.question, state.question.law
    axes, sides = np.nonzero(np.isinf([law.support.lower, law.support.upper]).T)
    has_masses = law.normalised and law.certain and law.parts == 1 and law.divisible[axes].all()
    if not (question.eps and has_masses and 0 < len(axes) * len(law.moving) <= _MOST_ELEMENTS):
        return None
    root, rows = law.roots(), np.arange(len(axes))
    for stretch in 1.25 ** np.arange(20):
        ends = np.array([root.box.lower[0], root.box.upper[0]])
        cuts = state.splitter.centre[axes] + (2 * sides - 1) * stretch * state.splitter.reach[axes]
        # A pair is in the cell within all the cuts, or else in the slab beyond one of them.
        slabs = ends[:, None].repeat(len(axes), axis=1)
        slabs[1 - sides, rows, axes] = ends[sides, axes] = cuts
        beyond = law.mass(Cells(Interval(*slabs), root.part.repeat(len(axes)))).upper
        if (chance := float(padded(beyond.sum(), len(axes)))) <= question.eps:
            return question.hull(Cells(Interval(*ends[:, None]), root.part))[0], chance
    return None


def _auto(state: DeployedSlopeState) -> Iterator[None]:
    """The default method, with only the strategies that allow for rounding."""
    question, slopes = state.question, state.rounding
    sampling = Sampling(state, can_settle=question.eps > 0 and not state.settings.needs_proof)
    sampling.step()
    if not state.witnesses.found and slopes.quickly(question.law.support, _QUICK_SECONDS) <= question.k:
        state.partition.clear()
    yield
    if (bulk := _bulk(state)) is not None and slopes.quickly(bulk[0], _QUICK_SECONDS) <= question.k:
        state.partition.limit(bulk[1])
        yield
    while sampling.remaining + state.sampler.spent < SAMPLING_ALONE:
        sampling.step()
        yield
    delays: dict[Strategy, float] = {sampling: 0.03}
    semidefinite = SemidefiniteProof(
        state, sampling, slopes.real, slopes.with_rounded(question.law.support[None])[0]
    )
    if semidefinite.share() and slopes.rounds_little:
        yield from semidefinite.head_start()
        delays[semidefinite] = semidefinite.first_seconds
    if question.law.fills_balls:
        delays |= dict.fromkeys(
            [SlopeBranching(state, sampling), CellBranching(state, sampling)], slopes.box_seconds
        )
    yield from schedule(delays)
