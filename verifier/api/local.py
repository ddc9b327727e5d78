"""The public function `verify_local`, which verifies local robustness around each row of some data."""

from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import islice
from math import inf
from operator import add

import numpy as np

from domains.norms import length_above
from frontends.errors import InputError
from frontends.network import Network
from frontends.stopping import MOMENT, StoppedError, overtime, polling
from verifier import results
from verifier.api import asking, records
from verifier.api.certifying import Certifier
from verifier.api.examples import with_encoding
from verifier.api.inputs import distribution_of
from verifier.api.models import as_classifier
from verifier.api.requests.base import answers
from verifier.api.requests.sources import DataFile
from verifier.api.requests.verdicts import LocalRequest
from verifier.engine.clock import Clock
from verifier.probability.distributions import Data
from verifier.probability.distributions.law import Closeness, Distribution
from verifier.properties.labels.decision import Decision
from verifier.properties.labels.question import Labels
from verifier.results import ENCLOSED, NOTHING_KNOWN, Counterexamples, LocalResult, RowResult, Stop, Work
from verifier.search.loop import Outcome, before_search
from verifier.search.settings import Settings
from verifier.search.targets.radius import bracket
from verifier.search.targets.reading import UNKNOWN
from verifier.search.verdict import CurrentVerdict, of_all


@answers(LocalRequest)
def verify_local(request: LocalRequest) -> LocalResult:
    """Decide for each row of the data whether every input within delta of it gets the same label as the row itself.

    With eps > 0, up to that fraction of the inputs within delta may get another label. The time limit is for each row.
    """
    eps, cancel, largest_radius = request.eps, request.cancel, request.largest_radius
    settings, whole = asking.settings_of(request), Clock.charged(request.timeout, cancel)
    network, rule, ruled = as_classifier(request.network, request.decision)
    distribution = distribution_of(_rows_of(request), network)
    if (each_row := distribution._each_row()) is None:
        raise InputError(
            "local robustness is about rows of data, and this distribution has none; give Data(rows)"
        )
    record = records.of_setting(distribution, settings, whole.timeout)
    count: int = record["distribution"]["rows"]
    count = min(count, request.rows or count)
    closeness = asking.Nearness(
        request, distribution, network.input_size, request.delta, request.fixed
    ).checked()
    row_verifier = _RowVerifier(network, closeness, eps, rule)
    certifier = Certifier(request.certificate, network, distribution, cancel)
    rows, outcomes, left = [], [], 0.0
    for number, row in enumerate(islice(each_row, count)):
        clock = Clock.charged(request.timeout, cancel)
        result, outcome = row_verifier.verify(
            row, number, _for_row(settings, number, count), clock, largest_radius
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


class _RowVerifier:
    def __init__(self, network: Network, closeness: Closeness, eps: float, decision: Decision) -> None:
        self._network, self._closeness, self._eps, self._decision = network, closeness, eps, decision

    def verify(
        self, row: Distribution, number: int, settings: Settings, clock: Clock, radius: bool
    ) -> tuple[RowResult, Outcome]:
        question = self._question(row, self._closeness.delta)
        # If a radius is to be found too, the verdict at delta gets only half of the time.
        share = clock.part(clock.timeout / (1 + radius))
        outcome = asking.answer(lambda: question, self._network, settings, share)
        work, safe, unsafe = outcome.work, None, None
        judged = replace(question, on_file=outcome.arithmetic != ENCLOSED or bool(self._network._unsupported))
        label = UNKNOWN
        with suppress(StoppedError), polling(clock.check), overtime(MOMENT):
            label = int(judged.certain_labels(question.origin(0)[None])[0])

        def probe(delta: float, part: Clock) -> tuple[bool, float]:
            nonlocal work
            wider = self._question(row, delta)
            found = asking.answer(lambda: wider, self._network, replace(settings, counterexamples=0), part)
            work += found.work
            return self._found(found)

        if radius:
            assert isinstance(row, Data)
            farthest = np.maximum(row._limits.upper - row.rows[0], row.rows[0] - row._limits.lower)
            steps = (farthest / self._closeness.units)[question.law.moving]
            whole = float(length_above(steps, question.norm))
            safe, unsafe = bracket(probe, self._closeness.delta, self._found(outcome), whole, clock)
        result = RowResult(
            number,
            None if label == UNKNOWN else label,
            *outcome.reached,
            counterexample=outcome.counterexample,
            safe_radius=safe,
            unsafe_radius=None if unsafe == inf else unsafe,
            stopped=outcome.stopped,
            work=work,
            function=results.function_of(outcome.arithmetic),
        )
        return result, outcome

    def _question(self, row: Distribution, delta: float) -> Labels:
        law = row._pair_law(replace(self._closeness, delta=delta))
        return Labels(self._network, law, self._eps, self._decision, exhaustive=self._eps == 0)

    def _found(self, outcome: Outcome) -> tuple[bool, float]:
        if (pair := outcome.counterexample) is None or outcome.reached.verdict != "violated":
            return outcome.reached.verdict == "holds", inf
        step = (np.array(pair.x_prime) - pair.x) / self._closeness.units
        return False, float(length_above(step, self._closeness.norm))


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
