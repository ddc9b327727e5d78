"""The public function `verify_local`, which verifies local robustness around each row of some data."""

from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import islice
from math import inf
from operator import add

import numpy as np

from frontends.errors import InputError
from frontends.stopping import MOMENT, StoppedError, overtime, polling
from verifier import results
from verifier.api import asking, records
from verifier.api.certifying import Certifier
from verifier.api.examples import with_encoding
from verifier.api.inputs import distribution_of
from verifier.api.models import as_classifier
from verifier.api.radii import LabelQuestions
from verifier.api.requests.base import answers
from verifier.api.requests.sources import DataFile
from verifier.api.requests.verdicts import LocalRequest
from verifier.engine.clock import Clock
from verifier.probability.distributions import Data
from verifier.probability.distributions.law import Distribution
from verifier.properties.labels.question import Labels
from verifier.results import ENCLOSED, NOTHING_KNOWN, Counterexamples, LocalResult, RowResult, Stop, Work
from verifier.search.loop import Outcome, before_search
from verifier.search.settings import Settings
from verifier.search.targets.radius import Radii
from verifier.search.targets.reading import UNKNOWN
from verifier.search.verdict import CurrentVerdict, of_all

_PROVING = 0.65  # of the time that is left: the most that bounds may take to find one radius


@answers(LocalRequest)
def verify_local(request: LocalRequest) -> LocalResult:
    """Decide for each row of the data whether every input within delta of it gets the same label as the row itself.

    With eps > 0, up to that fraction of the inputs within delta may get another label. The time limit is for each row.
    """
    eps, cancel, largest_radius = request.eps, request.cancel, request.largest_radius
    settings, whole = asking.settings_of(request), Clock.charged(request.timeout, cancel)
    network, rule, ruled = as_classifier(request.network, request.decision, request.data)
    distribution = distribution_of(_rows_of(request), network)
    if (each_row := distribution._each_row()) is None:
        raise InputError(
            "local robustness is about rows of data, and this distribution has none; give Data(rows)"
        )
    record = records.of_setting(distribution, settings, whole.timeout)
    count: int = record["distribution"]["rows"]
    count = min(count, request.rows or count)
    nearness = asking.Nearness(request, distribution, network, request.delta, request.fixed)
    closeness = nearness.checked()
    certifier = Certifier(request.certificate, network, distribution, cancel)
    rows, outcomes, left = [], [], 0.0
    for number, row in enumerate(islice(each_row, count)):
        clock = Clock.charged(request.timeout, cancel)
        questions = LabelQuestions(network, row, closeness, rule, exhaustive=True, at=nearness.at)
        result, outcome = _verify_row(
            questions, eps, number, _for_row(settings, number, count), clock, largest_radius
        )
        rows.append(result)
        outcomes.append(outcome)
        left += clock.remaining / count
        if cancel is not None and cancel.is_set():
            break
    asked = {"property": "local", "eps": eps, **ruled, "rows": count, "largest_radius": bool(largest_radius)}
    outcome = _combined(outcomes, rows, count, settings, whole)
    answer = LocalResult(
        **vars(records.result(outcome, asked | records.of_measures(closeness) | record, network, settings)),
        certified=sum(row.verdict == "holds" for row in rows) / count,
        rows=tuple(rows),
    )
    unreached = [before_search("interrupted", settings, whole)] * (count - len(outcomes))
    return certifier.added(answer, outcomes + unreached, settings, whole.timeout, left)


def _rows_of(request: LocalRequest) -> Distribution | DataFile:
    data: Distribution = request.data
    if not isinstance(request.data, Distribution):
        data = Data(request.data, scale=request.data_scale)
    elif request.data_scale is not None:
        raise InputError("data_scale is for plain rows or a file; give it to Data as `scale` instead")
    return with_encoding(data, request.encoding) if isinstance(data, Data) and data._unread else data


def _verify_row(
    questions: LabelQuestions, eps: float, number: int, settings: Settings, clock: Clock, radius: bool
) -> tuple[RowResult, Outcome]:
    network, delta = questions.network, questions.closeness.delta
    question = questions(delta, eps)
    if radius:
        outcome, radii = _with_radii(questions, question, settings, clock)
    else:
        outcome, radii = asking.answer(lambda: question, network, settings, clock), None
    judged = replace(question, on_file=outcome.arithmetic != ENCLOSED or bool(network._unsupported))
    label = UNKNOWN
    with suppress(StoppedError), polling(clock.check), overtime(MOMENT):
        label = int(judged.certain_labels(question.origin(0)[None])[0])
    result = RowResult(
        number,
        None if label == UNKNOWN else label,
        *outcome.reached,
        counterexample=outcome.counterexample,
        safe_radius=None,
        unsafe_radius=None,
        stopped=outcome.stopped,
        work=outcome.work if radii is None else radii.work,
        function=results.function_of(outcome.arithmetic),
    )
    if radii is not None and asking.has_worst_case(question.law):
        safe, unsafe = radii.holding(0), radii.nearest_counterexample()
        result = replace(
            result, safe_radius=safe.radius if safe else 0.0, unsafe_radius=unsafe if unsafe < inf else None
        )
    if radii is not None and eps:
        held = radii.holding(eps)
        evidence = held.outcome.reached.evidence if held else None
        result = replace(result, radius_at_eps=held.radius if held else 0.0, radius_evidence=evidence)
    return result, outcome


def _with_radii(
    questions: LabelQuestions, question: Labels, settings: Settings, clock: Clock
) -> tuple[Outcome, Radii]:
    """Decide `question`, and search for the row's largest radius at its eps and in the worst case.

    Bounds alone find a radius soonest, and those at eps > 0 have first call on the time. Whole searches come last.
    """
    delta, eps = question.delta, question.eps
    if eps:  # the verdict and the radius may both rest on samples, so each gets half of the chance of error
        settings = replace(settings, confidence=min((1 + settings.confidence) / 2, np.nextafter(1, 0)))
    radii = Radii(questions, questions.widest, settings)
    levels = list(dict.fromkeys([eps] + [0.0] * asking.has_worst_case(question.law)))
    if eps:
        radii.prove(eps, delta, clock, _PROVING)
    outcome = asking.answer(lambda: question, questions.network, settings, clock.part(clock.remaining / 2))
    radii.add(delta, eps, outcome)
    if 0 in levels:
        held = radii.holding(eps) if eps else None  # with many inputs, about twice the worst case's radius
        radii.prove(0, held.radius / 2 if held else delta, clock, _PROVING)
    for place, level in enumerate(levels):
        radii.enlarge(level, delta, clock.part(clock.remaining / (len(levels) - place)))
    return outcome, radii


def _for_row(settings: Settings, number: int, count: int) -> Settings:
    """Return the search settings for one of `count` rows, with a Bonferroni-corrected confidence and its own seed."""
    report, stage = settings.progress, f"row {number + 1:,} of {count:,}"
    return replace(
        settings,
        confidence=min(1 - (1 - settings.confidence) / count, np.nextafter(1, 0)),
        seed=int(np.random.default_rng([settings.seed, number]).integers(2**63)),
        progress=report and (lambda progress: report(replace(progress, stage=stage))),
        counterexamples=-(-settings.counterexamples // count),
        diagnose=False,
    )


def _combined(
    outcomes: list[Outcome], rows: list[RowResult], count: int, settings: Settings, clock: Clock
) -> Outcome:
    """Combine the outcomes for single rows into one for all `count` rows. A row that was not reached is unknown."""
    missing = [CurrentVerdict("unknown", None, NOTHING_KNOWN)] * (count > len(rows))
    verdicts = [outcome.reached for outcome in outcomes] + missing
    order: tuple[Stop, ...] = ("interrupted", "timeout", "exhausted", "settled")
    stops = {outcome.stopped for outcome in outcomes} | ({"interrupted"} if missing else set())
    violated = [outcome for outcome in outcomes if outcome.reached.verdict == "violated"]
    undecided = [outcome for outcome in outcomes if outcome.reached.verdict == "unknown"]
    decided = [outcome for outcome in outcomes if outcome.reached.verdict != "unknown"]
    notes = [note for outcome in (*undecided[:1], *decided) for note in outcome.notes]
    replays = [outcome.replay for outcome in outcomes if outcome.replay is not None]
    # One violated row decides the verdict. Otherwise all rows do, and it is about the file if any row's is.
    grounds = violated[:1] or outcomes
    arithmetic = max((outcome.arithmetic for outcome in grounds), key=lambda name: name != ENCLOSED)
    return Outcome(
        reached=of_all(verdicts),
        stopped=next(stop for stop in order if stop in stops),
        notes=tuple(dict.fromkeys(notes))[:8],
        arithmetic=arithmetic,
        replay=reduce(add, replays) if replays and arithmetic == ENCLOSED else None,
        work=replace(sum((row.work for row in rows), Work()), seconds=clock.elapsed),
        regions=None,
        covers_deployed=not missing and all(outcome.covers_deployed for outcome in outcomes),
        counterexample=violated[0].counterexample if violated else None,
        counterexamples=_all_arrays(outcomes, settings.counterexamples),
    )


def _all_arrays(outcomes: list[Outcome], most: int) -> Counterexamples | None:
    found = [(number, arrays) for number, each in enumerate(outcomes) if (arrays := each.counterexamples)]
    if not found:
        return None
    joined = {name: np.concatenate([arrays[name] for _, arrays in found]) for name in found[0][1]}
    joined["row"] = np.concatenate([np.full(len(arrays["x"]), number) for number, arrays in found])
    return {name: array[:most] for name, array in joined.items()}
