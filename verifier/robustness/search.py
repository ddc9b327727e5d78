"""The anytime loop: it steps a method until the bounds settle eps, the method ends, or the clock stops it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from domains.rounding import Array
from frontends.network import Network
from frontends.stopping import overtime
from verifier.results import (
    NOTHING_KNOWN,
    Counterexample,
    Counterexamples,
    Failures,
    Moment,
    Progress,
    Region,
    Stop,
    Work,
)
from verifier.robustness.clock import Clock, StoppedError
from verifier.robustness.failures import counterexample_arrays, diagnosis, sample_more
from verifier.robustness.history import History
from verifier.robustness.judge import ENCLOSED
from verifier.robustness.lipschitz.methods import METHODS as FOR_SLOPES
from verifier.robustness.lipschitz.question import Lipschitz
from verifier.robustness.lipschitz.state import SlopeState
from verifier.robustness.notes import notes, unprepared
from verifier.robustness.question import Question
from verifier.robustness.reach.methods import METHODS as FOR_VALUES
from verifier.robustness.reach.questions import Reach
from verifier.robustness.reach.state import ReachState
from verifier.robustness.regions import regions
from verifier.robustness.settings import Settings
from verifier.robustness.standing import Standing, standing
from verifier.robustness.state import Means, State
from verifier.robustness.workers import Crew, workers


@dataclass(frozen=True)
class Outcome:
    standing: Standing
    stopped: Stop
    notes: tuple[str, ...]
    arithmetic: str
    work: Work
    regions: tuple[Region, ...] | None
    counterexample: Counterexample | None = None
    failures: Failures | None = None
    counterexamples: Counterexamples | None = None
    rational_pair: tuple[Array, Array] | None = None
    """The counterexample itself, where that is shown rounded."""
    history: tuple[Moment, ...] = ()


def search(
    question: Question, settings: Settings, clock: Clock, crew_for: Callable[[State], Crew] | None = None
) -> Outcome:
    with provided(settings, clock) as means:
        try:
            state, steps = started(question, means)
        except StoppedError as stop:
            return before_search(stop.reason, question.network, settings, clock, "the search")
        means.workers.crew = None if crew_for is None else crew_for(state)
        if (report := settings.progress) is not None:
            clock.on_tick = lambda: report(Progress(standing(state).probability, state.work, clock.is_paused))
        history = History()
        stopped = _run(state, steps, history)
        reached = standing(state)
        history.add(clock.elapsed, reached.probability)
        accepted = reached if _settles(reached, settings) else Standing("unknown", None, reached.probability)
        if accepted.verdict != "unknown" and stopped != "interrupted":
            stopped = "settled"
        clock.may_pause = False
        with overtime():
            remarks, arithmetic = tuple(notes(state, reached, stopped)), state.sampler.arithmetic
        counterexample = None if accepted.verdict == "holds" else state.witnesses.counterexample()
        work = state.work  # what the verdict rests on
        if violated := accepted.verdict == "violated":
            sample_more(state)
        return Outcome(
            standing=accepted,
            stopped=stopped,
            notes=remarks,
            arithmetic=arithmetic,
            counterexample=counterexample,
            failures=diagnosis(state, counterexample) if violated and settings.diagnose else None,
            counterexamples=counterexample_arrays(state, counterexample)
            if settings.counterexamples
            else None,
            work=work,
            rational_pair=state.witnesses.rational_pair,
            history=tuple(history.moments),
            regions=regions(state) if settings.regions else None,
        )


def before_search(
    stopped: Stop, network: Network, settings: Settings, clock: Clock, what: str = "the distribution"
) -> Outcome:
    """What is known if the clock stops while something is still being set up."""
    everything = Region((), (), (), exact=False)
    return Outcome(
        standing=Standing("unknown", None, NOTHING_KNOWN),
        stopped=stopped,
        notes=(unprepared(stopped, what),),
        arithmetic=ENCLOSED if network._finest is None else network._finest.precision,
        work=Work(seconds=clock.elapsed),
        regions=(everything,) if settings.regions else None,
    )


@contextmanager
def provided(settings: Settings, clock: Clock) -> Iterator[Means]:
    with ExitStack() as resources:
        yield Means(settings, resources.enter_context(workers(settings.workers, clock)), clock, resources)


def started(question: Question, means: Means) -> tuple[State, Iterator[None]]:
    """The state for this kind of violating set, and the steps of its method."""
    if isinstance(question, Lipschitz):
        slopes = SlopeState(question, means)
        return slopes, FOR_SLOPES[means.settings.method](slopes)
    assert isinstance(question, Reach)
    values = ReachState(question, means)
    return values, FOR_VALUES[means.settings.method](values)


def _run(state: State, steps: Iterator[None], history: History) -> Stop:
    try:
        for _ in steps:
            reached = standing(state)
            history.add(state.clock.elapsed, reached.probability)
            if _settles(reached, state.settings):
                return "settled"
            if reached.verdict == "violated" and state.question.eps > 0:
                break  # a proof was asked for, and a method that samples can prove no more than p > 0 from below
            state.clock.check()
    except StoppedError as stop:
        return stop.reason
    return "exhausted"


def _settles(reached: Standing, settings: Settings) -> bool:
    return reached.evidence == "proof" or (reached.evidence is not None and not settings.needs_proof)
