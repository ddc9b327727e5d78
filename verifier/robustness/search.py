"""The anytime loop: it steps a method until the bounds settle eps, the method ends, or the clock stops it."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from frontends.network import Network
from verifier.results import Counterexample, Probability, Progress, Region, Stop, Work
from verifier.robustness.clock import Clock, StoppedError
from verifier.robustness.judge import ENCLOSED
from verifier.robustness.methods import METHODS, Method, Plan
from verifier.robustness.notes import notes, unprepared
from verifier.robustness.question import Question
from verifier.robustness.regions import regions
from verifier.robustness.standing import Standing, standing
from verifier.robustness.state import State
from verifier.robustness.workers import workers


@dataclass(frozen=True)
class Settings:
    method: Method
    confidence: float
    needs_proof: bool
    seed: int
    workers: int
    regions: bool
    progress: Callable[[Progress], None] | None


@dataclass(frozen=True)
class Outcome:
    standing: Standing
    stopped: Stop
    counterexample: Counterexample | None
    notes: tuple[str, ...]
    arithmetic: str
    work: Work
    regions: tuple[Region, ...] | None


def search(question: Question, settings: Settings, clock: Clock) -> Outcome:
    with ExitStack() as resources:
        pool = resources.enter_context(workers(settings.workers, clock))
        state = State(question, pool, clock, resources, confidence=settings.confidence, seed=settings.seed)
        if (report := settings.progress) is not None:
            clock.on_tick = lambda: report(Progress(standing(state).probability, state.work, clock.is_paused))
        stopped = _run(state, settings)
        reached = standing(state)
        accepted = reached if _settles(reached, settings) else Standing("unknown", None, reached.probability)
        if accepted.verdict != "unknown" and stopped != "interrupted":
            stopped = "settled"
        return Outcome(
            standing=accepted,
            stopped=stopped,
            counterexample=None if accepted.verdict == "holds" else state.witnesses.counterexample(),
            notes=tuple(notes(state, reached, stopped, settings.method, settings.needs_proof)),
            arithmetic=state.sampler.arithmetic,
            work=state.work,
            regions=regions(state) if settings.regions else None,
        )


def before_search(stopped: Stop, network: Network, settings: Settings, clock: Clock) -> Outcome:
    """What is known if the clock stops while the law of close pairs is still being set up."""
    everything = Region((), (), (), exact=False)
    return Outcome(
        standing=Standing("unknown", None, Probability(0.0, None, 1.0)),
        stopped=stopped,
        counterexample=None,
        notes=(unprepared(stopped),),
        arithmetic=ENCLOSED if network._finest is None else network._finest.precision,
        work=Work(seconds=clock.elapsed),
        regions=(everything,) if settings.regions else None,
    )


def _run(state: State, settings: Settings) -> Stop:
    try:
        for _ in METHODS[settings.method](state, Plan(settings.seed, settings.needs_proof)):
            reached = standing(state)
            if _settles(reached, settings):
                return "settled"
            if reached.verdict == "violated" and state.question.eps > 0:
                break  # a proof was asked for, and only p > 0 can be proved from below
            state.clock.check()
    except StoppedError as stop:
        return stop.reason
    return "exhausted"


def _settles(reached: Standing, settings: Settings) -> bool:
    return reached.evidence == "proof" or (reached.evidence is not None and not settings.needs_proof)
