"""The strategies common to all properties, and the scheduler that shares the work among them."""

from collections.abc import Iterator

import numpy as np

from domains.rounding import Array
from frontends.stopping import overtime
from verifier.costs import priced
from verifier.engine.input_splits import NO_AXIS, box_of
from verifier.probability.distributions.points import RowPoints
from verifier.search.bounder import Summary
from verifier.search.file_attack import FileAttack
from verifier.search.partition import HeaviestFirst, cells_of
from verifier.search.state import SLICE_SECONDS, State, Strategy
from verifier.search.violations import Sample

LEADING = 16.0
"""The scheduler's weight for a strategy that saves more than it costs. Sampling has a weight of 1."""
FIRST_SAMPLES = 4.0
"""The weight of sampling at first, on many inputs. Proofs are slow there, and a short run should end with bounds."""
BACKGROUND = 0.04
"""The scheduler's weight for a strategy that does not pay now, but may later."""

SAMPLING_ALONE = 0.6
"""The estimated seconds of sampling that cost about as much as loading the compiler."""

_FEW_INPUTS = 16  # with more, halving each once takes more boxes than a search can bound
_FIRST_SECONDS = (
    1.0  # of sampling at the weight FIRST_SAMPLES, unless proofs rule out half of all pairs sooner
)
_ROWS_AT_ONCE = 256
_SECONDS_ALONE = 5.0  # data that would take longer, one row at a time, is screened in batches
_STAKE, _FIRST_STAKE = 0.015, 0.25  # early steps double, so the last one may spend as much again


class Sampling:
    """The strategy of importance sampling in the boxes that are not yet proved safe."""

    def __init__(self, state: State, *, can_settle: bool) -> None:
        self._state, self._can_settle = state, can_settle
        self._few_inputs = state.question.dimension <= _FEW_INPUTS

    @property
    def remaining(self) -> float:
        """The estimated seconds that sampling alone would still need to reach a verdict. Infinite if it cannot."""
        state = self._state
        return state.sampler.seconds_to_settle(state.partition.strata) if self._can_settle else np.inf

    def leaves_room(self, spent: float, advance: float = 0.0) -> bool:
        """Whether branch and bound is still in its trial period, after `spent` seconds without proving a box safe.

        The first boxes are too large to prove, so a network of few inputs gets a trial. It lasts a small fraction of
        the time that sampling still needs. A larger fraction is allowed, up to `advance` seconds.
        """
        if not (self._can_settle and self._few_inputs):
            return not self._can_settle
        remaining = self.remaining
        return spent < max(_STAKE * remaining, min(_FIRST_STAKE * remaining, advance))

    def background(self, cost: float) -> float:
        """Return the scheduling weight of a strategy that is not paying off. A high `cost` per step lowers it."""
        return BACKGROUND if cost < BACKGROUND * self.remaining else BACKGROUND / 8

    def share(self) -> float:
        if not self._can_settle:
            return 0.25
        state = self._state
        is_first = (
            state.sampler.spent < _FIRST_SECONDS and 2 * state.partition.mass > state.question.law.total
        )
        return FIRST_SAMPLES if is_first and not self._few_inputs else 1.0

    def step(self) -> float:
        state = self._state
        longest = max(5, state.stride(state.sampler.spent)) * SLICE_SECONDS
        seconds = min(remaining := self.remaining, np.clip(state.sampler.spent / 4, SLICE_SECONDS, longest))
        if not self._few_inputs and remaining < min(8 * state.sampler.spent, 1.5 * longest):
            seconds = (
                remaining  # the end is near, and every further step would leave cores waiting for each other
            )
        return state.sampler.sample(state.partition.strata, seconds)


class Shrinking:
    """A strategy that proves regions safe. It has priority as long as it saves more sampling time than it costs."""

    def __init__(self, state: State, sampling: Sampling, hopeful: float = LEADING / 2) -> None:
        """`hopeful` is the strategy's scheduling weight at the start, before it has proved any region safe."""
        self._state, self._sampling, self._hopeful = state, sampling, hopeful
        self._spent = self._gain = self._cost = self._advance = 0.0
        self._finished = not state.partition.fits_memory

    def share(self) -> float:
        if self._finished:
            return 0.0
        if self._state.question.eps == 0 and not self._state.proof_failed:
            return self._hopeful / 8
        if self._gain > 1e-6 and self._gain * self._sampling.remaining > self._cost:
            return LEADING
        if self._sampling.leaves_room(self._spent, self._advance):
            return self._hopeful
        return self._sampling.background(self._cost)

    def step(self) -> float:
        state = self._state
        mass, spent = state.partition.doubt, state.spent
        cost = self._shrink() + state.spent - spent + priced(calls=100, records=len(state.partition.records))
        self._gain = self._gain / 2 + 1 - state.partition.doubt / mass
        self._cost = self._cost / 2 + cost
        self._spent += cost
        return cost

    def _shrink(self) -> float:
        """Do one step. Return the estimated seconds of any work that `state.spent` does not already count."""
        raise NotImplementedError


class CellBranching(Shrinking):
    """A strategy that bisects the most probable unproved boxes, and drops the halves that are proved safe."""

    _ADVANCE = (
        0.3  # estimated seconds for a few hundred boxes, which mostly show whether any cells can be proved
    )

    def __init__(self, state: State, sampling: Sampling) -> None:
        super().__init__(state, sampling)
        self._search = state.input_search(HeaviestFirst(state.partition), _refined)
        self._cost = state.bounder.box_seconds
        question, support = state.question, state.question.law.support
        # No hull gets narrower than a step, so with long steps the bounds stay about what they are on the support.
        short = 16 * question.longest * question.step_scales <= support.upper - support.lower
        if short[question.law.moving].any() or not question.law.moving.any():
            self._advance = self._ADVANCE

    def _shrink(self) -> float:
        state, partition = self._state, self._state.partition
        refinable = partition.refinable
        # Each step copies all the records, so it must refine a fair share of them.
        seconds = state.stride(self._spent) * SLICE_SECONDS
        affordable = max(seconds / self._search.box_seconds, len(refinable) / 32)
        if not refinable.any():  # another strategy has removed them
            self._finished = True
            return 0.0
        _, candidates = self._search.step(int(np.clip(refinable.sum() // 2 + 8, 1, max(affordable, 1))))
        self._finished = not partition.refinable.any()
        return state.follow(candidates)


def _refined(state: State, records: Array) -> tuple[Array, Summary]:
    """Bound the network on boxes. Return the sub-boxes that may still violate, with probabilities, and a summary."""
    question = state.question
    cells, hulls = box_of(records), question.hull(cells_of(records))
    found = state.bounder(hulls, records["part"])
    with np.errstate(all="ignore"):
        own = np.nan_to_num((cells.upper - cells.lower) / (hulls.upper - hulls.lower), nan=1.0)
    # A cut helps only with the part of the hull's width that is the cell's own, and not delta's.
    axes = state.splitter.axes(cells, found.influence * own, state.cuttable & (own > 1 / 16))
    records["axis"] = np.where(found.unstable > 0, axes, NO_AXIS)
    records["unstable"], records["tried"] = found.unstable, 0
    state.partition.apportion(records, found.share)
    left = state.partition.clipped(records[~found.safe], question.anchors_near(found.suspect[~found.safe]))
    return state.partition.weighed(left), found.summary(records["part"])


def schedule(delays: dict[Strategy, float]) -> Iterator[None]:
    """Run the strategies by weighted fair scheduling, yielding after each step, until none has work left.

    After a step, a strategy waits for the step's seconds divided by its `share()`, and the shortest wait goes next.
    `delays` gives the likely seconds of each strategy's first step, so that a slow one cannot stall the rest.
    """
    while True:
        shares = {strategy: strategy.share() for strategy in delays}
        waits = {strategy: delays[strategy] / share for strategy, share in shares.items() if share > 0}
        if not waits:
            return
        turn = min(waits, key=waits.__getitem__)
        delays = {each: max(0.0, delay - waits[turn] * shares[each]) for each, delay in delays.items()}
        delays[turn] = turn.step()
        yield


def sample_alone(state: State) -> Iterator[None]:
    """Run a search that only samples. It skips any boxes already proved safe, and is otherwise plain Monte Carlo."""
    strategy = Sampling(state, can_settle=True)
    while True:
        strategy.step()
        yield
        if state.settings.needs_proof and state.question.eps > 0:
            return


def sample_file(state: State) -> Iterator[None]:
    """Test the ONNX model in onnxruntime by sampling. If no violation is allowed (eps = 0), also try random search."""
    if isinstance(state.question.law, RowPoints):
        yield from count_rows(state)
    if state.question.eps > 0:
        yield from sample_alone(state)
        return
    attack = FileAttack(state.question, state.check, state.witnesses, state.settings.seed)
    for _ in schedule({Sampling(state, can_settle=True): 0.0, attack: 0.0}):
        yield
        if state.settings.needs_proof and state.sampler.spent > SAMPLING_ALONE:
            return  # no proof can come, so there is no point in using up the time


def count_rows(state: State) -> Iterator[None]:
    """Find the exact violation rate of a distribution that consists of data rows, by checking each row."""
    law = state.question.law
    assert isinstance(law, RowPoints)
    rows, quick = law.atoms(), law.parts * state.check.pair_seconds > _SECONDS_ALONE

    def checked(block: Array) -> Array:
        found = state.check(x := block.astype(np.float64), x, quick=quick)
        return np.column_stack([found.violates, found.violates | found.doubtful])

    size = int(np.clip(SLICE_SECONDS / state.check.pair_seconds, 1 + 127 * quick, _ROWS_AT_ONCE))
    blocks = np.array_split(rows, -(-len(rows) // size))
    violates, may, done = np.zeros(len(rows), bool), np.ones(len(rows), bool), 0
    try:
        for found in state.workers.map(checked, blocks):
            (violates[done : done + len(found)], may[done : done + len(found)]), done = (
                found.T,
                done + len(found),
            )
            if (
                state.question.eps == 0
                and violates.any()
                and done * state.check.pair_seconds > SAMPLING_ALONE
            ):
                break  # the verdict is known, and the rate is not asked for
    finally:  # the rows so far count, even if the time has run out
        hits = np.random.default_rng([state.settings.seed, 14]).permutation(np.flatnonzero(violates))
        x = rows[hits := hits[: state.violations.capacity]].astype(np.float64)
        state.violations.add(Sample.of(x, x, hits))
        state.violations.is_complete = True
        state.partition.keep_rows(np.flatnonzero(may), violates[may])
        with overtime():
            state.witnesses.offer(x[: 1 + size // 8], x[: 1 + size // 8], drawn=True)
    yield
