"""For `profile` with the property `label`: finds the largest delta, or level of noise, that holds at each eps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from frontends.stopping import polling
from verifier.api import asking, provenance
from verifier.api.radii import LabelQuestions
from verifier.engine.clock import Clock, StoppedError
from verifier.results import ENCLOSED, NoiseCurve, NoiseLevel, Stop, Work, function_of
from verifier.search.notes import unprepared
from verifier.search.settings import Settings
from verifier.search.targets.radius import Radii, Trial

_BOUNDING = (
    3 / 4
)  # of the time for one eps: the most that bounds may take, and then the searches that enlarge


def noise_curve(
    questions: LabelQuestions, levels: Sequence[float], settings: Settings, clock: Clock
) -> NoiseCurve:
    """Search for the largest delta that holds at each of `levels`, and the smallest that is violated."""
    model, start = provenance.of_model(questions.network), questions.closeness.delta
    try:
        with polling(clock.check):
            asking.check_noise(questions(start, min(levels)), settings)
            radii = Radii(questions, questions.widest, settings)
    except StoppedError as stop:
        nothing = tuple(NoiseLevel(eps, None, None, None) for eps in levels)
        note = unprepared(stop.reason, "the question")
        return NoiseCurve(model, nothing, stop.reason, (note,), ENCLOSED, Work(seconds=clock.elapsed))

    def near(eps: float) -> float:
        return start if (held := radii.holding(eps)) is None else held.radius

    # What holds at one eps holds at every larger one, so the smallest goes first. Proofs have first call on the time.
    rising = sorted(levels)
    for place, eps in enumerate(rising):
        if not radii.prove(eps, near(eps), clock, _BOUNDING / min(len(rising) - place, 2)):
            break  # the next would run out of time too, and leave none for sampling
    for place, eps in enumerate(rising):
        part = clock.part(clock.remaining / (len(rising) - place))
        radii.enlarge(eps, near(eps), part.part(_BOUNDING * part.remaining))
        radii.refute(eps, near(eps), part)
    stopped: Stop = "settled"
    try:
        clock.check()
    except StoppedError as stop:
        stopped = stop.reason
    ends = [(radii.holding(eps), radii.violated(eps)) for eps in levels]
    grounds = [trial for pair in ends for trial in pair if trial is not None]
    arithmetic = max((each.outcome.arithmetic for each in grounds), key=ENCLOSED.__ne__, default=ENCLOSED)
    found = tuple(_level(eps, *pair) for eps, pair in zip(levels, ends, strict=True))
    return NoiseCurve(
        model=model,
        thresholds=found,
        stopped=stopped,
        notes=tuple(dict.fromkeys(_notes(found, radii.trials, stopped, questions.widest))),
        arithmetic=arithmetic,
        work=replace(radii.work, seconds=clock.elapsed),
        function=function_of(arithmetic),
        replayed=sum(each.outcome.replay.draws for each in radii.trials if each.outcome.replay),
    )


def _level(eps: float, held: Trial | None, violated: Trial | None) -> NoiseLevel:
    delta, evidence = (None, None) if held is None else (held.radius, held.outcome.reached.evidence)
    return NoiseLevel(eps, delta, evidence, None if violated is None else violated.radius)


def _notes(
    found: Sequence[NoiseLevel], trials: Sequence[Trial], stopped: Stop, widest: float
) -> Iterator[str]:
    if stopped == "interrupted":
        yield "The run was interrupted."
    elif missing := [each.eps for each in found if each.delta is None]:
        tried = [trial for trial in trials if trial.eps == max(missing)]
        least = min(tried, key=lambda trial: trial.radius, default=None)
        yield f"No delta is known to hold at eps {max(missing):g}. " + (
            f"Even {least.radius:g} is violated."
            if least is not None and least.violates(least.eps)
            else "A longer --timeout, or a smaller --delta to start from, may find one."
        )
    if stopped != "interrupted" and any(
        each.delta is not None and each.delta < widest and each.violated is None for each in found
    ):
        yield "Where no delta is known to be violated, a much larger one may hold. A longer --timeout may find it."
    for each in found:
        if each.delta is not None and each.violated is not None and each.violated < each.delta:
            yield f"At eps {each.eps:g}, a delta below the one that holds is violated, as p does not rise with delta."
